"""Attention with dropout on its weights, which never holds all of them."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from randhlo._native import Error
from randhlo.jax._attention_blocks import Inputs, Plan, attend
from randhlo.jax._call import is_array, is_jax_key
from randhlo.jax._sharding import sharded_as, varying_alike


def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: ArrayLike | None = None,
    is_causal: bool = False,
    dropout_rate: ArrayLike = 0.0,
    dropout_rng: ArrayLike | None = None,
    algorithm: str = "mix32",
    broadcast_dropout: bool = False,
    deterministic: bool = False,
    dtype: DTypeLike | None = None,
    precision: jax.lax.PrecisionLike = None,
    module: None = None,
) -> Array:
    """`jax.nn.dot_product_attention` with dropout, computed in blocks.

    `query` is [B, T, N, H], and `key` and `value` are [B, S, K, H], where K divides N. B may be any
    number of axes. `bias` and `mask` broadcast to the weights, [B, N, T, S]. The weights are dropped
    as by `dropout(dropout_rng, weights, dropout_rate, algorithm=algorithm)`.

    The other keywords are Flax's, so that this can be its `attention_fn`. `broadcast_dropout` shares
    the mask among the batch and the heads, and `deterministic` turns dropout off.
    """
    if module is not None:
        raise Error("dot_product_attention: it never holds the weights, so it cannot sow them")
    dtype = dtype or jnp.result_type(query, key, value, float)
    query, key, value = (jnp.asarray(it, dtype) for it in (query, key, value))
    weights = _shape_of_weights(query, key, value)
    has_dropout = not deterministic and (is_array(dropout_rate) or dropout_rate != 0)
    if has_dropout and (dropout_rng is None or np.ndim(dropout_rate)):
        raise Error("dot_product_attention: dropout needs `dropout_rng`, and one `dropout_rate`")

    real = jnp.promote_types(dtype, np.float32)
    scale = jnp.asarray(max(query.shape[-1], 1) ** -0.5 if scale is None else scale, real)
    if scale.ndim:
        raise Error(f"dot_product_attention: `scale` must be a scalar, got {scale.shape}")
    if mask is not None and jnp.result_type(mask) != bool:
        value = jnp.where(_is_additive(mask), np.nan, value)
    inputs = Inputs(
        query,
        key,
        value,
        scale,
        bias=None if bias is None else _like_weights("bias", jnp.asarray(bias), weights),
        mask=None if mask is None else _like_weights("mask", jnp.asarray(mask, bool), weights),
        rng=_words_of(dropout_rng) if has_dropout else None,
        rate=jnp.asarray(dropout_rate, np.float32)
        if has_dropout and is_array(dropout_rate)
        else None,
    )
    rate = None if is_array(dropout_rate) else np.asarray(dropout_rate).item()
    plan = Plan(weights, bool(is_causal), rate, algorithm, bool(broadcast_dropout), precision)
    return sharded_as(jax.typeof(query).sharding, functools.partial(_attention, plan), inputs)


@functools.partial(jax.jit, static_argnums=0)
def _attention(plan: Plan, inputs: Inputs) -> Array:
    query, key, value, *_, rate = inputs = varying_alike(inputs)
    shape = (*query.shape[:-1], value.shape[-1])
    if not math.prod(plan.weights):
        return jnp.zeros_like(query, shape=shape)
    groups = key.shape[-2], query.shape[-2] // key.shape[-2]
    grouped = query.reshape(*query.shape[:-2], *groups, query.shape[-1])
    by_head = inputs._replace(
        query=jnp.moveaxis(grouped, -4, -2),
        key=jnp.swapaxes(key, -3, -2),
        value=jnp.swapaxes(value, -3, -2),
        rate=jax.lax.stop_gradient(rate),
    )
    mixed = attend(plan, by_head)
    if inputs.rng is not None:
        mixed /= _share_kept(np.float32(plan.rate) if rate is None else rate, mixed.dtype)
    return jnp.moveaxis(mixed, -2, -4).reshape(shape).astype(query.dtype)


def _share_kept(rate: ArrayLike, real: DTypeLike) -> Array:
    """What dropout divides by. It is 1 where nothing is kept, and NaN for an invalid rate."""
    p = jnp.asarray(rate, real)
    return jnp.where(p < 1, 1 - p, 1) * jnp.where((p >= 0) & (p <= 1), 1, np.nan)


def _shape_of_weights(query: Array, key: Array, value: Array) -> tuple[int, ...]:
    match query.shape, key.shape:
        case (*batch, queries, heads, width), (*key_batch, keys, key_heads, key_width) if (
            (batch, width, key.shape[:-1]) == (key_batch, key_width, value.shape[:-1])
            and heads % max(key_heads, 1) == 0
            and key_heads >= min(heads, 1)
        ):
            return (*batch, heads, queries, keys)
    raise Error(
        "dot_product_attention: expected a query [B,T,N,H], and a key and a value [B,S,K,H] where K "
        f"divides N, got {query.shape}, {key.shape} and {value.shape}"
    )


def _is_additive(mask: ArrayLike) -> Array:
    """Flax's masks are floats, 0 or 1. One that is meant to be added would mask the wrong weights."""
    is_additive = (jnp.asarray(mask) < 0).any()
    if not isinstance(is_additive, jax.core.Tracer) and is_additive:
        raise Error(
            "dot_product_attention: `mask` has a negative value; to add it, give it as `bias`"
        )
    return is_additive


def _like_weights(name: str, x: Array, weights: tuple[int, ...]) -> Array:
    """`x` with as many axes as the weights."""
    pairs = zip(reversed(x.shape), reversed(weights), strict=False)
    if x.ndim > len(weights) or any(own not in (1, size) for own, size in pairs):
        raise Error(f"dot_product_attention: `{name}` must broadcast to {weights}, got {x.shape}")
    return jax.lax.broadcast_to_rank(x, len(weights))


def _words_of(rng: Any) -> Any:
    """Every block draws from the key, which JAX's checker would take for a mistake in a typed one."""
    return jax.random.key_data(rng) if is_jax_key(rng) else rng
