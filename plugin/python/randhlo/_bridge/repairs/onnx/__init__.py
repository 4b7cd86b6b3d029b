"""The repairs of the ONNX ops that torch-mlir lowers wrongly.

A respelling replaces a node by other nodes. A lowering builds the node's StableHLO itself.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from onnx import NodeProto

from randhlo._bridge.editing import Type, Value
from randhlo._bridge.onnx.nodes import FLOATS, Node
from randhlo._bridge.repairs.onnx import arithmetic, indexing, pools, respellings

# It gives None for a node that it leaves alone.
Respelling: TypeAlias = Callable[[Node], list[NodeProto] | None]
# It takes the node, its operands (None for one that is left out) and the types of its results.
Lowering: TypeAlias = Callable[[Node, Sequence[Value], Sequence[Type]], list[Value]]

# Each of these goes over the whole model, in this order.
RESPELLINGS: list[Respelling] = [
    respellings.compute_halves_in_f32,
    respellings.equal,
    respellings.gemm,
    respellings.log_sum_exp,
    respellings.mean,
    respellings.localize_unsigned_constants,
]

# Each lowering, with the test for the nodes that need it.
LOWERINGS: dict[Lowering, Callable[[Node], bool]] = {
    arithmetic.batch_norm: arithmetic.trains_batch_norm,
    arithmetic.bit_shift: lambda node: node.op == "BitShift",
    arithmetic.integer_power: arithmetic.has_integer_exponent,
    arithmetic.lp_normalization: lambda node: node.op == "LpNormalization",
    arithmetic.mod: lambda node: node.op == "Mod",
    arithmetic.sign: lambda node: node.op == "Sign" and node.element in FLOATS,
    arithmetic.unsigned_constant: arithmetic.is_unsigned_constant,
    indexing.dynamic_range: indexing.is_dynamic_range,
    indexing.expand: lambda node: node.op == "Expand" and node.is_dynamic,
    indexing.gather: lambda node: node.op == "Gather" and node.is_dynamic,
    indexing.slice_backwards: indexing.slices_backwards,
    indexing.squeeze: indexing.squeezes_symbolic_axis,
    pools.average_pool: lambda node: node.op == "AveragePool",
    pools.max_pool: lambda node: node.op == "MaxPool",
}


def lowering_of(node: Node) -> Lowering | None:
    return next((lowering for lowering, applies in LOWERINGS.items() if applies(node)), None)
