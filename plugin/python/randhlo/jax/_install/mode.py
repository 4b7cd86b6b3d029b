"""The mode that is in force. Every patch asks for it, and calls JAX's own code in any other mode.

The mode is a user context of JAX, so JAX keeps separate traces and executables for each one.
"""

from contextlib import AbstractContextManager
from typing import Literal, TypeAlias, cast

import jax

Mode: TypeAlias = Literal["same_values", "other_values"]

_mode = jax.make_user_context(None)


def current() -> Mode | None:
    return cast(Mode | None, _mode.value)


def has_other_values() -> bool:
    return current() == "other_values"


def set_default(mode: Mode | None) -> None:
    """Sets the mode of every thread that does not override it."""
    _mode.set_global(mode)


def override(mode: Mode | None) -> AbstractContextManager[None]:
    """Sets this thread's mode for a `with` block."""
    return cast(AbstractContextManager[None], _mode(mode))
