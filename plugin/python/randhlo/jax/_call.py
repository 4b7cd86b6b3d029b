"""Calls any rule by its name, and turns Python's values into its operands and attributes."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping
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
from randhlo.jax._sharding import OutSharding, resharded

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
    """Runs a random op and returns its first result. If all the parameters are Python or NumPy
    numbers, they become attributes, which the rule checks at once. Otherwise they are operands."""
    if repeated := parameters.keys() & attrs.keys():
        raise TypeError(f"{name}: `{min(repeated)}` is given twice")
    if not any(map(is_array, parameters.values())):
        return run(name, (*operands, key), {**parameters, **attrs}, count=1)[0]
    # An integer that no operand can hold, such as a bound of 2**32, stays an attribute.
    wide = {it: value for it, value in parameters.items() if _is_too_wide(value)}
    narrow = {it: value for it, value in parameters.items() if it not in wide}
    marks = dict.fromkeys(narrow, "operand") | wide if wide else {}
    return run(name, (*operands, *narrow.values(), key), {**marks, **attrs}, count=1)[0]


def is_array(value: Any) -> bool:
    """Whether `value` must be an operand. A Python or NumPy scalar can be an attribute."""
    if value is None or type(value) in (int, float, str):
        return False
    is_jax = isinstance(value, Array | list | tuple) or hasattr(value, "__jax_array__")
    return is_jax or np.ndim(value) > 0


def run(
    name: str, operands: tuple[Any, ...], attrs: Mapping[str, Any], count: int | None = None
) -> list[Array]:
    """Runs an op and returns its first `count` results. XLA drops the code for the others."""
    given, attrs = with_keyword_operands(name, operands, attrs, is_array)
    emit, target = attrs.pop("emit", "fused"), attrs.pop("target", None)
    out_sharding: OutSharding = attrs.pop("out_sharding", None)
    origin = _take_origin(name, attrs)
    if origin is not None:
        given.insert(-1, origin)
    elif (
        "whole" in attrs
        and len(given) <= len(signature(name)["operands"])
        and signature(name)["has_key"]
    ):
        raise _native.Error(f"{name}: `whole` needs `origin`, the place where the part starts")
    shape = attrs.get("shape", ())
    sizes = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
    if is_symbolic := any(map(jax.export.is_symbolic_dim, sizes)):
        attrs["shape"] = ["?" if jax.export.is_symbolic_dim(size) else size for size in sizes]
    try:
        op = Op.of(name, attrs, emit, target)
    except jax.errors.TracerArrayConversionError:
        traced = (key for key, value in attrs.items() if _is_traced(value))
        raise TypeError(
            f"{name}: the attribute `{next(traced)}` is traced; make it a static argument"
        ) from None
    if is_symbolic:
        op = dataclasses.replace(op, sizes=sizes)
    results: list[Array] = _compiled(op, count, out_sharding)(*[_array(name, it) for it in given])
    if isinstance(origin, np.ndarray) and not op.batch_dims:
        _require_inside(name, results[0].shape, origin.tolist(), attrs["whole"])
    return results


def _take_origin(name: str, attrs: dict[str, Any]) -> Any:
    """Removes `origin` from `attrs`. Numbers become a NumPy array, which we can check at once."""
    origin = attrs.pop("origin", None)
    if attrs.get("whole") is None:
        attrs.pop("whole", None)
        if origin is not None:
            raise _native.Error(f"{name}: `origin` needs `whole`, the shape that it is a place in")
    if origin is None or any(isinstance(it, Array) for it in jax.tree.leaves(origin)):
        return origin
    return np.array(origin, None if np.size(origin) else np.int32, ndmin=1)


def _require_inside(name: str, shape: tuple[Any, ...], origin: list[int], whole: Any) -> None:
    whole = np.ravel(whole).tolist()
    ends = (
        start + size if isinstance(size, int) else start
        for start, size in zip(origin, shape, strict=True)
    )
    if min(origin, default=0) < 0 or any(map(operator.gt, ends, whole)):
        raise _native.Error(
            f"{name}: a part of shape {list(shape)} at {origin} leaves `whole`, {whole}"
        )


@functools.lru_cache(maxsize=4096)
def _compiled(op: Op, count: int | None, out_sharding: OutSharding) -> Callable[..., list[Array]]:
    def _run(*operands: Any) -> list[Array]:
        first, *others = bind(op, *_operands(op, operands))[:count]
        return [resharded(first, out_sharding), *others]

    return jax.jit(_run, inline=True)


def _operands(op: Op, given: tuple[Any, ...]) -> list[Array]:
    known = signature(op.name)
    has_key = known["has_key"] and bool(given)
    if any(map(is_jax_key, given[: len(given) - has_key])):
        raise _native.Error(
            f"{op.name}: a key is out of place; it comes last in `call`, and first elsewhere"
        )
    arrays = [jnp.asarray(operand) for operand in given]
    if has_key:
        key, arrays[-1] = arrays[-1], _state(op, arrays[-1])
        # FoldIn, whose only result is a key, does not consume its key. Nor does JAX's `fold_in`.
        if is_jax_key(key) and len(known["results"]) > 1:
            _use_up(key)
    if op.sizes:
        arrays.insert(
            op.place_of_sizes(len(arrays) + 1), jnp.stack([jnp.int32(size) for size in op.sizes])
        )
    return arrays


def _use_up(keys: Array) -> None:
    """Marks the keys as consumed for `jax.debug_key_reuse`, by a split whose result is unused."""
    split: Callable[..., Array] = jax.random.split
    for _ in keys.shape:
        split = jax.vmap(split)
    split(keys)


def _state(op: Op, key: Array) -> Array:
    """Returns a randhlo key. A JAX key becomes its words, followed by zeros for the counter."""
    batch = key.shape[: op.batch_dims]

    def element(array: Array) -> str:
        return type_text(jax.ShapeDtypeStruct(array.shape[len(batch) :], array.dtype))

    if element(key) in _STATES:
        return key
    words = jax.random.key_data(key) if is_jax_key(key) else key
    if not (key.shape == batch if is_jax_key(key) else element(key) == "uint32[2]"):
        raise _native.Error(
            f"{op.name}: expected one JAX key or randhlo key, got {type_text(key)}; "
            "jax.random.key makes one, and jax.vmap takes several"
        )
    padded = jnp.pad(words, [(0, 0)] * len(batch) + [(0, 4 - words.shape[-1])])
    return padded.view(np.int32).reshape(*batch, 2, 2)


def is_jax_key(operand: Any) -> bool:
    return jnp.issubdtype(jax.typeof(operand).dtype, jax.dtypes.prng_key)


def _array(name: str, operand: Any) -> Any:
    if isinstance(operand, Array | float):
        return operand
    if isinstance(operand, list | tuple) or hasattr(operand, "__jax_array__"):
        return jnp.asarray(operand)
    if not isinstance(operand, np.ndarray | np.generic | int):
        kind = type(operand).__name__
        raise TypeError(f"{name}: expected an array, a number or a key, got {kind}")
    if isinstance(operand, int) and not isinstance(operand, bool):
        return _narrowed(name, operand)
    # Without x64, JAX would silently truncate a 64-bit key, seed or bound to 32 bits.
    if isinstance(operand, np.ndarray | np.generic) and not _has_x64():
        if operand.dtype == np.uint64:
            raise _native.Error(f"{name}: a uint64 operand needs jax_enable_x64")
        if operand.dtype == np.int64:
            return _narrowed(name, operand)
    return operand


def _narrowed(name: str, integers: Any) -> Any:
    values = np.asarray(integers)
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    if dtype := _type_for(low, high):
        return values.astype(dtype)
    problem = "does not fit in 64 bits" if _has_x64() else "needs jax_enable_x64"
    raise _native.Error(f"{name}: the integer {max(low, high, key=abs)} {problem}")


def _is_too_wide(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not _type_for(int(value), int(value))


def _type_for(low: int, high: int) -> str | None:
    """The first type that holds both. We prefer int32 even with x64, as sizes must be int32."""
    if low >= -(2**31) and high < 2**31:
        return "int32"
    wider = ("int64", "uint64") if _has_x64() else ("uint32",)
    return next((it for it in wider if np.iinfo(it).min <= low and high <= np.iinfo(it).max), None)


def _has_x64() -> bool:
    return bool(jax.dtypes.canonicalize_dtype(np.int64) == np.int64)


def _is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
