"""JAX's random bits and gamma variates, drawn by our rules with mix32.

JAX builds most of its samplers on these two, so those samplers draw from mix32 as well.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from randhlo.jax._call import run
from randhlo.jax._install import mode, patch
from randhlo.jax._install.patch import Function, Patch
from randhlo.jax._install.stand_in import stand_in
from randhlo.jax._samplers import FLOATS, bits, fastest_method, gamma, loggamma, widened
from randhlo.jax._sharding import sharded_as


def patches() -> list[Patch]:
    with_slope = _attach_slope(patch.find(f"{patch.RANDOM}._gamma_grad"))

    def gamma_patch(name: str, suits: Callable[..., bool]) -> Patch:
        return patch.helper(
            name,
            lambda stock: stand_in(stock, _gamma, 2, suits, with_slope),
            "key a shape dtype log_space",
            "out_sharding",
        )

    has_approximation = hasattr(patch.find(patch.RANDOM), "_gamma_approx")
    return [
        patch.helper(
            "random_bits",
            lambda stock: stand_in(stock, _bits, 1, _has_no_order),
            "keys bit_width shape",
            "num_streams out_sharding order",
            module="jax._src.random.prng",
        ),
        gamma_patch("_gamma", _has_known_type),
        *([gamma_patch("_gamma_approx", _is_below_f64)] if has_approximation else []),
        patch.helper("_gamma_grad", _with_our_slope, "sample a log_space"),
    ]


def _has_no_order(order: Any = None, **_: Any) -> bool:
    """Any other order is only an annotation, which JAX refuses to lower."""
    return order in (None, "unordered")


def _bits(like: ShapedArray, keys: Array, shape: tuple[int, ...], num_streams: int = 1) -> Any:
    def draw(key: Array) -> list[Array]:
        if num_streams == 1:
            return [bits(key, shape, like.dtype, algorithm="mix32")]
        return list(bits(key, (num_streams, *shape), like.dtype, algorithm="mix32"))

    return functools.reduce(lambda draw, _: jax.vmap(draw), keys.shape, draw)(keys)


def _has_known_type(dtype: Any, **_: Any) -> bool:
    return dtype in FLOATS


def _is_below_f64(dtype: Any, **_: Any) -> bool:
    return dtype in FLOATS and fastest_method(dtype) == "direct"


def _gamma(like: ShapedArray, key: Array, a: Array, log_space: bool = False) -> Array:
    """As in JAX, an infinite shape gives an infinite sample."""
    a = lax.stop_gradient(_for_each_element(like, a))
    sampler = loggamma if log_space else gamma
    sample = sampler(key, a, None, a.dtype, method=fastest_method(a.dtype), algorithm="mix32")
    return jnp.where(a == np.inf, a, sample)


def _for_each_element(like: Array | ShapedArray, a: Array) -> Array:
    return jnp.broadcast_to(jnp.asarray(a).astype(like.dtype), like.shape)


@functools.cache
def _attach_slope(stock_slope: Function) -> Function:
    """Returns a function that makes a gamma variate differentiable in its shape."""
    slope = _differentiable_slope(stock_slope)

    # This is the identity in `sample`, and has the derivative of a gamma variate in `a`.
    @functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
    def depending_on(sample: Array, a: Array, log_space: bool) -> Array:
        return sample

    @depending_on.defjvp
    def _(log_space: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
        sample = depending_on(*primals, log_space)
        return sample, tangents[1] * slope(sample, primals[1], log_space)

    def attach(sample: Array, key: Array, a: Array, log_space: bool = False) -> Array:
        return depending_on(lax.stop_gradient(sample), _for_each_element(sample, a), log_space)

    return attach


def _with_our_slope(stock: Function) -> Function:
    """Gives our slope to the variates that JAX still draws itself, for other types of key."""
    slope = _differentiable_slope(stock)

    def gamma_grad(sample: Array, a: Array, *, log_space: bool, **params: Any) -> Any:
        if mode.has_other_values() and sample.dtype in FLOATS and not patch.partitions_by_itself():
            return slope(sample, a, log_space)
        return stock(sample, a, log_space=log_space, **params)

    return gamma_grad


def _differentiable_slope(stock: Function) -> Function:
    """The derivative of a gamma variate in its shape. Our op for it has no derivative of its own,
    so the higher orders come from JAX's slower formula, which loops for each element."""

    @functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
    def slope(sample: Array, a: Array, log_space: bool) -> Array:
        return sharded_as(
            jax.typeof(sample).sharding, functools.partial(_slope, log_space), sample, a
        )

    @slope.defjvp
    def _(log_space: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
        _, tangent = jax.jvp(functools.partial(stock, log_space=log_space), primals, tangents)
        return slope(*primals, log_space), tangent

    return slope


def _slope(log_space: bool, sample: Array, a: Array) -> Array:
    # The op uses its key only to redraw a 16-bit sample. Ours is wider, so any key will do.
    wide = widened(sample.dtype)
    operands = sample.astype(wide), np.zeros(4, np.uint32)
    attrs = {"alpha": jnp.asarray(a, wide), "of": "alpha", "dtype": wide}
    slope = run("LogGammaSlope" if log_space else "GammaSlope", operands, attrs, count=1)[0]
    # LogGamma's slope overflows at a tiny shape. We clip it, because infinity times a zero
    # cotangent would be NaN.
    return jnp.minimum(slope, jnp.finfo(sample.dtype).max.astype(wide)).astype(sample.dtype)
