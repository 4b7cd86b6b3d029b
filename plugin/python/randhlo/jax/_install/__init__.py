"""`install` and `uninstall`, which put our rules under unchanged `jax.random` code."""

import jax

from randhlo.jax._install import mix32, samplers, threefry
from randhlo.jax._install.patch import Patch

# The `same_values` that is installed, and its patches. It has one entry at most.
_installed: dict[bool, list[Patch]] = {}


def install(*, same_values: bool = True) -> None:
    """Makes `jax.random`, and so Flax, faster.

    By default every value stays the same. With `same_values=False` only the laws do: the bits come
    from mix32, and the slow samplers are ours.

    Functions that were compiled before are compiled again on their next call. If this JAX lacks
    something that is needed, it raises `randhlo.Error` and leaves JAX as it came.
    """
    if bool(same_values) in _installed:
        return
    uninstall()
    if same_values:
        patches = [*threefry.key_patches(), *threefry.draw_patches()]
    else:
        patches = [*threefry.key_patches(), *mix32.patches(), *samplers.patches()]
    for patch in patches:
        patch.apply()
    _installed[bool(same_values)] = patches
    jax.clear_caches()


def uninstall() -> None:
    """Undoes `install`."""
    if not _installed:
        return
    for patch in _installed.popitem()[1]:
        patch.undo()
    jax.clear_caches()
