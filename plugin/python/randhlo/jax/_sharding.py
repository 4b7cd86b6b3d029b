"""Computations whose steps have no rule for a mesh with explicit axes."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.core import ShapedArray


def typed_like(like: ShapedArray, function: Callable[..., Array], *operands: Any) -> Array:
    """`function(*operands)`, sharded as `like` is. On the way, XLA chooses the shardings."""
    axes = like.sharding.mesh.explicit_axes
    if axes:
        function = jax.sharding.auto_axes(function, axes=axes, out_sharding=like.sharding)
    return function(*operands)
