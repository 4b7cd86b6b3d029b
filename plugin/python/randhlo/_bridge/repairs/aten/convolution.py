"""Transposed convolutions, and the gradients of all convolutions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from randhlo._bridge.fx.calls import apply, array_text

aten = torch.ops.aten


def per_axis(values: Sequence[int], count: int) -> list[int]:
    return list(values) * (count // len(values))


def _convolve(
    x: Tensor, kernel: Tensor, shape: Any, layout: str, padding: list[list[int]], **sizes: Any
) -> Tensor:
    """`layout` has a `*` for the spatial axes. `sizes` are StableHLO's other attributes."""
    numbers = layout.replace("*", ", ".join(map(str, range(len(padding)))))
    attributes = {
        "dimension_numbers": f"#stablehlo.conv<{numbers}>",
        "padding": f"dense<{padding}> : tensor<{len(padding)}x2xi64>",
    }
    for name, value in ({"batch_group_count": 1, "feature_group_count": 1} | sizes).items():
        attributes[name] = f"{value} : i64" if isinstance(value, int) else array_text(value)
    return apply("stablehlo.convolution", [x, kernel], [(shape, x.dtype)], attributes)[0]


def _convolution(*arguments: Any) -> Any:
    """torch-mlir misplaces the `output_padding` of a transposed one, and its groups."""
    x, weight, bias, *window, transposed, extra, groups = arguments
    if not transposed:
        return NotImplemented
    count, widths = x.ndim - 2, [int(it) for it in weight.shape[2:]]
    stride, padding, dilation, extra = (per_axis(it, count) for it in (*window, extra))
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
    stride, padding, dilation = (per_axis(it, count) for it in (stride, padding, dilation))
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
        wide = dy.to(torch.promote_types(dy.dtype, torch.float32))
        return wide.sum([0, *range(2, dy.ndim)]).to(dy.dtype)

    gradients = of_x, of_weight, of_bias
    return tuple(
        it() if is_wanted else None for it, is_wanted in zip(gradients, wanted, strict=True)
    )


TABLE: dict[Any, Callable[..., Any]] = {
    aten.convolution.default: _convolution,
    aten.convolution_backward.default: _convolution_backward,
}
