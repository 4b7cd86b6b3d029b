"""Runs a graph of AOTAutograd's on XLA, compiled for each set of sizes as it comes."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.extend
import torch
from torch import Tensor, fx
from torch._subclasses import FakeTensorMode
from torch.utils import dlpack

from randhlo._bridge.errors import unsupported
from randhlo.torch._calls import FRESH_KEY
from randhlo.torch._keys import KEY_DTYPE, KEY_SHAPE
from randhlo.torch._layouts import inverse, memory_order, permuted
from randhlo.torch._lowering import decomposed, to_stablehlo

aten = torch.ops.aten

# How many sets of sizes each graph keeps compiled.
_KEPT = 64


@dataclass(frozen=True)
class _Type:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


class Program:
    """XLA computes the tensors that own memory, and PyTorch takes the views of them. So an output
    has the strides and the aliases that it has in eager mode, and none is copied."""

    def __init__(self, module: fx.GraphModule) -> None:
        # AOTAutograd then passes a list, and lets us empty it.
        self._boxed_call = True
        for node in module.graph.nodes:
            # An input with gaps reaches XLA without them, and may not allow the same view.
            if node.target in (aten.view.default, aten._unsafe_view.default):
                node.target = aten.reshape.default
        self._draws = bool(module.graph.find_nodes(op="call_function", target=FRESH_KEY))
        self._core, self._views = _split_views(module)
        self._compiled = functools.lru_cache(_KEPT)(functools.partial(_Executable, self._core))

    def __call__(self, args: list[Any]) -> Any:
        executable = self._compiled(*map(_type_of, args))
        # From PyTorch's generator, so that `manual_seed` and a checkpoint around us replay it.
        key = torch.empty(KEY_SHAPE, dtype=KEY_DTYPE, device="cpu")
        computed = executable(args, key.random_(-(2**31), 2**31) if self._draws else key)
        outputs = self._views(*args, *computed)
        args.clear()
        return outputs


def _type_of(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    if not value.is_cpu or value.layout != torch.strided:
        raise unsupported(
            f"the backend takes dense tensors on the CPU, got a {value.layout} one on {value.device}"
        )
    return _Type(value.shape, value.stride(), value.dtype)


def _is_view(node: fx.Node) -> bool:
    source = node.args[0] if node.target is operator.getitem else node
    return isinstance(source, fx.Node) and getattr(source.target, "is_view", False)


def _split_views(module: fx.GraphModule) -> tuple[fx.GraphModule, fx.GraphModule]:
    """The graph without its last views, and one from its inputs and outputs to the old outputs."""
    output, views = module.graph.output_node(), fx.Graph()
    copies = {it: views.placeholder(it.name) for it in module.graph.find_nodes(op="placeholder")}
    computed: list[fx.Node] = []
    first = views.output(None)

    def copy(node: fx.Node) -> fx.Node:
        if node not in copies:
            if _is_view(node):
                fx.map_arg((node.args, node.kwargs), copy)
                with views.inserting_before(first):
                    copies[node] = views.node_copy(node, copies.__getitem__)
            else:
                computed.append(node)
                with views.inserting_before(
                    next(it for it in views.nodes if it.op != "placeholder")
                ):
                    copies[node] = views.placeholder(node.name)
        return copies[node]

    first.args = (fx.map_arg(output.args[0], copy),)
    output.args = (computed,)
    module.graph.eliminate_dead_code()
    return module, fx.GraphModule(module, views)


class _Interpreter(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, key: Tensor) -> None:
        super().__init__(module)
        self.key, self.extra_traceback = key, False

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return self.key if target is FRESH_KEY else super().call_function(target, args, kwargs)


class _Executable:
    """Each tensor crosses with its axes in the order that they have in memory."""

    def __init__(self, core: fx.GraphModule, *types: Any) -> None:
        nodes = core.graph.find_nodes(op="placeholder")
        with FakeTensorMode(allow_non_fake_inputs=True):
            given = [
                torch.empty_strided(it.shape, it.strides, dtype=it.dtype)
                if isinstance(it, _Type)
                else it
                for it in types
            ]
            # The place and the order of each input that XLA reads.
            self._inputs = [
                (place, memory_order(value))
                for place, (node, value) in enumerate(zip(nodes, given, strict=True))
                if node.users and isinstance(value, Tensor)
            ]
            fakes = [_dense(given[place], order) for place, order in self._inputs]
            fakes.append(torch.empty(KEY_SHAPE, dtype=KEY_DTYPE))
        # The order of each output that is a tensor. The others are sizes, which are known now.
        self._outputs: list[Any] = []

        def run(*tensors: Tensor) -> list[Tensor]:
            for (place, order), tensor in zip(self._inputs, tensors, strict=False):
                given[place] = permuted(tensor, inverse(order))
            results = []
            for value in _Interpreter(core, tensors[-1]).run(*given):
                if isinstance(value, Tensor):
                    results.append(permuted(value, order := memory_order(value)))
                    value = inverse(order)
                self._outputs.append(value)
            return [*results, tensors[-1]]

        text = to_stablehlo(decomposed(run, fakes), "xla-cpu")
        client = jax.extend.backend.get_backend("cpu")
        # By XLA's own defaults, a maximum may lose a NaN.
        options = jax.extend.backend.get_compile_options(1, 1)
        self._executable = client.compile_and_load(text, client.local_devices()[:1], options)

    def __call__(self, args: Sequence[Any], key: Tensor) -> list[Any]:
        tensors = [*(permuted(args[place].detach(), order) for place, order in self._inputs), key]
        with jax.enable_x64():
            arrays = [jax.dlpack.from_dlpack(_plain(tensor)) for tensor in tensors]
            # PyTorch may write to an input as soon as we return.
            results = iter(jax.block_until_ready(self._executable.execute(arrays)))
            return [
                permuted(dlpack.from_dlpack(next(results)), it) if isinstance(it, list) else it
                for it in self._outputs
            ]


def _dense(tensor: Tensor, order: list[int]) -> Tensor:
    return torch.empty([tensor.shape[axis] for axis in order], dtype=tensor.dtype)


def _plain(tensor: Tensor) -> Tensor:
    """DLPack has no flags for a lazy negation or conjugate, and XLA takes no gaps."""
    return tensor.resolve_neg().resolve_conj().contiguous()
