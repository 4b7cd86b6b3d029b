"""From a function of ATen ops and keyed rules to StableHLO."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import traceback as fx_traceback
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, make_fx
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from randhlo import Error
from randhlo._bridge import pipeline
from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.graphs import grouped, part_of
from randhlo._bridge.fx.importing import op_and_line, to_module
from randhlo._bridge.fx.lines import current_line
from randhlo._bridge.repairs import folding
from randhlo._bridge.repairs.aten import decompositions
from randhlo._bridge.repairs.aten.dtypes import repaired_call
from randhlo._op import Target
from randhlo.torch._checks import ASSERTIONS
from randhlo.torch._proven import Use

aten = torch.ops.aten


class Lowering(TorchDispatchMode):
    """Sees each op while `decomposed` traces it, and afterwards lowers the graph.

    `objection` says why a call may not go through torch-mlir. All such calls are reported at once.
    """

    def __init__(self, objection: Callable[[Use], str | None] = Use.objection) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._objection = objection
        self._assertions: list[Tensor] = []
        self._refusals: list[str] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in ASSERTIONS:
            return self._assertions.append(args[0].reshape(()))
        if op.namespace in ("prim", "randhlo") or op.overloadpacket in _ABOUT_TYPES:
            return op(*args, **kwargs)
        with disable_proxy_modes_tracing():
            like = op(*args, **kwargs)
        if op.overloadpacket in _CHECKED_WHEN_TRACED or op.namespace == "profiler":
            return like
        if torch.Tag.nondeterministic_seeded in op.tags:
            reason: str | None = "no rule draws as it does"
        elif not any(isinstance(it, Tensor) for it in pytree.tree_leaves(like)):
            reason = "it gives no tensor"
        else:
            reason = self._objection(Use.of(op, args, kwargs, like))
        try:
            if reason is None:
                return repaired_call(op, args, kwargs, like)
        except (Error, *_DECOMPOSITION_ERRORS) as error:
            reason = str(error).partition("\n")[0]
        self._refusals.append(f"cannot lower {op} at {current_line()}: {reason}")
        return like

    def all_held(self, *others: Tensor) -> Tensor | None:
        """Whether `others` and each assertion so far are true. None if there is nothing to check."""
        flags = [*self._assertions, *others]
        return functools.reduce(torch.logical_and, flags) if flags else None

    def to_stablehlo(self, traced: fx.GraphModule, target: Target) -> str:
        self.refuse_all()
        return _to_stablehlo(traced, target)

    def to_stablehlo_or_every_error(self, traced: fx.GraphModule, target: Target) -> str:
        """torch-mlir stops at its first error, so to find the others we lower each op alone."""
        try:
            return self.to_stablehlo(traced, target)
        except Error as error:
            if error.kind != "unsupported":
                raise
            for nodes in grouped(traced.graph, op_and_line).values():
                self._try_alone(nodes, target)
            self.refuse_all()
            raise

    def _try_alone(self, nodes: list[fx.Node], target: Target) -> None:
        # torch-mlir takes no size as an argument, so the part computes those that it needs.
        needed = set(nodes)
        for node in reversed(nodes[0].graph.nodes):
            if node in needed:
                needed.update(it for it in node.all_input_nodes if _is_size(it))
        part = part_of([it for it in nodes[0].graph.nodes if it in needed])
        output: Any = part.module.graph.output_node()
        output.args = ([it for it in output.args[0] if isinstance(it.meta.get("val"), Tensor)],)
        if output.args[0] and all("val" in it.meta for it in part.inputs):
            try:
                _to_stablehlo(part.module, target)
            except Error as error:
                self._refusals.append(str(error))

    def refuse_all(self) -> None:
        """Raises if any call so far was refused."""
        if self._refusals:
            raise unsupported("\n".join(dict.fromkeys(self._refusals))) from None


_ABOUT_TYPES = [aten.sym_size, aten.sym_stride, aten.sym_numel, aten.sym_storage_offset]
_ABOUT_TYPES += [aten.is_contiguous, aten.is_same_size, aten.result_type]
# Running these on fake tensors either raises, or adds a guard on the sizes.
_CHECKED_WHEN_TRACED = (aten._assert_tensor_metadata, aten._assert_scalar)
# What a decomposition raises for arguments that it was not written for.
_DECOMPOSITION_ERRORS = (AssertionError, IndexError, RuntimeError, TypeError, ValueError)


def _is_size(node: fx.Node) -> bool:
    return node.op == "call_function" and not isinstance(
        node.meta.get("val"), Tensor | list | tuple
    )


def decomposed(
    function: Callable[..., Sequence[Tensor]], mode: Any, fakes: Sequence[Tensor]
) -> fx.GraphModule:
    """Traces `function` with the repairs. It enters a `Lowering` for the ops that are the model's."""
    with (
        mode,
        enable_python_dispatcher(),
        fx_traceback.preserve_node_meta(),
        torch._C._DisableAutocast(),
        torch.no_grad(),
    ):
        traced: fx.GraphModule = make_fx(function, decompositions())(*fakes)
    traced.graph.eliminate_dead_code()
    return traced


def interpreted(module: fx.GraphModule) -> Callable[..., Any]:
    """Tracing this gives each new node the line of the node that it came from."""

    def run(*inputs: Any) -> Any:
        interpreter = fx.Interpreter(module)
        interpreter.extra_traceback = False
        return interpreter.run(*inputs)

    return run


def _to_stablehlo(traced: fx.GraphModule, target: Target) -> str:
    module = to_module(traced.graph)
    pipeline.run(module, "torchdynamo-export-to-torch-backend-pipeline")
    pipeline.to_stablehlo(module)
    folding.remove_conversions(module)
    return pipeline.legalized(module, target)
