"""StochasticRound beside rounding to nearest, and beside the same rounding from `jax.random`'s bits."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from harness import Table, compiled, ms, race, times
from jax import Array
from peers import fastest, jax_by_key

import randhlo.jax as rj


def in_jax(x: Array, key: Array) -> Array:
    """It leaves out the care for infinities and NaN."""
    noisy = x.view(np.uint32) + jax.random.bits(key, x.shape, np.uint16)
    return (noisy >> 16).astype(np.uint16).view(jnp.bfloat16)


def tables() -> Iterator[Table]:
    rows, key = [], jax.random.key(7)
    for shape in (4096, 1000), (40960, 1000):
        x = jax.random.normal(key, shape)
        ours = functools.partial(rj.stochastic_round, dtype=jnp.bfloat16)
        time = race(
            {
                "mix32": compiled(functools.partial(ours, algorithm="mix32"), key, x),
                "default": compiled(ours, key, x),
                "nearest": compiled(lambda x: x.astype(jnp.bfloat16), x),
                "floor": compiled(lambda x: x * 1.1, x),
                "JAX": fastest(jax_by_key(in_jax, x)),
            },
            rounds=7,
        )
        ratios = (
            time["mix32"] / time["nearest"],
            time["mix32"] / time["floor"],
            time["JAX"] / time["mix32"],
        )
        rows.append(
            [
                f"f32[{shape[0]},{shape[1]}]",
                ms(time["default"]),
                ms(time["mix32"]),
                *map(times, ratios),
            ]
        )
    header = ["To bf16", "default, ms", "`mix32`, ms", "Time vs a conversion", "Time vs `x * c`"]
    yield Table("rounding", [*header, "Speed vs JAX's fastest key"], rows)
