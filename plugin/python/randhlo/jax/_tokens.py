"""The functions that choose a language model's next tokens. Each takes one key, or one for each row."""

import functools
import math
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from randhlo._native import Error
from randhlo.jax._call import is_array, is_jax_key, run
from randhlo.jax._choices import as_floats, broadcast_rows
from randhlo.jax._samplers import DType, Shape, canonical, check_mode, gumbel, sizes, widened
from randhlo.jax._sharding import resharded, sharded_as

_FILTERS = {"temperature", "top_k", "top_p", "min_p"}


@overload
def categorical(
    key: ArrayLike, logits: ArrayLike, *more: Any, return_log_prob: Literal[True], **attrs: Any
) -> tuple[Array, Array]: ...
@overload
def categorical(
    key: ArrayLike,
    logits: ArrayLike,
    *more: Any,
    return_log_prob: Literal[False] = False,
    **attrs: Any,
) -> Array: ...
def categorical(  # type: ignore[misc]
    key: ArrayLike,
    logits: ArrayLike,
    axis: int = -1,
    shape: Shape = None,
    replace: bool = True,
    mode: str | None = None,
    *,
    dtype: DType = None,
    return_log_prob: bool = False,
    **attrs: Any,
) -> Array | tuple[Array, Array]:
    """Classes along `axis`, drawn from softmax(logits); -1 where a row has no possible class.

    `attrs` may hold `temperature`, `top_k`, `top_p` and `min_p`, which are applied in that order.
    Each is a number, an array that broadcasts to the rows, or None to turn it off. A `top_k` of 0
    or less keeps every class too. A key for each row gives what `vmap` over the rows would.

    With `return_log_prob` it also returns each class's log-probability after those settings, which
    is differentiable in `logits`. Without `replace` there are no settings, and the axes that `shape`
    adds hold different classes of one row.
    """
    check_mode("categorical", mode)
    rows, dtype = jnp.moveaxis(as_floats(logits), axis, -1), canonical(dtype, int)
    if not replace:
        if return_log_prob:
            raise Error("categorical: `return_log_prob` needs replace=True")
        if _batch_of(key):
            raise Error("categorical: a key for each row needs replace=True")
        return _without_replacement(key, rows, shape, dtype, **_given(attrs))
    rows = broadcast_rows(rows, shape)
    attrs = {"dtype": dtype, **_for_keys("categorical", key, rows.shape[:-1], _given(attrs))}
    if not return_log_prob:
        return run("Categorical", (rows, key), attrs, count=1)[0]
    classes, log_probs = run("Categorical", (rows, key), attrs | {"log_prob": True}, count=2)
    return classes, resharded(log_probs, attrs.get("out_sharding"))


def filter_logits(logits: ArrayLike, **attrs: Any) -> Array:
    """The log-probabilities that `categorical` draws from along the last axis, with the same settings.

    They are -inf where a class is cut, NaN in an invalid row, and differentiable in `logits`.
    """
    logits = as_floats(logits)
    _require_every_axis("filter_logits", logits.shape[:-1], attrs)
    return run("FilterLogits", (logits,), _given(attrs))[0]


def verify_draft(
    key: ArrayLike,
    draft_tokens: ArrayLike,
    draft_log_probs: ArrayLike,
    target_log_probs: ArrayLike,
    **attrs: Any,
) -> tuple[Array, Array]:
    """The step of speculative decoding that makes a draft's tokens follow the target's law.

    The arrays are [B, n], [B, n, K] and [B, n + 1, K], and a shorter draft is padded with -1. It returns
    the tokens [B, n + 1], which are the accepted ones, one more and then -1, and their counts [B].
    """
    rows = jnp.shape(target_log_probs)[:-2]
    attrs = {"dtype": canonical(None, int), **_for_keys("verify_draft", key, rows, attrs)}
    operands = draft_tokens, draft_log_probs, target_log_probs, key
    tokens, count = run("VerifyDraft", operands, attrs, count=2)
    return tokens, count


def _given(attrs: dict[str, Any]) -> dict[str, Any]:
    return {name: it for name, it in attrs.items() if it is not None or name not in _FILTERS}


