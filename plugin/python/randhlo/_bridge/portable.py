"""Keeps a module with dynamic sizes to the ops that IREE compiles.

IREE lacks several of the dynamic ops that torch-mlir emits. We rewrite those that we can as a
`gather`, and refuse the others.
"""

import functools
import math
import re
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


def size_conditions(op: Operation) -> list[Value]:
    """Scalars that are true if the op's dynamic sizes fit each other.

    XLA's refinement rejects sizes that do not, but IREE would run on and read other elements.
    """
    if not op.name.startswith("stablehlo.") or all(it.type.has_static_shape for it in op.operands):
        return []
    name, (value, *others) = op.name.removeprefix("stablehlo."), op.operands
    if name == "dynamic_broadcast_in_dim" and "known_nonexpanding_dimensions" not in op.attributes:
        to = _sizes(op.result.type, others[0])
        pairs = zip(arrays.sizes(value), op.attributes["broadcast_dimensions"], strict=True)
        return [apply("or", _equal(size, 1), _equal(size, to[axis])) for size, axis in pairs]
    if name in ("reshape", "dynamic_reshape"):
        return [_equal(_count(arrays.sizes(value)), _count(_sizes(op.result.type, *others)))]
    if name == "concatenate":
        axes = [it for it in range(value.type.rank) if it != op.attributes["dimension"].value]
        return [flag for other in others for flag in _matching(value, axes, other, axes)]
    if name == "dot_general":
        numbers = str(op.attributes["dot_dimension_numbers"])
        left, right = (
            [
                int(it)
                for axes in re.findall(rf"{side}_\w+ = \[(.*?)]", numbers)
                for it in axes.split(",")
            ]
            for side in ("lhs", "rhs")
        )
        return _matching(value, left, others[0], right)
    return []


def _equal(left: Size, right: Size) -> Value:
    return arrays.compare(arrays.scalar(left, arrays.i32()), "EQ", right)


def _count(sizes: list[Size]) -> Value:
    multiply = functools.partial(apply, "multiply")
    return functools.reduce(multiply, sizes, arrays.scalar(1, arrays.i32()))


def _matching(
    left: Value, left_axes: list[int], right: Value, right_axes: list[int]
) -> list[Value]:
    own, other = arrays.sizes(left), arrays.sizes(right)
    return [_equal(own[a], other[b]) for a, b in zip(left_axes, right_axes, strict=True)]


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
    """One size, as a scalar of 32 bits.

    IREE may miscompile a size that travels in a vector of data, so we trace it to its source.
    """
    op = vector.owner
    name = getattr(op, "name", "").removeprefix("stablehlo.")
    if name in ("reshape", "convert") and not arrays.is_float(op.operands[0]):
        return _entry(op.operands[0], place)
    if name == "slice" and vector.type.rank == 1 and op.attributes["strides"][0] == 1:
        return _entry(op.operands[0], place + op.attributes["start_indices"][0])
    if name == "concatenate" and vector.type.rank == 1:
        for part in op.operands:
            if place < part.type.shape[0]:
                return _entry(part, place)
            place -= part.type.shape[0]
    if name == "select" and not vector.type.rank:
        flag, *choices = op.operands
        return arrays.select(flag, *(_entry(it, 0) for it in choices))
    if vector.type.rank:
        vector = arrays.entry(editing.reshape(vector, [math.prod(vector.type.shape)]), place)
    return arrays.convert(vector, arrays.i32())


def _sizes(ty: Type, vector: Value | None = None) -> list[Size]:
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
# With dynamic sizes IREE cannot compile these, or no test has shown that it runs them correctly.
_LACKING = {
    f"stablehlo.{it}"
    for it in ("convolution", "dynamic_conv", "dynamic_gather", "dynamic_pad", "reduce_window")
}
