"""ATen's dropouts. Most are composites, which would fall apart into a Bernoulli and arithmetic
before a decomposition saw them, so they are replaced above autograd."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from randhlo._aliases import aliases
from randhlo._bridge.fx.calls import apply
from randhlo._bridge.fx.layouts import laid_out_like
from randhlo._registry import signature
from randhlo.torch._keys import draw

aten = torch.ops.aten


class _Backward(torch.autograd.Function):
    """The gradient scales each element, so it is its own transpose."""

    @staticmethod
    def forward(ctx: Any, dy: Tensor, mask: Tensor, op: str, attributes: dict[str, Any]) -> Tensor:
        ctx.save_for_backward(mask)
        ctx.call = op, attributes
        return apply(op, [dy, mask], [(dy.shape, dy.dtype)], attributes)[0]

    @staticmethod
    def backward(ctx: Any, dy: Tensor, *_: Any) -> Any:
        return _Backward.apply(dy, *ctx.saved_tensors, *ctx.call), None, None, None


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, op: str, attributes: dict[str, Any]) -> Tensor:
        y, mask = _draw(x, op, attributes)
        ctx.save_for_backward(mask)
        ctx.call = signature(op)["derivatives"][0]["op"], attributes
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return _Backward.apply(dy, *ctx.saved_tensors, *ctx.call), None, None


def _draw(x: Tensor, op: str, attributes: dict[str, Any]) -> list[Tensor]:
    shared = attributes.get("broadcast_dims", ())
    decisions = [1 if axis in shared else size for axis, size in enumerate(x.shape)]
    return draw(op, [x], [(x.shape, x.dtype), (decisions, torch.bool)], attributes)


def _translate(name: str, **theirs: Any) -> tuple[str, dict[str, Any]]:
    (alias,) = aliases("ATen")[name]
    return alias.op, alias.translate(theirs, torch.is_tensor)[1]


def _composite(name: str, in_place: bool, input: Tensor, p: float, train: bool) -> Tensor:
    if p == 0 or (not train and 0 <= p <= 1):
        return input
    op, attributes = _translate(name, input=input, p=p, train=train)
    if name.startswith("feature"):
        torch._check(input.ndim >= 2, lambda: f"{name} needs an input with at least 2 dimensions")
        attributes["broadcast_dims"] = list(range(2, input.ndim))
    y = _Forward.apply(input, op, attributes)
    return input.copy_(y) if in_place else laid_out_like(y, input)


def _native(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, ...]:
    results = _draw(input, *_translate("native_dropout", input=input, p=p, train=train))
    return tuple(laid_out_like(result, input) for result in results)


def _native_backward(grad_output: Tensor, mask: Tensor, scale: float) -> Tensor:
    if 0 != scale < 1 or mask.dtype != torch.bool:
        return grad_output * mask * scale
    op, attributes = _translate("native_dropout_backward", grad_output=grad_output, mask=mask)
    attributes["drop_prob"] = 1 - 1 / scale if scale else 1.0
    return apply(op, [grad_output, mask], [(grad_output.shape, grad_output.dtype)], attributes)[0]


COMPOSITES: dict[Any, Callable[..., Any]] = {
    getattr(aten, name + suffix).default: functools.partial(_composite, name, suffix == "_")
    for name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
    for suffix in ("", "_")
}
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.native_dropout.default: _native,
    aten.native_dropout_backward.default: _native_backward,
}
