"""Reads and checks a model, and gives each of its values a type."""

import os
from collections.abc import Iterator

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, inliner, version_converter
from onnx.checker import ValidationError
from onnx.external_data_helper import uses_external_data
from onnx.shape_inference import InferenceError, infer_shapes

from randhlo import Error
from randhlo._bridge.errors import error_of, unsupported

# torch-mlir reads most ops only in their form of this opset or a later one.
_OLDEST_OPSET = 17
# A module has two digits for each byte of a weight, and `legalize` reads 1 GiB.
_WEIGHT_LIMIT = 500 * 2**20


def subgraphs(node: NodeProto) -> dict[str, GraphProto]:
    return {it.name: it.g for it in node.attribute if it.HasField("g")}


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, and every one within it."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node).values():
            yield from graphs(inner)


def origin_of(node: NodeProto) -> str:
    """Names are optional, but each output has its own."""
    if node.name:
        return f"the {node.op_type} node {node.name!r}"
    return f"the {node.op_type} node that gives {next(filter(None, node.output), '')!r}"


def prepared(source: ModelProto | str | os.PathLike[str]) -> ModelProto:
    model = _read(source)
    try:
        onnx.checker.check_model(model)
        model = _upgraded(inliner.inline_local_functions(model, convert_version=True))
        return typed(model)
    except (ValidationError, InferenceError) as error:
        raise Error(f"the model is not valid ONNX: {str(error).strip()}") from None


def _read(source: ModelProto | str | os.PathLike[str]) -> ModelProto:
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


def _upgraded(model: ModelProto) -> ModelProto:
    version = next((it.version for it in model.opset_import if it.domain in ("", "ai.onnx")), 0)
    if not 0 < version < _OLDEST_OPSET:
        return model
    try:
        return version_converter.convert_version(model, _OLDEST_OPSET)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise unsupported(f"cannot convert opset {version} to {_OLDEST_OPSET}: {error}") from None


def typed(model: ModelProto) -> ModelProto:
    """ONNX lets a value change its shape in a Loop, and so infers none. StableHLO does not, so each
    round hands the shapes at a Loop's start on to its body and its results."""
    while True:
        model = infer_shapes(model, strict_mode=True, data_prop=True)
        if not _shape_loops(model.graph, {}):
            return model


def values_of(graph: GraphProto) -> dict[str, onnx.ValueInfoProto]:
    describe = onnx.helper.make_tensor_value_info
    constants = (describe(it.name, it.data_type, it.dims) for it in graph.initializer)
    return {it.name: it for it in (*graph.value_info, *graph.output, *graph.input, *constants)}


def has_rank(value: onnx.ValueInfoProto | None) -> bool:
    return value is not None and value.type.tensor_type.HasField("shape")


def _shape_loops(graph: GraphProto, outer: dict[str, onnx.ValueInfoProto]) -> bool:
    """Whether any value gained a shape."""
    values, changed = outer | values_of(graph), False

    def give(value: onnx.ValueInfoProto | None, ty: onnx.TypeProto) -> None:
        nonlocal changed
        if value is not None and not has_rank(value):
            value.type.CopyFrom(ty)
            changed = True

    for node in graph.node:
        if node.op_type == "Loop":
            body = subgraphs(node)["body"]
            give(body.input[0], onnx.helper.make_tensor_type_proto(TensorProto.INT64, []))
            give(body.input[1], onnx.helper.make_tensor_type_proto(TensorProto.BOOL, []))
            for start, inside, end in zip(
                node.input[2:], body.input[2:], node.output, strict=False
            ):
                if has_rank(values.get(start)):
                    give(inside, values[start].type)
                    give(values.get(end), values[start].type)
        for inner in subgraphs(node).values():
            changed |= _shape_loops(inner, values)
    return changed
