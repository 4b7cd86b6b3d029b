"""One token written into a donated KV cache, at two capacities, beside the same write in JAX."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from harness import Table, race, times
from jax import Array, lax

import randhlo.jax

BATCH, HEADS, HEAD_SIZE, BLOCK_SIZE = 8, 8, 64, 16
CAPACITIES = (512, 5120)
DTYPES = {"f32": jnp.float32, "f16": jnp.float16, "ui16": jnp.uint16, "bf16": jnp.bfloat16}

Write = Callable[..., Any]
Operands = tuple[list[Array], list[Array]]


class Donating:
    """A write whose first operands are caches. Each call donates those that the last returned."""

    def __init__(self, write: Write, caches: list[Array], others: list[Array]) -> None:
        jitted = jax.jit(write, donate_argnums=range(len(caches)))
        self.executable = jitted.lower(*caches, *others).compile()
        self.caches, self.others = caches, others

    def __call__(self) -> None:
        results = jax.block_until_ready(self.executable(*self.caches, *self.others))
        self.caches = results[: len(self.caches)]


def dense(capacity: int, dtype: Any) -> Operands:
    cache = jnp.zeros((BATCH, capacity, HEADS, HEAD_SIZE), dtype)
    return [cache], [jnp.ones((BATCH, 1, HEADS, HEAD_SIZE), dtype), jnp.int32(100)]


def append_checked(cache: Array, x: Array, size: Array) -> tuple[Array, ...]:
    fits = (size >= 0) & (size <= cache.shape[1] - x.shape[1])
    x = jnp.where(fits, x, lax.dynamic_slice_in_dim(cache, size, x.shape[1], 1))
    cache = lax.dynamic_update_slice_in_dim(cache, x, size, 1)
    return cache, jnp.where(fits, size + x.shape[1], size), fits


def append_unchecked(cache: Array, x: Array, size: Array) -> tuple[Array, ...]:
    """It has the same results, but a write that does not fit lands on earlier tokens."""
    end = size + x.shape[1]
    return lax.dynamic_update_slice_in_dim(cache, x, size, 1), end, end <= cache.shape[1]


def paged(capacity: int, dtype: Any) -> Operands:
    blocks = BATCH * capacity // BLOCK_SIZE
    caches = [jnp.zeros((blocks, HEADS, BLOCK_SIZE, HEAD_SIZE), dtype) for _ in "kv"]
    x = jnp.ones((BATCH, HEADS, HEAD_SIZE), dtype)
    tables = jnp.arange(blocks, dtype=jnp.int32).reshape(BATCH, -1)
    return caches, [x, x, 100 + jnp.arange(BATCH, dtype=jnp.int32), tables]


def paged_write(k_cache: Array, v_cache: Array, k: Array, v: Array, *pages: Array) -> Any:
    return randhlo.jax.call("PagedCacheWrite", k, v, k_cache, v_cache, *pages)


def paged_write_checked(
    k_cache: Array, v_cache: Array, k: Array, v: Array, lengths: Array, tables: Array
) -> tuple[Array, ...]:
    column, offset = jnp.divmod(lengths - 1, BLOCK_SIZE)
    block = tables[jnp.arange(len(tables)), column]
    written = (lengths > 0) & (column < tables.shape[1]) & (block >= 0) & (block < len(k_cache))
    slots = jnp.where(written, block, len(k_cache)), slice(None), offset
    return k_cache.at[slots].set(k, mode="drop"), v_cache.at[slots].set(v, mode="drop"), written


def table(
    name: str, operands: Callable[[int, Any], Operands], writes: Mapping[str, Write]
) -> Table:
    ours, *rivals = writes
    small, large = CAPACITIES
    rows = []
    for label, dtype in DTYPES.items():
        contestants = {f"{ours} {small}": Donating(writes[ours], *operands(small, dtype))}
        for who, write in writes.items():
            contestants[who] = Donating(write, *operands(large, dtype))
        base, *seconds = race(contestants, rounds=31).values()
        row = [label, f"{base * 1e6:.1f}", f"{seconds[0] * 1e6:.1f}", times(seconds[0] / base)]
        rows.append(row + [times(seconds[0] / rival) for rival in seconds[1:]])
    header = [ours, f"{small} tokens, µs", f"{large} tokens, µs", "Growth"]
    return Table(name, header + [f"Time vs {rival}" for rival in rivals], rows)


def tables() -> Iterator[Table]:
    append = functools.partial(randhlo.jax.call, "CacheAppend")
    appends: dict[str, Write] = {
        "CacheAppend": append,
        "JAX": append_checked,
        "JAX, unchecked": append_unchecked,
    }
    yield table("cache-append", dense, appends)
    yield table("cache-paged", paged, {"PagedCacheWrite": paged_write, "JAX": paged_write_checked})
