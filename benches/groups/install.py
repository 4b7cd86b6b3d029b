"""Unchanged JAX code, before and after `randhlo.jax.install()`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from harness import Compiled, Table, compiled, ms, race, times
from jax import Array

import randhlo.jax
from randhlo.check.transformer import Transformer, jax_dropout


def chain(key: Array, x: Array) -> Array:
    """48 splits, each followed by a draw."""
    for _ in range(48):
        key, subkey = jax.random.split(key)
        x += jax.random.uniform(subkey, x.shape)
    return x


def before_and_after(function: Callable[..., Any], *arguments: Any) -> dict[str, Compiled]:
    stock = compiled(function, *arguments)
    randhlo.jax.install()
    try:
        return {"stock": stock, "installed": compiled(function, *arguments)}
    finally:
        randhlo.jax.uninstall()


def row(name: str, function: Callable[..., Any], *arguments: Any, rounds: int = 41) -> list[str]:
    tries = [before_and_after(function, *arguments) for _ in range(2)]
    programs = tries[0]
    build = {side: min(both[side].compile_seconds for both in tries) for side in programs}
    run = race(programs, rounds)
    stock, installed = (jax.tree.leaves(program()) for program in programs.values())
    return [
        name,
        ms(run["stock"]),
        ms(run["installed"]),
        times(run["stock"] / run["installed"]),
        ms(build["stock"]),
        times(build["installed"] / build["stock"]),
        "yes" if all(map(np.array_equal, stock, installed)) else "no",
    ]


def tables() -> Iterator[Table]:
    key, model = jax.random.key(0), Transformer()
    x = jax.random.normal(jax.random.key(1), (4096, 1024))
    header = ["Program", "Stock, ms", "Installed, ms", "Speed-up", "Stock compile, ms"]
    yield Table(
        "install",
        [*header, "Compile time over stock", "Identical output"],
        [
            row("dropout, f32[4096,1024]", functools.partial(jax_dropout, rate=0.1), key, x),
            row("48 chained splits and draws, f32[64,256]", chain, key, x[:64, :256]),
            row("small transformer's step", model.step(jax_dropout), *model.arguments(), rounds=7),
        ],
    )
