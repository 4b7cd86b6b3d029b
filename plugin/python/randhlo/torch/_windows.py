"""The gradients of convolution and pooling, which torch-mlir does not lower to StableHLO."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from randhlo.torch._calls import apply

aten = torch.ops.aten


def _per_axis(values: Sequence[int], count: int) -> list[int]:
    return list(values) * (count // len(values))


def _convolution_backward(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    count = x.ndim - 2
    stride, padding, dilation = (_per_axis(it, count) for it in (stride, padding, dilation))
    wide, narrow = (dy, x) if transposed else (x, dy)
    # How much of each padded axis lies past the last window.
    unread = [
        wide.shape[2 + axis] + 2 * padding[axis] - 1
        - (narrow.shape[2 + axis] - 1) * stride[axis]
        - (weight.shape[2 + axis] - 1) * dilation[axis]
        for axis in range(count)
    ]  # fmt: skip
    unread = list(map(int, unread))

    def of_x() -> Tensor:
        extra = [0] * count if transposed else unread
        dx = aten.convolution(
            dy, weight, None, stride, padding, dilation, not transposed, extra, groups
        )
        return dx[(..., *map(slice, x.shape[2:]))] if transposed else dx

    def of_weight() -> Tensor:
        axes = ", ".join(map(str, range(count)))
        pairs = [[low, low - rest] for low, rest in zip(padding, unread, strict=True)]
        attributes = {
            "dimension_numbers": f"#stablehlo.conv<[f, b, {axes}]x[i, o, {axes}]->[f, b, {axes}]>",
            "window_strides": f"array<i64: {', '.join(map(str, dilation))}>",
            "rhs_dilation": f"array<i64: {', '.join(map(str, stride))}>",
            "padding": f"dense<{pairs}> : tensor<{count}x2xi64>",
            "batch_group_count": f"{groups} : i64",
            "feature_group_count": "1 : i64",
        }
        result = weight.shape, weight.dtype
        return apply("stablehlo.convolution", [wide, narrow], [result], attributes)[0]

    gradients = of_x, of_weight, lambda: dy.sum([0, *range(2, dy.ndim)])
    return tuple(
        it() if is_wanted else None for it, is_wanted in zip(gradients, wanted, strict=True)
    )


def _max_pool_backward(dy: Tensor, x: Tensor, *window: Any) -> Tensor:
    indices = window[-1].flatten(-2)
    return torch.zeros_like(x).flatten(-2).scatter_add(-1, indices, dy.flatten(-2)).view(x.shape)


def _spread(dy: Tensor, x: Tensor, window: Callable[[int, int], tuple[int, int, int]]) -> Tensor:
    """An average over a rectangle is one over each of the last two axes in turn. `window` gives
    the start, the end and the divisor for an axis and a place in the result."""
    rows, columns = [], []  # type: list[list[float]], list[list[float]]
    for axis, shares in ((-2, rows), (-1, columns)):
        for start, end, divisor in (window(axis, place) for place in range(dy.shape[axis])):
            shares.append([(start <= it < end) / divisor for it in range(x.shape[axis])])
    left, right = (torch.tensor(it, dtype=dy.dtype) for it in (rows, columns))
    return left.T @ dy @ right


def _avg_pool_backward(
    dy: Tensor,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    kernel, stride, padding = (_per_axis(it, 2) for it in (kernel, stride or kernel, padding))

    def window(axis: int, place: int) -> tuple[int, int, int]:
        start, size = place * stride[axis] - padding[axis], int(x.shape[axis])
        end = min(start + kernel[axis], size + padding[axis])
        count = end - start if counts_padding else min(end, size) - max(start, 0)
        return start, end, 1 if divisor else count

    return _spread(dy, x, window) / (divisor or 1)


def _adaptive_avg_pool_backward(dy: Tensor, x: Tensor) -> Tensor:
    def window(axis: int, place: int) -> tuple[int, int, int]:
        size, count = int(x.shape[axis]), int(dy.shape[axis])
        start, end = place * size // count, -(-(place + 1) * size // count)
        return start, end, end - start

    return _spread(dy, x, window)


TABLE: dict[Any, Callable[..., Any]] = {
    aten.convolution_backward.default: _convolution_backward,
    aten.max_pool2d_with_indices_backward.default: _max_pool_backward,
    aten.avg_pool2d_backward.default: _avg_pool_backward,
    aten._adaptive_avg_pool2d_backward.default: _adaptive_avg_pool_backward,
}
