"""Stochastic rounding."""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from randhlo.jax._call import draw


def stochastic_round(key: ArrayLike, x: ArrayLike, dtype: DTypeLike, **attrs: Any) -> Array:
    """Rounds `x` to one of its two neighbours in `dtype`, so that the mean of the result is `x`.

    `dtype` is bfloat16, float16, a float8 type, int8 or uint8. A finite `x` past its range gives the
    nearest end. The gradient of a float result is the identity.
    """
    return draw("StochasticRound", key, (x,), {}, {"dtype": np.dtype(dtype), **attrs})
