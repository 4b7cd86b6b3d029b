"""From a graph of ATen ops and keyed rules to StableHLO."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import traceback as fx_traceback
from torch.fx.experimental.proxy_tensor import make_fx

from randhlo._bridge import pipeline
from randhlo._op import Target
from randhlo.torch._decompositions import decompositions
from randhlo.torch._importing import to_module


def decomposed(function: Callable[..., Sequence[Tensor]], fakes: Sequence[Any]) -> fx.GraphModule:
    """Traces `function` into the pure ops that torch-mlir lowers faithfully."""
    with (
        fakes[-1].fake_mode,
        enable_python_dispatcher(),
        fx_traceback.preserve_node_meta(),
        torch._C._DisableAutocast(),
        torch.no_grad(),
    ):
        traced: fx.GraphModule = make_fx(function, decompositions())(*fakes)
    traced.graph.eliminate_dead_code()
    return traced


def to_stablehlo(traced: fx.GraphModule, target: Target) -> str:
    module = to_module(traced.graph)
    pipeline.run(module, "torchdynamo-export-to-torch-backend-pipeline")
    pipeline.to_stablehlo(module)
    return pipeline.legalized(module, target)
