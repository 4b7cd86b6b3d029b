"""For steps that JAX cannot give a type on a mesh with explicit axes."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
from jax import Array, NamedSharding
from jax.sharding import PartitionSpec

OutSharding: TypeAlias = NamedSharding | PartitionSpec | None


def sharded_as(sharding: NamedSharding, function: Callable[..., Array], *operands: Any) -> Array:
    """`function(*operands)`, with `sharding`. XLA chooses those of the steps on the way."""
    if axes := sharding.mesh.explicit_axes:
        function = jax.sharding.auto_axes(function, axes=axes, out_sharding=sharding)
    return function(*operands)


def resharded(x: Array, sharding: OutSharding) -> Array:
    """What `out_sharding` does in `jax.random`."""
    return x if sharding is None else jax.reshard(x, sharding)


def replicated(x: Array) -> Array:
    sharding = jax.typeof(x).sharding
    return resharded(x, sharding.update(spec=PartitionSpec()) if any(sharding.spec) else None)
