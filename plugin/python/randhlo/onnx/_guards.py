"""The conditions under which onnxruntime raises an error for a tensor's values.

StableHLO would clamp an index, and give some integer for a division by zero. So a node that has such
a condition gets a guard: a node of our own domain, which has no output and may fail the run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper

from randhlo._bridge import arrays
from randhlo._bridge.editing import Type, Value
from randhlo._bridge.onnx.graphs import Scope
from randhlo._bridge.onnx.nodes import FLOATS, Node, respell
from randhlo.onnx._state import State

DOMAIN = "randhlo"
_ALONG_AN_AXIS = ("Gather", "GatherElements", "ScatterElements")
_LOSSES = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")


def add_guards(model: ModelProto) -> None:
    def guarded(node: Node) -> list[NodeProto] | None:
        guard = _guard_of(node)
        return None if guard is None else [guard, node.proto]

    if respell(model.graph, Scope(), guarded):
        model.opset_import.append(helper.make_opsetid(DOMAIN, 1))


def _guard_of(node: Node) -> NodeProto | None:
    def guard(op: str, *inputs: str, **attributes: Any) -> NodeProto:
        return helper.make_node(op, inputs, [], node.proto.name, None, DOMAIN, **attributes)

    data, second = node.input(0), node.input(1)
    if node.op in ("Div", "Mod") and node.element not in FLOATS:
        known = node.scope.array(second)
        return None if known is not None and known.all() else guard("NonZero", second)
    if node.op in _LOSSES:
        ignored = {"ignored": node.get("ignore_index")}
        return guard("InRange", second, data, axes=[1], counts_from_end=False, **ignored)
    if node.op in _ALONG_AN_AXIS:
        axes = [node.get("axis", 0)]
    elif node.op in ("GatherND", "ScatterND"):
        first, count = node.get("batch_dims", 0), node.scope.shape(second)[-1]
        axes = list(range(first, first + (count or 0)))
    else:
        return None
    known, sizes = node.scope.array(second), [node.shape[axis] for axis in axes]
    if known is not None and None not in sizes:
        limits = np.array(sizes, np.int64)
        if ((-limits <= known) & (known < limits)).all():
            return None
    return guard("InRange", second, data, axes=axes, counts_from_end=True) if axes else None


@dataclass(frozen=True)
class Guard:
    node: Node

    @property
    def inputs(self) -> list[str]:
        return list(self.node.proto.input)

    def build(self, operands: Sequence[Value], _: Sequence[Type], state: State) -> list[Value]:
        if self.node.op == "NonZero":
            state.require(arrays.compare(operands[0], "NE", 0))
        else:
            state.require(self._in_range(*operands))
        return []

    def _in_range(self, indices: Value, data: Value) -> Value:
        """With several axes, the last axis of the indices has an entry for each of them."""
        first, *others = (arrays.sizes(data)[axis] for axis in self.node.get("axes"))
        limits = arrays.like(indices, first)
        for place, size in enumerate(others, 1):
            entries = arrays.iota(arrays.sizes(indices), indices.type.rank - 1, arrays.i32())
            limits = arrays.select(arrays.compare(entries, "NE", place), limits, size)
        lowest = arrays.apply("negate", limits) if self.node.get("counts_from_end") else 0
        is_inside = arrays.apply(
            "and", arrays.compare(indices, "GE", lowest), arrays.compare(indices, "LT", limits)
        )
        if (ignored := self.node.get("ignored")) is None:
            return is_inside
        return arrays.apply("or", is_inside, arrays.compare(indices, "EQ", ignored))
