"""Our Poisson, Binomial, Permutation and Categorical in the place of JAX's slower samplers.

We always pass the parameters as operands. Attributes would select other methods, so a number would
give other values outside `jit` than inside it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from randhlo.jax._choices import permutation
from randhlo.jax._install import patch
from randhlo.jax._install.narrow import with_wide
from randhlo.jax._install.patch import Patch
from randhlo.jax._install.stand_in import stand_in
from randhlo.jax._samplers import FLOATS, binomial, fastest_method, poisson, widened
from randhlo.jax._tokens import categorical

# Below these sizes JAX's own methods are faster, once they draw from mix32. Changing a size would
# change users' values.
_LEAST_CLASSES = 128
# From this many items on, JAX's shuffle sorts twice.
_LEAST_ITEMS = 1626
# The counts of this mean are sure to fit in a uint32.
_MOST_MEAN = 4e9


def patches() -> list[Patch]:
    # If JAX's own Poisson method gained a parameter, its distribution might no longer be ours.
    helper = f"{patch.RANDOM}._poisson"
    patch.require_parameters(patch.find(helper), helper, "key lam shape dtype", "out_sharding")
    return [
        # JAX 0.10.2 rounds the mean to f32 before it calls the helper, so we step in earlier.
        *patch.public(
            "poisson",
            lambda stock: stand_in(stock, _poisson, 2, _is_slower_in_jax),
            "key lam shape dtype",
            "method out_sharding",
        ),
        patch.helper(
            "_binomial",
            lambda stock: stand_in(stock, _binomial, 3),
            "key count prob shape dtype",
            "out_sharding",
        ),
        patch.helper(
            "_shuffle",
            lambda stock: stand_in(stock, _shuffle, 2, _has_many_items),
            "key x axis",
            "out_sharding sort_sharding",
        ),
        patch.helper(
            "_categorical",
            lambda stock: stand_in(
                with_wide("logits_arr", stock), _categorical, 2, _has_many_classes
            ),
            "key logits_arr shape batch_shape axis replace mode",
            "out_sharding",
        ),
    ]


def _is_slower_in_jax(lam: Array, method: str = "exact", **_: Any) -> bool:
    return method == "exact" or _poisson_method(lam) == "direct"


def _poisson_method(lam: Array) -> str:
    """A Python number takes the same method whether or not x64 is on."""
    mean = jnp.asarray(lam)
    return "direct" if mean.weak_type else fastest_method(mean.dtype)


def _poisson(like: ShapedArray, key: Array, lam: Array) -> Array:
    """As in JAX, an invalid mean gives -1, and a count that the type cannot hold gives its top."""
    method, lam = _poisson_method(lam), lax.stop_gradient(jnp.asarray(lam))
    lam = lam.astype(np.float64 if lam.dtype.itemsize == 8 else np.float32)
    first, second = jax.random.split(key)
    # We draw 32-bit counts for every type. They are faster, and x64 then changes no value.
    part = jnp.minimum(lam, _MOST_MEAN)
    counts = poisson(first, part, like.shape, np.uint32, method=method, algorithm="mix32")
    lam, top = jnp.broadcast_to(lam, like.shape), jnp.iinfo(like.dtype).max
    if top < _MOST_MEAN:
        counts = jnp.minimum(counts, np.uint32(top))
    else:
        counts = _with_rest_of_mean(second, counts, lam, like.dtype)
    is_valid = (lam >= 0) & (lam < np.inf)
    return jnp.where(is_valid, counts.astype(like.dtype), ~jnp.zeros((), like.dtype))


def _with_rest_of_mean(key: Array, counts: Array, lam: Array, dtype: np.dtype[Any]) -> Array:
    """A sum of Poisson counts is a Poisson count, so we can add the mean past `_MOST_MEAN` later.

    Our rule refuses a mean near the top of its type. So we draw the rest in two halves, and add
    them with saturation.
    """
    is_wide = dtype.itemsize == 8
    unsigned, most = np.dtype(np.uint64 if is_wide else np.uint32), 1e19 if is_wide else _MOST_MEAN
    half = jnp.clip((lam.astype(np.float64 if is_wide else lam.dtype) - _MOST_MEAN) / 2, 0, most)
    counts, top = counts.astype(unsigned), np.asarray(jnp.iinfo(dtype).max, unsigned)

    def whole_counts(is_wanted: Array) -> Array:
        means = jnp.where(is_wanted, half, 0)
        halves = poisson(key, means, (2, *counts.shape), unsigned, algorithm="mix32")
        total = counts
        for more in halves:
            total += jnp.minimum(more, top - total)
        return total

    return _mended(counts, half > 0, whole_counts)


def _binomial(like: ShapedArray, key: Array, n: Array, p: Array) -> Array:
    """As in JAX, `n` is rounded down and may be infinite, and a `p` just past 0 or 1 is invalid."""
    n, p = lax.stop_gradient((jnp.asarray(n), jnp.asarray(p)))
    is_whole = jnp.issubdtype(n.dtype, np.integer) and n.dtype.itemsize >= 4
    n, p = n if is_whole else jnp.floor(_widened(n)), _widened(p)
    dtype = widened(like.dtype)
    # We need only one key, but drawing without the split would change users' values.
    first = jax.random.split(key)[0]
    counts = binomial(
        first, n, p, like.shape, dtype, method=fastest_method(dtype), algorithm="mix32"
    )

    n, p = (jnp.broadcast_to(it, like.shape) for it in (n, p))
    is_valid = (n >= 0) & (p >= 0) & (p <= 1)
    return jnp.where(is_valid, jnp.where(jnp.isinf(n), np.inf, counts), np.nan).astype(like.dtype)


def _has_many_items(x: Array, **_: Any) -> bool:
    return _is_at_least(math.prod(np.shape(x)), _LEAST_ITEMS)


def _shuffle(like: ShapedArray, key: Array, x: Array, axis: int) -> Array:
    """Each vector along `axis` gets an order of its own."""
    last = jnp.moveaxis(x, axis, -1)
    *others, size = last.shape
    order = functools.partial(permutation, x=size, dtype=np.int32, algorithm="mix32")
    orders = jax.vmap(order)(jax.random.split(key, math.prod(others))) if others else order(key)
    shuffled = jnp.take_along_axis(last, orders.reshape(last.shape), -1, mode="promise_in_bounds")
    return jnp.moveaxis(shuffled, -1, axis)


def _has_many_classes(logits_arr: Array, axis: int, replace: bool, **_: Any) -> bool:
    is_float = logits_arr.dtype in FLOATS
    return bool(replace) and is_float and _is_at_least(logits_arr.shape[axis], _LEAST_CLASSES)


def _categorical(like: ShapedArray, key: Array, logits: Array, axis: int) -> Array:
    """As in JAX, a row whose greatest logit is not finite gives the first such class."""
    rows = jnp.moveaxis(lax.stop_gradient(logits), axis, -1)
    classes = categorical(key, rows, -1, like.shape, dtype=like.dtype, algorithm="mix32")
    rows = lax.broadcast_to_rank(rows, like.ndim + 1)
    drawn = jnp.take_along_axis(rows, classes[..., None], -1, mode="clip")[..., 0]

    def first_greatest(is_wanted: Array) -> Array:
        first = jnp.argmax(jnp.where(is_wanted, rows, 0), -1)
        return jnp.broadcast_to(first, like.shape).astype(like.dtype)

    return _mended(classes, (classes < 0) | (drawn == np.inf), first_greatest)


def _mended(sample: Array, is_wrong: Array, redraw: Callable[[Array], Array]) -> Array:
    """Replaces the wrong elements of `sample` by those of `redraw(True)`.

    They are rare, so `redraw` should run only if there is one. We use a loop of at most one step,
    because `vmap` turns a `cond` into a `select`, which runs both branches. `redraw` must use its
    argument, or XLA would hoist it out of the loop.
    """

    def mend(state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_pending, sample = state
        return ~is_pending, jnp.where(is_wrong, redraw(is_pending), sample)

    return lax.while_loop(lambda state: state[0], mend, (is_wrong.any(), sample))[1]


def _is_at_least(size: Any, least: int) -> bool:
    """A symbolic size gives False, since our rules need this size to be static."""
    return not jax.export.is_symbolic_dim(size) and bool(size >= least)


def _widened(x: Array) -> Array:
    return x.astype(widened(x.dtype))
