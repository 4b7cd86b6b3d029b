"""Runs a graph of AOTAutograd's: on XLA where its ops are proven, and eagerly in between."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import DynamicOutputShapeException
from torch.utils import _pytree as pytree

from randhlo import Error
from randhlo._bridge.fx.calls import APPLY
from randhlo._bridge.fx.graphs import calls, with_groups_replaced, with_runs_replaced
from randhlo._bridge.fx.importing import op_and_line
from randhlo.torch._checks import ASSERTIONS
from randhlo.torch._kernel import Kernel, type_of
from randhlo.torch._proven import CLASS_OF, Use, name_of, table

aten = torch.ops.aten

_log = logging.getLogger("randhlo.torch")

# How many sets of sizes each segment keeps compiled.
_KEPT = 64


class Program:
    def __init__(self, module: fx.GraphModule) -> None:
        # AOTAutograd then passes a list, and lets us empty it.
        self._boxed_call = True
        self._module = with_runs_replaced(module, _runs_on_xla, _Segment)

    def __call__(self, args: list[Any]) -> Any:
        outputs = self._module.forward(*args)
        args.clear()
        return outputs


def _runs_on_xla(node: fx.Node) -> bool:
    if reason := _objection(node):
        _log.info("%s runs eagerly: %s", op_and_line(node), reason)
    return reason is None


def _objection(node: fx.Node) -> str | None:
    """Why XLA may not run this node, or None if it may."""
    op, results = node.target, node.meta.get("val")
    args, kwargs = fx.map_arg((node.args, node.kwargs), lambda it: it.meta.get("val", it))
    tensors = [it for it in pytree.tree_leaves((args, kwargs, results)) if isinstance(it, Tensor)]
    if any(it.layout != torch.strided or it.dtype not in CLASS_OF for it in tensors):
        return "torch-mlir has no type for one of its tensors"
    if op is APPLY or op in ASSERTIONS:
        return None
    if not isinstance(op, OpOverload) or op.overloadpacket is aten.sym_size:
        is_about_sizes = isinstance(results, torch.SymInt | torch.SymFloat | torch.SymBool)
        is_operator = isinstance(op, torch._ops.HigherOrderOperator)
        return None if is_about_sizes and not is_operator else "it is no op of ATen"
    if op is aten.as_strided.default:
        return "StableHLO has no strides"
    if name_of(op) not in table():
        return "no test has shown it right"
    # A segment is compiled for each set of sizes, so to torch-mlir they are all static.
    use = Use.of(op, args, kwargs, results)
    return Use(use.op, use.type_class, is_dynamic=False).objection()


class _Segment(nn.Module):
    """A run of proven ops. It is compiled for each set of sizes as it comes."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__()
        self._compiled = functools.lru_cache(_KEPT, typed=True)(functools.partial(_compile, module))

    def __call__(self, *args: Any) -> Sequence[Any]:
        return self._compiled(*map(type_of, args))(*args)


def _compile(module: fx.GraphModule, *types: Any) -> Callable[..., Sequence[Any]]:
    """torch-mlir may still refuse a proven op for its arguments. We then halve the segment until
    that op stands alone, and run it eagerly."""
    try:
        return Kernel(module, types)
    except (Error, DynamicOutputShapeException) as error:
        if isinstance(error, Error) and error.kind != "unsupported":
            raise
        nodes = calls(module.graph)
        if len(nodes) == 1:
            _log.info("%s runs eagerly: %s", op_and_line(nodes[0]), error)
            return module.forward
    first_half = set(nodes[: len(nodes) // 2])
    return with_groups_replaced(module, first_half.__contains__, _Segment).forward
