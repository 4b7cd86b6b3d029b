"""Compares an exported module with eager PyTorch, on the example inputs."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from randhlo import Error
from randhlo._bridge.errors import error_of
from randhlo.torch._exported import Exported
from randhlo.torch._replay import replay
from randhlo.torch._state import left_as_it_was
from randhlo.torch._step import Step

_SEED = 0
# A result may always be this many units in the last place from eager's, as a share of its norm.
# For 16-bit floats that share is capped.
_ULPS, _MOST = 16, 1 / 32
# How often we measure what rounding does to eager's results, and how much more we allow than that.
_TRIALS, _MARGIN = 3, 4
# A backend may round these otherwise than ATen does, by the order of a sum or by fusing two ops.
_ROUNDING = {
    *("add", "sub", "mul", "div", "sum", "mean", "mm", "bmm", "addmm", "convolution"),
    *("native_batch_norm", "native_group_norm", "native_layer_norm"),
}


def require_same_as_eager(
    exported: Exported, step: Step, inputs: Sequence[Tensor], algorithm: str, eps: float
) -> None:
    """`eps` is the precision of the narrowest float that the model computes in."""
    tensors = [*step.state.values(), *inputs]
    if not all(it.is_cpu for it in tensors):
        raise Error("`check` runs the model on the CPU; move it there, or pass `check=False`")

    def eager(tensors: Sequence[Tensor], mode: Any) -> list[Tensor]:
        with left_as_it_was(step.model), replay(_SEED, algorithm) as draws, mode:
            results = step(tensors, contextlib.nullcontext())
        return [*results, draws.key]

    try:
        expected = eager(tensors, contextlib.nullcontext())
    except (IndexError, RuntimeError, ValueError) as raised:
        if isinstance(raised, Error) or not _raises(exported, inputs):
            raise
        message = f"the model raises on the example inputs, so no result was checked: {raised}"
        warnings.warn(message, stacklevel=3)
        return
    found = exported(*inputs, key=_SEED)
    if [(it.shape, it.dtype) for it in found] != [(it.shape, it.dtype) for it in expected]:
        raise _mismatch("its results have other shapes or types than")
    errors = list(map(_distance, found, expected))
    allowed = [min(_ULPS * eps, _MOST) * _norm(it) if _is_inexact(it) else 0.0 for it in expected]
    gradients = range(1, 1 + len(step.wrt))
    largest = max((_norm(expected[it]) for it in gradients), default=0.0)
    for place in gradients:
        allowed[place] += min(_ULPS * eps, _MOST / 32) * largest

    # Rounding errors grow by a factor that depends on the model, and a gradient may be nothing but
    # such errors. So we measure how far eager's own results move when its inputs, and the values
    # that it computes on the way, move by a few ulps.
    for trial in range(_TRIALS):
        if all(error <= limit for error, limit in zip(errors, allowed, strict=True)):
            return
        with contextlib.suppress(IndexError, RuntimeError, ValueError):
            noise = _Noise(trial)
            moved = eager([noise.added_to(it, eps) for it in tensors], noise)
            distances = (
                _distance(*it, only_finite=True) for it in zip(moved, expected, strict=True)
            )
            allowed = [max(it, _MARGIN * new) for it, new in zip(allowed, distances, strict=True)]
    for name, error, limit, result in zip(
        _names(step, len(found)), errors, allowed, expected, strict=True
    ):
        if error > limit:
            raise _mismatch(
                f"{name}, of norm {_norm(result):.3g}, is {error:.3g} away from that of"
            )


def _raises(exported: Exported, inputs: Sequence[Tensor]) -> bool:
    try:
        exported(*inputs, key=_SEED)
    except (IndexError, RuntimeError, ValueError):
        return True
    return False


def _mismatch(what: str) -> Error:
    return error_of(
        "bug",
        f"the module fails its check: on the example inputs, {what} eager PyTorch under `replay`. "
        "The model may read something that changes from call to call, or act otherwise when it is "
        "traced. If not, the lowering is at fault",
    )


def _names(step: Step, count: int) -> list[str]:
    others = [f"the gradient of `{it}`" for it in step.wrt]
    others += [*(f"the buffer `{it}`" for it in step.buffers), "the key"]
    outputs = [f"output {place}" for place in range(count - len(others))]
    return [*(["the loss"] if step.loss else outputs), *others]


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _norm(tensor: Tensor) -> float:
    """That of the finite elements."""
    wide = tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)
    return float(wide.nan_to_num(0, 0, 0).norm())


def _distance(found: Tensor, expected: Tensor, only_finite: bool = False) -> float:
    """For integers, the root of how many differ. It is infinite if only one side is finite."""
    if not _is_inexact(expected):
        return _norm(found != expected)
    if not only_finite:
        is_same = (found == expected) | (found.isnan() & expected.isnan())
        if not (is_same | (found.isfinite() & expected.isfinite())).all():
            return torch.inf
    wide = torch.promote_types(expected.dtype, torch.float32)
    return _norm(found.to(wide) - expected.to(wide))


class _Noise(TorchDispatchMode):
    """Moves the results of the ops that round. Each trial moves them further."""

    def __init__(self, trial: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._ulps, self._generator = 8 ** (trial + 1), torch.Generator().manual_seed(trial)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = op(*args, **(kwargs or {}))
        if op.overloadpacket.__name__ not in _ROUNDING or op._schema.is_mutable:
            return results
        return pytree.tree_map_only(Tensor, self._rounded_otherwise, results)

    def _rounded_otherwise(self, result: Tensor) -> Tensor:
        if not result.is_floating_point():
            return result
        # A whole number is likely to be exact, and may become an index or a mask.
        moved = self.added_to(result, torch.finfo(result.dtype).eps)
        return result.copy_(result.where(result == result.round(), moved))

    def added_to(self, tensor: Tensor, eps: float) -> Tensor:
        if not _is_inexact(tensor):
            return tensor
        # A 16-bit float moves by no more than one ulp.
        size = min(self._ulps * eps, max(eps, 1e-4))
        # Within `replay`, the draw would otherwise reach our rules.
        with _disable_current_modes():
            noise = torch.rand(
                tensor.shape, generator=self._generator, dtype=tensor.dtype.to_real()
            )
        return tensor + tensor.nan_to_num(0, 0, 0) * ((2 * noise - 1) * size)
