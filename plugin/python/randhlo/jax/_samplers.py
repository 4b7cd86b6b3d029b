"""The elementwise samplers, with the arguments of their namesakes in jax.random.

A parameter is a number or an array, and may be traced. Parameters broadcast against each other and
against `shape`. `attrs` are further attributes of the op, such as `algorithm`, and `emit`.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from randhlo.jax._call import draw

Shape: TypeAlias = Sequence[int] | int | None
DType: TypeAlias = DTypeLike | None


def bits(key: ArrayLike, shape: Shape = (), dtype: DType = None, **attrs: Any) -> Array:
    """Uniform bits of an unsigned type: those of XLA's own generator."""
    return _sample("RngBitGenerator", key, shape, canonical(dtype, np.uint64), attrs)


def uniform(
    key: ArrayLike,
    shape: Shape = (),
    dtype: DType = None,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
    **attrs: Any,
) -> Array:
    """Uniform floats in [minval, maxval), differentiable in both bounds."""
    return _sample("Uniform", key, shape, canonical(dtype, float), attrs, low=minval, high=maxval)


def normal(
    key: ArrayLike,
    shape: Shape = (),
    dtype: DType = None,
    *,
    mean: ArrayLike = 0.0,
    std: ArrayLike = 1.0,
    **attrs: Any,
) -> Array:
    """Normal floats, differentiable in `mean` and `std`."""
    return _sample("Normal", key, shape, canonical(dtype, float), attrs, mean=mean, std=std)


def truncated_normal(
    key: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    **attrs: Any,
) -> Array:
    """Standard normal floats, given that they lie between two bounds, differentiable in both."""
    dtype = canonical(dtype, float)
    return _sample("TruncatedNormal", key, shape, dtype, attrs, lower=lower, upper=upper)


def exponential(
    key: ArrayLike,
    shape: Shape = (),
    dtype: DType = None,
    *,
    rate: ArrayLike = 1.0,
    **attrs: Any,
) -> Array:
    """Exponential floats with mean 1 / rate, differentiable in `rate`."""
    return _sample("Exponential", key, shape, canonical(dtype, float), attrs, rate=rate)


def gumbel(key: ArrayLike, shape: Shape = (), dtype: DType = None, **attrs: Any) -> Array:
    """Standard Gumbel floats."""
    return _sample("Gumbel", key, shape, canonical(dtype, float), attrs)


def gamma(
    key: ArrayLike,
    a: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    *,
    scale: ArrayLike = 1.0,
    **attrs: Any,
) -> Array:
    """Gamma floats with mean a * scale, differentiable in both."""
    return _sample("Gamma", key, shape, canonical(dtype, float), attrs, alpha=a, scale=scale)


def loggamma(
    key: ArrayLike, a: ArrayLike, shape: Shape = None, dtype: DType = None, **attrs: Any
) -> Array:
    """The logarithms of gamma floats, exact at a tiny `a`, and differentiable in it."""
    return _sample("LogGamma", key, shape, canonical(dtype, float), attrs, alpha=a)


def beta(
    key: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    **attrs: Any,
) -> Array:
    """Beta floats with mean a / (a + b), differentiable in both."""
    return _sample("Beta", key, shape, canonical(dtype, float), attrs, alpha=a, beta=b)


def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Shape = None, **attrs: Any) -> Array:
    """Flags that are true with probability `p`."""
    return _sample("Bernoulli", key, shape, None, attrs, p=p)


def randint(
    key: ArrayLike,
    shape: Shape,
    minval: ArrayLike,
    maxval: ArrayLike,
    dtype: DType = None,
    **attrs: Any,
) -> Array:
    """Uniform integers in [minval, maxval). `maxval` may be one past the type's top."""
    return _sample("RandInt", key, shape, canonical(dtype, int), attrs, low=minval, high=maxval)


def poisson(
    key: ArrayLike, lam: ArrayLike, shape: Shape = None, dtype: DType = None, **attrs: Any
) -> Array:
    """Poisson counts with mean `lam`."""
    return _sample("Poisson", key, shape, canonical(dtype, int), attrs, lam=lam)


def binomial(
    key: ArrayLike,
    n: ArrayLike,
    p: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    **attrs: Any,
) -> Array:
    """The successes in `n` trials. As in jax.random, they are floats by default."""
    return _sample("Binomial", key, shape, canonical(dtype, float), attrs, n=n, p=p)


def canonical(dtype: DType, default: DTypeLike) -> np.dtype[Any]:
    """As in jax.random: 64-bit types, and so the defaults, have 32 bits unless x64 is on."""
    return np.dtype(jax.dtypes.canonicalize_dtype(default if dtype is None else dtype))


def _sample(
    name: str,
    key: ArrayLike,
    shape: Shape,
    dtype: DType,
    attrs: dict[str, object],
    **parameters: ArrayLike,
) -> Array:
    own = {"shape": () if shape is None else shape} | ({} if dtype is None else {"dtype": dtype})
    return draw(name, key, (), parameters, own | attrs)
