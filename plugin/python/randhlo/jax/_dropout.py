"""Dropout and its relatives."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from randhlo.jax._call import draw


def dropout(key: ArrayLike, x: ArrayLike, rate: ArrayLike, **attrs: Any) -> Array:
    """Zeroes each element of `x` with probability `rate`, and scales the rest by 1 / (1 - rate).

    `rate` is a number, or an array that broadcasts to the mask's shape; it may be traced. `attrs`
    are those of the op Dropout: `mask` (what the backward pass keeps: "bool", "bytes", "packed" or
    "none"; here "none" by default with mix32, and else "bool"), `random_bits`, `broadcast_dims`,
    `training` and `algorithm`; and `emit`.
    """
    return draw("Dropout", key, (x,), {"drop_prob": _real(rate)}, _with_mask(attrs))


def alpha_dropout(key: ArrayLike, x: ArrayLike, rate: ArrayLike, **attrs: Any) -> Array:
    """Dropout for SELU networks, which keeps a standard normal's mean and variance.

    The arguments are those of `dropout`.
    """
    return draw("AlphaDropout", key, (x,), {"drop_prob": _real(rate)}, _with_mask(attrs))


def rrelu(
    key: ArrayLike, x: ArrayLike, lower: float = 1 / 8, upper: float = 1 / 3, **attrs: Any
) -> Array:
    """A leaky ReLU whose slope is drawn for each negative element, between `lower` and `upper`.

    With `training=False` every slope is their mean.
    """
    return draw("RRelu", key, (x,), {}, {"lower": lower, "upper": upper, **attrs})


def _with_mask(attrs: dict[str, Any]) -> dict[str, Any]:
    """mix32 draws a mask again sooner than it reads one. The op's own default is flat, so it is
    sharded only along the first axis."""
    return {"mask": "none" if attrs.get("algorithm") == "mix32" else "bool"} | attrs


def _real(rate: ArrayLike) -> ArrayLike:
    """Under `jit`, a rate of 0 or 1 arrives as an array of integers."""
    is_integral = isinstance(rate, Array | np.ndarray) and jnp.issubdtype(rate.dtype, np.integer)
    return jnp.asarray(rate, np.float32) if is_integral else rate
