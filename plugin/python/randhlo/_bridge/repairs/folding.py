"""torch-mlir folds some ATen ops on constants to wrong values: it finds `zeros(3) == 0` false.

The table shows each op right on operands that come at run time. So we hide from each of the model's
ops where its operands come from. XLA and IREE fold the constants later.
"""

from typing import Any

from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.utils import _pytree as pytree

from randhlo._bridge import editing
from randhlo._bridge.editing import Value

# The key of our mark in a node's `meta`.
_MARK = "randhlo_hidden"


def mark(operands: Any) -> None:
    """Notes the nodes of these traced tensors. The decomposed graph forgets where an op began."""
    proxies = get_proxy_mode()
    assert proxies, "an op is repaired while it is traced"
    for it in pytree.tree_leaves(operands):
        if isinstance(it, Tensor) and (slot := get_proxy_slot(it, proxies.tracer, None)):
            slot.proxy.node.meta[_MARK] = True


def hidden(node: fx.Node, value: Value) -> Value:
    """The Torch dialect cannot see through an op of StableHLO, even one that changes nothing."""
    is_operand = node.op == "get_attr" or _MARK in node.meta
    if not is_operand or node.op == "placeholder":
        return value
    plain = editing.to_builtin(value)
    return editing.from_builtin(editing.emit("stablehlo.convert", plain.type, plain), value.type)


def remove_conversions(module: Any) -> None:
    """Once the module is StableHLO, the conversions that `hidden` added have done their job."""
    for op in editing.operations(module):
        if op.name == "stablehlo.convert" and op.result.type == op.operands[0].type:
            editing.replace(op, list(op.operands))
