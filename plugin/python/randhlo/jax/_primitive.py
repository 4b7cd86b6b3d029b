"""The one JAX primitive behind every rule: its types, its lowering and `vmap`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jax.sharding import PartitionSpec

from randhlo._native import Error, target_for
from randhlo._op import Op, type_text
from randhlo._registry import Port, ports
from randhlo.jax._module import emit_call

rule_p = Primitive("randhlo")
rule_p.multiple_results = True


def bind(op: Op, *operands: Any) -> list[Array]:
    """Runs `op`. Inside `shard_map`, its results vary over every axis that an operand does."""
    varying = [jax.typeof(operand).manual_axis_type.varying for operand in operands]
    every = frozenset().union(*varying)
    operands = tuple(
        operand if own == every else jax.lax.pcast(operand, tuple(every - own), to="varying")
        for operand, own in zip(operands, varying, strict=True)
    )
    return list(rule_p.bind(*operands, op=op))


def _result_types(*avals: ShapedArray, op: Op) -> list[ShapedArray]:
    types = tuple(map(type_text, avals))
    names, results = ports(op, types)
    if len(names) > len(types):
        raise Error(f"{op.name}: its last operand must be a key, got ({', '.join(types)})")
    for result in results:
        if jax.dtypes.canonicalize_dtype(result.dtype) != result.dtype:
            raise Error(f"{op.name}: `{result.name}` is {result.dtype}, which needs jax_enable_x64")
    operands = dict(zip(names, avals, strict=True))
    for name, aval in operands.items():
        if aval.sharding.spec.reduced or aval.sharding.spec.unreduced:
            raise Error(
                f"{op.name}: `{name}` must have no reduced or unreduced mesh axis, got {aval}; "
                "apply jax.reshard to it"
            )
    mesh = max((aval.sharding.mesh for aval in avals), key=lambda mesh: not mesh.empty)
    return [
        ShapedArray(
            result.shape,
            result.dtype,
            sharding=jax.NamedSharding(mesh, PartitionSpec(*_partitions(result, operands))),
            manual_axis_type=avals[0].manual_axis_type,
        )
        for result in results
    ]


def _partitions(result: Port, operands: dict[str, ShapedArray]) -> list[Any]:
    """On a mesh with explicit axes, a result is split like the operand that it stems from."""
    inputs = [aval for name, aval in operands.items() if name != "key"]
    if result.name in operands:
        sources = [operands[result.name]]
    elif result.name in ("mask", "index"):
        sources = inputs[:1]
    else:
        sources = [aval for aval in inputs if result.name == "sample" or aval.shape == result.shape]
    source = next((aval for aval in sources if any(aval.sharding.spec)), None)
    if source is None:
        return []

    def parts(axes: str | tuple[str, ...] | None) -> int:
        names = (axes,) if isinstance(axes, str) else axes or ()
        return math.prod(source.sharding.mesh.shape[name] for name in names)

    # A parameter broadcasts with the last axes aligned.
    spec = [None] * (len(result.shape) - source.ndim) + list(source.sharding.spec)
    pairs = zip(result.shape, spec, strict=False)
    return [axes if size % parts(axes) == 0 else None for size, axes in pairs]


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, op: Op
) -> tuple[list[Array], list[int]]:
    """A loop, since a draw's values depend on its shape. Each device loops over its own rows."""
    mapped = {
        i: jnp.moveaxis(operands[i], axis, 0) for i, axis in enumerate(axes) if axis is not None
    }
    shared = {i: operand for i, operand in enumerate(operands) if i not in mapped}

    def loop(mapped: dict[int, Array], shared: dict[int, Array]) -> Any:
        return jax.lax.map(lambda row: bind(op, *jax.tree.leaves(row | shared)), mapped)

    sharding = jax.typeof(next(iter(mapped.values()))).sharding
    if (split := sharding.spec[0]) is not None:
        rows = PartitionSpec(split)
        loop = jax.shard_map(
            loop,
            mesh=sharding.mesh,
            in_specs=(rows, PartitionSpec()),
            out_specs=rows,
            axis_names={split} if isinstance(split, str) else set(split),
        )
    results = loop(mapped, shared)
    return results, [0] * len(results)


@functools.partial(jax.jit, static_argnames="op")
def _run(*operands: Any, op: Op) -> Any:
    return rule_p.bind(*operands, op=op)


def _run_eagerly(*operands: Any, op: Op) -> Any:
    with jax.disable_jit(False):
        return _run(*operands, op=op)


rule_p.def_impl(_run_eagerly)
rule_p.def_abstract_eval(_result_types)
# In an export for several platforms, JAX lowers by each one's rule and branches among them.
mlir.register_lowering(rule_p, functools.partial(emit_call, target="portable"))
for _platform in "cpu", "cuda", "rocm":
    mlir.register_lowering(
        rule_p, functools.partial(emit_call, target=target_for(_platform)), platform=_platform
    )
batching.primitive_batchers[rule_p] = _batch
