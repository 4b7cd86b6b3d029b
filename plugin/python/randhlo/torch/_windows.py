"""Convolution and pooling, whose gradients torch-mlir does not lower to StableHLO."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from randhlo.torch._calls import apply

aten = torch.ops.aten


def _per_axis(values: Sequence[int], count: int) -> list[int]:
    return list(values) * (count // len(values))


def _text(values: Sequence[int]) -> str:
    return ", ".join(map(str, values))


def _convolve(
    x: Tensor, kernel: Tensor, shape: Any, layout: str, padding: list[list[int]], **sizes: Any
) -> Tensor:
    """`layout` has a `*` for the spatial axes. `sizes` are StableHLO's other attributes."""
    numbers = layout.replace("*", _text(range(len(padding))))
    attributes = {
        "dimension_numbers": f"#stablehlo.conv<{numbers}>",
        "padding": f"dense<{padding}> : tensor<{len(padding)}x2xi64>",
    }
    for name, value in ({"batch_group_count": 1, "feature_group_count": 1} | sizes).items():
        attributes[name] = (
            f"{value} : i64" if isinstance(value, int) else f"array<i64: {_text(value)}>"
        )
    return apply("stablehlo.convolution", [x, kernel], [(shape, x.dtype)], attributes)[0]


def _convolution(*arguments: Any) -> Any:
    """torch-mlir misplaces the `output_padding` of a transposed one, and its groups."""
    x, weight, bias, *window, transposed, extra, groups = arguments
    if not transposed:
        return NotImplemented
    count, widths = x.ndim - 2, weight.shape[2:]
    stride, padding, dilation, extra = (_per_axis(it, count) for it in (*window, extra))
    reach = [(width - 1) * step for width, step in zip(widths, dilation, strict=True)]
    pairs = [[r - p, r - p + e] for r, p, e in zip(reach, padding, extra, strict=True)]
    spatial = zip(x.shape[2:], stride, pairs, reach, strict=True)
    sizes = [(size - 1) * step + 1 + sum(pair) - r for size, step, pair, r in spatial]
    kernel = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    y = _convolve(
        x,
        kernel.flip(list(range(2, x.ndim))),
        [x.shape[0], kernel.shape[0], *sizes],
        "[b, f, *]x[o, i, *]->[b, f, *]",
        pairs,
        lhs_dilation=stride,
        rhs_dilation=dilation,
        feature_group_count=groups,
    )
    return y if bias is None else y + bias.view(-1, *[1] * count)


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
        return _convolve(
            wide,
            narrow,
            weight.shape,
            "[f, b, *]x[i, o, *]->[f, b, *]",
            [[low, low - rest] for low, rest in zip(padding, unread, strict=True)],
            window_strides=dilation,
            rhs_dilation=stride,
            batch_group_count=groups,
        )

    def of_bias() -> Tensor:
        return dy.sum([0, *range(2, dy.ndim)])

    gradients = of_x, of_weight, of_bias
    return tuple(
        it() if is_wanted else None for it, is_wanted in zip(gradients, wanted, strict=True)
    )


def _max_pool(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    ceil_mode: bool = False,
) -> Any:
    """torch-mlir ignores `ceil_mode`, and takes a stride that is left out for 1."""
    window = [kernel, stride, padding, dilation]
    if not ceil_mode and all(len(it) == 2 for it in window):
        return NotImplemented
    kernel, stride, padding, dilation = (_per_axis(it or kernel, 2) for it in window)
    pool = aten.max_pool2d_with_indices.default
    if not ceil_mode:
        return pool(x, kernel, stride, padding, dilation)
    with disable_proxy_modes_tracing():
        rows, columns = pool(x, kernel, stride, padding, dilation, True)[0].shape[-2:]
    padded = torch.nn.functional.pad(x, (0, stride[1], 0, stride[0]), value=-torch.inf)
    y, places = (it[..., :rows, :columns] for it in pool(padded, kernel, stride, padding, dilation))
    return y, places - places // padded.shape[-1] * stride[1]


