"""Helpers for meshes with explicit axes, where JAX cannot infer the sharding of every step."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
from jax import Array, NamedSharding
from jax.sharding import PartitionSpec

OutSharding: TypeAlias = NamedSharding | PartitionSpec | None


def sharded_as(sharding: NamedSharding, function: Callable[..., Array], *operands: Any) -> Array:
    """Calls `function` and gives its result `sharding`. XLA shards the steps in between."""
    if axes := sharding.mesh.explicit_axes:
        function = jax.sharding.auto_axes(function, axes=axes, out_sharding=sharding)
    return function(*operands)


def resharded(x: Array, sharding: OutSharding) -> Array:
    """Applies an `out_sharding` argument, as the functions of `jax.random` do."""
    return x if sharding is None else jax.reshard(x, sharding)


def replicated(x: Array) -> Array:
    sharding = jax.typeof(x).sharding
    return resharded(x, sharding.update(spec=PartitionSpec()) if any(sharding.spec) else None)


def varying_alike(tree: Any) -> Any:
    """Inside `shard_map`, makes each array of `tree` vary over every axis that one of them does."""
    leaves = jax.tree.leaves(tree)
    every = frozenset().union(*(jax.typeof(it).manual_axis_type.varying for it in leaves))

    def widened(x: Any) -> Any:
        missing = every - jax.typeof(x).manual_axis_type.varying
        return jax.lax.pcast(x, tuple(missing), to="varying") if missing else x

    return jax.tree.map(widened, tree) if every else tree
