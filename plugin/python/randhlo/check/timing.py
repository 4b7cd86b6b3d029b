"""Times a contest on JAX's default device."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax

from randhlo.check.contests import Contest, pytorch_device
from randhlo.check.race import Compiled, compiled, for_each_key, ms, race, times

PEERS = ["JAX", "JAX, fastest", "PyTorch", "floor"]
HEADER = f"""\
A ratio is the peer's time over ours. JAX and PyTorch write the same outputs as we do.
"JAX, fastest" has the fastest type of key, and the approximate method if that is faster.
The floor is `x * c`, or the step without dropout.

| Case | randhlo, ms | {" | ".join(PEERS)} |
| --- | --: |{" --: |" * len(PEERS)}"""


@dataclass(frozen=True)
class Queue:
    """Launches a program several times and then waits once, as a training loop does.

    Waiting for a GPU can take as long as one of these programs, and would hide the differences.
    """

    launch: Callable[[], Any]
    # This takes the result of the last launch.
    wait: Callable[[Any], Any]
    calls: int

    def __call__(self) -> None:
        for _ in range(self.calls):
            result = self.launch()
        self.wait(result)


def row(contest: Contest, ours: Compiled, rounds: int) -> str:
    peers = {name: compiled(peer, *contest.arguments) for name, peer in contest.peers.items()}
    queues = {name: _queue_of(it) for name, it in {"randhlo": ours, **peers}.items()}
    if "JAX" in peers:
        queues["JAX, fastest"] = _fastest([queues["JAX"], *_other_settings(contest)])
    if contest.pytorch:
        device = pytorch_device()
        queues["PyTorch"] = _queue(contest.pytorch, lambda _: device.synchronize())
    seconds = {name: total / queues[name].calls for name, total in race(queues, rounds).items()}
    ratios = (times(seconds[it] / seconds["randhlo"]) if it in seconds else "" for it in PEERS)
    return f"| {contest.name} | {ms(seconds['randhlo'])} | {' | '.join(ratios)} |"


def _other_settings(contest: Contest) -> list[Queue]:
    """JAX's program with each type of key that it takes. An approximate method always wins."""
    program = contest.approximate or contest.peers["JAX"]
    return [_queue_of(it) for it in for_each_key(program, *contest.arguments).values()]


def _fastest(queues: list[Queue]) -> Queue:
    totals = race({str(place): queue for place, queue in enumerate(queues)}, rounds=1).values()
    return min(zip(totals, queues, strict=True), key=lambda it: it[0] / it[1].calls)[1]


def _queue_of(program: Compiled) -> Queue:
    return _queue(functools.partial(program.executable, *program.arguments), jax.block_until_ready)


def _queue(launch: Callable[[], Any], wait: Callable[[Any], Any]) -> Queue:
    """Queues about 20 ms of work, in 2 to 32 calls. Each call may hold its outputs' memory."""
    wait(launch())
    start = time.perf_counter()
    wait(launch())
    calls = math.ceil(0.02 / (time.perf_counter() - start))
    return Queue(launch, wait, min(max(calls, 2), 32))