def _max_pool_backward(dy: Tensor, x: Tensor, *window: Any) -> Tensor:
    indices = window[-1].flatten(-2)
    return torch.zeros_like(x).flatten(-2).scatter_add(-1, indices, dy.flatten(-2)).view(x.shape)


# For each of the last two axes, and each place in the result: a start, an end and a divisor.
_Windows: TypeAlias = list[list[tuple[int, int, int]]]


def _pool_windows(
    counts: Any,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> _Windows:
    kernel, stride, padding = (_per_axis(it, 2) for it in (kernel, stride or kernel, padding))

    def window(axis: int, place: int) -> tuple[int, int, int]:
        start, size = place * stride[axis] - padding[axis], int(x.shape[axis])
        end = min(start + kernel[axis], size + padding[axis])
        if divisor:
            return start, end, divisor if axis == -1 else 1
        return start, end, end - start if counts_padding else min(end, size) - max(start, 0)

    return [[window(axis, place) for place in range(counts[axis])] for axis in (-2, -1)]


def _avg_pool(x: Tensor, kernel: Sequence[int], stride: Sequence[int] = (), *others: Any) -> Any:
    """torch-mlir is right only where every window lies inside."""
    if not others and len(kernel) == len(stride) == 2:
        return NotImplemented
    kernel, stride = _per_axis(kernel, 2), _per_axis(stride or kernel, 2)
    if not others:
        return aten.avg_pool2d(x, kernel, stride)
    with disable_proxy_modes_tracing():
        shape = aten.avg_pool2d(x, kernel, stride, *others).shape
    windows, whole = _pool_windows(shape, x, kernel, stride, *others), [1] * (x.ndim - 2)
    padding = [[0, 0]] * len(whole) + [
        [-it[0][0], max(it[-1][0] + width - int(size), 0)]
        for it, width, size in zip(windows, kernel, x.shape[-2:], strict=True)
    ]
    attributes = {
        "window_dimensions": f"array<i64: {_text(whole + kernel)}>",
        "window_strides": f"array<i64: {_text(whole + stride)}>",
        "padding": f"dense<{padding}> : tensor<{x.ndim}x2xi64>",
        "combine": "stablehlo.add",
    }
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    operands = [wide, wide.new_zeros(())]
    (sums,) = apply("stablehlo.reduce_window", operands, [(shape, wide.dtype)], attributes)
    rows, columns = (torch.tensor([it[2] for it in axis], dtype=wide.dtype) for axis in windows)
    return (sums / (rows[:, None] * columns)).to(x.dtype)


def _spread(dy: Tensor, x: Tensor, windows: _Windows) -> Tensor:
    """The gradient of averages over rectangles is a matrix product along each of the two axes."""
    left, right = (
        torch.tensor(
            [[(start <= it < end) / divisor for it in range(size)] for start, end, divisor in axis],
            dtype=x.dtype,
        )
        for axis, size in zip(windows, x.shape[-2:], strict=True)
    )
    return left.T @ dy @ right


def _avg_pool_backward(dy: Tensor, x: Tensor, *window: Any) -> Tensor:
    return _spread(dy, x, _pool_windows(dy.shape, x, *window))


def _adaptive_avg_pool_backward(dy: Tensor, x: Tensor) -> Tensor:
    def window(axis: int, place: int) -> tuple[int, int, int]:
        size, count = int(x.shape[axis]), int(dy.shape[axis])
        start, end = place * size // count, -(-(place + 1) * size // count)
        return start, end, end - start

    return _spread(dy, x, [[window(axis, it) for it in range(dy.shape[axis])] for axis in (-2, -1)])


TABLE: dict[Any, Callable[..., Any]] = {
    aten.convolution.default: _convolution,
    aten.max_pool2d_with_indices.default: _max_pool,
    aten.convolution_backward.default: _convolution_backward,
    aten.max_pool2d_with_indices_backward.default: _max_pool_backward,
    aten.avg_pool2d.default: _avg_pool,
    aten.avg_pool2d_backward.default: _avg_pool_backward,
    aten._adaptive_avg_pool2d_backward.default: _adaptive_avg_pool_backward,
}
