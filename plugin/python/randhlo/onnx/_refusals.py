"""Finds every node that we cannot lower, and reports them in one error."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import ModelProto

from randhlo import Error
from randhlo._aliases import aliases
from randhlo._bridge.editing import operations
from randhlo._bridge.errors import error_of, origin_of
from randhlo._bridge.onnx.graphs import STANDARD_DOMAINS, Scope, graphs, has_rank, shape_of
from randhlo._bridge.onnx.nodes import FLOATS, Node, nodes_of
from randhlo._op import Target
from randhlo.onnx import _control
from randhlo.onnx._model import opset_of
from randhlo.onnx._table import TYPE_CLASSES, has_op, objection, type_class, use_of

# IREE 3.14 lacks the ops that torch-mlir emits for dynamic sizes. With gathers in their place, it
# compiled an encoder to wrong values.
_ONLY_STATIC = 'but the target "portable" takes only static sizes'


@dataclass(frozen=True)
class Refusal:
    # A phrase such as "the Conv node 'stem'", and the rest of its sentence.
    subject: str
    reason: str
    # Whether static sizes for the model's inputs may lift the refusal.
    wants_shapes: bool = False


class Refused(Error):
    def __init__(self, refusals: Sequence[Refusal]) -> None:
        lines = list(dict.fromkeys(f"{it.subject} {it.reason}" for it in refusals))
        heading = [f"{len(lines)} parts of the model cannot be lowered:"] * (len(lines) > 1)
        super().__init__("\n  ".join([*heading, *lines]))
        self.kind = "unsupported"
        self.wants_shapes = any(it.wants_shapes for it in refusals)


@contextlib.contextmanager
def suggesting_shapes(model: ModelProto) -> Iterator[None]:
    """Adds advice to an error that static sizes may prevent."""
    try:
        yield
    except Error as error:
        message = str(error)
        names = ", ".join(map(repr, _symbolic_inputs(model)))
        may_help = error.wants_shapes if isinstance(error, Refused) else error.kind != "input"
        if names and may_help:
            message += f"\nIt may help to pin the sizes of {names}, with `shapes=` or `--shape`."
        raise error_of(error.kind, message) from None


def refuse_unsupported(model: ModelProto, target: Target) -> None:
    symbolic = _symbolic_inputs(model) if target == "portable" else []
    reason = f"has a symbolic size, {_ONLY_STATIC}"
    refusals = [Refusal(f"the input {it!r}", reason, wants_shapes=True) for it in symbolic]
    if refusals := [*refusals, *_of_values(model), *_of_nodes(model)]:
        raise Refused(refusals)


def refuse_dynamic_ops(module: Any) -> None:
    """Even if the inputs have static sizes, a node may compute a size from their values."""
    origins = [
        origin_of(op.location)
        for op in operations(module)
        if not all(it.type.has_static_shape for it in op.results)
    ]
    if origins:
        subject = next(filter(None, origins), "the model")
        raise Refused([Refusal(subject, f"needs a size at run time, {_ONLY_STATIC}")])


def _symbolic_inputs(model: ModelProto) -> list[str]:
    return [it.name for it in model.graph.input if None in shape_of(it)]


def _of_values(model: ModelProto) -> Iterator[Refusal]:
    for sparse in (it for graph in graphs(model.graph) for it in graph.sparse_initializer):
        yield Refusal(f"the initializer {sparse.values.name!r}", "is sparse")
    for value in (it for graph in graphs(model.graph) for it in graph.input):
        subject = f"the input {value.name!r}"
        if not has_rank(value):
            # The input of a Loop's body lacks a rank only if an earlier node is refused.
            if value in model.graph.input:
                yield Refusal(subject, "is not a tensor of a known rank")
        elif (types := type_class(value.type.tensor_type.elem_type)) not in TYPE_CLASSES:
            yield Refusal(subject, f"has the unsupported type {types}")


def _of_nodes(model: ModelProto) -> Iterator[Refusal]:
    opset = opset_of(model)
    for node in nodes_of(model.graph, Scope()):
        if refusal := _of_node(node, opset):
            yield refusal


def _of_node(node: Node, opset: int) -> Refusal | None:
    subject, scope = node.proto.name, node.scope
    if node.proto.domain not in STANDARD_DOMAINS:
        return Refusal(subject, f"is of the domain {node.proto.domain!r}, which has no rules")
    is_ours = node.op in aliases("ONNX") or node.op in _control.OPS
    if not is_ours and not has_op(node.op):
        return Refusal(subject, "is not supported")
    if not all(scope.is_typed(name) for name in node.proto.input if name):
        # The fault lies with the node that gives this input, which is listed already.
        return None
    if not node.is_typed:
        return Refusal(subject, "gives a value that is no tensor, or has no known rank", True)
    if node.op == "Loop" and not any(node.proto.input[:2]):
        return Refusal(subject, "has neither a trip count nor a condition")
    if node.op == "Dropout" and node.element not in FLOATS:
        return Refusal(subject, f"is not supported on {type_class(node.element)}")
    use = None if is_ours else use_of(node, opset)
    if use is None or (reason := objection(use)) is None:
        return None
    return Refusal(subject, reason, wants_shapes=objection(use.pinned) is None)
