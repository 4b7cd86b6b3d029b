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
    correction = 1 if correction is None else correction
    # The importer takes the maximum of whole numbers only.
    count = torch.sym_max(_count(x, axes) - (correction if correction % 1 else int(correction)), 0)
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


def _elementwise(op: str, x: Tensor, divisor: Any) -> Tensor:
    dtype = torch.result_type(x, divisor)
    divisor = (
        divisor.to(dtype) if torch.is_tensor(divisor) else torch.full((), divisor, dtype=dtype)
    )
    operands = torch.broadcast_tensors(x.to(dtype), divisor)
    return apply(op, operands, [(operands[0].shape, dtype)], {})[0]


_fmod = functools.partial(_elementwise, "stablehlo.remainder")


def _remainder(x: Tensor, divisor: Any) -> Tensor:
    """It takes the sign of the divisor, where torch-mlir's takes that of x."""
    rest = _fmod(x, divisor)
    return torch.where(
        (rest != 0) & ((rest < 0) ^ (rest.new_zeros(()) > divisor)), rest + divisor, rest
    )


def _divide(x: Tensor, divisor: Any, *, rounding_mode: str | None = "floor") -> Any:
    """torch-mlir rounds a quotient of integers in f64, and floors one of floats after rounding it."""
    if rounding_mode is None:
        return x / divisor
    whole = x - (_remainder if rounding_mode == "floor" else _fmod)(x, divisor)
    if whole.is_floating_point():
        quotient = x / divisor
        if rounding_mode == "trunc":
            return quotient.trunc()
        return torch.where(quotient.isfinite(), (whole / divisor).round(), quotient)
    return _elementwise("stablehlo.divide", whole, divisor)


def _equal(x: Tensor, other: Tensor) -> Any:
    """torch-mlir folds `x == x` to true, which is how `isfinite` looks for NaN."""
    return ~(x != other) if x.is_floating_point() else NotImplemented


def _special(name: str, x: Tensor) -> Tensor:
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    return apply(f"chlo.{name}", [x.to(dtype)], [(x.shape, dtype)], {})[0]


def _is_half(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype in (torch.float16, torch.bfloat16)


def _with_number(op: Any, x: Tensor, other: Any, *args: Any, **kwargs: Any) -> Any:
    """ATen does not round a Python number to 16 bits."""
    if not _is_half(x) or isinstance(other, Tensor):
        return NotImplemented
    return op(x.float(), other, *args, **kwargs).to(x.dtype)


def _summing(op: Any, x: Tensor, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """Nor a partial sum."""
    if not _is_half(x):
        return NotImplemented
    return op(x.float(), *args, **kwargs).to(dtype or x.dtype)


def _truth(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    axes = [dim] if isinstance(dim, int) else range(x.ndim) if dim is None else dim
    flags = x != 0
    for axis in sorted((it % x.ndim for it in axes if x.ndim), reverse=True):
        flags = (
            aten.any.dim(flags, axis, keepdim)
            if op is aten.any
            else ~aten.any.dim(~flags, axis, keepdim)
        )
    return flags.to(torch.uint8 if x.dtype == torch.uint8 else torch.bool)


def _stable_sort(x: Tensor, *, stable: Any, dim: int = -1, descending: bool = False) -> Any:
    return aten.sort.default(x, dim, descending)


_SPECIAL = {"digamma": "digamma", "erfc": "erfc", "erfinv": "erf_inv", "lgamma": "lgamma"}
_BINARY = [
    getattr(it, overload)
    for it in (aten.add, aten.sub, aten.mul, aten.div)
    for overload in ("Tensor", "Scalar")
]
_SUMS = [aten.sum.default, aten.sum.dim_IntList, aten.cumsum.default]

TABLE: dict[Any, Callable[..., Any]] = {
    **{
        getattr(aten, it).default: functools.partial(_special, name)
        for it, name in _SPECIAL.items()
    },
    **{op: functools.partial(_with_number, op) for op in _BINARY},
    **{op: functools.partial(_summing, op) for op in _SUMS},
    aten.all.dims: functools.partial(_truth, aten.all),
    aten.any.dims: functools.partial(_truth, aten.any),
    aten.div.Scalar_mode: _divide,
    aten.div.Tensor_mode: _divide,
    aten.floor_divide.default: _divide,
    aten.eq.Tensor: _equal,
    aten.fmod.Scalar: _fmod,
    aten.fmod.Tensor: _fmod,
    aten.remainder.Scalar: _remainder,
    aten.remainder.Tensor: _remainder,
    aten.sort.stable: _stable_sort,
    aten.arange.default: functools.partial(_arange, 0),
    aten.arange.start: _arange,
    aten.arange.start_step: _arange,
    aten.mean.default: _mean,
    aten.mean.dim: _mean,
    aten.var.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    aten.var_mean.correction: _var_mean,
}
