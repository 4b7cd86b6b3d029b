"""Pooling over the last two axes. torch-mlir is right only where each window lies inside the
image, and it lowers none of the gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from randhlo._bridge.fx.calls import apply, array_text
from randhlo._bridge.repairs.aten.convolution import per_axis

aten = torch.ops.aten


@dataclass(frozen=True)
class _Axis:
    """`count` windows along an axis of length `size`."""

    size: int
    count: int
    width: int
    stride: int
    padding: int
    dilation: int = 1
    ceil_mode: bool = False

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the end. It is negative if it stops before."""
        reach = (self.count - 1) * self.stride + (self.width - 1) * self.dilation + 1
        return int(reach - self.padding - self.size)

    @property
    def starts(self) -> Tensor:
        return torch.arange(self.count) * self.stride - self.padding


def _axes(x: Tensor, y: Tensor, *window: Sequence[int], ceil_mode: bool = False) -> list[_Axis]:
    """`window` is the kernel, the stride, the padding and the dilation. No stride means the kernel."""
    both = (per_axis(it or window[0], 2) for it in window)
    fields: Any = zip(x.shape[-2:], y.shape[-2:], *both, [ceil_mode] * 2, strict=True)
    return [_Axis(*it) for it in fields]


def _reduce_windows(x: Tensor, axes: list[_Axis], combine: str, start: float) -> Tensor:
    whole = [1] * (x.ndim - 2)
    padding = [[0, 0]] * len(whole) + [
        [it.padding, max(it.overhang, 0) if it.ceil_mode else it.padding] for it in axes
    ]
    attributes = {
        "window_dimensions": array_text(whole + [it.width for it in axes]),
        "window_strides": array_text(whole + [it.stride for it in axes]),
        "window_dilations": array_text(whole + [it.dilation for it in axes]),
        "padding": f"dense<{padding}> : tensor<{x.ndim}x2xi64>",
        "combine": f"stablehlo.{combine}",
    }
    operands = [x, torch.scalar_tensor(start, dtype=x.dtype)]
    shape = [*x.shape[:-2], *(it.count for it in axes)]
    return apply("stablehlo.reduce_window", operands, [(shape, x.dtype)], attributes)[0]


def _max_pool(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Any:
    with disable_proxy_modes_tracing():
        like, _ = aten.max_pool2d_with_indices(x, kernel, stride, padding, dilation, ceil_mode)
    rows, columns = axes = _axes(x, like, kernel, stride, padding, dilation, ceil_mode=ceil_mode)
    lowest = -torch.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    y = _reduce_windows(x, axes, "maximum", lowest)

    # The index is that of the window's first maximum, or of its last NaN.
    places = [it.starts[:, None] + torch.arange(it.width) * it.dilation for it in axes]
    row, column = places[0][:, None, :, None], places[1][None, :, None, :]
    is_inside = ((row >= 0) & (row < rows.size) & (column >= 0) & (column < columns.size)).flatten(
        2
    )
    flat = (row * columns.size + column).flatten(2).where(is_inside, 0)
    windows = x.flatten(-2).index_select(-1, flat.flatten()).unflatten(-1, flat.shape)
    flat, end = flat.int(), rows.size * columns.size
    first = flat.where(is_inside & (windows == y[..., None]), end).amin(-1)
    last_nan = flat.where(is_inside & windows.isnan(), -1).amax(-1)
    return y, last_nan.where(y.isnan(), first).long()


def _max_pool_backward(dy: Tensor, x: Tensor, *window: Any) -> Tensor:
    indices = window[-1].flatten(-2)
    sums = x.new_zeros(x.shape).flatten(-2).scatter_add(-1, indices, dy.flatten(-2))
    return sums.reshape(x.shape)


def _divisors(axes: list[_Axis], counts_padding: bool, divisor: int | None, y: Tensor) -> Any:
    def counts(axis: _Axis) -> Tensor:
        low, high = (-axis.padding, axis.size + axis.padding) if counts_padding else (0, axis.size)
        return ((axis.starts + axis.width).clamp(max=high) - axis.starts.clamp(min=low)).to(y.dtype)

    return divisor or counts(axes[0])[:, None] * counts(axes[1])


def _avg_pool(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Any:
    with disable_proxy_modes_tracing():
        like = aten.avg_pool2d(x, kernel, stride, padding, ceil_mode)
    axes = _axes(x, like, kernel, stride, padding, [1], ceil_mode=ceil_mode)
    sums, divisors = _reduce_windows(x, axes, "add", 0), _divisors(axes, counts_padding, divisor, x)
    return sums.div(divisors, rounding_mode=None if x.is_floating_point() else "trunc")


def _avg_pool_backward(dy: Tensor, x: Tensor, *window: Any) -> Tensor:
    """With zeros between the windows' shares, each element sums those of the windows that hold it."""
    kernel, stride, padding, _, counts_padding, divisor = window
    axes, whole = _axes(x, dy, kernel, stride, padding, [1]), [0] * (x.ndim - 2)
    shares = dy / _divisors(axes, counts_padding, divisor, dy)
    attributes = {
        "edge_padding_low": array_text(whole + [it.width - 1 - it.padding for it in axes]),
        "edge_padding_high": array_text(whole + [it.width - 1 - it.overhang for it in axes]),
        "interior_padding": array_text(whole + [it.stride - 1 for it in axes]),
    }
    shape = [*x.shape[:-2], *(it.size + it.width - 1 for it in axes)]
    (spread,) = apply("stablehlo.pad", [shares, dy.new_zeros(())], [(shape, dy.dtype)], attributes)
    back = [_Axis(it.size + it.width - 1, it.size, it.width, 1, 0) for it in axes]
    return _reduce_windows(spread, back, "add", 0)


def _adaptive_avg_pool_backward(dy: Tensor, x: Tensor) -> Tensor:
    for axis in (-2, -1):
        size, count = int(x.shape[axis]), int(dy.shape[axis])
        windows = [range(it * size // count, -(-(it + 1) * size // count)) for it in range(count)]
        # Each pair is a window and an element within it.
        pairs = [(place, element) for place, window in enumerate(windows) for element in window]
        places, elements = (torch.tensor(it) for it in zip(*pairs, strict=True))
        widths = torch.tensor([len(it) for it in windows], dtype=dy.dtype)
        shares = (dy.movedim(axis, -1) / widths).index_select(-1, places)
        sums = dy.new_zeros(*shares.shape[:-1], size).index_add(-1, elements, shares)
        dy = sums.movedim(-1, axis)
    return dy


TABLE: dict[Any, Callable[..., Any]] = {
    aten.max_pool2d_with_indices.default: _max_pool,
    aten.max_pool2d_with_indices_backward.default: _max_pool_backward,
    aten.avg_pool2d.default: _avg_pool,
    aten.avg_pool2d_backward.default: _avg_pool_backward,
    aten._adaptive_avg_pool2d_backward.default: _adaptive_avg_pool_backward,
}
