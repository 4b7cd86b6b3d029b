"""Feeds PractRand with mix32, as the compiled ops draw it. It takes about half an hour.

    ./dev bench --practrand path/to/RNG_test [STREAM]...

It prints PractRand's last report on each stream. It fails if any stream but the weakened one fails,
or if that one passes.
"""

import argparse
import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import randhlo.jax

SEED = np.array([[2026, 0], [0, 0]], np.int32)
CHUNK = 1 << 20


@dataclass(frozen=True)
class Stream:
    gibibytes: int
    # From a key and the number of a chunk: the chunk's words, and the next key.
    draw: Callable[[Array, Array], tuple[Array, Array]]
    is_sound: bool = True


def words(key: Array, *shape: int) -> tuple[Array, Array]:
    bits, key = randhlo.jax.call("RngBitGenerator", key, shape=shape, algorithm="mix32")
    return bits, key


def first_words(keys: Array, count: int) -> Array:
    return jax.vmap(lambda key: words(key, count)[0])(keys)


def consecutive(key: Array, _: Array) -> tuple[Array, Array]:
    """Each draw spans two whole runs."""
    return words(key, 1 << 25)


def columns(key: Array, _: Array) -> tuple[Array, Array]:
    """A matrix of one run, read by columns: every 1024th word."""
    matrix, key = words(key, 1 << 14, 1 << 10)
    return matrix.T, key


def tiny_draws(key: Array, _: Array) -> tuple[Array, Array]:
    """Draws of four words, each with the key that the one before returned."""
    key, drawn = jax.lax.scan(lambda key, _: words(key, 4)[::-1], key, length=CHUNK // 4)
    return drawn, key


def siblings(key: Array, _: Array) -> tuple[Array, Array]:
    """The first word of each of 1024 keys from one Split, then the second, and so on."""
    keys, key = randhlo.jax.call("Split", key, count=1024, algorithm="mix32")
    return first_words(keys, CHUNK // 1024).T, key


def seeds(key: Array, chunk: Array) -> tuple[Array, Array]:
    """The first four words of the seeds 0, 1, 2, ..."""
    numbers = chunk * (CHUNK // 4) + jnp.arange(CHUNK // 4)
    keys = jax.vmap(lambda seed: randhlo.jax.call("KeyFromSeed", seed))(numbers)
    return first_words(keys, 4), key


def masks(key: Array, _: Array) -> tuple[Array, Array]:
    """Packed masks at a rate of one half, where each decision is a fair bit."""
    x = jnp.zeros((1 << 14, 1 << 10))
    _, mask, key = randhlo.jax.call(
        "Dropout", x, key, drop_prob=0.5, mask="packed", algorithm="mix32"
    )
    return mask, key


def weakened(key: Array, chunk: Array) -> tuple[Array, Array]:
    """The hash without its last sum, and with one run's key throughout."""

    def mix(x: Array) -> Array:
        x = (x ^ x >> 16) * 0x21F0AAAD
        x = (x ^ x >> 15) * 0x735A2D97
        return x ^ x >> 15

    (a, b), _ = randhlo.jax.call("RngBitGenerator", key, shape=2)
    index = chunk.astype(np.uint32) * CHUNK + jnp.arange(CHUNK, dtype=np.uint32)
    return mix(mix(index + a) ^ b), key


STREAMS = {
    "weakened": Stream(16, weakened, is_sound=False),
    "consecutive": Stream(64, consecutive),
    "columns": Stream(16, columns),
    "tiny-draws": Stream(16, tiny_draws),
    "siblings": Stream(16, siblings),
    "seeds": Stream(16, seeds),
    "masks": Stream(16, masks),
}


def reports(tester: str, stream: Stream) -> str:
    """PractRand reports at each power of two, and stops at a failure."""
    draw, key = jax.jit(stream.draw), jnp.asarray(SEED)
    command = [tester, "stdin32", "-tlmin", "16MB", "-tlmax", f"{stream.gibibytes}GB"]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output)
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            for number in itertools.count():
                chunk, key = draw(key, number)
                process.stdin.write(np.asarray(chunk).data)
        process.communicate()
        output.seek(0)
        return output.read()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --practrand", description=__doc__)
    parser.add_argument("tester", help="PractRand's RNG_test")
    parser.add_argument("streams", nargs="*", choices=STREAMS, help="default: all")
    arguments = parser.parse_args()
    wrong = []
    for name in arguments.streams or STREAMS:
        stream = STREAMS[name]
        text = reports(arguments.tester, stream)
        last = text.rpartition("length=")[2].strip()
        print(f"## {name}\n\n{last}\n", flush=True)
        has_failed = "FAIL" in text
        has_passed = not has_failed and f"(2^{29 + stream.gibibytes.bit_length()} bytes)" in last
        if not (has_passed if stream.is_sound else has_failed):
            wrong.append(name)
    if wrong:
        raise SystemExit(f"unexpected results: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
