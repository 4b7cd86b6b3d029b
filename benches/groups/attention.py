"""The gradient of attention with dropout: in blocks, and dense."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from harness import Table, close_ratio, compiled, ms, race, times
from jax import Array
from peers import fastest, jax_by_key

import randhlo.jax as rj
from randhlo.check.transformer import jax_dropout

RATE = 0.1


def dense(query: Array, key: Array, value: Array, rng: Array) -> Array:
    weights = jax.nn.softmax(jnp.einsum("btnh,bsnh->bnts", query, key) * query.shape[-1] ** -0.5)
    return jnp.einsum("bnts,bsnh->btnh", jax_dropout(rng, weights, RATE), value)


def blocked(query: Array, key: Array, value: Array, rng: Array, **attrs: Any) -> Array:
    return rj.dot_product_attention(query, key, value, dropout_rng=rng, **attrs)


def gradient(attention: Callable[..., Array]) -> Callable[..., Any]:
    return jax.grad(lambda *inputs: (attention(*inputs) ** 2).sum(), (0, 1, 2))


def tables() -> Iterator[Table]:
    rows = []
    for tokens in 4096, 3000:
        arrays = jax.random.normal(jax.random.key(0), (3, 1, tokens, 4, 64))
        by_key = jax_by_key(gradient(dense), *arrays)
        stock = by_key["threefry2x32"]
        variants: dict[str, dict[str, Any]] = {
            "ours": {"dropout_rate": RATE},
            "without": {},
            "causal": {"dropout_rate": RATE, "is_causal": True},
        }
        ours = {
            name: compiled(gradient(functools.partial(blocked, **attrs)), *stock.arguments)
            for name, attrs in variants.items()
        }
        time = race({**ours, "stock": stock, "fastest": fastest(by_key)}, rounds=3)
        rows.append(
            [
                f"4 heads of {tokens:,} tokens",
                ms(time["ours"]),
                times(close_ratio(ours["ours"], ours["without"])),
                *(times(time[it] / time["ours"]) for it in ("stock", "fastest")),
                *(f"{it.scratch_bytes / 2**20:,.0f}" for it in (ours["ours"], stock)),
                ms(time["causal"]),
            ]
        )
    header = ["f32, head size 64", "ms", "Time vs no dropout", "Speed vs JAX", "vs its fastest key"]
    yield Table("attention", [*header, "Scratch, MiB", "JAX's", "Causal, ms"], rows)
