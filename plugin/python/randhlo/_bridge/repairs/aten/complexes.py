"""Complex numbers, which torch-mlir cannot take apart, put together, add or multiply."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from randhlo._bridge.fx.calls import apply

aten = torch.ops.aten


def _complex(real: Tensor, imag: Tensor) -> Tensor:
    parts = torch.broadcast_tensors(real, imag)
    return apply("stablehlo.complex", parts, [(parts[0].shape, real.dtype.to_complex())], {})[0]


def _parts(x: Tensor) -> list[Tensor]:
    types = [(x.shape, x.dtype.to_real())]
    return [apply(f"stablehlo.{part}", [x], types, {})[0] for part in ("real", "imag")]


def _conjugate(x: Tensor) -> Tensor:
    real, imag = _parts(x)
    return _complex(real, -imag)


def _abs(x: Tensor) -> Any:
    if not x.is_complex():
        return NotImplemented
    return apply("stablehlo.abs", [x], [(x.shape, x.dtype.to_real())], {})[0]


def _arithmetic(name: str, x: Tensor, other: Any, *, alpha: Any = 1) -> Any:
    is_complex = all(isinstance(it, Tensor) and it.is_complex() for it in (x, other))
    if not is_complex or other.dtype != x.dtype or alpha != 1:
        return NotImplemented
    operands = torch.broadcast_tensors(x, other)
    return apply(f"stablehlo.{name}", operands, [(operands[0].shape, x.dtype)], {})[0]


TABLE: dict[Any, Callable[..., Any]] = {
    aten._conj.default: _conjugate,
    aten.abs.default: _abs,
    aten.add.Tensor: functools.partial(_arithmetic, "add"),
    aten.mul.Tensor: functools.partial(_arithmetic, "multiply"),
    aten.complex.default: _complex,
    aten.polar.default: lambda size, angle: _complex(size * angle.cos(), size * angle.sin()),
    aten.view_as_complex.default: lambda x: _complex(x[..., 0], x[..., 1]),
    aten.view_as_real.default: lambda x: torch.stack(_parts(x), -1),
}
