"""Runs a module on XLA's CPU backend, with NumPy's arrays."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from randhlo._bridge.xla import loaded, refined

Array: TypeAlias = NDArray[Any]


def compiled(text: str, examples: Sequence[Array]) -> Callable[..., list[Array]]:
    """`@main` as a function, for arguments of the same shapes as the examples."""
    executable = loaded(refined(text, [it.shape for it in examples]))
    (device,) = executable.local_devices()

    def run(*arguments: Array) -> list[Array]:
        with jax.enable_x64():
            results = executable.execute([jax.device_put(it, device) for it in arguments])
            return [np.asarray(it) for it in results]

    return run
