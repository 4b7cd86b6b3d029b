"""Keeps a module with dynamic sizes to the ops that IREE compiles.

IREE lacks several of the dynamic ops that torch-mlir emits. We rewrite those that we can as a
`gather`, and refuse the others.
"""

from collections.abc import Callable
from typing import Any

from torch_mlir import ir

from randhlo._bridge import arrays, editing
from randhlo._bridge.arrays import Size, apply
from randhlo._bridge.editing import Operation, Type, Value
from randhlo._bridge.errors import origin_of, unsupported


def rewrite_dynamic_ops(module: Any) -> None:
    with module.context:
        for op in editing.operations(module):
            if op.name.startswith("stablehlo.") and _is_dynamic(op):
                with op.location, ir.InsertionPoint(op):
                    _rewrite(op)


def _is_dynamic(op: Operation) -> bool:
    has_dynamic_size = any(not it.type.has_static_shape for it in (*op.operands, *op.results))
    return has_dynamic_size or op.name in _REWRITES and op.name != "stablehlo.reshape"


def _rewrite(op: Operation) -> None:
    if op.name in _LACKING:
        raise unsupported(
            f"{origin_of(op.location) or 'the model'} needs `{op.name}` with dynamic sizes, "
            'which the target "portable" lacks'
        )
    if (rewrite := _REWRITES.get(op.name)) and (value := rewrite(op, *op.operands)) is not None:
        editing.replace(op, [editing.cast(value, op.result.type)])


def _entry(vector: Value, place: int) -> Value:
    return arrays.convert(arrays.entry(vector, place), arrays.i32())


def _sizes(ty: Type, vector: Value) -> list[Size]:
    return [_entry(vector, it) if ty.is_dynamic_dim(it) else ty.shape[it] for it in range(ty.rank)]


def _broadcast(op: Operation, value: Value, vector: Value) -> Value | None:
    """IREE must be told which axes grow."""
    if "known_nonexpanding_dimensions" in op.attributes:
        return None
    axes, to = list(op.attributes["broadcast_dimensions"]), _sizes(op.result.type, vector)
    if dynamic := [it for it in range(value.type.rank) if value.type.is_dynamic_dim(it)]:
        grown = [
            to[axes[it]] if it in dynamic else size for it, size in enumerate(value.type.shape)
        ]
        # `take` clamps each place, so that an axis of size 1 repeats its element.
        value = arrays.take(value, {0: arrays.iota(grown, 0, arrays.i32())})
    return arrays.broadcast(value, axes, to)


def _reshape(op: Operation, value: Value, vector: Value | None = None) -> Value:
    """Each element of the result finds its place in the operand from its row-major position."""
    to, own = _sizes(op.result.type, vector), arrays.sizes(value)
    if not own:
        return arrays.broadcast(value, [], to)
    position = arrays.broadcast(arrays.scalar(0, arrays.i32()), [], to)
    for axis, size in enumerate(to):
        position = apply("multiply", position, size)
        position = apply("add", position, arrays.iota(to, axis, arrays.i32()))
    places = {}
    for axis in range(len(own) - 1, 0, -1):
        places[axis] = apply("remainder", position, own[axis])
        position = apply("divide", position, own[axis])
    return arrays.take(value, places | {0: position})


def _slice(op: Operation, value: Value, starts: Value, limits: Value, strides: Value) -> Value:
    ty = op.result.type
    bounds = [[_entry(it, axis) for it in (starts, limits, strides)] for axis in range(ty.rank)]
    to = [
        arrays.steps_between(*bounds[axis]) if ty.is_dynamic_dim(axis) else size
        for axis, size in enumerate(ty.shape)
    ]
    places = {
        axis: apply("add", apply("multiply", arrays.iota(to, axis, arrays.i32()), stride), start)
        for axis, (start, _, stride) in enumerate(bounds)
    }
    return arrays.take(value, places)


_REWRITES: dict[str, Callable[..., Value | None]] = {
    "stablehlo.dynamic_broadcast_in_dim": _broadcast,
    "stablehlo.dynamic_reshape": _reshape,
    "stablehlo.real_dynamic_slice": _slice,
    "stablehlo.reshape": _reshape,
}
_LACKING = {f"stablehlo.{it}" for it in ("dynamic_conv", "dynamic_gather", "dynamic_pad")}
