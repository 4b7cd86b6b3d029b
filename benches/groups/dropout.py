"""One dropout, with y and any mask written to memory."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import torch
from chart import bars
from dropouts import DEFAULT, JAX, MIX32, MIX32_BOOL, MIX32_PACKED, NATIVE, PACKED_16, VARIANTS
from harness import Compiled, Table, compiled, ms, race, times
from jax import Array
from peers import fastest, jax_by_key

import randhlo.jax
from randhlo.check.transformer import jax_dropout

RATE = 0.1
FLOOR = "`x * c`"
FASTEST_JAX = "JAX, fastest key, no mask"
PYTORCH = "PyTorch"
# The widths of real models, and a power of two.
WIDTHS = [768, 1000, 1024, 1280, 5120]
OTHER_INPUTS = [
    ("bf16", (4096, 1024)),
    ("f32", (4095, 1023)),
    ("f32", (4194304,)),
    ("f32", (4194303,)),
    ("f32", (64, 64, 32, 32)),
    ("f32", (4096, 341, 3)),
    ("f32", (32, 128)),
    ("f32", (4096, 1024)),
]


def jax_dropout_and_mask(key: Array, x: Array) -> tuple[Array, Array]:
    keep = jax.random.bernoulli(key, 1 - RATE, x.shape)
    return jnp.where(keep, x / (1 - RATE), 0), keep


def contestants(
    dtype: str, shape: tuple[int, ...], names: list[str]
) -> dict[str, Callable[[], Any]]:
    key = jax.random.key(0)
    x = jnp.ones(shape, {"f32": jnp.float32, "bf16": jnp.bfloat16}[dtype])
    tensor = torch.ones(shape, dtype=getattr(torch, x.dtype.name))

    def ours(name: str) -> Compiled:
        attributes = {"drop_prob": RATE, **VARIANTS[name]}
        return compiled(lambda x, key: randhlo.jax.call("Dropout", x, key, **attributes), x, key)

    return {
        JAX: compiled(jax_dropout_and_mask, key, x),
        FASTEST_JAX: fastest(jax_by_key(lambda x, key: jax_dropout(key, x, RATE), x)),
        PYTORCH: lambda: torch.native_dropout(tensor, RATE, True),
        **{name: ours(name) for name in names},
        FLOOR: compiled(lambda x: x * (1 / (1 - RATE)), x),
    }


def variants() -> Table:
    field = contestants("f32", (4096, 1024), list(VARIANTS))
    seconds = race(field, rounds=30)
    rows = [
        [
            name,
            ms(seconds[name]),
            times(seconds[JAX] / seconds[name]),
            times(min(seconds[FASTEST_JAX], seconds[PYTORCH]) / seconds[name]),
            times(seconds[name] / seconds[FLOOR]),
            f"{own.scratch_bytes / (4096 * 1024):.2f}" if isinstance(own, Compiled) else "",
        ]
        for name, own in field.items()
    ]
    header = ["f32[4096,1024]", "ms", "Speed vs JAX", "vs the fastest peer", "Time vs `x * c`"]
    peers = {JAX, FASTEST_JAX, PYTORCH, NATIVE, FLOOR}
    chart = bars("Dropout on f32[4096,1024], p = 0.1", seconds, peers)
    return Table("dropout", [*header, "Scratch, B/element"], rows, chart)


def inputs() -> Table:
    rows = []
    for dtype, shape in OTHER_INPUTS:
        field = contestants(dtype, shape, [DEFAULT, PACKED_16, MIX32_BOOL, MIX32_PACKED, MIX32])
        seconds = race(field, rounds=7)
        floor = seconds.pop(FLOOR)
        ratios = (times(own / floor) for own in seconds.values())
        rows.append([f"{dtype}[{','.join(map(str, shape))}]", ms(floor), *ratios])
    return Table("dropout-inputs", ["Time over `x * c`", "`x * c`, ms", *seconds], rows)


def widths() -> Table:
    rows = []
    for width in WIDTHS:
        shape = (40_960_000 // width, width)
        field = contestants("f32", shape, [MIX32, MIX32_BOOL])
        seconds = race({name: field[name] for name in (FLOOR, MIX32, MIX32_BOOL)}, rounds=9)
        floor = seconds.pop(FLOOR)
        ratios = (times(own / floor) for own in seconds.values())
        rows.append([f"f32[{shape[0]},{width}]", ms(floor), *ratios])
    return Table("dropout-widths", ["Time over `x * c`", "`x * c`, ms", *seconds], rows)


def tables() -> Iterator[Table]:
    yield variants()
    yield inputs()
    yield widths()
