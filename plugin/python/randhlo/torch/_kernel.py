"""One segment of a `torch.compile` graph, compiled by XLA for one set of sizes."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._subclasses import FakeTensorMode

from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.graphs import producer
from randhlo._bridge.fx.layouts import inverse, memory_order, permuted
from randhlo.torch._checks import Checks
from randhlo.torch._lowering import Lowering, decomposed, interpreted
from randhlo.torch._xla import Executable

aten = torch.ops.aten


@dataclass(frozen=True)
class _Type:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


def type_of(value: Any) -> Any:
    """What a kernel is compiled for. A number stands for itself."""
    if not isinstance(value, Tensor):
        return value
    if not value.is_cpu:
        raise unsupported(f"the backend takes tensors on the CPU, got one on {value.device}")
    return _Type(value.shape, value.stride(), value.dtype)


class Kernel:
    """XLA computes the tensors that own memory, and PyTorch takes the views of them. So an output
    has the strides and the aliases that it has in eager mode. Each tensor crosses with its axes in
    the order that they have in memory, so none is copied."""

    def __init__(self, module: fx.GraphModule, types: Sequence[Any]) -> None:
        self._eager = module
        core, self._views = _split_views(fx.GraphModule({}, copy.deepcopy(module.graph)))
        nodes = core.graph.find_nodes(op="placeholder")
        with FakeTensorMode(allow_non_fake_inputs=True) as mode:
            given = [_fake(it) if isinstance(it, _Type) else it for it in types]
            # The place and the memory order of each input that XLA reads.
            self._inputs = [
                (place, memory_order(value))
                for place, (node, value) in enumerate(zip(nodes, given, strict=True))
                if node.users and isinstance(value, Tensor)
            ]
            # The memory order of each output that is a tensor. The others are sizes, known by now.
            self._outputs = [
                memory_order(it) if isinstance(it, Tensor) else it for it in core.forward(*given)
            ]
            fakes = [_dense(given[place], order) for place, order in self._inputs]
        lowering = Lowering(lambda use: None)

        def run(*tensors: Tensor) -> list[Tensor]:
            for (place, order), tensor in zip(self._inputs, tensors, strict=True):
                given[place] = permuted(tensor, inverse(order))
            with lowering, Checks():  # type: ignore[no-untyped-call]
                outputs = zip(interpreted(core)(*given), self._outputs, strict=True)
            results = [permuted(it, order) for it, order in outputs if isinstance(order, list)]
            all_held = lowering.all_held()
            return results if all_held is None else [*results, all_held]

        traced = decomposed(run, mode, fakes)
        has_results = bool(traced.graph.output_node().all_input_nodes)
        self._run = Executable(lowering.to_stablehlo(traced, "xla-cpu")) if has_results else None

    def __call__(self, *args: Any) -> Sequence[Any]:
        tensors = [permuted(args[place].detach(), order) for place, order in self._inputs]
        results = iter(self._run(tensors) if self._run else ())
        computed = [
            permuted(next(results), inverse(it)) if isinstance(it, list) else it
            for it in self._outputs
        ]
        if not next(results, True):
            # An assertion failed. The eager run raises the error that PyTorch has for it.
            return self._eager.forward(*args)
        return self._views.forward(*args, *computed)


def _fake(ty: _Type) -> Tensor:
    return torch.empty_strided(ty.shape, ty.strides, dtype=ty.dtype, device="cpu")


def _dense(tensor: Tensor, order: list[int]) -> Tensor:
    return torch.empty([tensor.shape[axis] for axis in order], dtype=tensor.dtype, device="cpu")


def _split_views(module: fx.GraphModule) -> tuple[fx.GraphModule, fx.GraphModule]:
    """The graph without its last views, and one from its inputs and outputs to the old outputs."""
    output, views = module.graph.output_node(), fx.Graph()
    copies = {it: views.placeholder(it.name) for it in module.graph.find_nodes(op="placeholder")}
    computed: list[fx.Node] = []
    first = views.output(None)

    def copy_of(node: fx.Node) -> fx.Node:
        if node in copies:
            return copies[node]
        if getattr(producer(node).target, "is_view", False):
            fx.map_arg((node.args, node.kwargs), copy_of)
            with views.inserting_before(first):
                copies[node] = views.node_copy(node, copies.__getitem__)
        else:
            computed.append(node)
            with views.inserting_before(next(it for it in views.nodes if it.op != "placeholder")):
                copies[node] = views.placeholder(node.name)
        return copies[node]

    first.args = (fx.map_arg(output.args[0], copy_of),)
    output.args = (computed,)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module, fx.GraphModule({}, views)
