"""Dropout and its relatives."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from randhlo._native import Error
from randhlo.jax import _pallas
from randhlo.jax._call import draw


def dropout(key: ArrayLike, x: ArrayLike, rate: ArrayLike, **attrs: Any) -> Array:
    """Zeroes each element of `x` with probability `rate`, and scales the rest by 1 / (1 - rate).

    `rate` is a number, or an array that broadcasts to the mask's shape; it may be traced. `attrs`
    are those of the op Dropout: `mask` (what the backward pass keeps: "bool", "bytes", "packed" or
    "none"; here "none" by default with mix32, and else "bool"), `random_bits`, `broadcast_dims`,
    `training` (it may be traced), `algorithm`, `whole` and `origin`; and `emit`.

    With mix32 it also runs inside a Pallas kernel.
    """
    if attrs.get("algorithm") == "mix32" and _pallas.is_in_kernel():
        return _pallas.dropout(key, x, rate, **attrs)
    if isinstance(key, jax.Ref) and _pallas.is_in_kernel():
        raise Error('dropout: a Pallas kernel needs algorithm="mix32"')
    return _draw("Dropout", key, x, {"drop_prob": _real(rate)}, _with_mask(attrs))


def alpha_dropout(key: ArrayLike, x: ArrayLike, rate: ArrayLike, **attrs: Any) -> Array:
    """Dropout for SELU networks, which keeps a standard normal's mean and variance.

    The arguments are those of `dropout`.
    """
    return _draw("AlphaDropout", key, x, {"drop_prob": _real(rate)}, _with_mask(attrs))


def rrelu(
    key: ArrayLike, x: ArrayLike, lower: float = 1 / 8, upper: float = 1 / 3, **attrs: Any
) -> Array:
    """A leaky ReLU whose slope is drawn for each negative element, between `lower` and `upper`.

    With `training=False` every slope is their mean.
    """
    return _draw("RRelu", key, x, {}, {"lower": lower, "upper": upper, **attrs})


def _draw(
    name: str, key: ArrayLike, x: ArrayLike, parameters: dict[str, Any], attrs: dict[str, Any]
) -> Array:
    """If `training` is traced, we run the op in both ways and select one result."""
    training = attrs.get("training")
    if not isinstance(training, jax.core.Tracer):
        return draw(name, key, (x,), parameters, attrs)
    if training.shape or training.dtype != bool:
        raise TypeError(f"{name}: a traced `training` must be one bool, got {jax.typeof(training)}")
    # With `training=False` the op draws nothing, so it gets a dummy key and consumes none.
    without = draw(name, np.zeros(2, np.uint32), (x,), parameters, attrs | {"training": False})
    # An invalid rate would put NaN into the gradient even outside training, so we zero it there.
    rates = {
        name: jnp.where(training, it, 0) if isinstance(it, Array | np.ndarray) else it
        for name, it in parameters.items()
    }
    return jnp.where(training, draw(name, key, (x,), rates, attrs | {"training": True}), without)


def _with_mask(attrs: dict[str, Any]) -> dict[str, Any]:
    """Adds the default for `mask`. With mix32, drawing a mask again is faster than reading it.
    We avoid the op's own default, "bytes", because a flat mask shards only along the first axis."""
    return {"mask": "none" if attrs.get("algorithm") == "mix32" else "bool"} | attrs


def _real(rate: ArrayLike) -> ArrayLike:
    """Under `jit`, a rate of 0 or 1 arrives as an array of integers."""
    is_integral = isinstance(rate, Array | np.ndarray) and jnp.issubdtype(rate.dtype, np.integer)
    return jnp.asarray(rate, np.float32) if is_integral else rate
