"""torch-mlir folds some ops on constants to wrong values: it finds that `zeros(3) == 0` is false.

The tables show each op right on operands that come at run time. So we hide from each of the model's
ops where its operands come from. XLA and IREE fold the constants later.
"""

from typing import Any

from torch import fx

from randhlo._bridge import editing
from randhlo._bridge.editing import Value

# The key in a node's `meta` that marks a result of one of the model's own ops.
RESULT = "randhlo_result"


def hidden(node: fx.Node, value: Value) -> Value:
    """The Torch dialect cannot see through an op of StableHLO, even one that changes nothing."""
    is_boundary = node.op == "get_attr" or RESULT in node.meta
    if not is_boundary or not str(value.type).startswith("!torch.vtensor"):
        return value
    plain = editing.to_builtin(value)
    return editing.from_builtin(editing.emit("stablehlo.convert", plain.type, plain), value.type)


def remove_conversions(module: Any) -> None:
    """Once the module is StableHLO, the conversions that `hidden` added have done their job."""
    for op in editing.operations(module):
        if op.name == "stablehlo.convert" and op.result.type == op.operands[0].type:
            editing.replace(op, list(op.operands))
