"""AveragePool and MaxPool. torch-mlir ignores their dilations, `ceil_mode` and some paddings, and
counts MaxPool's indices from the start of each plane."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch_mlir import ir

from randhlo._bridge import arrays, editing
from randhlo._bridge.arrays import apply, compare, i64
from randhlo._bridge.editing import Type, Value
from randhlo._bridge.errors import unsupported
from randhlo._bridge.onnx.nodes import Node

# The batch and the channels come before the spatial axes.
_LEADING = 2


@dataclass(frozen=True)
class _Axis:
    """How the window moves along one spatial axis."""

    width: int
    stride: int
    dilation: int
    before: int
    after: int
    # How far the last window reaches past the padding, under `ceil_mode`.
    overhang: int = 0


def _axes(node: Node, result: Type) -> list[_Axis]:
    widths, is_same = node.get("kernel_shape"), node.get("auto_pad", b"").startswith(b"SAME")
    rank = len(widths)
    strides, dilations = (node.get(it, [1] * rank) for it in ("strides", "dilations"))
    pads = node.get("pads", [0] * 2 * rank)
    axes = list(map(_Axis, widths, strides, dilations, pads[:rank], pads[rank:]))
    if not is_same and not node.get("ceil_mode"):
        return axes
    spatial = zip(axes, node.shape[_LEADING:], result.shape[_LEADING:], strict=True)
    return [_fitted(node, *it, is_same) for it in spatial]


def _fitted(node: Node, axis: _Axis, size: int | None, count: int, is_same: bool) -> _Axis:
    """Pads the axis so that it has room for `count` windows."""
    if size is None:
        reason = "needs static spatial sizes for its `ceil_mode` or its `auto_pad`"
        raise unsupported(f"{node.proto.name} {reason}")
    last_start = (count - 1) * axis.stride
    missing = max(last_start + (axis.width - 1) * axis.dilation + 1 - size, 0)
    if is_same:
        before = (missing + (node.get("auto_pad") == b"SAME_LOWER")) // 2
        return replace(axis, before=before, after=missing - before)
    if last_start >= axis.before + size:
        # Before opset 22, ONNX's inference counts such a window, although runtimes leave it out.
        raise unsupported(f"{node.proto.name} has a last window that starts past its input")
    return replace(axis, overhang=max(missing - axis.before - axis.after, 0))


def _reduce_windows(combine: str, x: Value, start: float, axes: list[_Axis], ty: Type) -> Value:
    axes = [_Axis(1, 1, 1, 0, 0)] * (x.type.rank - len(axes)) + axes
    padding = np.array([[it.before, it.after + it.overhang] for it in axes], np.int64)
    attributes = {
        "window_dimensions": ir.DenseI64ArrayAttr.get([it.width for it in axes]),
        "window_strides": ir.DenseI64ArrayAttr.get([it.stride for it in axes]),
        "window_dilations": ir.DenseI64ArrayAttr.get([it.dilation for it in axes]),
        "padding": ir.DenseElementsAttr.get(padding),
    }
    operands = [x, arrays.scalar(start, ty.element_type)]
    return editing.combining(
        "stablehlo.reduce_window", f"stablehlo.{combine}", ty, operands, attributes
    )


def _places(axes: list[_Axis], result: Value) -> list[Value]:
    """For each spatial axis, where each cell of each window lies in the unpadded input.

    Their shape is the result's, followed by the window's.
    """
    to = [*arrays.sizes(result), *(it.width for it in axes)]

    def along(place: int, axis: _Axis) -> Value:
        start = apply("multiply", arrays.iota(to, place, i64()), axis.stride)
        offset = apply("multiply", arrays.iota(to, place + len(axes), i64()), axis.dilation)
        return apply("subtract", apply("add", start, offset), axis.before)

    return [along(*it) for it in enumerate(axes, _LEADING)]


def average_pool(node: Node, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    (x,), (ty,) = operands, types
    axes = _axes(node, ty)
    sums = _reduce_windows("add", x, 0, axes, ty)
    sizes = arrays.sizes(x)[_LEADING:]
    if node.get("count_include_pad"):
        sizes = [
            arrays.plus(size, it.before + it.after) for size, it in zip(sizes, axes, strict=True)
        ]
        axes = [replace(it, before=0, after=0) for it in axes]
    if not any(it.before or it.after or it.overhang for it in axes):
        return [apply("divide", sums, math.prod(it.width for it in axes))]
    ones = arrays.broadcast(arrays.scalar(1, ty.element_type), [], sizes)
    counts = _reduce_windows(
        "add", ones, 0, axes, editing.tensor(ty.shape[_LEADING:], ty.element_type)
    )
    return [
        apply(
            "divide", sums, arrays.broadcast(counts, range(_LEADING, ty.rank), arrays.sizes(sums))
        )
    ]


def max_pool(node: Node, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    (x,), axes = operands, _axes(node, types[0])
    element = x.type.element_type
    if arrays.is_float(x):
        lowest = -math.inf
        # onnxruntime and ONNX's reference evaluator both pass over a NaN.
        x = arrays.select(compare(x, "EQ", x), x, lowest)
    else:
        lowest = 0 if element.is_unsigned else -(2 ** (element.width - 1))
    y = _reduce_windows("maximum", x, lowest, axes, types[0])
    return [y] if len(types) == 1 else [y, _indices(x, y, axes, node.get("storage_order"))]


def _indices(x: Value, y: Value, axes: list[_Axis], is_column_major: bool) -> Value:
    """Where each window first has its maximum, as a position in the whole of `x`."""
    sizes, spatial = arrays.sizes(x), dict(enumerate(_places(axes, y), _LEADING))
    cells = arrays.take(x, spatial)
    to, window = arrays.sizes(cells), range(y.type.rank, cells.type.rank)

    def spread(value: Value) -> Value:
        return arrays.broadcast(value, range(y.type.rank), to)

    def positions(order: Sequence[int]) -> Value:
        total = arrays.iota(to, 0, i64())
        for axis in (1, *order):
            place = spatial[axis] if axis in spatial else arrays.iota(to, axis, i64())
            total = apply("add", apply("multiply", total, sizes[axis]), place)
        return total

    def first(flags: Value, values: Value) -> Value:
        none = 2**63 - 1
        return arrays.reduce("minimum", arrays.select(flags, values, none), none, window)

    is_top = compare(cells, "EQ", spread(y))
    for axis, place in spatial.items():
        is_inside = apply("and", compare(place, "GE", 0), compare(place, "LT", sizes[axis]))
        is_top = apply("and", is_top, is_inside)
    row_major = positions(list(spatial))
    indices = first(is_top, row_major)
    if not is_column_major:
        return indices
    is_chosen = apply("and", is_top, compare(row_major, "EQ", spread(indices)))
    return first(is_chosen, positions(list(spatial)[::-1]))
