"""The backend of `torch.compile`. AOTAutograd gives a forward and a backward graph for XLA."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

import randhlo
from randhlo._bridge import pipeline
from randhlo._bridge.fx.calls import DRAW
from randhlo.torch import _regions
from randhlo.torch._keys import KEY_DTYPE, KEY_SHAPE, thread_key
from randhlo.torch._program import Program
from randhlo.torch._tracing import first_decompositions, tracing


def backend(
    graph: fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="randhlo")` calls. Its one option is `algorithm`.
    A `mode` tunes Inductor, and changes nothing here."""
    others = dict(options or {})
    algorithm = others.pop("algorithm", "three_fry")
    if others:
        raise randhlo.Error(f"the only option is `algorithm`, got {', '.join(map(repr, others))}")
    pipeline.check_options("xla-cpu", algorithm)

    if _has_jagged_tensor(graph):
        return graph.forward
    _regions.inline_nested_regions(graph)
    if _regions.has_control_flow(graph):
        return _regions.with_eager_control_flow(graph, functools.partial(backend, options=options))

    def partition(joint: fx.GraphModule, inputs: Any, **settings: Any) -> Any:
        # With its key a draw is pure, so the backward pass may repeat it. The key must be an input
        # here, since the partitioner may repeat anything else, and would then draw another key.
        key = _add_key(joint, algorithm)
        forward, backward = min_cut_rematerialization_partition(joint, inputs, **settings)
        return _draw_key(forward, key), backward

    compiler = aot_autograd(
        fw_compiler=lambda forward, _: Program(forward),
        inference_compiler=lambda graph, _: Program(_draw_key(graph, _add_key(graph, algorithm))),
        partition_fn=partition,
        decompositions=first_decompositions(),
    )
    with tracing(None):
        return compiler(graph, examples)


def _has_jagged_tensor(module: fx.GraphModule) -> bool:
    """Such a tensor has its own kernel for each op, and none for our rules."""
    values = (node.meta.get("example_value") for node in module.graph.nodes)
    return any(isinstance(it, torch.Tensor) and it.is_nested for it in values)


def _add_key(module: fx.GraphModule, algorithm: str) -> str | None:
    """Gives a graph that draws a key as its first input, and returns that input's name."""
    graph = module.graph
    if not graph.find_nodes(op="call_function", target=DRAW):
        return None
    with graph.inserting_before(next(iter(graph.nodes))):
        key = graph.placeholder("primals_key")
    mode = torch._guards.detect_fake_mode()
    assert mode, "AOTAutograd traces with fake tensors"
    with mode:
        key.meta["val"] = torch.empty(KEY_SHAPE, dtype=KEY_DTYPE, device="cpu")
    thread_key(graph, key, algorithm)
    graph.eliminate_dead_code()
    return key.name


def _draw_key(module: fx.GraphModule, name: str | None) -> fx.GraphModule:
    """Takes the key from PyTorch's generator, so that `manual_seed` and a checkpoint replay it."""
    graph = module.graph
    for key in graph.find_nodes(op="placeholder"):
        if key.name == name:
            with graph.inserting_before(next(it for it in graph.nodes if it.op != "placeholder")):
                drawn = graph.call_function(
                    torch.ops.aten.randint.low,
                    (-(2**31), 2**31, KEY_SHAPE),
                    {"dtype": KEY_DTYPE, "device": torch.device("cpu")},
                )
            drawn.meta["val"] = key.meta["val"]
            key.replace_all_uses_with(drawn)
            graph.erase_node(key)
    return module
