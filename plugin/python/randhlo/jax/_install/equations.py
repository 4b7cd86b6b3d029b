"""Makes each equation of a jaxpr remember whether it was traced with `same_values=False`.

JAX runs some Python long after it has traced an equation: the rules of a `custom_vjp` or a
`custom_jvp`, and the lowering of its own gamma and Poisson primitives. That code may draw. If it
used the mode of that later moment, a backward pass could see another mask than the forward pass.

JAX has the same problem with `jax_threefry_partitionable`. It stores that flag in the equation's
context, and enters the context's `manager` whenever it evaluates, transforms or lowers the
equation. These patches add our mode to that context.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from randhlo.jax._install import mode, patch
from randhlo.jax._install.patch import Patch

_CORE = "jax._src.core"
Scope: TypeAlias = AbstractContextManager[None]


@dataclass(frozen=True)
class _OtherValuesContext:
    """JAX's context of an equation that was traced with `same_values=False`."""

    stock: Any
    stock_manager: Callable[[Any], Scope] = field(compare=False, repr=False)
    # The equation may outlive `uninstall`, so it applies the patches again while it is in use.
    apply_patches: Callable[[], Scope] = field(compare=False, repr=False)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "stock"), name)

    @property
    @contextlib.contextmanager
    def manager(self) -> Iterator[None]:
        with self.apply_patches(), mode.override("other_values"), self.stock_manager(self.stock):
            yield


def patches(apply_patches: Callable[[], Scope]) -> list[Patch]:
    core, context_type = patch.find(_CORE), patch.find(f"{_CORE}.JaxprEqnContext")
    stock_context = patch.find(f"{_CORE}.current_jaxpr_eqn_context")
    manager = patch.find(f"{_CORE}.JaxprEqnContext.manager")
    patch.require(isinstance(manager, property), f"{_CORE}.JaxprEqnContext.manager as a property")

    def current_context() -> Any:
        context = stock_context()
        if not mode.has_other_values():
            return context
        return _marked(context, manager.fget, apply_patches)

    def manager_with_stock_values(context: Any) -> Any:
        scope = manager.fget(context)
        return _with_stock_values(scope) if mode.has_other_values() else scope

    return [
        patch.attribute(core, "current_jaxpr_eqn_context", current_context),
        patch.attribute(context_type, "manager", property(manager_with_stock_values)),
    ]


# JAX compares contexts by identity in places, so equal ones should be one object.
_marked = functools.lru_cache(maxsize=256)(_OtherValuesContext)


@contextlib.contextmanager
def _with_stock_values(scope: Scope) -> Iterator[None]:
    with mode.override(None), scope:
        yield
