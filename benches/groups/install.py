"""Unchanged JAX code, before and after `randhlo.jax.install`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from flax import linen
from harness import Compiled, Table, compiled, ms, race, times
from jax import Array, random

import randhlo.jax
from randhlo.check.transformer import Transformer, jax_dropout
from randhlo.jax import installed

DRAWS = 1 << 20


def before_and_after(
    function: Callable[..., Any], *arguments: Any, same_values: bool
) -> dict[str, Compiled]:
    # An earlier table may have compiled this function, which would hide the time that takes.
    jax.clear_caches()
    stock = compiled(function, *arguments)
    with installed(same_values=same_values):
        return {"stock": stock, "installed": compiled(function, *arguments)}


def chain(key: Array, x: Array) -> Array:
    """48 splits, each followed by a draw."""
    for _ in range(48):
        key, subkey = random.split(key)
        x += random.uniform(subkey, x.shape)
    return x


def flax_dropout(key: Array, x: Array) -> Any:
    return linen.Dropout(0.1, deterministic=False).apply({}, x, rngs={"dropout": key})


def figures(programs: dict[str, Compiled], rounds: int) -> list[str]:
    run = race(programs, rounds)
    stock, ours = (program.compile_seconds for program in programs.values())
    speed_up = times(run["stock"] / run["installed"])
    return [ms(run["stock"]), ms(run["installed"]), speed_up, ms(stock), times(ours / stock)]


def same_values_row(name: str, function: Callable[..., Any], *arguments: Any) -> list[str]:
    programs = before_and_after(function, *arguments, same_values=True)
    stock, ours = (jax.tree.leaves(program()) for program in programs.values())
    return [name, *figures(programs, 7), "yes" if all(map(np.array_equal, stock, ours)) else "no"]


def other_values_row(name: str, function: Callable[..., Any], *arguments: Any) -> list[str]:
    return [name, *figures(before_and_after(function, *arguments, same_values=False), 5)]


def eager_row(name: str, *arguments: Any) -> list[str]:
    """Eager calls, which spend most of their time in Python."""
    key = random.key(0)

    def calls(**libraries: Any) -> dict[str, float]:
        draws = {who: getattr(library, name) for who, library in libraries.items()}
        return race({who: functools.partial(wait, draw) for who, draw in draws.items()}, 5)

    def wait(draw: Callable[..., Array]) -> None:
        draw(key, *arguments).block_until_ready()

    seconds = calls(stock=random, own=randhlo.jax)
    with installed(same_values=False):
        seconds |= calls(installed=random)
    ratios = (times(seconds[who] / seconds["stock"]) for who in ("installed", "own"))
    return [f"`{name}`", f"{seconds['stock'] * 1e6:.0f}", *ratios]


def tables() -> Iterator[Table]:
    key, model = random.key(0), Transformer()
    x = random.normal(random.key(1), (4096, 1024))
    step = "small transformer's step", model.step(jax_dropout), *model.arguments()
    dropout = "Flax's Dropout, f32[4096,1024]", flax_dropout, key, x
    header = ["Program", "Stock, ms", "Installed, ms", "Speed-up", "Stock compile, ms"]
    header += ["Compile time over stock"]
    # The first compilation of a process takes longer.
    before_and_after(flax_dropout, key, x[:1], same_values=True)

    chained = "48 chained splits and draws, f32[64,256]", chain, key, x[:64, :256]
    rows = [same_values_row(*case) for case in (dropout, chained, step)]
    yield Table("install", [*header, "Identical output"], rows)

    shapes = random.uniform(key, (DRAWS,), minval=0.1, maxval=10)
    slopes = jax.grad(lambda key, a: random.gamma(key, a).sum(), 1)
    logits = random.normal(key, (64, 50257))
    cases: list[tuple[Any, ...]] = [
        dropout,
        step,
        ("2^20 of `gamma` (2.5)", lambda key: random.gamma(key, 2.5, (DRAWS,)), key),
        ("2^20 of `gamma`, each its own shape", random.gamma, key, shapes),
        ("the gradient of 2^16 of those", slopes, key, shapes[: 1 << 16]),
        ("2^20 of `poisson` (3)", lambda key: random.poisson(key, 3.0, (DRAWS,)), key),
        ("2^20 of `poisson` (30)", lambda key: random.poisson(key, 30.0, (DRAWS,)), key),
        ("2^20 of `poisson`, each its own mean", random.poisson, key, shapes * 5),
        ("`permutation` of 2^20", lambda key: random.permutation(key, DRAWS), key),
        ("`categorical`, f32[64,50257]", random.categorical, key, logits),
    ]
    yield Table("other-values", header, [other_values_row(*case) for case in cases])

    shape = (64,)
    yield Table(
        "eager",
        ["64 draws", "Stock, µs", "Time over stock, installed", "With `randhlo.jax`"],
        [
            eager_row("uniform", shape),
            eager_row("normal", shape),
            eager_row("bernoulli", 0.3, shape),
            eager_row("randint", shape, 0, 1000),
            eager_row("gamma", 2.5, shape),
            eager_row("poisson", 30.0, shape),
            eager_row("categorical", x[:64, :64]),
            eager_row("permutation", 64),
        ],
    )
