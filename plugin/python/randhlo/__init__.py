"""Lowers random ops and dropout to StableHLO. `randhlo.jax` runs them in JAX."""

import dataclasses
import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from randhlo import _native
from randhlo._native import Error
from randhlo._op import Emit, Op, Shaped, Target, type_text
from randhlo._registry import Port, ports, with_keyword_operands

__all__ = ["Error", "legalize", "lower", "result_types", "signatures"]
__version__ = _native.VERSION


def lower(
    op: str,
    /,
    *types: str | Shaped,
    emit: Emit = "fused",
    target: Target = "xla-cpu",
    without: Iterable[str] = (),
    keep: Iterable[str] = (),
    **attrs: object,
) -> str:
    """The MLIR module whose `@main` computes `op`, for the backend `target`.

    A type is text such as `"4x8xf32"`, or anything with a shape and a dtype. A key that is left
    out is a `2x2xi32`. Raises `Error` if the op does not accept these types and attributes.
    A parameter's keyword that is given an array with axes, or a type, makes it an operand.

    `without` lists the StableHLO ops and the element types that the backend lacks. `keep` lists the
    ops, or "all", that stay a `stablehlo.composite` for the backend's own kernels.

    >>> "func.func public @main" in lower("Dropout", "4x8xf32", drop_prob=0.1)
    True
    """
    call, operands = _call(op, types, attrs)
    return _native.lower(
        op, operands, call.attributes, (emit, target, _names(without), _names(keep))
    )


def result_types(op: str, /, *types: str | Shaped, **attrs: object) -> list[Port]:
    """The `name`, `shape` and `dtype` of each result that `lower` would give. It builds no IR.

    A dynamic size is None.
    """
    results = ports(*_call(op, types, attrs))[1]
    sizes = ([size if isinstance(size, int) else None for size in it.shape] for it in results)
    return [
        dataclasses.replace(it, shape=tuple(own)) for it, own in zip(results, sizes, strict=True)
    ]


def signatures() -> list[dict[str, Any]]:
    """Every op's operands, attributes, results and derivatives, as `randhlo list --json` has them."""
    return list(_native.signatures(None))


def _call(
    op: str, types: tuple[str | Shaped, ...], attrs: dict[str, object]
) -> tuple[Op, tuple[str, ...]]:
    def is_operand(value: Any) -> bool:
        return hasattr(value, "shape") and (value.shape != () or not hasattr(value, "__array__"))

    operands, attrs = with_keyword_operands(op, types, attrs, is_operand)
    return Op.of(op, attrs, "fused"), tuple(map(type_text, operands))


def legalize(
    text: str | bytes,
    *,
    prefix: str = "randhlo.",
    emit: Emit = "fused",
    pretty: bool = False,
    target: Target = "xla-cpu",
    without: Iterable[str] = (),
    keep: Iterable[str] = (),
    expand_rng: bool = False,
) -> str:
    """The module `text`, with each placeholder replaced by its rule's IR.

    `text` is MLIR in generic or pretty form, MLIR bytecode or a portable artifact. The result is in
    generic form unless `pretty`. If a placeholder has no key, `@main` gains a `2x2xi32` one as its
    last argument and result. Raises `Error`, with a line and a column, if one cannot be lowered.

    `expand_rng`, which a target other than XLA's implies, also replaces
    `stablehlo.rng_bit_generator`. `without` and `keep` are as for `lower`.
    """
    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise TypeError(f"a module is str or bytes, got {type(text).__name__}")
    source = text.encode() if isinstance(text, str) else bytes(text)
    mode = emit, target, _names(without), _names(keep)
    return _native.legalize(source, prefix, pretty, mode, expand_rng)


def _names(names: Iterable[str]) -> list[str]:
    """A string is a list as the command line takes it, and not one of letters."""
    return names.replace(",", " ").split() if isinstance(names, str) else list(names)


if TYPE_CHECKING:
    from randhlo import jax as jax
else:

    def __getattr__(name):
        # Importing JAX takes a second, so it waits for its first use.
        if name == "jax":
            return importlib.import_module("randhlo.jax")
        raise AttributeError(f"module 'randhlo' has no attribute {name!r}")
