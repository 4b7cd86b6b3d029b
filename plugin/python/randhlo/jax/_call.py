"""Any rule, by name, and the way from Python's values to its operands and attributes."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from randhlo import _native
from randhlo._op import Emit, Op, type_text
from randhlo._registry import signature, with_keyword_operands
from randhlo.jax import _autodiff
from randhlo.jax._primitive import bind

_autodiff.register()

_STATES = {"int32[2,2]", "uint32[4]", "uint64[2]", "uint64[3]"}


def call(op: str, /, *operands: Any, emit: Emit = "fused", **attrs: object) -> Any:
    """Runs any rule, inside or outside `jit`.

    Returns the results as a tuple, or the result if there is only one. A random op's last operand
    is a JAX key or a randhlo key, and its last result is the randhlo key for the next draw. A
    `target` among `attrs` overrides the one that suits the platform. An array that is given
    for a parameter's keyword is an operand.
    """
    results = run(op, operands, {**attrs, "emit": emit})
    return results[0] if len(results) == 1 else tuple(results)


def draw(
    name: str,
    key: Any,
    operands: tuple[Any, ...],
    parameters: Mapping[str, Any],
    attrs: Mapping[str, Any],
) -> Array:
    """The first result of a random op. Parameters go as attributes if they are all host numbers,
    so that they are checked, and else as operands."""
    if repeated := parameters.keys() & attrs.keys():
        raise TypeError(f"{name}: `{min(repeated)}` is given twice")
    if not any(map(_is_array, parameters.values())):
        return run(name, (*operands, key), {**parameters, **attrs}, count=1)[0]
    return run(name, (*operands, *parameters.values(), key), attrs, count=1)[0]


def _is_array(value: Any) -> bool:
    """As opposed to a number on the host."""
    is_jax = isinstance(value, Array | list | tuple) or hasattr(value, "__jax_array__")
    return is_jax or np.ndim(value) > 0


def run(
    name: str, operands: tuple[Any, ...], attrs: Mapping[str, Any], count: int | None = None
) -> list[Array]:
    """The first `count` results. Only those are computed."""
    given, attrs = with_keyword_operands(name, operands, attrs, _is_array)
    emit, target = attrs.pop("emit", "fused"), attrs.pop("target", None)
    shape = attrs.get("shape", ())
    sizes = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
    if is_symbolic := any(map(jax.export.is_symbolic_dim, sizes)):
        attrs["shape"] = ["?" if jax.export.is_symbolic_dim(size) else size for size in sizes]
    try:
        op = dataclasses.replace(Op.of(name, attrs, emit, target), sizes=sizes * is_symbolic)
    except jax.errors.TracerArrayConversionError:
        traced = (key for key, value in attrs.items() if _is_traced(value))
        raise TypeError(
            f"{name}: the attribute `{next(traced)}` is traced; make it a static argument"
        ) from None
    results: list[Array] = _run(op, count, *(_array(name, operand) for operand in given))
    return results


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _run(op: Op, count: int | None, *operands: Any) -> list[Array]:
    has_key = signature(op.name)["has_key"] and bool(operands)
    if any(map(_is_jax_key, operands[: len(operands) - has_key])):
        raise _native.Error(
            f"{op.name}: a key is out of place; it comes last in `call`, and first elsewhere"
        )
    arrays = [jnp.asarray(operand) for operand in operands]
    if has_key:
        arrays[-1] = _state(op, arrays[-1])
    if op.sizes:
        arrays.insert(len(arrays) - has_key, jnp.stack([jnp.int32(size) for size in op.sizes]))
    return bind(op, *arrays)[:count]


def _state(op: Op, key: Array) -> Array:
    """A randhlo key as it is. From a JAX key: its words, then zeros for the counter."""
    batch = key.shape[: op.batch_dims]

    def element(array: Array) -> str:
        return type_text(jax.ShapeDtypeStruct(array.shape[len(batch) :], array.dtype))

    if element(key) in _STATES:
        return key
    words = jax.random.key_data(key) if _is_jax_key(key) else key
    if not (key.shape == batch if _is_jax_key(key) else element(key) == "uint32[2]"):
        raise _native.Error(
            f"{op.name}: expected one JAX key or randhlo key, got {type_text(key)}; "
            "jax.random.key makes one, and jax.vmap takes several"
        )
    padded = jnp.pad(words, [(0, 0)] * len(batch) + [(0, 4 - words.shape[-1])])
    return padded.view(np.int32).reshape(*batch, 2, 2)


def _is_jax_key(operand: Any) -> bool:
    return jnp.issubdtype(jax.typeof(operand).dtype, jax.dtypes.prng_key)


def _array(name: str, operand: Any) -> Any:
    if isinstance(operand, list | tuple) or hasattr(operand, "__jax_array__"):
        return jnp.asarray(operand)
    if not isinstance(operand, Array | np.ndarray | np.generic | int | float):
        kind = type(operand).__name__
        raise TypeError(f"{name}: expected an array, a number or a key, got {kind}")
    has_x64 = jax.dtypes.canonicalize_dtype(np.int64) == np.int64
    if isinstance(operand, int) and not isinstance(operand, bool):
        return _narrowed(name, operand, has_x64)
    # JAX would silently cut a 64-bit key, seed or bound in half.
    if isinstance(operand, np.ndarray | np.generic) and not has_x64:
        if operand.dtype == np.uint64:
            raise _native.Error(f"{name}: a uint64 operand needs jax_enable_x64")
        if operand.dtype == np.int64:
            return _narrowed(name, operand, has_x64)
    return operand


def _narrowed(name: str, integers: Any, has_x64: bool) -> Any:
    """In the first type that holds them. That is int32 with x64 too, since sizes must be."""
    values = np.asarray(integers)
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    for dtype in ("int32", "int64", "uint64") if has_x64 else ("int32", "uint32"):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return values.astype(dtype)
    problem = "does not fit in 64 bits" if has_x64 else "needs jax_enable_x64"
    raise _native.Error(f"{name}: the integer {max(low, high, key=abs)} {problem}")


def _is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
