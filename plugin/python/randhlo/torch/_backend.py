"""The backend of `torch.compile`. AOTAutograd gives a forward and a backward graph for XLA."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

import randhlo
from randhlo._bridge import pipeline
from randhlo.torch._calls import FRESH_KEY
from randhlo.torch._keys import KEY_DTYPE, KEY_SHAPE, thread_key
from randhlo.torch._program import Program
from randhlo.torch._tracing import random_decompositions, tracing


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

    def partition(joint: fx.GraphModule, inputs: Any, **settings: Any) -> Any:
        # With its key a draw is pure, so the backward pass may repeat it for a checkpoint.
        return min_cut_rematerialization_partition(_keyed(joint, algorithm), inputs, **settings)

    compiler = aot_autograd(
        fw_compiler=lambda forward, _: Program(forward),
        inference_compiler=lambda forward, _: Program(_keyed(forward, algorithm)),
        partition_fn=partition,
        decompositions=random_decompositions(),
    )
    with tracing():
        return compiler(graph, examples)


def _keyed(module: fx.GraphModule, algorithm: str) -> fx.GraphModule:
    graph = module.graph
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        key = graph.call_function(FRESH_KEY)
    mode = torch._guards.detect_fake_mode()
    assert mode, "AOTAutograd traces with fake tensors"
    with mode:
        value = torch.empty(KEY_SHAPE, dtype=KEY_DTYPE)
    key.meta = {"val": value, "recompute": CheckpointPolicy.MUST_SAVE}
    thread_key(graph, key, algorithm)
    graph.eliminate_dead_code()
    module.recompile()
    return module
