"""Every sampler beside its peers: run time, compile time, and how both scale."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import torch
from contests import DRAWS, RNG, Contest, contests, other_peers
from harness import Compiled, Table, compiled, ms, race, times
from jax import random
from peers import fastest, fastest_mkl, jax_by_key


def footprint(function: Compiled) -> int:
    """The bytes of the results and of XLA's scratch space."""
    return function.scratch_bytes + int(function.executable.memory_analysis().output_size_in_bytes)


PEERS = ["JAX", "JAX, fastest key", "JAX, approximate", "NumPy", "PyTorch", "MKL"]


def rivals(contest: Contest, by_key: dict[str, Compiled]) -> dict[str, Callable[[], Any]]:
    found: dict[str, Callable[[], Any]] = {
        "JAX": by_key["threefry2x32"],
        "JAX, fastest key": fastest(by_key),
        "NumPy": functools.partial(contest.numpy, *contest.operands, RNG),
    }
    if contest.has_approximation_in_jax:
        approximate = functools.partial(contest.jax, method="approximate")
        operands = jax.device_put(contest.operands)
        found["JAX, approximate"] = fastest(jax_by_key(approximate, *operands))
    pytorch, mkl = other_peers(DRAWS).get(contest.name, (None, None))
    if pytorch:
        found["PyTorch"] = functools.partial(pytorch, *map(torch.from_numpy, contest.operands))
    if mkl:
        found["MKL"] = fastest_mkl(functools.partial(mkl, *contest.operands))
    return found


def tables() -> Iterator[Table]:
    speeds, costs, own = [], [], ["`direct`", "`mix32`", "default"]
    # The first compilation in a process also starts the compiler.
    compiled(random.normal, random.key(0))
    for contest, larger in zip(contests(DRAWS), contests(10 * DRAWS), strict=True):
        ours = {
            "`mix32`": contest.compile_ours("mix32"),
            "default": contest.compile_ours("three_fry"),
        }
        if contest.has_direct_method:
            ours["`direct`"] = contest.compile_ours("mix32", method="direct")
        by_key = jax_by_key(contest.jax, *jax.device_put(contest.operands))
        tenfold = larger.compile_ours("mix32")
        time = race({**ours, **rivals(contest, by_key), "tenfold": tenfold}, rounds=5)
        best = min(time[peer] for peer in PEERS if peer in time)
        figures = (ms(time[who]) if who in time else "" for who in (*own, *PEERS))
        speeds.append([contest.name, *figures, times(best / time.get("`direct`", time["`mix32`"]))])
        costs.append(
            [
                contest.name,
                *(ms(ours[who].compile_seconds) if who in ours else "" for who in own),
                ms(by_key["threefry2x32"].compile_seconds),
                times(time["tenfold"] / time["`mix32`"]),
                times(footprint(tenfold) / footprint(ours["`mix32`"])),
            ]
        )
    yield Table("samplers", ["ms", *own, *PEERS, "First column over the best peer"], speeds)
    header = ["ms to compile", *own, "JAX", "10× draws of `mix32`: time", "Memory"]
    yield Table("sampler-costs", header, costs)
