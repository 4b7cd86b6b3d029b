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
from randhlo.jax._install.patch import Function, Patch
from randhlo.jax._samplers import FLOATS, binomial, normal, poisson, widened
from randhlo.jax._sharding import sharded_as

# Below these sizes JAX's own methods are faster, once they draw from mix32. Values depend on them.
_LEAST_CLASSES = 128
# From here on JAX's shuffle sorts twice.
_LEAST_ITEMS = 1626
# The greatest mean that our Poisson takes, and the most trials that our Binomial does.
_LIMIT = 4e9
# From this mean on, a count's law is a skewed normal one to 1e-5.
_LARGE_MEAN = 1e5
_PLAIN: dict[str, Function] = {"axis": operator.index, "replace": bool}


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
    """`ours` takes the type of JAX's result, the arrays, and `axis` if there is one."""
    signature = inspect.signature(stock)
    names = list(signature.parameters)

    def sample(*operands: Array, **static: Any) -> Array:
        (like,) = jax.make_jaxpr(functools.partial(stock, **static))(*operands).out_avals
        axis = {"axis": static["axis"]} if "axis" in static else {}
        layout = like.sharding
        # In JAX 0.10.2 a result from host data has no mesh, though `vmap` may give it sharded keys.
        if layout.mesh.empty:
            layout = layout.update(mesh=jax.sharding.get_abstract_mesh())
        return sharded_as(layout, functools.partial(ours, like, **axis), *operands)

    sample.__name__ = stock.__name__
    compiled = jax.jit(sample, static_argnames=names[len(arrays) :])

    @functools.wraps(stock, updated=())
    def choose(*positional: Any, **keywords: Any) -> Any:
        given = dict(zip(names, positional, strict=False)) | keywords
        if not patch.is_default(given["key"]) or patch.partitions_by_itself() or not suits(**given):
            return stock(*positional, **keywords)
        # These may be arrays, which are no static arguments.
        given |= {name: plain(given[name]) for name, plain in _PLAIN.items() if name in given}
        operands = [given.pop(name) for name in arrays]
        return compiled(*operands, **given)

    return choose


def _poisson(like: ShapedArray, key: Array, lam: Array) -> Array:
    """As in JAX, an invalid mean gives -1, and a count that the type cannot hold gives its top."""
    lam, top = lax.stop_gradient(jnp.asarray(lam, np.float32)), jnp.iinfo(like.dtype).max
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
        """It reads `is_wanted`, or XLA would move it out of the loop."""
        first = jnp.argmax(jnp.where(is_wanted, rows, 0), -1)
        return jnp.broadcast_to(first, like.shape).astype(like.dtype)

    return _mended(classes, (classes < 0) | (drawn == np.inf), first_greatest)


def _mended(sample: Array, is_wrong: Array, redraw: Callable[[Array], Array]) -> Array:
    """`sample`, with the elements of `redraw(True)` where it is wrong, which is rare.

    It is a loop of one step or none, because under `vmap` a branch would always be taken.
    """

    def mend(state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_pending, sample = state
        return ~is_pending, jnp.where(is_wrong, redraw(is_pending), sample)

    return lax.while_loop(lambda state: state[0], mend, (is_wrong.any(), sample))[1]


def _is_at_least(size: Any, least: int) -> bool:
    """Our rules need this size to be static."""
    return not jax.export.is_symbolic_dim(size) and bool(size >= least)


def _widened(x: Array) -> Array:
    return x.astype(widened(x.dtype))
