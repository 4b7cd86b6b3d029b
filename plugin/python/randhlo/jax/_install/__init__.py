"""`install` and its relatives, which put our rules under unchanged `jax.random` code."""

import contextlib
import threading
from collections.abc import Iterator

from randhlo.jax._install import equations, lowering, mix32, mode, narrow, samplers
from randhlo.jax._install.mode import Mode
from randhlo.jax._install.patch import Patch, SharedPatches


def _draw_patches() -> list[Patch]:
    remembering = equations.patches(lambda: _applied("other_values"))
    return [*remembering, *mix32.patches(), *samplers.patches(), *narrow.patches()]


_LOWERING, _DRAWS = SharedPatches(lowering.patches), SharedPatches(_draw_patches)
_NEEDED: dict[Mode, list[SharedPatches]] = {
    "same_values": [_LOWERING],
    "other_values": [_LOWERING, _DRAWS],
}

# The stack holds the patches of the last call of `install`.
_process_wide = contextlib.ExitStack()
_lock = threading.Lock()


def install(*, same_values: bool = True) -> None:
    """Makes `jax.random`, and so Flax, faster in every thread.

    By default every value stays the same. With `same_values=False` only the distributions do: the
    bits come from mix32, and our rules replace the slow samplers.

    A jitted function is traced and compiled again on its next call. What JAX has already traced,
    such as the function that `jax.vjp` returned, keeps its values. If this version of JAX lacks
    something that is needed, it raises `randhlo.Error` and changes nothing.
    """
    wanted = _checked(same_values)
    with _lock, _process_wide.pop_all():
        _process_wide.enter_context(_applied(wanted))
        mode.set_default(wanted)


def uninstall() -> None:
    """Undoes `install`."""
    with _lock, _process_wide:
        mode.set_default(None)


@contextlib.contextmanager
def installed(*, same_values: bool = True) -> Iterator[None]:
    """Like `install`, but only for this thread and until the `with` block ends."""
    wanted = _checked(same_values)
    with _applied(wanted), mode.override(wanted):
        yield


def install_mode() -> Mode | None:
    """This thread's mode: "same_values", "other_values", or None for stock JAX."""
    return mode.current()


def _checked(same_values: bool) -> Mode:
    wanted: Mode = "same_values" if same_values else "other_values"
    for patches in _NEEDED[wanted]:
        patches.prepare()
    return wanted


@contextlib.contextmanager
def _applied(wanted: Mode) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for patches in _NEEDED[wanted]:
            stack.enter_context(patches)
        yield
