"""JAX's primitives for bits and for gamma variates, lowered through our rules with mix32.

Their types, batching and key checks stay JAX's, and so does every sampler that it builds on them.
"""

import contextlib
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import mlir
from jax.sharding import AbstractMesh

from randhlo.jax._call import run
from randhlo.jax._install import patch
from randhlo.jax._install.patch import Function, Patch
from randhlo.jax._module import Context, Value, as_unit
from randhlo.jax._samplers import FLOATS, bits, gamma, loggamma, widened
from randhlo.jax._sharding import sharded_as


def patches() -> list[Patch]:
    bits_p = patch.primitive("random_bits")
    gamma_p = patch.find("jax.random.random_gamma_p")
    patch.from_mlir("lower_with_sharding_in_types")
    patch.require_parameters(
        patch.stock_lowering(bits_p),
        "the lowering rule of random_bits",
        "ctx keys bit_width shape",
        "num_streams out_sharding order",
    )
    return [
        *patch.lowerings(bits_p, _lower_bits),
        *patch.lowerings(gamma_p, _lower_gamma),
        *patch.lowerings(patch.primitive("jit"), _lower_jit),
        patch.always_lowered(bits_p),
        patch.always_lowered(gamma_p),
        patch.helper("_gamma_grad", _with_our_slope, "sample a log_space", ""),
    ]


def _lower_bits(stock: Function, context: Context, keys: Value, **params: Any) -> Any:
    # JAX refuses to lower any other order.
    if not patch.is_default(context.avals_in[0]) or params.get("order") not in (None, "unordered"):
        return stock(context, keys, **params)
    shape, dtype, streams = params["shape"], context.avals_out[0].dtype, len(context.avals_out)

    def draw(key: Array) -> list[Array]:
        if streams == 1:
            return [bits(key, shape, dtype, algorithm="mix32")]
        return list(bits(key, (streams, *shape), dtype, algorithm="mix32"))

    return _lower_for_each_key(draw, context, keys)


def _lower_gamma(stock: Function, context: Context, keys: Value, a: Value, **params: Any) -> Any:
    if not patch.is_default(context.avals_in[0]) or context.avals_in[1].dtype not in FLOATS:
        return stock(context, keys, a, **params)
    unknown = params.keys() - {"log_space", "out_sharding"}
    patch.require(not unknown, f"random_gamma not to take `{' '.join(unknown)}`")
    sampler = loggamma if params["log_space"] else gamma

    def draw(key: Array, a: Array) -> list[Array]:
        return [jnp.where(a == np.inf, a, sampler(key, a, None, a.dtype, algorithm="mix32"))]

    return _lower_for_each_key(draw, context, keys, a)


def _lower_jit(stock: Function, context: Context, *operands: Value, **params: Any) -> Any:
    """Gumbel noise usually feeds an `argmax`, and fused into that loop it is not vectorised."""
    results = stock(context, *operands, **params)
    is_apart = patch.is_jit_of("_gumbel", **params) and patch.is_static_on_cpu(context)
    return as_unit(results) if is_apart else results


def _lower_for_each_key(draw: Function, context: Context, *operands: Value) -> list[Value]:
    """`draw` sees a key's two words, and no mesh. Only its results are then sharded."""
    keys, *others = context.avals_in
    plain = [((*keys.shape, 2), np.uint32), *((it.shape, it.dtype) for it in others)]
    for _ in keys.shape:
        draw = jax.vmap(draw)
    # A program may have been traced with 64-bit types that are off by now.
    is_wide = context.avals_out[0].dtype.itemsize == 8
    with (
        jax.sharding.use_abstract_mesh(AbstractMesh((), ())),
        jax.enable_x64(True) if is_wide else contextlib.nullcontext(),
    ):
        inner = context.replace(avals_in=[ShapedArray(*it) for it in plain])
        results = mlir.lower_fun(draw)(inner, *operands)
    sharded = patch.from_mlir("lower_with_sharding_in_types")
    return [sharded(context, *pair) for pair in zip(results, context.avals_out, strict=True)]


def _with_our_slope(stock: Function) -> Function:
    """JAX finds a gamma variate's slope by a loop for each element. That remains for the slope's
    own derivatives, which our op lacks."""

    @functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
    def slope(sample: Array, a: Array, log_space: bool) -> Array:
        return sharded_as(
            jax.typeof(sample).sharding, functools.partial(_slope, log_space), sample, a
        )

    @slope.defjvp
    def _(log_space: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
        _, tangent = jax.jvp(functools.partial(stock, log_space=log_space), primals, tangents)
        return slope(*primals, log_space), tangent

    def gamma_grad(sample: Array, a: Array, *, log_space: bool, **params: Any) -> Any:
        if sample.dtype not in FLOATS or patch.partitions_by_itself():
            return stock(sample, a, log_space=log_space, **params)
        return slope(sample, a, log_space)

    return gamma_grad


def _slope(log_space: bool, sample: Array, a: Array) -> Array:
    # From a sample of 32 bits or more the op draws nothing, so any key will do.
    wide = widened(sample.dtype)
    operands = sample.astype(wide), np.zeros(4, np.uint32)
    attrs = {"alpha": jnp.asarray(a, wide), "of": "alpha", "dtype": wide}
    slope = run("LogGammaSlope" if log_space else "GammaSlope", operands, attrs, count=1)[0]
    # The logarithm's overflows at a tiny shape, and infinity times a zero cotangent would be NaN.
    return jnp.minimum(slope, jnp.finfo(sample.dtype).max.astype(wide)).astype(sample.dtype)
