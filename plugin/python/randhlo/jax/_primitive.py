"""The one JAX primitive behind every rule: its types, its lowering and `vmap`."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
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
from randhlo.jax._sharding import varying_alike

rule_p = Primitive("randhlo")
rule_p.multiple_results = True


def bind(op: Op, *operands: Any) -> list[Array]:
    """Runs `op`. Inside `shard_map`, its results vary over every axis that an operand does."""
    return list(rule_p.bind(*varying_alike(operands), op=op))


def _result_types(*avals: ShapedArray, op: Op) -> list[ShapedArray]:
    types = tuple(map(type_text, avals))
    names, results = ports(op, types)
    if len(names) > len(types):
        raise Error(f"{op.name}: its last operand must be a key, got ({', '.join(types)})")
    for result in results:
        if jax.dtypes.canonicalize_dtype(result.dtype) != result.dtype:
            raise Error(f"{op.name}: `{result.name}` is {result.dtype}, which needs jax_enable_x64")
    results = [
        replace(it, shape=tuple(_size(size, op, avals) for size in it.shape)) for it in results
    ]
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
            sharding=jax.NamedSharding(
                mesh, PartitionSpec(*_partitions(result, operands, op.batch_dims))
            ),
            manual_axis_type=avals[0].manual_axis_type,
        )
        for result in results
    ]


def _size(formula: Any, op: Op, avals: Sequence[ShapedArray]) -> Any:
    """Evaluates the registry's formula for a result's size on JAX's sizes, symbolic or not."""
    if isinstance(formula, int):
        return formula
    match formula[0], [_size(argument, op, avals) for argument in formula[1]]:
        case "axis", [operand, axis]:
            return avals[operand].shape[axis]
        case "shape", [axis] if op.sizes:
            return op.sizes[axis]
        case "product", factors:
            return math.prod(factors)
        case "div_ceil", [size, divisor]:
            return (size + divisor - 1) // divisor
        case "broadcast", [left, right]:
            return jax.lax.broadcast_shapes((left,), (right,))[0]
    raise Error(f"{op.name}: `shape` must hold numbers, or JAX's own symbolic sizes")


def _partitions(result: Port, operands: dict[str, ShapedArray], batch_dims: int) -> list[Any]:
    """On a mesh with explicit axes, a result is sharded like the operand that it comes from."""
    specs = {name: tuple(aval.sharding.spec) for name, aval in operands.items() if name != "sizes"}
    batch = [
        next((it[axis] for it in specs.values() if it[axis]), None) for axis in range(batch_dims)
    ]
    inputs = [name for name in specs if name != "key"]
    if result.name in operands:
        sources = [result.name]
    elif result.role in ("mask", "class"):
        sources = inputs[:1]
    else:
        sources = [
            it for it in inputs if result.role == "sample" or operands[it].shape == result.shape
        ]
    source = next((name for name in sources if any(specs[name][batch_dims:])), None)
    if source is None:
        return batch

    def parts(axes: str | tuple[str, ...] | None) -> int:
        names = (axes,) if isinstance(axes, str) else axes or ()
        return math.prod(operands[source].sharding.mesh.shape[name] for name in names)

    # A parameter broadcasts with the last axes aligned.
    spec = [*batch, *[None] * (len(result.shape) - len(specs[source])), *specs[source][batch_dims:]]
    pairs = zip(result.shape, spec, strict=False)
    return [axes if size % parts(axes) == 0 else None for size, axes in pairs]


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, op: Op
) -> tuple[list[Array], list[int]]:
    """The rule for `vmap`. It moves the mapped axis to the front, and adds 1 to `batch_dims`."""
    moved = [
        x if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    ]
    like = jax.typeof(next(x for x, axis in zip(moved, axes, strict=True) if axis is not None))

    def with_batch(place: int, x: Array) -> Array:
        if axes[place] is not None or (op.sizes and place == op.place_of_sizes(len(operands))):
            return x
        spec = PartitionSpec(like.sharding.spec[0], *jax.typeof(x).sharding.spec)
        layout = like.sharding.update(spec=spec) if spec[0] else None
        return jnp.broadcast_to(x, (like.shape[0], *jnp.shape(x)), out_sharding=layout)

    results = bind(op.batched(), *(with_batch(place, x) for place, x in enumerate(moved)))
    return results, [0] * len(results)


@functools.partial(jax.jit, static_argnames="op")
def _run(*operands: Any, op: Op) -> Any:
    return rule_p.bind(*operands, op=op)


def _run_eagerly(*operands: Any, op: Op) -> Any:
    with jax.disable_jit(False):
        return _run(*operands, op=op)


rule_p.def_impl(_run_eagerly)
rule_p.def_abstract_eval(_result_types)
# In an export for several platforms, JAX lowers with each platform's rule and picks one at run time.
mlir.register_lowering(rule_p, functools.partial(emit_call, target="portable"))
for _platform in "cpu", "cuda", "rocm", "tpu":
    mlir.register_lowering(
        rule_p, functools.partial(emit_call, target=target_for(_platform)), platform=_platform
    )
batching.primitive_batchers[rule_p] = _batch
