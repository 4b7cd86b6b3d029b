"""`install` and `uninstall`, which put our rules under unchanged `jax.random` code."""

import jax

from randhlo.jax._install import mix32, samplers, threefry
from randhlo.jax._install.patch import Patch

# The patches in force, and their `same_values`.
_applied: list[Patch] = []
_mode: bool | None = None


def install(*, same_values: bool = True) -> None:
    """Makes `jax.random`, and so Flax, faster.

    By default every value stays the same. With `same_values=False` only the laws do: the bits come
    from mix32, and the slow samplers are ours.

    Functions that were compiled before are compiled again on their next call. If this JAX lacks
    something that is needed, it raises `randhlo.Error` and leaves JAX as it came.
    """
    global _mode
    if _mode == bool(same_values):
        return
    uninstall()
    if same_values:
        patches = [*threefry.key_patches(), *threefry.draw_patches()]
    else:
        patches = [*threefry.key_patches(), *mix32.patches(), *samplers.patches()]
    for patch in patches:
        patch.apply()
    _applied.extend(patches)
    _mode = bool(same_values)
    jax.clear_caches()


def uninstall() -> None:
    """Undoes `install`."""
    global _mode
    if _mode is None:
        return
    while _applied:
        _applied.pop().undo()
    _mode = None
    jax.clear_caches()
