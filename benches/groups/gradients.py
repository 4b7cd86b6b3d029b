"""Gamma's gradient beside JAX's, and what it costs to give Categorical a filter for each row."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from harness import Compiled, Table, compiled, ms, race, times
from jax import Array

import randhlo.jax

DRAWS = 1 << 20
ROWS, VOCABULARY = 64, 50257


def gamma_row(alpha: float) -> list[str]:
    def gradient(gamma: Callable[[Array, Array], Array]) -> Compiled:
        function = jax.grad(lambda shapes, key: gamma(key, shapes).sum())
        return compiled(function, jnp.full(DRAWS, alpha, jnp.float32), jax.random.key(7))

    run = race({"ours": gradient(randhlo.jax.gamma), "jax": gradient(jax.random.gamma)}, rounds=5)
    return [f"{alpha:g}", ms(run["ours"]), ms(run["jax"]), times(run["jax"] / run["ours"])]


def filter_row(name: str, value: float) -> list[str]:
    def draw(key: Array, logits: Array, value: float | Array = value) -> Array:
        filters: dict[str, Any] = {name: value}
        return randhlo.jax.categorical(key, logits, return_log_prob=False, **filters)

    arguments = jax.random.key(7), 3 * jax.random.normal(jax.random.key(1), (ROWS, VOCABULARY))
    run = race(
        {
            "attribute": compiled(draw, *arguments),
            "rows": compiled(draw, *arguments, jnp.full(ROWS, value)),
        }
    )
    ratio = times(run["rows"] / run["attribute"])
    return [f"{name} = {value}", ms(run["attribute"]), ms(run["rows"]), ratio]


def tables() -> Iterator[Table]:
    yield Table(
        "gamma-gradient",
        ["alpha", "randhlo, ms", "JAX, ms", "Over JAX"],
        [gamma_row(alpha) for alpha in (0.1, 2.5, 100)],
    )
    yield Table(
        "row-filters",
        [f"Categorical [{ROWS}, {VOCABULARY}]", "Attribute, ms", "Per row, ms", "Ratio"],
        [filter_row("top_p", 0.9), filter_row("top_k", 50)],
    )
