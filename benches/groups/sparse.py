"""How the ops that match 64-bit keys grow with their input."""

import functools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from harness import Compiled, Table, compiled, ms, race, times

import randhlo.jax

SIZES = (10_000, 100_000, 1_000_000)
CLASSES, FEATURES, WIDTH = 8, 20, 16


def distinct_keys(random: np.random.Generator, count: int) -> np.typing.NDArray[np.uint64]:
    return np.sort(random.integers(1, 2**64, count, dtype=np.uint64))


def merge(n: int) -> Compiled:
    """n examples with n / 2 signatures among them, and room for every one."""
    random = np.random.default_rng(0)
    signatures = jnp.asarray(random.choice(distinct_keys(random, n // 2), n))
    function = functools.partial(randhlo.jax.call, "MinibatchMerge", batch_size=n // 2)
    costs = jnp.ones((n, CLASSES), jnp.float32)
    return compiled(function, signatures, costs, costs > 0)


def embed(n: int) -> Compiled:
    """n features, each a random one of a table's n keys."""
    random = np.random.default_rng(0)
    table_keys = distinct_keys(random, n)
    keys = jnp.asarray(random.choice(table_keys, (n // FEATURES, FEATURES)))
    table, values = jnp.ones((n, WIDTH), jnp.float32), jnp.ones(keys.shape, jnp.float32)
    function = functools.partial(randhlo.jax.call, "SparseEmbed")
    return compiled(function, jnp.asarray(table_keys), table, table[0], keys, values)


def rows(name: str, program: Callable[[int], Compiled]) -> Iterator[list[str]]:
    with jax.enable_x64():
        seconds = race({str(n): program(n) for n in SIZES}, rounds=7)
    base = seconds[str(SIZES[0])] / (SIZES[0] * math.log2(SIZES[0]))
    for n, taken in zip(SIZES, seconds.values(), strict=True):
        unit = taken / (n * math.log2(n))
        yield [name, f"{n:,}", ms(taken), f"{unit * 1e9:.1f}", times(unit / base)]


def tables() -> Iterator[Table]:
    header = ["Op", "n", "Time, ms", "ns / (n log₂ n)", "That vs the smallest n"]
    yield Table("sparse", header, [*rows("MinibatchMerge", merge), *rows("SparseEmbed", embed)])