def _batch_of(key: Any) -> tuple[Any, ...]:
    """The shape of an array of keys, which is empty for one key."""
    if not isinstance(key, Array | np.ndarray):
        return ()
    own_axes = 0 if is_jax_key(key) else 2 if key.dtype == np.int32 else 1
    return tuple(key.shape[: max(key.ndim - own_axes, 0)])


def _require_every_axis(function: str, rows: tuple[Any, ...], attrs: dict[str, Any]) -> None:
    """For the rows [requests, steps], a setting for each request would broadcast along the steps."""
    for name in sorted(attrs.keys() & _FILTERS):
        shape = np.shape(attrs[name])
        fits = len(shape) == len(rows) and all(
            own in (1, size) for own, size in zip(shape, rows, strict=True)
        )
        if shape and not fits:
            raise Error(
                f"{function}: `{name}` must be a scalar, or have every axis of the rows {rows} with "
                f"their size or 1, got {shape}"
            )


def _for_keys(
    function: str, key: Any, rows: tuple[Any, ...], attrs: dict[str, Any]
) -> dict[str, Any]:
    """`attrs`, made into those of a batch if `key` holds a key for each row."""
    batch = _batch_of(key)
    if not batch or "batch_dims" in attrs:
        return attrs
    if batch != rows[: len(batch)]:
        raise Error(f"{function}: expected one key, or one for each row of {rows}, got {batch}")
    _require_every_axis(function, rows, attrs)
    settings = {it: jnp.asarray(attrs[it]) for it in _FILTERS if is_array(attrs.get(it))}
    spread = {
        name: jnp.broadcast_to(it, rows if it.ndim else batch) for name, it in settings.items()
    }
    return attrs | spread | {"batch_dims": len(batch)}


def _without_replacement(
    key: ArrayLike, rows: Array, shape: Shape, dtype: np.dtype[Any], **attrs: Any
) -> Array:
    if filters := attrs.keys() & _FILTERS:
        raise Error(f"categorical: `{min(filters)}` needs replace=True")
    *batch, classes = rows.shape
    if dtype.kind not in "iu" or classes > np.iinfo(dtype).max:
        raise Error(
            f"categorical: `dtype` must be an integer type that holds {classes}, got {dtype}"
        )
    shape = tuple(batch) if shape is None else sizes(shape)
    if jnp.broadcast_shapes(shape, tuple(batch)) != shape:
        raise Error(f"categorical: the rows, {tuple(batch)}, must broadcast to `shape`, {shape}")
    added = shape[: len(shape) - len(batch)]
    if math.prod(added) > classes:
        raise Error(
            f"categorical: {classes} classes cannot give {math.prod(added)} samples with "
            "replace=False"
        )
    out_sharding = attrs.pop("out_sharding", None)
    noise = gumbel(key, (*shape[len(added) :], classes), widened(rows.dtype), **attrs)
    layout = jax.typeof(rows).sharding
    layout = layout.update(spec=PartitionSpec(*[None] * len(added), *tuple(layout.spec)[:-1]))
    found = sharded_as(layout, functools.partial(_greatest, added=added, dtype=dtype), rows, noise)
    return resharded(found, out_sharding)


@functools.partial(jax.jit, static_argnames=("added", "dtype"))
def _greatest(rows: Array, noise: Array, added: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Gumbel top-k (Kool et al., "Stochastic beams and where to find them", 2019)."""
    rows = jnp.broadcast_to(rows.astype(noise.dtype), noise.shape)
    top = jnp.max(
        rows, -1, keepdims=True, where=jnp.isfinite(rows), initial=jnp.finfo(rows.dtype).min
    )
    # A logit of +inf becomes 64. The others are now at most 0, and the noise is too small to close
    # that gap, so the infinite logits come first, in random order.
    scores, classes = jax.lax.top_k(jnp.minimum(rows - top, 64) + noise, math.prod(added))
    is_possible = (scores > -np.inf) & ~jnp.isnan(rows).any(-1, keepdims=True)
    classes = jnp.where(is_possible, classes, -1).astype(dtype)
    return jnp.moveaxis(classes, -1, 0).reshape((*added, *noise.shape[:-1]))
