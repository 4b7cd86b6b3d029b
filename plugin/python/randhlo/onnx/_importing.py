"""Takes one graph, which holds no other, through torch-mlir."""

import math
from collections.abc import Sequence
from typing import Any

from onnx import ModelProto, NodeProto, helper
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from randhlo import Error
from randhlo._bridge import editing, pipeline
from randhlo._bridge.editing import Operation
from randhlo._bridge.errors import cannot_lower, origin_of
from randhlo._bridge.onnx.graphs import Scope
from randhlo._bridge.onnx.nodes import Node
from randhlo._bridge.repairs.onnx import shapes
from randhlo.onnx._refusals import Refusal, Refused

_OPAQUE = "Opaque"
_DECOMPOSE = "torch-decompose-complex-ops,canonicalize"


def opaque(node: NodeProto, inputs: Sequence[str], place: int) -> NodeProto:
    """A node that torch-mlir leaves as a call, for which `place_of` gives `place`."""
    outputs = [name for name in node.output if name]
    return helper.make_node(_OPAQUE, inputs, outputs, node.name, place=place)


def place_of(op: Operation) -> int | None:
    is_opaque = op.name == "stablehlo.custom_call" and "place" in op.attributes
    return op.attributes["place"].value if is_opaque else None


def through_torch_mlir(model: ModelProto, context: Any) -> Any:
    """torch-mlir stops at the first node that it cannot lower. To list them all, we hide that node
    and those like it, and try again."""
    scope, refusals = Scope().within(model.graph), list[Refusal]()
    while True:
        try:
            module = _lowered(model, context)
        except Error as error:
            nodes = [Node(it, scope) for it in model.graph.node if it.op_type != _OPAQUE]
            blamed = [it for it in nodes if f"cannot lower {it.proto.name}: " in str(error)]
            if not blamed:
                raise (Refused(refusals) if refusals else error) from None
            reason = str(error).partition(f"{blamed[0].proto.name}: ")[2]
            kinds = [_kind(it) for it in blamed]
            for node in [it for it in nodes if _kind(it) in kinds]:
                text = f"is beyond torch-mlir: {reason}"
                refusals.append(Refusal(node.proto.name, text, node.is_dynamic))
                node.proto.CopyFrom(opaque(node.proto, [it for it in node.proto.input if it], 0))
        else:
            if refusals:
                raise Refused(refusals)
            return module


def _kind(node: Node) -> object:
    """Nodes of one kind differ only in their names and their data."""
    scope = node.scope
    types = [(scope.element(it), scope.shape(it)) for it in node.tensors]
    constants = [(it in scope.constants, scope.number(it)) for it in node.proto.input]
    return node.op, list(node.proto.attribute), types, constants


def _lowered(model: ModelProto, context: Any) -> Any:
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context)
    try:
        onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
    except onnx_importer.OnnxImportError as error:
        raise cannot_lower(None, str(error)) from None
    for op in editing.operations(module):
        if op.name == "torch.operator" and op.attributes["name"].value == f"onnx.{_OPAQUE}":
            with op.location, ir.InsertionPoint(op):
                _hide(op)
    # These are the steps of torch-mlir's own pipeline. Its shape refinement takes most of the time,
    # and ONNX has given us the shapes, so we run that only if a decomposition has lost some.
    before = _unknown_sizes(module)
    pipeline.run(module, f"inline,func.func(convert-torch-onnx-to-torch,{_DECOMPOSE})")
    if any(count > before.get(node, 0) for node, count in _unknown_sizes(module).items()):
        pipeline.run(module, "torch-shape-refinement-pipeline")
    pipeline.run(module, f"func.func(torch-scalarize-shapes,canonicalize,{_DECOMPOSE})")
    shapes.lower_shape_tensors(module)
    pipeline.to_stablehlo(module)
    return module


def _unknown_sizes(module: Any) -> dict[str | None, float]:
    """For each node, the most sizes that any of its tensors leaves open."""
    counts: dict[str | None, float] = {}
    for op in editing.operations(module):
        for ty in (str(it.type) for it in (*op.operands, *op.results)):
            if count := math.inf if "*" in ty else ty.count("?"):
                node = origin_of(op.location)
                counts[node] = max(counts.get(node, 0), count)
    return counts


def _hide(op: Operation) -> None:
    operands = [editing.to_builtin(value) for value in op.operands]
    types = [result.type for result in op.results]
    place = op.attributes["torch.onnx.place"]
    results = editing.custom_call(
        _OPAQUE, operands, [*map(editing.builtin_type, types)], place=place
    )
    editing.replace(op, [editing.from_builtin(*it) for it in zip(results, types, strict=True)])
