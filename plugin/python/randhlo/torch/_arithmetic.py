"""Ops that torch-mlir lowers with other values than ATen's, or in f64."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from randhlo.torch._calls import apply

aten = torch.ops.aten


def _var_mean(
    x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    axes = list(dim or range(x.ndim))
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(axes, keepdim=True)
    count = torch.sym_max(_count(x, axes) - (1 if correction is None else correction), 0)
    centred = wide - mean
    variance = (centred * centred).sum(axes, keepdim=keepdim) / count
    return variance.to(x.dtype), mean.reshape(variance.shape).to(x.dtype)


def _count(x: Tensor, axes: list[int]) -> Any:
    count = 1
    for axis in axes if x.ndim else ():
        count *= x.shape[axis]
    return count


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    axes, dtype = list(dim or range(x.ndim)), dtype or x.dtype
    wide = x.to(torch.promote_types(dtype, torch.float32))
    return (wide.sum(axes, keepdim=keepdim) / _count(x, axes)).to(dtype)


def _arange(start: Any, end: Any, step: Any = 1, **options: Any) -> Tensor:
    with disable_proxy_modes_tracing():
        like = aten.arange.start_step(start, end, step, **options)
    is_whole = all(isinstance(it, int | torch.SymInt) for it in (start, end, step))
    count = (end - start + step - (1 if step > 0 else -1)) // step if is_whole else like.shape[0]
    exact = torch.int64 if is_whole else torch.promote_types(like.dtype, torch.float32)
    attributes = {"iota_dimension": "0 : i64"}
    (steps,) = apply("stablehlo.dynamic_iota", [], [([count], exact)], attributes, ["shape"])
    return (steps * step + start).to(like.dtype)


TABLE: dict[Any, Callable[..., Any]] = {
    aten.arange.default: functools.partial(_arange, 0),
    aten.arange.start: _arange,
    aten.arange.start_step: _arange,
    aten.mean.default: _mean,
    aten.mean.dim: _mean,
    aten.var.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    aten.var_mean.correction: _var_mean,
}
