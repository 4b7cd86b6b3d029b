"""Refuses a draw from Python's or NumPy's generators, which a trace would turn into a constant."""

import contextlib
import gc
import inspect
import pickle
import random
import traceback
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.lines import current_line

# These draw for their own ends while we trace, for example to name a file.
_BYSTANDERS = ("filelock", "sympy", "tempfile")


def _refusal(source: str, line: str | None = None) -> Exception:
    where = f" at {line}" if line else ""
    return unsupported(
        f"the model draws from `{source}`{where}, and that draw would become a constant; "
        "draw with torch instead"
    )


@contextlib.contextmanager
def no_draws_on_the_host() -> Iterator[None]:
    with _no_draws_from_python(), _no_draws_from_numpy():
        yield


@contextlib.contextmanager
def _no_draws_from_python() -> Iterator[None]:
    """Every method of a `Random` draws through `random` or `getrandbits`."""
    # A generator that the model seeds itself gives the same numbers in every step.
    seeded: list[random.Random] = []

    def watched(method: Callable[..., Any]) -> Callable[..., Any]:
        def draw(generator: random.Random, *args: Any) -> Any:
            if generator not in seeded and _caller() not in _BYSTANDERS:
                raise _refusal("random", current_line())
            return method(generator, *args)

        return draw

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        seeded.extend([] if a is None else [generator])
        plain_seed(generator, a, version)

    plain_seed, before = random.Random.seed, random.getstate()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(random.Random, "seed", seed))
        for kind in (random.Random, random.SystemRandom):
            for name in ("random", "getrandbits"):
                stack.enter_context(mock.patch.object(kind, name, watched(getattr(kind, name))))
        yield
    # The function `random.random` was bound before we replaced the method.
    if random.getstate() != before:
        raise _refusal("random")


def _caller() -> str:
    """The package that called into `random`."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    names = (str(it.f_globals.get("__name__")) for it in frames)
    return next(it for it in names if it not in (__name__, "random")).partition(".")[0]


@contextlib.contextmanager
def _no_draws_from_numpy() -> Iterator[None]:
    """NumPy's methods cannot be replaced. So we compare the state of each generator that exists,
    and refuse one that the model makes without a seed."""

    def entropy(bits: int) -> int:
        raise _refusal("numpy.random", current_line())

    def states() -> list[bytes]:
        return [pickle.dumps(it.state) for it in generators]

    generators = [it for it in gc.get_objects() if issubclass(type(it), np.random.BitGenerator)]
    before = states()
    with mock.patch.object(np.random.bit_generator, "randbits", entropy):
        yield
    if states() != before:
        raise _refusal("numpy.random")
