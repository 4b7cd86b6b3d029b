"""Pins a model's symbolic sizes, and infers the type of every value."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)
from onnx.reference import ReferenceEvaluator
from onnx.shape_inference import infer_shapes

from randhlo import Error
from randhlo._bridge.onnx.graphs import (
    STANDARD_DOMAINS,
    Scope,
    graphs,
    has_rank,
    subgraphs,
    values_of,
)
from randhlo._bridge.onnx.nodes import Node, respell

# For each input that is named, its sizes. None leaves a size as it is.
Shapes: TypeAlias = Mapping[str, Sequence[int | None]]

# Exporters compute shapes with these ops. ONNX's inference follows only some of them.
_SHAPE_ARITHMETIC = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "ReduceProd", "Cast"),
    *("Equal", "Less", "Greater", "Not", "Where", "ConstantOfShape"),
    *("Concat", "Gather", "Slice", "Reshape", "Squeeze", "Unsqueeze", "Transpose"),
}
_SHAPE_TYPES = {TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL}
# A tensor with more elements than this is data, not a shape.
_LONGEST_SHAPE = 64


def pin(model: ModelProto, shapes: Shapes) -> None:
    """A symbol that `shapes` gives a size gets that size wherever the model uses it."""
    inputs, symbols = {it.name: it for it in model.graph.input}, dict[str, int]()
    for name, sizes in shapes.items():
        if name not in inputs:
            raise Error(f"`shapes` names {name!r}, but the model's inputs are {list(inputs)}")
        _pin_input(inputs[name], _checked_sizes(name, sizes), symbols)
    for graph in graphs(model.graph):
        for value in (*graph.input, *graph.value_info, *graph.output):
            for axis in value.type.tensor_type.shape.dim:
                if axis.dim_param in symbols:
                    axis.dim_value = symbols[axis.dim_param]
                elif axis.dim_value < 0:
                    # Some exporters write -1 for a size that they do not know.
                    axis.ClearField("dim_value")


def _checked_sizes(name: str, sizes: Sequence[int | None]) -> list[int | None]:
    try:
        checked = [None if it is None else operator.index(it) for it in sizes]
    except TypeError:
        raise TypeError(f"the shape of {name!r} must be integers or None, got {sizes!r}") from None
    if any(it is not None and not 0 <= it < 2**31 for it in checked):
        raise Error(f"the sizes of {name!r} must be from 0 to 2^31 - 1, got {sizes!r}")
    return checked


def _pin_input(value: ValueInfoProto, sizes: list[int | None], symbols: dict[str, int]) -> None:
    axes = value.type.tensor_type.shape.dim
    if len(axes) != len(sizes):
        raise Error(f"the input {value.name!r} has {len(axes)} axes, but its shape {len(sizes)}")
    for place, (axis, size) in enumerate(zip(axes, sizes, strict=True)):
        if size is None:
            continue
        known = size
        if axis.dim_param:
            known = symbols.setdefault(axis.dim_param, size)
        elif axis.HasField("dim_value") and axis.dim_value >= 0:
            known = axis.dim_value
        if known != size:
            symbol = f"{axis.dim_param!r}, which is " if axis.dim_param else ""
            raise Error(f"axis {place} of {value.name!r} is {symbol}{known}, and cannot be {size}")
        axis.dim_value = size


def inferred(model: ModelProto) -> ModelProto:
    return infer_shapes(model, check_type=True, strict_mode=True, data_prop=True)


def typed(model: ModelProto) -> ModelProto:
    """Infers types, and folds the arithmetic on shapes, until neither finds anything new."""
    while True:
        model = inferred(model)
        opsets = {it.domain: it.version for it in model.opset_import}
        folded = respell(model.graph, Scope(), lambda node: _folded(node, opsets))  # noqa: B023
        if not _shape_loops(model.graph, {}) and not folded:
            return model


def _folded(node: Node, opsets: dict[str, int]) -> list[NodeProto] | None:
    value = _known_value(node, opsets) if node.proto.domain in STANDARD_DOMAINS else None
    if value is None:
        return None
    (name,), tensor = node.proto.output, numpy_helper.from_array(value)
    # The nodes that follow can then be folded in the same round.
    node.scope.constants[name] = tensor
    node.scope.values[name] = helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
    return [helper.make_node("Constant", [], [name], node.proto.name, value=tensor)]


def _known_value(node: Node, opsets: dict[str, int]) -> NDArray[Any] | None:
    scope = node.scope
    if node.op in ("Shape", "Size") and scope.is_typed(node.input(0)):
        sizes: list[Any] = node.shape[node.get("start") : node.get("end")]
        if None in sizes:
            return None
        return np.array(sizes if node.op == "Shape" else math.prod(sizes), np.int64)
    inputs = [name for name in node.proto.input if name]
    if node.op not in _SHAPE_ARITHMETIC or not all(name in scope.constants for name in inputs):
        return None
    if not all(_is_shape(scope, name) for name in node.tensors):
        return None
    try:
        with np.errstate(all="raise"):
            evaluator = ReferenceEvaluator(node.proto, opsets=opsets)
            (value,) = evaluator.run(None, {name: scope.array(name) for name in inputs})
    except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError):
        # The node may be in a branch that is never taken, so its fault is left for run time.
        return None
    return np.asarray(value, helper.tensor_dtype_to_np_dtype(scope.element(node.proto.output[0])))


def _is_shape(scope: Scope, name: str) -> bool:
    if not scope.is_typed(name) or scope.element(name) not in _SHAPE_TYPES:
        return False
    sizes: list[Any] = scope.shape(name)
    return None not in sizes and math.prod(sizes) <= _LONGEST_SHAPE


def _shape_loops(graph: GraphProto, outer: dict[str, ValueInfoProto]) -> bool:
    """Gives the values that a Loop carries the shapes that they start with.

    ONNX lets them change shape, and so infers none, but StableHLO does not. Returns whether any
    value gained a shape.
    """
    values, changed = outer | values_of(graph), False

    def give(value: ValueInfoProto | None, ty: TypeProto) -> None:
        nonlocal changed
        if value is not None and not has_rank(value):
            value.type.CopyFrom(ty)
            changed = True

    for node in graph.node:
        if node.op_type == "Loop":
            body = subgraphs(node)["body"]
            give(body.input[0], helper.make_tensor_type_proto(TensorProto.INT64, []))
            give(body.input[1], helper.make_tensor_type_proto(TensorProto.BOOL, []))
            for start, inside, end in zip(
                node.input[2:], body.input[2:], node.output, strict=False
            ):
                if has_rank(values.get(start)):
                    give(inside, values[start].type)
                    give(values.get(end), values[start].type)
        for inner in subgraphs(node).values():
            changed |= _shape_loops(inner, values)
    return changed
