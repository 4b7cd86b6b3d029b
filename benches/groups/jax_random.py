"""Every function of jax.random that draws, before and after `install(same_values=False)`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from harness import Table, compiled, race, times
from jax import Array, random

from randhlo.jax import installed

# It takes a key and a number of draws.
Sampler = Callable[[Array, int], Any]

# The arguments between the key and `shape`.
ARGUMENTS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(["bits", "uniform", "normal", "cauchy", "exponential", "gumbel"], ()),
    **dict.fromkeys(["laplace", "logistic", "lognormal", "maxwell", "rademacher"], ()),
    **dict.fromkeys(["gamma", "loggamma", "chisquare", "t", "generalized_normal"], (2.5,)),
    **dict.fromkeys(["pareto", "rayleigh", "wald"], (2.5,)),
    **dict.fromkeys(["beta", "f", "double_sided_maxwell", "weibull_min"], (2.0, 3.0)),
    **dict.fromkeys(["bernoulli", "geometric"], (0.3,)),
    "ball": (3,),
    "binomial": (100.0, 0.3),
    "dirichlet": (np.array([0.5, 1, 2, 4], np.float32),),
    "multinomial": (100.0, np.array([0.1, 0.2, 0.3, 0.4], np.float32)),
    "multivariate_normal": (np.zeros(4, np.float32), np.eye(4, dtype=np.float32)),
    "orthogonal": (2,),
    "poisson": (30.0,),
    "triangular": (0.0, 1.0, 3.0),
    "truncated_normal": (-2.0, 2.0),
}
WEIGHTS = np.linspace(1, 2, 100, dtype=np.float32)


def shaped(name: str, key: Array, count: int) -> Any:
    return getattr(random, name)(key, *ARGUMENTS[name], shape=(count,))


SAMPLERS: dict[str, Sampler] = {
    **{f"`{name}`": functools.partial(shaped, name) for name in ARGUMENTS},
    "`categorical`, 8 classes": lambda key, n: random.categorical(key, WEIGHTS[:8], shape=(n,)),
    "`categorical`, 100 classes": lambda key, n: random.categorical(key, WEIGHTS, shape=(n,)),
    "`choice`, with weights": lambda key, n: random.choice(key, 100, (n,), p=WEIGHTS),
    "`choice`, without replacement": lambda key, n: random.choice(key, 2 * n, (n,), False),
    "`permutation`": random.permutation,
    "`randint`": lambda key, n: random.randint(key, (n,), 0, 1000),
    "`split`": random.split,
}


def in_a_loop(sampler: Sampler, key: Array) -> Any:
    """256 steps of 4 draws, so that the time of a call does not hide that of a small draw."""

    def step(key: Array, _: None) -> tuple[Array, Any]:
        key, own = random.split(key)
        return key, sampler(own, 4)

    return jax.lax.scan(step, key, length=256)[1]


def programs(sampler: Sampler) -> list[Callable[[], Any]]:
    key = random.key(0)
    return [
        compiled(lambda key: sampler(key, 1 << 16), key),
        compiled(functools.partial(in_a_loop, sampler), key),
    ]


def tables() -> Iterator[Table]:
    stock = {name: programs(sampler) for name, sampler in sorted(SAMPLERS.items())}
    with installed(same_values=False):
        ours = {name: programs(SAMPLERS[name]) for name in stock}

    def speed_up(before: Callable[[], Any], after: Callable[[], Any]) -> str:
        seconds = race({"stock": before, "installed": after}, rounds=9)
        return times(seconds["stock"] / seconds["installed"])

    rows = [[name, *map(speed_up, stock[name], ours[name])] for name in stock]
    yield Table("jax-random", ["Speed-up of", "2^16 draws", "A `scan` of 4 draws a step"], rows)
