"""Whole layers that ATen has as one op. `torch.compile` meets the fused ones in eval mode."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from randhlo._bridge.fx.layouts import laid_out_like

aten = torch.ops.aten

# The numbers that ATen has for a kind of mask, and for a reduction.
_PADDING_MASK, _MEAN = 1, 1


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    projections = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (F.linear(*it).unflatten(-1, (heads, -1)).transpose(1, 2) for it in projections)
    scores = q * (width // heads) ** -0.5 @ k.mT
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _PADDING_MASK else mask
        scores = scores.masked_fill(hidden.bool(), -torch.inf)
    weights = scores.softmax(-1)
    y = F.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return y, y.new_zeros(0)
    return y, weights.mean(1) if averages else weights


def _encoder_layer(x: Tensor, *arguments: Any) -> Tensor:
    attention, (uses_gelu, norms_first, eps), rest = arguments[:6], arguments[6:9], arguments[9:]
    first_norm, second_norm, widen, narrow = (rest[it : it + 2] for it in range(0, 8, 2))
    mask, mask_type = (*rest[8:], None, None)[:2]

    def attend(x: Tensor) -> Tensor:
        return aten._native_multi_head_attention(
            x, x, x, *attention, mask, False, False, mask_type
        )[0]

    def feed_forward(x: Tensor) -> Tensor:
        return F.linear((F.gelu if uses_gelu else F.relu)(F.linear(x, *widen)), *narrow)

    for block, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        if norms_first:
            x = x + block(F.layer_norm(x, x.shape[-1:], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), x.shape[-1:], weight, bias, eps)
    return x


def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes_and_eps: Any
) -> tuple[Tensor, ...]:
    """PyTorch's own decomposition uses `as_strided`."""
    batch, channels, inner, groups, eps = sizes_and_eps
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    rows = wide.reshape(batch, groups, channels // groups * inner)
    variance, mean = torch.var_mean(rows, 2, correction=0)
    scale = (variance + eps).rsqrt()
    y = ((rows - mean[..., None]) * scale[..., None]).reshape(batch, channels, inner)
    y = y if weight is None else y * weight[:, None]
    y = y if bias is None else y + bias[:, None]
    return laid_out_like(y.reshape(x.shape).to(x.dtype), x), mean.to(x.dtype), scale.to(x.dtype)


def _nll_loss_backward(dy: Tensor, x: Tensor, labels: Tensor, *others: Any) -> Tensor:
    """PyTorch's decomposition multiplies by a one-hot tensor, which spreads an infinity."""
    weight, reduction, ignored, total_weight = others
    axis = min(1, x.ndim - 1)
    labels = labels.long() if x.ndim > 1 else labels.long().reshape(())
    is_counted = labels != ignored
    slopes = -(dy / total_weight if reduction == _MEAN else dy)
    if weight is not None:
        slopes = slopes * F.embedding(labels.where(is_counted, 0), weight[:, None])[..., 0]
    classes = torch.arange(x.shape[axis])[(..., *[None] * (x.ndim - axis - 1))]
    is_label = (classes == labels.unsqueeze(axis)) & is_counted.unsqueeze(axis)
    return slopes.expand(labels.shape).unsqueeze(axis).where(is_label, 0)


TABLE: dict[Any, Callable[..., Any]] = {
    aten._native_multi_head_attention.default: _attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    aten.nll_loss_backward.default: _nll_loss_backward,
    aten.nll_loss2d_backward.default: _nll_loss_backward,
    aten.native_group_norm.default: _group_norm,
}
