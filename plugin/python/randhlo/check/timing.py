"""randhlo's time beside its peers', on JAX's default device."""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import random

import randhlo.jax as rj
from randhlo.check.race import compiled, ms, race, times
from randhlo.check.transformer import Transformer, jax_dropout, no_dropout

RATE = 0.1
PEERS = ["JAX", "PyTorch", "floor"]
Field = dict[str, Callable[[], Any]]

# By its name in randhlo.jax and in jax.random: the arguments before the shape, and after it.
SAMPLERS: dict[str, tuple[tuple[float, ...], tuple[int, ...]]] = {
    "uniform": ((), ()),
    "normal": ((), ()),
    "randint": ((), (0, 1000)),
    "gamma": ((2.5,), ()),
    "poisson": ((30.0,), ()),
}


def table(is_small: bool) -> Iterator[str]:
    yield "The floor is `x * c`, or the step without dropout. A ratio is a peer's time over ours.\n"
    yield f"| Case | randhlo, ms | {' | '.join(PEERS)} |"
    yield "| --- | --: |" + " --: |" * len(PEERS)
    for name, field in _contests(is_small):
        seconds = race(field, rounds=2 if is_small else 15)
        ours = seconds["randhlo"]
        ratios = (times(seconds[peer] / ours) if peer in seconds else "" for peer in PEERS)
        yield f"| {name} | {ms(ours)} | {' | '.join(ratios)} |"


def _contests(is_small: bool) -> Iterator[tuple[str, Field]]:
    # A GPU needs more work than a CPU to hide the cost of a launch.
    rows = 16 if is_small else 4096 if jax.default_backend() == "cpu" else 65536
    key, x = random.key(0), jnp.ones((rows, 1024), jnp.float32)
    torch = _pytorch(x.shape)

    peers: Field = {
        "JAX": compiled(_forward_pass(jax_dropout), key, x),
        "floor": compiled(lambda x: x * (1 / (1 - RATE)), x),
        **torch("dropout"),
    }
    variants: list[dict[str, Any]] = [
        {"mask": "bool"},
        {"mask": "none"},
        {"mask": "packed", "random_bits": 16},
        {"mask": "bool", "algorithm": "philox"},
        {"mask": "none", "algorithm": "mix32"},
    ]
    for attrs in variants:
        name = " ".join(f"{attribute}={value}" for attribute, value in attrs.items())
        ours = compiled(_forward_pass(functools.partial(rj.dropout, **attrs)), key, x)
        yield f"dropout f32[{rows},1024] {name}", {"randhlo": ours, **peers}

    for name, (before, after) in SAMPLERS.items():
        ours, stock = (
            compiled(_of_key(getattr(library, name), *before, x.shape, *after), key)
            for library in (rj, random)
        )
        yield f"{name} [{rows},1024]", {"randhlo": ours, "JAX": stock, **torch(name)}

    model = (
        Transformer(layers=1, batch=2, tokens=16) if is_small else Transformer(batch=rows // 512)
    )
    dropouts: dict[str, Any] = {"randhlo": rj.dropout, "JAX": jax_dropout, "floor": no_dropout}
    arguments = model.arguments()
    steps = {who: compiled(model.step(dropout), *arguments) for who, dropout in dropouts.items()}
    yield "transformer step", {**steps}


def _forward_pass(dropout: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """It writes y, and what the backward pass keeps."""
    return lambda key, x: jax.vjp(lambda x: dropout(key, x, RATE), x)


def _of_key(sampler: Callable[..., Any], *arguments: Any) -> Callable[[Any], Any]:
    return lambda key: sampler(key, *arguments)


def _pytorch(shape: tuple[int, ...]) -> Callable[[str], Field]:
    """PyTorch's entry in a contest, if it is installed and has the device that JAX uses."""
    torch: Any = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    device = {"cpu": "cpu", "gpu": "cuda"}.get(jax.default_backend())
    if not (torch and device and getattr(torch, device).is_available()):
        return lambda _: {}
    x, alpha, lam = (torch.full(shape, value, device=device) for value in (1.0, 2.5, 30.0))
    draws = {
        "dropout": lambda: torch.native_dropout(x, RATE, True),
        "uniform": lambda: torch.rand_like(x),
        "normal": lambda: torch.randn_like(x),
        "randint": lambda: torch.randint_like(x, 1000, dtype=torch.int32),
        "gamma": lambda: torch._standard_gamma(alpha),
        "poisson": lambda: torch.poisson(lam),
    }
    return lambda name: {"PyTorch": lambda: (draws[name](), getattr(torch, device).synchronize())}
