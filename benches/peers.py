"""The strongest peers: each library with the fastest of its generators."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import mkl_random
from harness import Compiled, race

from randhlo.check.race import for_each_key

MKL_GENERATORS = ["SFMT19937", "MT19937", "MT2203", "MCG31", "MCG59", "PHILOX4X32X10", "ARS5"]


def fastest(candidates: Mapping[str, Callable[[], Any]]) -> Callable[[], Any]:
    seconds = race(candidates, rounds=2)
    return candidates[min(seconds, key=seconds.__getitem__)]


def jax_by_key(function: Callable[..., Any], *operands: Any) -> dict[str, Compiled]:
    """`function(*operands, key)` for each type of key that it takes."""
    return for_each_key(function, *operands, jax.random.key(7))


def fastest_mkl(draw: Callable[[Any], Any]) -> Callable[[], Any]:
    def with_state(name: str) -> Callable[[], Any]:
        state = mkl_random.MKLRandomState(7, brng=name)
        return lambda: draw(state)

    return fastest({name: with_state(name) for name in MKL_GENERATORS})
