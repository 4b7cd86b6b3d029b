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

from randhlo.jax._choices import categorical, permutation
from randhlo.jax._install import patch
from randhlo.jax._install.narrow import with_wide
from randhlo.jax._install.patch import Function, Patch
from randhlo.jax._install.stand_in import stand_in
from randhlo.jax._samplers import FLOATS, binomial, normal, poisson, widened

# Below these sizes JAX's own methods are faster, once they draw from mix32. Changing a size would
# change users' values.
_LEAST_CLASSES = 128
# From this many items on, JAX's shuffle sorts twice.
_LEAST_ITEMS = 1626
# The greatest mean that our Poisson takes, and the most trials that our Binomial does.
_LIMIT = 4e9
# From this mean on, a count's law is a skewed normal one to 1e-5.
_LARGE_MEAN = 1e5


def patches() -> list[Patch]:
    helper = f"{patch.RANDOM}._poisson"
    patch.require_parameters(patch.find(helper), helper, "key lam shape dtype", "out_sharding")
    return [
        # JAX 0.10.2 rounds the mean to f32 before it calls the helper, so we step in earlier.
        *patch.public(
            "poisson",
            lambda stock: stand_in(stock, _poisson, 2, _is_exact),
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


def _is_exact(method: str = "exact", **_: Any) -> bool:
    return method == "exact"


def _poisson(like: ShapedArray, key: Array, lam: Array) -> Array:
    """As in JAX, an invalid mean gives -1, and a count that the type cannot hold gives its top."""
    lam, top = lax.stop_gradient(jnp.asarray(lam)), jnp.iinfo(like.dtype).max
    lam = lam.astype(np.float64 if lam.dtype.itemsize == 8 else np.float32)
    own, spare = jax.random.split(key)
    counts = poisson(own, jnp.minimum(lam, _LIMIT), like.shape, "uint32", algorithm="mix32")
    counts = jnp.minimum(counts, np.uint32(min(top, 2**32 - 1))).astype(like.dtype)
    lam = jnp.broadcast_to(lam, like.shape)
    if top > _LIMIT:
        huge = _large_count(spare, lam.astype(float), 0.0).astype(like.dtype)
        counts = jnp.where(lam > _LIMIT, huge, counts)
    return jnp.where((lam >= 0) & (lam < np.inf), counts, ~jnp.zeros_like(counts))


def _binomial(like: ShapedArray, key: Array, n: Array, p: Array) -> Array:
    """As in JAX, `n` is rounded down and may be infinite, and `p` has no slack."""
    n, p = lax.stop_gradient((jnp.asarray(n), jnp.asarray(p)))
    wide = widened(like.dtype)
    is_whole = jnp.issubdtype(n.dtype, np.integer) and n.dtype.itemsize >= 4
    n, p = n if is_whole else jnp.floor(_widened(n)), _widened(p)
    own, spare = jax.random.split(key)
    draw = functools.partial(binomial, own, shape=like.shape, dtype=wide, algorithm="mix32")
    counts = draw(n, p) if n.dtype == np.int32 else _of_any_trials(draw, spare, n, p)

    n, p = (jnp.broadcast_to(it, like.shape) for it in (n, p))
    is_valid = (n >= 0) & (p >= 0) & (p <= 1)
    return jnp.where(is_valid, jnp.where(jnp.isinf(n), np.inf, counts), np.nan).astype(like.dtype)


def _of_any_trials(draw: Function, key: Array, n: Array, p: Array) -> Array:
    """Past `_LIMIT` trials, it counts the rarer outcome: in fewer trials with the same mean, or as
    a large count. The law is then off by less than 1e-4 in all, as JAX's own is by rounding."""
    n, p = jnp.broadcast_arrays(n, p)
    limit = np.asarray(_LIMIT, n.dtype)
    is_huge, rarer = n > limit, jnp.minimum(p, 1 - p)
    mean = n.astype(p.dtype) * rarer
    counts: Array = draw(jnp.minimum(n, limit), jnp.where(is_huge, mean / _LIMIT, p))

    n, p, is_huge, rarer, mean = jnp.broadcast_arrays(n, p, is_huge, rarer, mean, counts)[:-1]
    large = _large_count(key, mean, rarer).astype(counts.dtype)
    counts = jnp.where(is_huge & (mean > _LARGE_MEAN), large, counts)
    return jnp.where(is_huge & (p > 0.5), n.astype(counts.dtype) - counts, counts)


def _large_count(key: Array, mean: Array, p: Array | float) -> Array:
    """A binomial count, or for a `p` of 0 a Poisson one, as a normal variate with the law's skew
    (Cornish and Fisher, 1938)."""
    z = normal(key, mean.shape, mean.dtype, algorithm="mix32")
    return jnp.round(mean + (jnp.sqrt(mean * (1 - p)) * z + (1 - 2 * p) * (z * z - 1) / 6))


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
        """This depends on `is_wanted` only so that XLA cannot hoist it out of the loop."""
        first = jnp.argmax(jnp.where(is_wanted, rows, 0), -1)
        return jnp.broadcast_to(first, like.shape).astype(like.dtype)

    return _mended(classes, (classes < 0) | (drawn == np.inf), first_greatest)


def _mended(sample: Array, is_wrong: Array, redraw: Callable[[Array], Array]) -> Array:
    """Replaces the wrong elements of `sample` by those of `redraw(True)`.

    They are rare, so `redraw` should run only if there is one. We use a loop of at most one step,
    because `vmap` turns a `cond` into a `select`, which runs both branches.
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
