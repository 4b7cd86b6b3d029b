"""Ops that pick or repeat elements, which we lower ourselves."""

from collections.abc import Sequence

import numpy as np

from randhlo._bridge import arrays, editing
from randhlo._bridge.arrays import Size, apply, compare, i32, i64, scalar, select
from randhlo._bridge.editing import Type, Value
from randhlo._bridge.errors import unsupported
from randhlo._bridge.onnx.nodes import SIGNED, Node


def expand(node: Node, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    """Where a size is symbolic, torch-mlir does not let an axis of size 1 grow."""
    (x, shape), (ty,) = operands, types
    wanted = [scalar(arrays.entry(shape, it), i32()) for it in range(shape.type.shape[0])]
    joined = arrays.broadcast_sizes(arrays.sizes(x), wanted)
    to = [size if ty.is_dynamic_dim(axis) else ty.shape[axis] for axis, size in enumerate(joined)]
    return [arrays.stretch(x, range(ty.rank - x.type.rank, ty.rank), to)]


def gather(node: Node, operands: Sequence[Value], _: Sequence[Type]) -> list[Value]:
    """torch-mlir cannot look up a matrix of tokens whose sizes are symbolic."""
    x, indices = operands
    axis, own, rank = node.get("axis", 0) % x.type.rank, arrays.sizes(x), indices.type.rank
    to, element = [*own[:axis], *arrays.sizes(indices), *own[axis + 1 :]], indices.type.element_type
    chosen = arrays.broadcast(_from_start(indices, own[axis]), range(axis, axis + rank), to)
    later = {it: arrays.iota(to, it + rank - 1, element) for it in range(axis + 1, len(own))}
    return [arrays.take(x, {axis: chosen} | later)]


def _from_start(indices: Value, size: Size) -> Value:
    return select(compare(indices, "LT", 0), apply("add", indices, size), indices)


def is_dynamic_range(node: Node) -> bool:
    return node.op == "Range" and node.is_dynamic and node.element in SIGNED


def dynamic_range(node: Node, operands: Sequence[Value], _: Sequence[Type]) -> list[Value]:
    """torch-mlir computes the length in floats, which XLA's refinement cannot follow."""
    start, end, step = (editing.reshape(it, []) for it in operands)
    count = _count(*(scalar(it, i64()) for it in (start, end, step)))
    places = arrays.iota([scalar(count, i32())], 0, start.type.element_type)
    return [apply("add", apply("multiply", places, step), start)]


def squeezes_symbolic_axis(node: Node) -> bool:
    axes = node.scope.array(node.input(1)) if node.op == "Squeeze" else None
    return axes is not None and any(node.shape[it] is None for it in axes)


def squeeze(node: Node, operands: Sequence[Value], _: Sequence[Type]) -> list[Value]:
    """torch-mlir cannot remove an axis whose size is symbolic."""
    x, axes = operands[0], np.asarray(node.scope.array(node.input(1)))
    kept = [size for axis, size in enumerate(arrays.sizes(x)) if axis not in axes % x.type.rank]
    return [arrays.reshape(x, kept)]


def slices_backwards(node: Node) -> bool:
    """Steps that come at run time may be negative too."""
    if node.op != "Slice" or not node.input(4):
        return False
    steps = node.scope.array(node.input(4))
    return steps is None or bool((steps < 0).any())


def slice_backwards(node: Node, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    """With a negative step, torch-mlir reads past the end of a tensor whose size is symbolic."""
    (x, starts, ends, _, steps), (ty,) = operands, types
    axes = node.scope.array(node.input(3)) if node.input(3) else range(starts.type.shape[0])
    if axes is None:
        raise unsupported(f"{node.proto.name} is not supported with `axes` at run time")
    to, ranges = arrays.sizes(x), {}
    for place, axis in enumerate(int(it) % ty.rank for it in axes):
        start, end, step = (scalar(arrays.entry(it, place), i64()) for it in (starts, ends, steps))
        first, count = _range(to[axis], start, end, step)
        ranges[axis] = first, step
        to[axis] = scalar(count, i32())
    to = [size if ty.is_dynamic_dim(axis) else ty.shape[axis] for axis, size in enumerate(to)]
    places = {
        axis: apply("add", apply("multiply", arrays.iota(to, axis, i64()), step), first)
        for axis, (first, step) in ranges.items()
    }
    return [arrays.take(x, places)]


def _range(length: Size, start: Value, end: Value, step: Value) -> tuple[Value, Value]:
    """The first place that a slice reads, and how many it reads."""
    size, backwards = scalar(length, i64()), compare(step, "LT", 0)
    highest = select(backwards, apply("subtract", size, 1), size)

    def clamped(place: Value, lowest: Value | int) -> Value:
        return apply("minimum", apply("maximum", _from_start(place, size), lowest), highest)

    first, last = clamped(start, 0), clamped(end, select(backwards, scalar(-1, i64()), 0))
    return first, _count(first, last, step)


def _count(start: Value, end: Value, step: Value) -> Value:
    """The length of `range(start, end, step)`."""
    backwards = compare(step, "LT", 0)
    low, high = select(backwards, end, start), select(backwards, start, end)
    # XLA's refinement does not fold `abs`. The lowest integer has no opposite, so we avoid it.
    step = apply("maximum", step, 1 - 2**63)
    return arrays.steps_between(low, high, apply("multiply", step, apply("sign", step)))
