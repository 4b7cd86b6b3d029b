"""The samplers that work along an axis, with the arguments of their namesakes in jax.random."""

import math
import operator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from randhlo._native import Error
from randhlo.jax._call import draw
from randhlo.jax._samplers import DType, Shape, canonical, randint


def dirichlet(
    key: ArrayLike, alpha: ArrayLike, shape: Shape = None, dtype: DType = None, **attrs: Any
) -> Array:
    """Dirichlet vectors along the last axis of `alpha`. `shape` is that of the other axes."""
    dtype = canonical(dtype, float)
    if not jnp.issubdtype(dtype, jnp.floating):
        raise Error(f"Dirichlet: `dtype` must be a float type, got `{dtype}`")
    # The op's sample has alpha's type, but 16 bits would change alpha, and so the law.
    alpha = jnp.asarray(alpha, np.float64 if dtype == np.float64 else np.float32)
    return draw("Dirichlet", key, (_rows(alpha, shape),), {}, attrs).astype(dtype)


def categorical(
    key: ArrayLike,
    logits: ArrayLike,
    axis: int = -1,
    shape: Shape = None,
    *,
    dtype: DType = None,
    **attrs: Any,
) -> Array:
    """Classes along `axis`, drawn from softmax(logits); -1 where a row has no possible class.

    `attrs` may hold `temperature`, `top_k`, `top_p` and `min_p`, which are applied in that order.
    Each is a number, or an array that broadcasts to the rows.
    """
    rows = _rows(jnp.moveaxis(_floats(logits), axis, -1), shape)
    return draw("Categorical", key, (rows,), {}, {"dtype": canonical(dtype, int), **attrs})


def shuffle(key: ArrayLike, x: ArrayLike, axis: int = 0, **attrs: Any) -> Array:
    """`x` with its slices along `axis` in random order, differentiable in `x`."""
    return draw("Shuffle", key, (x,), {}, {"axis": axis, **attrs})


def permutation(
    key: ArrayLike, x: ArrayLike, axis: int = 0, independent: bool = False, **attrs: Any
) -> Array:
    """The integers of [0, x) in random order or, for an array, `shuffle`.

    With `independent`, each vector along `axis` gets an order of its own.
    """
    if np.ndim(x) == 0:
        return draw("Permutation", key, (), {}, {"n": x, "dtype": canonical(None, int), **attrs})
    if not independent:
        return shuffle(key, x, axis, **attrs)
    last = jnp.moveaxis(jnp.asarray(x), axis, -1)
    count = math.prod(last.shape[:-1])
    keys = draw("Split", key, (), {}, {"count": count, **attrs})

    def shuffle_row(key: Array, row: Array) -> Array:
        return shuffle(key, row, **attrs)

    rows = jax.vmap(shuffle_row)(keys, last.reshape(count, last.shape[-1]))
    return jnp.moveaxis(rows.reshape(last.shape), -1, axis)


def choice(
    key: ArrayLike,
    a: ArrayLike,
    shape: Shape = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
    **attrs: Any,
) -> Array:
    """Draws from the integers of [0, a), or from the slices of the array `a` along `axis`.

    The weights `p` need not sum to 1. If they are invalid, or leave nothing to draw, the result is
    -1 for an integer `a`, and `jnp.take`'s fill value (NaN for floats) for an array.
    """
    is_range = np.ndim(a) == 0
    size = operator.index(cast(int, a)) if is_range else np.shape(a)[axis]
    shape = _sizes(shape)
    count = math.prod(shape)
    if count > size and (size <= 0 or not replace):
        raise Error(f"choice: {size} items cannot give {count} samples with replace={replace}")
    if p is not None:
        if jnp.shape(p := _floats(p)) != (size,):
            raise Error(f"choice: `p` must have a weight for each of {size} items, got {p.shape}")
        own = {"num_samples": count, "replacement": replace, "dtype": canonical(None, int)}
        indices = draw("Multinomial", key, (p[None],), {}, own | attrs).reshape(shape)
    elif replace:
        indices = randint(key, shape, 0, max(size, 1), None, **attrs)
    else:
        indices = permutation(key, size, 0, False, **attrs)[:count].reshape(shape)
    if is_range:
        return indices
    return jnp.take(jnp.asarray(a), jnp.where(indices < 0, size, indices), axis)


def _sizes(shape: Shape) -> tuple[int, ...]:
    return (
        ()
        if shape is None
        else tuple(shape if isinstance(shape, list | tuple) else np.ravel(shape).tolist())
    )


def _rows(row: Array, shape: Shape) -> Array:
    """Broadcasts all axes but the last to `shape`."""
    return row if shape is None else jnp.broadcast_to(row, (*_sizes(shape), *row.shape[-1:]))


def _floats(values: ArrayLike) -> Array:
    array = jnp.asarray(values)
    return array if jnp.issubdtype(array.dtype, jnp.inexact) else array.astype(float)
