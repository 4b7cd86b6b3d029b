"""Lowers random ops and dropout to StableHLO. `randhlo.jax` runs them in JAX."""

import importlib
import sys
from typing import TYPE_CHECKING

from randhlo import _native
from randhlo._native import Error
from randhlo._op import Emit, Op, Shaped, Target, type_text

__all__ = ["Error", "legalize", "lower"]
__version__ = _native.VERSION


def lower(
    op: str,
    /,
    *types: str | Shaped,
    emit: Emit = "fused",
    target: Target = "xla-cpu",
    **attrs: object,
) -> str:
    """The MLIR module whose `@main` computes `op`, for the backend `target`.

    A type is text such as `"4x8xf32"`, or anything with a shape and a dtype. A key that is left
    out is a `2x2xi32`. Raises `Error` if the op does not accept these types and attributes.

    >>> "func.func public @main" in lower("Dropout", "4x8xf32", drop_prob=0.1)
    True
    """
    attributes = Op.of(op, attrs, emit).attributes
    return _native.lower(op, [type_text(ty) for ty in types], attributes, emit, target)[0]


def legalize(
    text: str | bytes,
    *,
    prefix: str = "randhlo.",
    emit: Emit = "fused",
    pretty: bool = False,
    target: Target = "xla-cpu",
    expand_rng: bool = False,
) -> str:
    """The module `text`, with each placeholder replaced by its rule's IR.

    `text` is MLIR in generic or pretty form, MLIR bytecode or a portable artifact. The result is in
    generic form unless `pretty`. If a placeholder has no key, `@main` gains a `2x2xi32` one as its
    last argument and result. Raises `Error`, with a line and a column, if one cannot be lowered.

    `expand_rng`, which the target "portable" implies, also replaces `stablehlo.rng_bit_generator`.
    """
    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise TypeError(f"a module is str or bytes, got {type(text).__name__}")
    source = text.encode() if isinstance(text, str) else bytes(text)
    return _native.legalize(
        source, prefix, emit, pretty, target, expand_rng, sys.executable or "python3"
    )


if TYPE_CHECKING:
    from randhlo import jax as jax
else:

    def __getattr__(name):
        # Importing JAX takes a second, so it waits for its first use.
        if name == "jax":
            return importlib.import_module("randhlo.jax")
        raise AttributeError(f"module 'randhlo' has no attribute {name!r}")
