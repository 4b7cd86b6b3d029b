"""The uses of ONNX's ops that tests have shown to be lowered correctly.

`table.tsv` holds them. `python -m onnx_sweep` in tests/torch writes that file.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

from onnx import TensorProto, defs, helper

from randhlo._bridge.onnx.nodes import HALVES, UNSIGNED, Node

# The newest opset that the table was made for. An op may mean something else in a later one.
NEWEST_OPSET = 29

TYPE_CLASSES = {
    "half": HALVES,
    "f32": {TensorProto.FLOAT},
    "f64": {TensorProto.DOUBLE},
    "short": {TensorProto.INT8, TensorProto.INT16},
    "int": {TensorProto.INT32, TensorProto.INT64},
    "unsigned": UNSIGNED,
    "bool": {TensorProto.BOOL},
}
# The inputs of this name set the shape or the layout of a result. torch-mlir lowers an op in
# quite another way when such an input is not a constant.
SHAPE_INPUTS = {
    *("axes", "axis", "shape", "starts", "ends", "steps", "pads", "repeats", "split", "K", "k"),
    *("depth", "start", "limit", "delta", "size", "sizes", "scales", "output_shape"),
}
# torch-mlir crashes on some of these, or gets them wrong, when all their inputs are constants.
_BADLY_FOLDED = ("CastLike", "Less", "Softplus")
# A list of these numbers says what leaving the attribute out would say.
_NEUTRAL = {"dilations": 1, "strides": 1, "pads": 0, "output_padding": 0}


@dataclass(frozen=True)
class Use:
    """What the table tells apart about a node."""

    op: str
    types: str
    sizes: str
    # The options that the node takes, such as "mode=reflect" or "`axes` at run time".
    forms: frozenset[str]

    @property
    def cell(self) -> tuple[str, str, str]:
        return self.op, self.types, self.sizes

    @property
    def pinned(self) -> "Use":
        """The use that this one is likely to become once the model's inputs have static sizes."""
        forms = (it for it in self.forms if "at run time" not in it and "symbolic" not in it)
        return Use(self.op, self.types, "static", frozenset(forms))


def use_of(node: Node, opset: int) -> Use:
    """The node must be typed."""
    schema = defs.get_schema(node.op, opset)
    main = main_type_parameter(schema)
    ports = [
        *zip(formal(schema.inputs, len(node.proto.input)), node.proto.input, strict=True),
        *zip(formal(schema.outputs, len(node.proto.output)), node.proto.output, strict=True),
    ]
    ports = [(port, name) for port, name in ports if name]
    types = next(type_class(node.scope.element(it)) for port, it in ports if port.type_str == main)
    forms = {*_attribute_forms(node, schema), *_shape_forms(node)}
    for port, name in ports:
        if port.option == defs.OpSchema.FormalParameterOption.Optional:
            forms.add(f"`{port.name}`")
        if port.type_str != main and len(port.types) > 1:
            forms.add(f"`{port.name}` of {type_class(node.scope.element(name))}")
        is_computed = name in node.proto.input and name not in node.scope.constants
        if port.name in SHAPE_INPUTS and is_computed:
            forms.add(f"`{port.name}` at run time")
    if schema.since_version > NEWEST_OPSET:
        forms.add(f"opset {schema.since_version}")
    return Use(node.op, types, "dynamic" if node.is_dynamic else "static", frozenset(forms))


def type_class(element: int) -> str:
    name = str(TensorProto.DataType.Name(element)).lower()
    return next((it for it, members in TYPE_CLASSES.items() if element in members), name)


def formal(ports: Any, count: int) -> list[Any]:
    """The schema's entry for each of `count` inputs or outputs. The last may stand for many."""
    return [ports[min(place, len(ports) - 1)] for place in range(count)]


def main_type_parameter(schema: defs.OpSchema) -> str:
    """The one that the op's data has, as opposed to its indices or its condition."""
    required = [it for it in schema.inputs if it.option != it.option.Optional]
    given = [it for it in required if len(it.types) > 2 and schema.name != "OneHot"]
    return (given or schema.outputs)[0].type_str


def _attribute_forms(node: Node, schema: defs.OpSchema) -> Iterator[str]:
    for name, value in node.attributes.items():
        attribute = schema.attributes[name]
        default = attribute.default_value
        if default.name and value == helper.get_attribute_value(default):
            continue
        if name in _NEUTRAL and all(it == _NEUTRAL[name] for it in value):
            continue
        if isinstance(value, bytes) and name != "equation":
            yield f"{name}={value.decode(errors='replace')}"
        elif not attribute.required:
            yield f"{name}="


def _shape_forms(node: Node) -> Iterator[str]:
    has_window = "Pool" in node.op or "Conv" in node.op
    if has_window:
        yield f"{len(node.shape) - 2} spatial axes"
    if (has_window or node.op == "InstanceNormalization") and None in node.shape[2:]:
        yield "symbolic spatial sizes"
    if node.op in _BADLY_FOLDED and all(it in node.scope.constants for it in node.proto.input):
        yield "only constant inputs"
    if node.op == "Einsum" and not all(map(node.scope.shape, node.proto.input)):
        yield "a scalar"
    if any(0 in node.scope.shape(name) for name in node.tensors):
        yield "an empty tensor"


@functools.cache
def shown() -> dict[tuple[str, str, str], frozenset[str]]:
    """The forms that are right, for each op, class of types and kind of sizes."""
    table: dict[tuple[str, str, str], frozenset[str]] = {}
    for line in resources.files(__package__).joinpath("table.tsv").read_text().splitlines():
        if not line.startswith("#"):
            op, sizes, classes, _, *forms = line.split("\t")
            table |= {(op, types, sizes): frozenset(forms) for types in classes.split()}
    return table


@functools.cache
def has_op(name: str) -> bool:
    return any(op == name for op, _, _ in shown())


def objection(use: Use) -> str | None:
    """Why the table does not admit this use, if it does not."""
    if (forms := shown().get(use.cell)) is not None:
        missing = sorted(it.removesuffix("=") for it in use.forms - forms)
        return f"is not supported with {' or '.join(missing)}" if missing else None
    if not has_op(use.op):
        return "is not supported"
    if (use.op, use.types, "static") in shown():
        return "is not supported with symbolic sizes"
    return f"is not supported on {use.types}"
