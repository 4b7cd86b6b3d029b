"""What a dynamic batch costs after refinement, and `vmap` over keys beside JAX's."""

import functools
import re
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
from harness import Compiled, Table, compiled, ms, race, times
from jax import Array, export, random

import randhlo.jax as rj

Draw = Callable[[Array, Array], Array]
RATE = 0.1

jax.config.update("jax_num_cpu_devices", 4)


def dropout(key: Array, x: Array, mask: str = "bytes") -> Array:
    return rj.dropout(key, x, RATE, mask=mask)


def jax_dropout(key: Array, x: Array) -> Array:
    return jnp.where(random.bernoulli(key, 1 - RATE, x.shape), x / (1 - RATE), 0)


DRAWS: dict[str, tuple[Draw, Draw]] = {
    "normal": (
        lambda key, x: rj.normal(key, x.shape),
        lambda key, x: random.normal(key, x.shape),
    ),
    "categorical": (rj.categorical, random.categorical),
    "dropout": (dropout, jax_dropout),
}


def mapped(draw: Draw, keys: int, values: int) -> Compiled:
    x = random.normal(random.key(1), (keys, values))
    return compiled(jax.vmap(draw), random.split(random.key(7), keys), x)


def vmap_row(name: str, keys: int, values: int) -> list[str]:
    ours, theirs = (mapped(draw, keys, values) for draw in DRAWS[name])
    run = race({"ours": ours, "jax": theirs})
    ratio = times(run["jax"] / run["ours"])
    return [f"{name}, {keys:,} keys of {values:,}", ms(run["ours"]), ms(run["jax"]), ratio]


def cost_row(name: str, contestant: Compiled, plain: Compiled) -> list[str]:
    run = race({"it": contestant, "plain": plain})
    return [name, ms(run["it"]), ms(run["plain"]), times(run["it"] / run["plain"])]


def cost_rows() -> Iterator[list[str]]:
    key, x = random.key(7), jnp.ones((4096, 1024))
    any_batch = jax.ShapeDtypeStruct(export.symbolic_shape("batch, 1024"), x.dtype)
    for mask in "bytes", "none":
        draw = functools.partial(dropout, mask=mask)
        plain = compiled(draw, key, x)
        refined = compiled(export.export(jax.jit(draw))(key, any_batch).call, key, x)
        yield cost_row(f"`?x1024xf32`, refined, `mask={mask}`", refined, plain)
        yield cost_row(f"`vmap` over 4,096 keys, `mask={mask}`", mapped(draw, *x.shape), plain)


def collectives_row(name: str) -> list[str]:
    with jax.set_mesh(jax.make_mesh((4,), ("batch",), axis_types=(jax.sharding.AxisType.Auto,))):
        inputs = random.split(random.key(7), 4096), jnp.ones((4096, 6))
        program = compiled(jax.vmap(DRAWS[name][0]), *jax.device_put(inputs, jax.P("batch")))
    pattern = r"all-gather|all-reduce|all-to-all|collective-permute"
    return [name, str(len(re.findall(pattern, program.executable.as_text())))]


def tables() -> Iterator[Table]:
    yield Table(
        "vmap",
        ["`vmap` of", "randhlo, ms", "JAX, ms", "Over JAX"],
        [vmap_row(name, *size) for size in ((262144, 1), (4096, 6)) for name in DRAWS]
        + [vmap_row("categorical", 262144, 6)],
    )
    yield Table(
        "batch-cost",
        ["Dropout on 4096×1024", "ms", "One static call, ms", "Ratio"],
        list(cost_rows()),
    )
    yield Table(
        "vmap-collectives",
        ["`vmap` over 4 devices", "Collectives"],
        [collectives_row(name) for name in DRAWS],
    )
