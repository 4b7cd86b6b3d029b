"""Times programs in turns, so that a change in the machine's load affects them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax

KEY_TYPES = ["threefry2x32", "threefry4x32", "philox2x32", "philox4x32", "rbg"]


@dataclass(frozen=True)
class Compiled:
    """A function compiled for its arguments. Calling it runs it once and waits."""

    executable: Any
    arguments: tuple[Any, ...]
    compile_seconds: float

    def __call__(self) -> Any:
        return jax.block_until_ready(self.executable(*self.arguments))

    def on(self, *arguments: Any) -> "Compiled":
        """The same for other arguments of the same types."""
        return Compiled(self.executable, arguments, self.compile_seconds)

    @property
    def scratch_bytes(self) -> int:
        return int(self.executable.memory_analysis().temp_size_in_bytes)


def compiled(function: Callable[..., Any], *arguments: Any) -> Compiled:
    """Compiles `function`. The time covers XLA alone, not JAX's tracing."""
    lowered = jax.jit(function).lower(*arguments)
    start = time.perf_counter()
    executable = lowered.compile()
    return Compiled(executable, arguments, time.perf_counter() - start)


def for_each_key(function: Callable[..., Any], *arguments: Any) -> dict[str, Compiled]:
    """Compiles `function` with each type of key in place of its own, if JAX has both."""

    def with_type(impl: str) -> Compiled | None:
        try:
            key = jax.random.key(7, impl=impl)
        except ValueError:
            return None
        try:
            return compiled(function, *(key if _is_key(it) else it for it in arguments))
        except NotImplementedError:
            return None

    return {impl: program for impl in KEY_TYPES if (program := with_type(impl))}


def _is_key(argument: Any) -> bool:
    return isinstance(argument, jax.Array) and jax.numpy.issubdtype(
        argument.dtype, jax.dtypes.prng_key
    )


def race(contestants: Mapping[str, Callable[[], Any]], rounds: int = 15) -> dict[str, float]:
    """Each contestant's median time in seconds. In each round, each one has a turn."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            times[name] += _turn(contestant)
    return {name: statistics.median(samples) for name, samples in times.items()}


def _turn(contestant: Callable[[], Any], seconds: float = 0.02) -> list[float]:
    """Times calls for about `seconds`. We drop the first, which warms the caches, unless it is the
    only one."""
    samples: list[float] = []
    while sum(samples) < seconds:
        start = time.perf_counter()
        contestant()
        samples.append(time.perf_counter() - start)
    return samples[1:] or samples


def ms(seconds: float) -> str:
    milliseconds = seconds * 1e3
    return f"{milliseconds:.0f}" if milliseconds >= 100 else f"{milliseconds:#.3g}".rstrip(".")


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio >= 10 else f"{ratio:.2f}×"
