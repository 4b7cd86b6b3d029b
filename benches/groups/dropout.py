"""One dropout, with y and the mask both written to memory."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from chart import bars
from dropouts import DEFAULT, JAX, NATIVE, PACKED_16, VARIANTS
from harness import Compiled, Table, compiled, ms, race, times
from jax import Array

import randhlo.jax

RATE = 0.1
FLOOR = "`x * c`"
OTHER_INPUTS = [
    ("bf16", (4096, 1024)),
    ("f32", (4095, 1023)),
    ("f32", (4194304,)),
    ("f32", (64, 64, 32, 32)),
    ("f32", (32, 128)),
    ("f32", (4096, 1024)),
    ("f32", (40960, 1024)),
]


def jax_dropout_and_mask(key: Array, x: Array) -> tuple[Array, Array]:
    keep = jax.random.bernoulli(key, 1 - RATE, x.shape)
    return jnp.where(keep, x / (1 - RATE), 0), keep


def contestants(dtype: str, shape: tuple[int, ...], names: list[str]) -> dict[str, Compiled]:
    key = jax.random.key(0)
    x = jnp.ones(shape, {"f32": jnp.float32, "bf16": jnp.bfloat16}[dtype])

    def ours(name: str) -> Compiled:
        attributes = {"drop_prob": RATE, **VARIANTS[name]}
        return compiled(lambda x, key: randhlo.jax.call("Dropout", x, key, **attributes), x, key)

    return {
        JAX: compiled(jax_dropout_and_mask, key, x),
        **{name: ours(name) for name in names},
        FLOOR: compiled(lambda x: x * (1 / (1 - RATE)), x),
    }


def variants() -> Table:
    field = contestants("f32", (4096, 1024), list(VARIANTS))
    seconds = race(field, rounds=40)
    rows = [
        [
            name,
            ms(own),
            times(seconds[JAX] / own),
            times(seconds[NATIVE] / own),
            times(own / seconds[FLOOR]),
            f"{field[name].scratch_bytes / (4096 * 1024):.2f}",
        ]
        for name, own in seconds.items()
    ]
    header = ["f32[4096,1024]", "ms", "Speed vs JAX", "Speed vs native", "Time vs `x * c`"]
    chart = bars("Dropout on f32[4096,1024], p = 0.1", seconds, {JAX, NATIVE, FLOOR})
    return Table("dropout", [*header, "Scratch, B/element"], rows, chart)


def inputs() -> Table:
    rows = []
    for dtype, shape in OTHER_INPUTS:
        seconds = race(contestants(dtype, shape, [NATIVE, DEFAULT, PACKED_16]), rounds=9)
        rows.append([f"{dtype}[{','.join(map(str, shape))}]", *map(ms, seconds.values())])
    return Table("dropout-inputs", ["ms", "JAX", "native", DEFAULT, "packed, 16 bits", FLOOR], rows)


def tables() -> Iterator[Table]:
    yield variants()
    yield inputs()
