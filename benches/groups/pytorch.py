"""The training step of PyTorch's own encoder: eager, on XLA by both routes, and under Inductor."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from harness import Table, ms, race, times
from torch import Tensor, nn

import randhlo.torch

LAYERS, WIDTH, HEADS, BATCH, TOKENS = 2, 256, 4, 8, 128
EAGER = "eager PyTorch"
Step = Callable[[], Any]


def loss(y: Tensor) -> Tensor:
    return y.square().mean()


def by_autograd(model: Any, x: Tensor) -> Step:
    def step() -> None:
        model.zero_grad()
        loss(model(x)).backward()

    return step


def exported(model: nn.Module, x: Tensor, algorithm: str = "three_fry") -> Step:
    module = randhlo.torch.export(model, (x,), loss, algorithm=algorithm)
    return lambda: module(x, key=0)


def table(name: str, rate: float) -> Table:
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, rate, batch_first=True)
    model, x = nn.TransformerEncoder(layer, LAYERS), torch.randn(BATCH, TOKENS, WIDTH)

    def compiled(**options: Any) -> Step:
        return by_autograd(torch.compile(copy.deepcopy(model), **options), x)

    routes: dict[str, Callable[[], Step]] = {
        EAGER: lambda: by_autograd(model, x),
        "`export`": lambda: exported(model, x),
        "`export`, `mix32`": lambda: exported(model, x, algorithm="mix32"),
        "`torch.compile`": lambda: compiled(backend="randhlo"),
        "`torch.compile`, `mix32`": lambda: compiled(
            backend="randhlo", options={"algorithm": "mix32"}
        ),
        "Inductor": lambda: compiled(backend="inductor"),
    }
    steps, first = {}, {}
    for route, build in routes.items():
        start = time.perf_counter()
        steps[route] = build()
        steps[route]()
        first[route] = time.perf_counter() - start
    seconds = race(steps, rounds=31)
    rows = [
        [route, ms(it), times(seconds[EAGER] / it), f"{first[route]:.1f}"]
        for route, it in seconds.items()
    ]
    return Table(name, [f"p = {rate}", "Step, ms", "Speed vs eager", "First step, s"], rows)


def tables() -> Iterator[Table]:
    # Or Inductor's first step would come from an earlier run's files.
    torch.compiler.config.force_disable_caches = True
    yield table("pytorch", 0.1)
