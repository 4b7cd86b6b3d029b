"""Our samplers in the place of those that JAX writes as plain functions.

JAX's own function is still traced, though never run. So its errors are raised, and its result gives
ours a shape, a type and a sharding. Parameters always go as operands: as attributes they would pick
other methods, and a number would then give other values than the same number under `jit`.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from randhlo.jax._choices import categorical, permutation
from randhlo.jax._install import patch
from randhlo.jax._install.mix32 import FLOATS
from randhlo.jax._install.patch import Function, Patch
from randhlo.jax._samplers import binomial, normal, poisson
from randhlo.jax._sharding import sharded_as

# Below these sizes JAX's own methods are faster, once they draw from mix32. Values depend on them.
_LEAST_CLASSES = 32
_LEAST_ITEMS = 1626
# The greatest mean that our Poisson takes.
_GREATEST_MEAN = 4e9


def patches() -> list[Patch]:
    def stand_in(name: str, ours: Function, arrays: str, static: str, **more: Any) -> Patch:
        wrap = functools.partial(_stand_in, ours=ours, arrays=arrays.split(), **more)
        return patch.helper(name, wrap, f"{arrays} {static}", "out_sharding sort_sharding")

    return [
        stand_in("_poisson", _poisson, "key lam", "shape dtype"),
        stand_in("_binomial", _binomial, "key count prob", "shape dtype"),
        stand_in("_shuffle", _shuffle, "key x", "axis", suits=_has_many_items),
        stand_in(
            "_categorical",
            _categorical,
            "key logits_arr",
            "shape batch_shape axis replace mode",
            suits=_has_many_classes,
        ),
    ]


def _stand_in(
    stock: Function,
    ours: Function,
    arrays: list[str],
    suits: Callable[..., bool] = lambda **_: True,
) -> Function:
    """`ours` takes JAX's function of the arrays, the type of its result, the arrays, and `axis` if
    there is one."""
    signature = inspect.signature(stock)
    names = list(signature.parameters)

    def sample(*operands: Array, **static: Any) -> Array:
        theirs = functools.partial(stock, **static)
        (like,) = jax.make_jaxpr(theirs)(*operands).out_avals
        axis = {"axis": static["axis"]} if "axis" in static else {}
        return sharded_as(like.sharding, functools.partial(ours, theirs, like, **axis), *operands)

    sample.__name__ = stock.__name__
    compiled = jax.jit(sample, static_argnames=names[len(arrays) :])

    @functools.wraps(stock, updated=())
    def choose(*positional: Any, **keywords: Any) -> Any:
        given = dict(zip(names, positional, strict=False)) | keywords
        if not patch.is_default(given["key"]) or patch.partitions_by_itself() or not suits(**given):
            return stock(*positional, **keywords)
        if "axis" in given:
            # It may be an array, which is no static argument.
            given["axis"] = operator.index(given["axis"])
        operands = [given.pop(name) for name in arrays]
        return compiled(*operands, **given)

    return choose


def _poisson(_: Function, like: ShapedArray, key: Array, lam: Array) -> Array:
    """As in JAX, an invalid mean gives -1, and a count that the type cannot hold gives its top."""
    lam, top = lax.stop_gradient(jnp.asarray(lam, np.float32)), jnp.iinfo(like.dtype).max
    own, spare = jax.random.split(key)
    counts = poisson(own, jnp.minimum(lam, _GREATEST_MEAN), like.shape, "uint32", algorithm="mix32")
    counts = jnp.minimum(counts, np.uint32(min(top, 2**32 - 1))).astype(like.dtype)
    lam = jnp.broadcast_to(lam, like.shape)
    if top > _GREATEST_MEAN:
        # There the law's skew moves a count by less than f32 rounds it.
        z = normal(spare, like.shape, np.float32, algorithm="mix32")
        counts = jnp.where(lam > _GREATEST_MEAN, (lam + lam**0.5 * z).astype(like.dtype), counts)
    return jnp.where((lam >= 0) & (lam < np.inf), counts, ~jnp.zeros_like(counts))


def _binomial(theirs: Function, like: ShapedArray, key: Array, n: Array, p: Array) -> Array:
    """As in JAX, `n` is rounded down and may be infinite, and `p` has no slack."""
    n, p = lax.stop_gradient((n, p))
    wide = np.float64 if like.dtype == np.float64 else np.float32
    is_whole = jnp.issubdtype(n.dtype, np.integer) and n.dtype.itemsize >= 4
    trials = n if is_whole else jnp.floor(_widened(n))
    chance, words = _widened(p), jax.random.key_data(key)
    counts = binomial(key, trials, chance, like.shape, wide, algorithm="mix32")

    trials, chance = (jnp.broadcast_to(it, like.shape) for it in (trials, chance))
    is_valid = (trials >= 0) & (chance >= 0) & (chance <= 1)
    counts = jnp.where(is_valid, jnp.where(jnp.isinf(trials), np.inf, counts), np.nan)
    counts = counts.astype(like.dtype)
    if trials.dtype == np.int32:
        return counts

    def past_our_limit(is_wanted: Array) -> Any:
        spare = jax.random.fold_in(jax.random.wrap_key_data(words, impl="threefry2x32"), 1)
        return theirs(spare, jnp.where(is_wanted, trials, 0), p)

    return _mended(counts, is_valid & jnp.isnan(counts), past_our_limit)


def _has_many_items(x: Array, axis: int, **_: Any) -> bool:
    return _is_at_least(np.shape(x)[axis], _LEAST_ITEMS)


def _shuffle(_: Function, like: ShapedArray, key: Array, x: Array, axis: int) -> Array:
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


def _categorical(_: Function, like: ShapedArray, key: Array, logits: Array, axis: int) -> Array:
    """As in JAX, a row whose greatest logit is not finite gives the first such class."""
    rows = jnp.moveaxis(lax.stop_gradient(logits), axis, -1)
    classes = categorical(key, rows, -1, like.shape, dtype=like.dtype, algorithm="mix32")
    spread = jnp.broadcast_to(rows, (*like.shape, rows.shape[-1]))
    drawn = jnp.take_along_axis(spread, classes[..., None], -1, mode="clip")[..., 0]

    def first_greatest(is_wanted: Array) -> Array:
        return jnp.argmax(jnp.where(is_wanted[..., None], spread, 0), -1).astype(like.dtype)

    return _mended(classes, (classes < 0) | (drawn == np.inf), first_greatest)


def _mended(sample: Array, is_wrong: Array, redraw: Callable[[Array], Array]) -> Array:
    """`sample`, with the elements of `redraw(is_wrong)` where it is wrong, which is rare.

    It is a loop of one step or none, because under `vmap` a branch would always be taken.
    """

    def mend(state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_pending, sample = state
        return ~is_pending, jnp.where(is_wrong, redraw(is_wrong & is_pending), sample)

    return lax.while_loop(lambda state: state[0], mend, (is_wrong.any(), sample))[1]


def _is_at_least(size: Any, least: int) -> bool:
    """Our rules need this size to be static."""
    return not jax.export.is_symbolic_dim(size) and bool(size >= least)


def _widened(x: Array) -> Array:
    return x if x.dtype == np.float64 else x.astype(np.float32)
