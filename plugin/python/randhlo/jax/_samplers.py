"""The elementwise samplers, with the arguments of their namesakes in jax.random.

A parameter is a number or an array, and may be traced. Parameters broadcast against each other and
against `shape`. `attrs` may hold more attributes of the op, such as `algorithm`, and also `emit`,
`target` and `out_sharding`. With `whole` and `origin`, the sample is that part of a larger one.
`method="direct"` takes the faster samplers that have no loop. JAX's
`mode` and its `method="approximate"` are checked and then ignored, since they only lower precision.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from randhlo._native import Error
from randhlo._op import DTYPES
from randhlo.jax._call import draw
from randhlo.jax._sharding import resharded

Shape: TypeAlias = Sequence[int] | int | None
DType: TypeAlias = DTypeLike | None

FLOATS = [DTYPES[name] for name in ("f16", "bf16", "f32", "f64")]
_MODES = (None, "low", "high", "highest")
_METHODS = ("exact", "approximate", "direct")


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
    mode: str | None = None,
    **attrs: Any,
) -> Array:
    """Normal floats, differentiable in `mean` and `std`. The two parts of a complex one are
    independent, and each has half the variance."""
    check_mode("normal", mode)
    dtype = canonical(dtype, float)
    if dtype.kind == "c":
        return _complex_normal(key, sizes(shape), dtype, mean, std, **attrs)
    return _sample("Normal", key, shape, dtype, attrs, mean=mean, std=std)


def _complex_normal(
    key: ArrayLike, shape: tuple[int, ...], dtype: Any, mean: Any, std: Any, **attrs: Any
) -> Array:
    out_sharding = attrs.pop("out_sharding", None)
    mean = jnp.asarray(mean, dtype)
    shape = jnp.broadcast_shapes(shape, mean.shape, np.shape(std))
    spread = jnp.asarray(std)[..., None] if np.ndim(std) else std
    if attrs.get("whole") is not None and attrs.get("origin") is not None:
        attrs |= {"whole": (*sizes(attrs["whole"]), 2), "origin": (*attrs["origin"], 0)}
    parts = normal(key, (*shape, 2), np.finfo(dtype).dtype, std=spread, **attrs)
    return resharded(_as_complex(parts, mean), out_sharding)


@jax.jit
def _as_complex(parts: Array, mean: Array) -> Array:
    real, imaginary = jnp.unstack(parts * 0.5**0.5, axis=-1)
    return jax.lax.complex(real, imaginary) + jax.lax.broadcast_to_rank(mean, real.ndim)


def truncated_normal(
    key: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    *,
    mode: str = "low",
    **attrs: Any,
) -> Array:
    """Standard normal floats, given that they lie between two bounds, differentiable in both."""
    check_mode("truncated_normal", mode)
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


def gumbel(
    key: ArrayLike, shape: Shape = (), dtype: DType = None, mode: str | None = None, **attrs: Any
) -> Array:
    """Standard Gumbel floats."""
    check_mode("gumbel", mode)
    return _sample("Gumbel", key, shape, canonical(dtype, float), attrs)


def gamma(
    key: ArrayLike,
    a: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    *,
    scale: ArrayLike = 1.0,
    method: str = "exact",
    **attrs: Any,
) -> Array:
    """Gamma floats with mean a * scale, differentiable in both."""
    attrs |= _method("gamma", method)
    return _sample("Gamma", key, shape, canonical(dtype, float), attrs, alpha=a, scale=scale)


def loggamma(
    key: ArrayLike,
    a: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    *,
    method: str = "exact",
    **attrs: Any,
) -> Array:
    """The logarithms of gamma floats, exact at a tiny `a`, and differentiable in it."""
    attrs |= _method("loggamma", method)
    return _sample("LogGamma", key, shape, canonical(dtype, float), attrs, alpha=a)


def beta(
    key: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    *,
    method: str = "exact",
    **attrs: Any,
) -> Array:
    """Beta floats with mean a / (a + b), differentiable in both."""
    attrs |= _method("beta", method)
    return _sample("Beta", key, shape, canonical(dtype, float), attrs, alpha=a, beta=b)


def bernoulli(
    key: ArrayLike, p: ArrayLike = 0.5, shape: Shape = None, mode: str = "low", **attrs: Any
) -> Array:
    """Flags that are true with probability `p`."""
    check_mode("bernoulli", mode)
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
    key: ArrayLike,
    lam: ArrayLike,
    shape: Shape = None,
    dtype: DType = None,
    *,
    method: str = "exact",
    **attrs: Any,
) -> Array:
    """Poisson counts with mean `lam`."""
    attrs |= _method("poisson", method)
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


def widened(dtype: Any) -> np.dtype[Any]:
    """The float type to compute in."""
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def fastest_method(dtype: Any) -> str:
    """The direct method is not precise enough for 64 bits."""
    return "exact" if np.dtype(dtype).itemsize == 8 else "direct"


def canonical(dtype: DType, default: DTypeLike) -> np.dtype[Any]:
    """As in jax.random, a 64-bit type, and so every default, becomes 32 bits unless x64 is on."""
    return np.dtype(jax.dtypes.canonicalize_dtype(default if dtype is None else dtype))


def sizes(shape: Shape) -> tuple[int, ...]:
    if shape is None:
        return ()
    return tuple(shape if isinstance(shape, list | tuple) else np.ravel(shape).tolist())


def check_mode(function: str, mode: str | None) -> None:
    _check(function, "mode", mode, _MODES)


def _method(function: str, method: str) -> dict[str, str]:
    _check(function, "method", method, _METHODS)
    return {"method": method} if method == "direct" else {}


def _check(function: str, name: str, value: str | None, allowed: tuple[str | None, ...]) -> None:
    if value not in allowed:
        raise Error(f"{function}: `{name}` must be one of {allowed}, got {value!r}")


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
