"""Lowers random ops and dropout to StableHLO. `randhlo.jax` runs them in JAX."""

import importlib
from types import ModuleType

from randhlo import _native
from randhlo._native import Error
from randhlo._op import Emit, Op, Shaped, type_text

__all__ = ["Error", "lower"]
__version__ = _native.VERSION


def lower(op: str, /, *types: str | Shaped, emit: Emit = "fused", **attrs: object) -> str:
    """The MLIR module whose `@main` computes `op`.

    A type is text such as `"4x8xf32"`, or anything with a shape and a dtype. A key that is left
    out is a `2x2xi32`. Raises `Error` if the op does not accept these types and attributes.

    >>> "func.func public @main" in lower("Dropout", "4x8xf32", drop_prob=0.1)
    True
    """
    attributes = Op.of(op, attrs, emit).attributes
    return _native.lower(op, [type_text(ty) for ty in types], attributes, emit)[0]


def __getattr__(name: str) -> ModuleType:
    # Importing JAX takes a second, so it waits for its first use.
    if name == "jax":
        return importlib.import_module("randhlo.jax")
    raise AttributeError(f"module 'randhlo' has no attribute {name!r}")
