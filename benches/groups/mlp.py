"""Dropout inside the gradient of a residual MLP, where XLA fuses it with its neighbours."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from dropouts import NATIVE, in_a_model
from harness import Compiled, Table, compiled, ms, race, times
from jax import Array

from randhlo.check.transformer import Dropout, no_dropout


def gradient(dropout: Dropout, layers: int, batch: int, width: int) -> Compiled:
    def loss(weights: list[Array], x: Array, keys: Array) -> Array:
        for weight, key in zip(weights, keys, strict=True):
            x += dropout(key, jnp.tanh(x @ weight), 0.1)
        return jnp.mean(x**2)

    keys = jax.random.split(jax.random.key(0), layers)
    weights = [jax.random.normal(key, (width, width)) / width for key in keys]
    return compiled(jax.grad(loss), weights, jnp.ones((batch, width)), keys)


def table(layers: int, batch: int, width: int) -> Table:
    dropouts = {**in_a_model(), "no dropout": no_dropout}
    steps = {name: gradient(dropout, layers, batch, width) for name, dropout in dropouts.items()}
    seconds = race(steps, rounds=61)
    rows = [
        [
            name,
            ms(seconds[name]),
            times(seconds[name] / seconds[NATIVE]),
            f"{step.scratch_bytes / 2**20:.1f}",
            f"{step.compile_seconds:.2f}",
        ]
        for name, step in steps.items()
    ]
    model = f"{layers} layers of [{batch},{width}]"
    header = [model, "Step, ms", "Time vs native", "Scratch, MiB", "Compile, s"]
    return Table(f"mlp-{layers}", header, rows)


def tables() -> Iterator[Table]:
    yield table(layers=4, batch=4096, width=256)
    yield table(layers=48, batch=256, width=128)
