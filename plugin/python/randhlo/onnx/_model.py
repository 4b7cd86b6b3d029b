"""Reads and checks a model, and brings it into the one form that the rest of the package takes."""

import os
from collections.abc import Iterator

import onnx
from google.protobuf.message import DecodeError
from onnx import (
    ModelProto,
    NodeProto,
    TensorProto,
    helper,
    inliner,
    numpy_helper,
    version_converter,
)
from onnx.checker import ValidationError
from onnx.external_data_helper import uses_external_data
from onnx.shape_inference import InferenceError

from randhlo import Error
from randhlo._bridge.errors import error_of, unsupported
from randhlo._bridge.onnx.graphs import STANDARD_DOMAINS, Scope, attributes_of, graphs
from randhlo._bridge.onnx.nodes import HALVES, UNSIGNED, Node, Steps, respell
from randhlo.onnx._sizes import Shapes, pin, typed

# torch-mlir reads most ops only in their form of this opset or a later one.
_OLDEST_OPSET = 17
# Before this opset, Dropout's mask has the type of its data.
_FIRST_BOOLEAN_MASK = 10
# A module has two digits for each byte of a weight, and `legalize` reads 1 GiB.
_WEIGHT_LIMIT = 500 * 2**20

Source = ModelProto | str | os.PathLike[str]


def prepared(source: Source, shapes: Shapes) -> ModelProto:
    """A copy of the model with no local functions, a recent opset, and a type for each value.

    Each node's name becomes a phrase for errors, such as "the Conv node 'stem'".
    """
    model = _read(source)
    try:
        onnx.checker.check_model(model)
        model = inliner.inline_local_functions(model, convert_version=True)
        _drop_initialized_inputs(model)
        _store_as_bytes(model)
        pin(model, shapes)
        model = _upgraded(model)
        for graph in graphs(model.graph):
            for node in graph.node:
                node.name = _description(node)
        return typed(model)
    except (ValidationError, InferenceError) as error:
        fault = "does not take these shapes" if shapes else "is not valid ONNX"
        raise Error(f"the model {fault}: {str(error).strip()}") from None


def opset_of(model: ModelProto) -> int:
    return next((it.version for it in model.opset_import if it.domain in STANDARD_DOMAINS), 0)


def _description(node: NodeProto) -> str:
    """A node need not have a name, but each of its outputs has one."""
    if node.name:
        return f"the {node.op_type} node {node.name!r}"
    return f"the {node.op_type} node that gives {next(filter(None, node.output), '')!r}"


def _read(source: Source) -> ModelProto:
    if isinstance(source, ModelProto):
        model = source
    elif isinstance(source, str | os.PathLike):
        try:
            model = onnx.load(source, format="protobuf")
        except (DecodeError, ValidationError, ValueError) as error:
            raise Error(f"cannot read {source} as an ONNX model: {error}") from None
    else:
        raise TypeError(f"a model is an onnx.ModelProto or a path, got {type(source).__name__}")
    size = 0
    for tensor in _tensors(model):
        if uses_external_data(tensor):
            raise Error(f"the data of {tensor.name!r} is in another file; give the model's path")
        size += tensor.ByteSize()
    if size > _WEIGHT_LIMIT:
        raise error_of(
            "limit",
            f"the weights take {size >> 20} MiB, over the limit of {_WEIGHT_LIMIT >> 20} MiB; "
            "make them inputs of the graph, without initializers",
        )
    return model


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    for graph in graphs(model.graph):
        yield from graph.initializer
        yield from (it.t for node in graph.node for it in node.attribute if it.HasField("t"))


def _store_as_bytes(model: ModelProto) -> None:
    """torch-mlir's importer cannot read every type from a list of numbers."""
    for tensor in _tensors(model):
        if tensor.data_type in HALVES | UNSIGNED and not tensor.HasField("raw_data"):
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))


def _drop_initialized_inputs(model: ModelProto) -> None:
    """Old models list their weights as inputs too, but `@main` does not take those."""
    weights = {it.name for it in model.graph.initializer}
    inputs = [it for it in model.graph.input if it.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    # Before this version of the format, an initializer that is no input is invalid.
    model.ir_version = max(model.ir_version, onnx.IR_VERSION_2019_1_22)


def _upgraded(model: ModelProto) -> ModelProto:
    opset = opset_of(model)
    if not 0 < opset < _OLDEST_OPSET:
        return model
    # ONNX's converter refuses a Dropout that trains, and does not convert the mask's type. So an
    # old Dropout passes through it as an Identity for each output.
    dropouts: dict[str, NodeProto] = {}

    def hidden(node: Node) -> list[NodeProto] | None:
        if node.op != "Dropout" or opset >= _FIRST_BOOLEAN_MASK:
            return None
        dropouts[node.proto.output[0]] = node.proto
        outputs = filter(None, node.proto.output)
        return [helper.make_node("Identity", [node.input(0)], [it]) for it in outputs]

    def restored(node: Node) -> list[NodeProto] | None:
        if old := dropouts.get(node.proto.output[0]):
            return _new_dropout(Node(old, node.scope), node.input(0), opset)
        return [] if any(node.proto.output[0] in it.output for it in dropouts.values()) else None

    respell(model.graph, Scope(), hidden)
    try:
        model = version_converter.convert_version(model, _OLDEST_OPSET)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise unsupported(f"cannot convert opset {opset} to {_OLDEST_OPSET}: {error}") from None
    respell(model.graph, Scope(), restored)
    return model


def _new_dropout(old: Node, x: str, opset: int) -> list[NodeProto]:
    """Up to opset 6 a Dropout trains unless `is_test` is set. From 7 to 11 it cannot train."""
    attributes, steps = attributes_of(old.proto), Steps(old)
    ratio = steps.number(TensorProto.FLOAT, attributes.get("ratio", 0.5))
    trains = steps.number(TensorProto.BOOL, opset <= 6 and not attributes.get("is_test"))
    y, mask = steps.name(), steps.name()
    steps.node("Dropout", [x, ratio, trains], [y, mask])
    return steps.giving(y, steps.add("CastLike", mask, x))
