"""Ops that torch-mlir lowers with other values than ATen's, or in f64."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.utils._python_dispatch import _disable_current_modes

from randhlo._bridge.fx.calls import apply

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


def fractional_arange(*bounds: Any, **options: Any) -> Any:
    """For integers between fractional bounds, even the length of the fake tensor is not ATen's."""
    dtype = options.get("dtype") or torch.float32
    if dtype.is_floating_point or not any(isinstance(it, float) for it in bounds):
        return NotImplemented
    with _disable_current_modes():
        values = torch.arange(*bounds, dtype=dtype).tolist()
    return torch.tensor(values, dtype=torch.int64).to(dtype)


def _arange(start: Any, end: Any, step: Any = 1, **options: Any) -> Tensor:
    if (constant := fractional_arange(start, end, step, **options)) is not NotImplemented:
        return constant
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
_shift_left = functools.partial(_elementwise, "stablehlo.shift_left")
_shift_right = functools.partial(_elementwise, "stablehlo.shift_right_arithmetic")


def _remainder(x: Tensor, divisor: Any) -> Tensor:
    """It takes the sign of the divisor, where torch-mlir's takes that of x."""
    rest = _fmod(x, divisor)
    return torch.where(_differs_in_sign(rest, divisor), rest + divisor, rest)


def _differs_in_sign(rest: Tensor, divisor: Any) -> Tensor:
    return (rest != 0) & ((rest < 0) ^ (rest.new_zeros(()) > divisor))


def _divide(x: Tensor, divisor: Any, *, rounding_mode: str | None = "floor") -> Any:
    """torch-mlir rounds a quotient of integers in f64, and floors one of floats after rounding it."""
    if rounding_mode is None:
        return x / divisor
    is_float = torch.result_type(x, divisor).is_floating_point
    if rounding_mode == "trunc":
        return (x / divisor).trunc() if is_float else _elementwise("stablehlo.divide", x, divisor)
    rest = _fmod(x, divisor)
    is_rounded_up = _differs_in_sign(rest, divisor).to(rest.dtype)
    if not is_float:
        return _elementwise("stablehlo.divide", x, divisor) - is_rounded_up
    floored = ((x - rest) / divisor).round() - is_rounded_up
    return torch.where(rest.new_zeros(()) == divisor, x / divisor, floored)


def _clamp(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    """torch-mlir ends the process when it broadcasts a bound of a dynamic size."""
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


def _convert(x: Tensor, *, dtype: Any = None, **options: Any) -> Any:
    """torch-mlir folds a conversion to uint8 into a constant that it then cannot lower. ATen takes
    a float through int64, so that -1.0 becomes 255."""
    if dtype != torch.uint8 or x.dtype == dtype or x.is_complex():
        return decomposition_table[aten._to_copy.default](x, dtype=dtype, **options)
    whole = x.long() if x.is_floating_point() else x
    return apply("stablehlo.convert", [whole], [(x.shape, dtype)], {})[0]


def _power(x: Tensor, exponent: Any) -> Any:
    """XLA's power of integers reads only the low bits of the exponent."""
    if x.is_floating_point() or x.is_complex() or not isinstance(exponent, int):
        return NotImplemented
    result = torch.ones_like(x)
    for bit in f"{exponent:b}":
        result = result * result * x if bit == "1" else result * result
    return result


def _equal(x: Tensor, other: Tensor) -> Any:
    """torch-mlir folds `x == x` to true, which is how `isfinite` looks for NaN."""
    return ~(x != other) if x.is_floating_point() else NotImplemented


def _special(name: str, x: Tensor) -> Tensor:
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    return apply(f"chlo.{name}", [x.to(dtype)], [(x.shape, dtype)], {})[0]


def _digamma(x: Tensor) -> Tensor:
    """CHLO has NaN at the pole, where ATen has an infinity."""
    return torch.where(x == 0, -1 / x, _special("digamma", x))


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


_SPECIAL = {"erfc": "erfc", "erfinv": "erf_inv", "lgamma": "lgamma"}

TABLE: dict[Any, Callable[..., Any]] = {
    **{
        getattr(aten, it).default: functools.partial(_special, name)
        for it, name in _SPECIAL.items()
    },
    aten.all.dims: functools.partial(_truth, aten.all),
    aten.any.dims: functools.partial(_truth, aten.any),
    aten.div.Scalar_mode: _divide,
    aten.div.Tensor_mode: _divide,
    aten.floor_divide.default: _divide,
    aten.clamp.Tensor: _clamp,
    aten.clamp_min.Tensor: _clamp,
    **dict.fromkeys((aten.__lshift__.Tensor, aten.bitwise_left_shift.Tensor), _shift_left),
    **dict.fromkeys((aten.__rshift__.Tensor, aten.bitwise_right_shift.Tensor), _shift_right),
    aten.__lshift__.Scalar: _shift_left,
    aten.__rshift__.Scalar: _shift_right,
    aten._to_copy.default: _convert,
    aten.pow.Tensor_Scalar: _power,
    aten.digamma.default: _digamma,
    aten.eq.Tensor: _equal,
    aten.fmod.Scalar: _fmod,
    aten.fmod.Tensor: _fmod,
    aten.remainder.Scalar: _remainder,
    aten.remainder.Tensor: _remainder,
    aten.sort.stable: _stable_sort,
    aten.arange.default: functools.partial(_arange, 0),
    aten.arange.start: _arange,
    aten.arange.start_step: _arange,
    aten.var.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    aten.var_mean.correction: _var_mean,
}
