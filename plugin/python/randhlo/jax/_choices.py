"""The samplers that work along an axis, with the arguments of their namesakes in jax.random."""

import functools
import math
import operator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from randhlo._native import Error
from randhlo.jax._call import draw
from randhlo.jax._samplers import (
    DType,
    Shape,
    canonical,
    check_mode,
    randint,
    sizes,
    widened,
)
from randhlo.jax._sharding import replicated, resharded, sharded_as


def dirichlet(
    key: ArrayLike, alpha: ArrayLike, shape: Shape = None, dtype: DType = None, **attrs: Any
) -> Array:
    """Dirichlet vectors along the last axis of `alpha`. `shape` is that of the other axes."""
    dtype = canonical(dtype, float)
    if not jnp.issubdtype(dtype, jnp.floating):
        raise Error(f"Dirichlet: `dtype` must be a float type, got `{dtype}`")
    # The op's sample has alpha's type. Rounding alpha to 16 bits would change the distribution, so
    # we draw in a wider type and round the sample.
    alpha = jnp.asarray(alpha, widened(dtype))
    return draw("Dirichlet", key, (broadcast_rows(alpha, shape),), {}, attrs).astype(dtype)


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
        _check_axis_of_range("permutation", axis)
        return draw("Permutation", key, (), {}, {"n": x, "dtype": canonical(None, int), **attrs})
    if not independent:
        return shuffle(key, x, axis, **attrs)
    out_sharding = attrs.pop("out_sharding", None)
    last = jnp.moveaxis(jnp.asarray(x), axis, -1)
    count = math.prod(last.shape[:-1])
    keys = draw("Split", key, (), {}, {"count": count, **attrs})

    def shuffle_rows(keys: Array, last: Array) -> Array:
        rows = last.reshape(count, last.shape[-1])
        return jax.vmap(lambda key, row: shuffle(key, row, **attrs))(keys, rows).reshape(last.shape)

    shuffled = sharded_as(jax.typeof(last).sharding, shuffle_rows, keys, last)
    return resharded(jnp.moveaxis(shuffled, -1, axis), out_sharding)


def permutation_at(key: ArrayLike, n: int, index: ArrayLike, **attrs: Any) -> Array:
    """`permutation(key, n)[index]` in memory near √n.

    An index outside [0, n) gives -1 in a JAX array, and is otherwise an error.
    """
    if isinstance(n, jax.core.Tracer):
        raise Error("permutation_at: `n` must be static")
    if not any(isinstance(it, Array) for it in jax.tree.leaves(index)):
        index = np.array(index, None if np.size(index) else np.int32)
        if index.dtype.kind in "iu" and (outside := index[(index < 0) | (index >= n)]).size:
            raise Error(f"permutation_at: the index {outside[0]} is not in [0, {n})")
    return draw(
        "PermutationAt", key, (index,), {}, {"n": n, "dtype": canonical(None, int), **attrs}
    )


def choice(
    key: ArrayLike,
    a: ArrayLike,
    shape: Shape = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
    mode: str | None = None,
    **attrs: Any,
) -> Array:
    """Draws from the integers of [0, a), or from the slices of the array `a` along `axis`.

    The weights `p` need not sum to 1. As in JAX, the result always holds items of `a`. Once no
    item with a positive weight is left, or if the weights are invalid, it takes the first item
    that is still available.
    """
    check_mode("choice", mode)
    out_sharding = attrs.pop("out_sharding", None)
    is_range = np.ndim(a) == 0
    if is_range:
        _check_axis_of_range("choice", axis)
    size = operator.index(cast(int, a)) if is_range else np.shape(a)[axis]
    shape = sizes(shape)
    count = math.prod(shape)
    if count > size and (size <= 0 or not replace):
        raise Error(f"choice: {size} items cannot give {count} samples with replace={replace}")
    if p is not None:
        if jnp.shape(p := as_floats(p)) != (size,):
            raise Error(f"choice: `p` must have a weight for each of {size} items, got {p.shape}")
        own = {"num_samples": count, "replacement": replace, "dtype": canonical(None, int)}
        drawn = draw("Multinomial", key, (replicated(p)[None],), {}, own | attrs)
        indices = _without_markers(drawn, bool(replace)).reshape(shape)
    elif replace:
        indices = randint(key, shape, 0, max(size, 1), None, **attrs)
    else:
        indices = permutation(key, size, 0, False, **attrs)[:count].reshape(shape)
    return resharded(
        indices if is_range else _take(jnp.asarray(a), indices, operator.index(axis)), out_sharding
    )


@functools.partial(jax.jit, static_argnums=1)
def _without_markers(drawn: Array, replace: bool) -> Array:
    """Multinomial gives -1 where it has nothing to draw. We put the lowest available index there."""
    drawn = drawn.ravel()
    # In an unsigned type, the marker is all ones too.
    is_marker = ~drawn == 0
    if replace or not drawn.size:
        return jnp.where(is_marker, 0, drawn)
    # Among the first `drawn.size` indices, at least one is unused for each marker.
    is_unused = (
        jnp.ones(drawn.size, bool).at[drawn].set(False, mode="drop", wrap_negative_indices=False)
    )
    (unused,) = jnp.nonzero(is_unused, size=drawn.size)
    return jnp.where(is_marker, unused[jnp.cumsum(is_marker) - 1].astype(drawn.dtype), drawn)


@functools.partial(jax.jit, static_argnums=2)
def _take(a: Array, indices: Array, axis: int) -> Array:
    """Like `jnp.take`, but the other axes of `a` keep their sharding."""
    layout, axis = jax.typeof(a).sharding, axis % a.ndim
    parts = tuple(layout.spec)
    spec = PartitionSpec(*parts[:axis], *[None] * indices.ndim, *parts[axis + 1 :])
    return sharded_as(layout.update(spec=spec), functools.partial(jnp.take, axis=axis), a, indices)


def _check_axis_of_range(name: str, axis: int) -> None:
    if axis not in (0, -1):
        raise Error(f"{name}: a range has one axis, so `axis` must be 0 or -1, got {axis}")


def broadcast_rows(row: Array, shape: Shape) -> Array:
    """Broadcasts all axes but the last to `shape`."""
    return row if shape is None else jnp.broadcast_to(row, (*sizes(shape), *row.shape[-1:]))


def as_floats(values: ArrayLike) -> Array:
    array = jnp.asarray(values)
    return array if jnp.issubdtype(array.dtype, jnp.inexact) else array.astype(float)
