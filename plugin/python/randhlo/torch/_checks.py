"""The conditions under which eager PyTorch raises for a tensor's values.

StableHLO cannot raise: it clamps an index, and an integer divided by zero is some integer. So a
traced graph asserts each condition, and the module computes whether all of them held.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from randhlo._bridge.fx.calls import named_arguments

aten = torch.ops.aten

ASSERTIONS = (aten._assert_async.default, aten._assert_async.msg)

# Is false while we trace a branch that the step does not take.
_is_taken: ContextVar[Tensor | None] = ContextVar("is_taken", default=None)


def require(holds: Tensor, message: str) -> None:
    """Makes the step fail unless every element of `holds` is true."""
    is_taken = _is_taken.get()
    torch._assert_async(holds.all() if is_taken is None else holds.all() | ~is_taken, message)


@contextlib.contextmanager
def only_if(is_taken: Tensor) -> Iterator[None]:
    """Within this, a requirement counts only if `is_taken` is true."""
    outer = _is_taken.get()
    token = _is_taken.set(is_taken if outer is None else outer & is_taken)
    try:
        yield
    finally:
        _is_taken.reset(token)


class Checks(TorchDispatchMode):
    """Adds to each op the assertions that its eager kernel makes."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in ASSERTIONS:
            return require(args[0].bool(), args[1] if args[1:] else "an assertion failed")
        name = op.overloadpacket.__name__.removesuffix("_")
        if op.namespace != "aten" or name not in _CONDITIONS:
            return op(*args, **kwargs)
        condition, message = _CONDITIONS[name]
        flags = list(condition(named_arguments(op, args, kwargs)))
        # The op comes first, so that an eager run of the graph raises PyTorch's own error.
        results = op(*args, **kwargs)
        for holds in flags:
            require(holds, f"{name}: {message}")
        return results


_Arguments: TypeAlias = dict[str, Any]
_Condition: TypeAlias = Callable[[_Arguments], Iterator[Tensor]]


def _within(index: Tensor, start: Any, end: Any) -> Tensor:
    return (index.long() >= start) & (index.long() < end)


def _along_dim(counts_from_end: bool) -> _Condition:
    def condition(given: _Arguments) -> Iterator[Tensor]:
        size = given["self"].shape[given["dim"]] if given["self"].ndim else 1
        yield _within(given["index"], -size if counts_from_end else 0, size)

    return condition


def _indices(given: _Arguments) -> Iterator[Tensor]:
    sizes = iter(given["self"].shape)
    for index in given["indices"]:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        covered = [next(sizes) for _ in range(index.ndim if is_mask else 1)]
        if index is not None and not is_mask:
            yield _within(index, -covered[0], covered[0])


def _flat_index(given: _Arguments) -> Iterator[Tensor]:
    yield _within(given["index"], -given["self"].numel(), given["self"].numel())


def _rows(given: _Arguments) -> Iterator[Tensor]:
    yield _within(given["indices"], 0, given["weight"].shape[0])


def _labels(given: _Arguments) -> Iterator[Tensor]:
    scores, labels = given["self"], given["target"]
    is_class = _within(labels, 0, scores.shape[min(1, scores.ndim - 1)] if scores.ndim else 1)
    yield (
        is_class | (labels.long() == given["ignore_index"]) if "ignore_index" in given else is_class
    )


def _label_sets(given: _Arguments) -> Iterator[Tensor]:
    yield _within(given["target"], -1, given["self"].shape[-1] if given["self"].ndim else 1)


def _pooled_places(given: _Arguments) -> Iterator[Tensor]:
    yield _within(given["indices"], 0, torch.Size(given["output_size"]).numel())


def _probabilities(given: _Arguments) -> Iterator[Tensor]:
    for it in (given["self"], given["target"]):
        yield (it >= 0) & (it <= 1)


def _divisor(given: _Arguments) -> Iterator[Tensor]:
    dtype = torch.result_type(given["self"], given["other"])
    is_whole = not (dtype.is_floating_point or dtype.is_complex)
    if not is_whole or given.get("rounding_mode", "floor") is None:
        return
    divisor = given["other"]
    if isinstance(divisor, Tensor):
        yield divisor.to(dtype) != 0
    elif not isinstance(divisor, int) or divisor % 2 ** (8 * dtype.itemsize) == 0:
        yield torch.scalar_tensor(divisor, dtype=torch.int64).to(dtype) != 0


def _rounded_divisor(given: _Arguments) -> Iterator[Tensor]:
    return _divisor({"rounding_mode": None} | given)


_OUT_OF_RANGE = "an index is out of range"
_CONDITIONS: dict[str, tuple[_Condition, str]] = {
    name: (condition, message)
    for names, condition, message in [
        ("gather index_add index_copy index_select", _along_dim(False), _OUT_OF_RANGE),
        ("index_reduce scatter scatter_add scatter_reduce", _along_dim(False), _OUT_OF_RANGE),
        ("index_fill", _along_dim(True), _OUT_OF_RANGE),
        ("index index_put _index_put_impl", _indices, _OUT_OF_RANGE),
        ("take put", _flat_index, _OUT_OF_RANGE),
        ("embedding", _rows, _OUT_OF_RANGE),
        ("max_unpool2d max_unpool3d", _pooled_places, _OUT_OF_RANGE),
        ("nll_loss_forward nll_loss2d_forward multi_margin_loss", _labels, "a label is no class"),
        ("multilabel_margin_loss_forward", _label_sets, "a label is no class"),
        ("binary_cross_entropy", _probabilities, "a probability lies outside [0, 1]"),
        ("floor_divide fmod remainder", _divisor, "an integer is divided by zero"),
        ("div", _rounded_divisor, "an integer is divided by zero"),
    ]
    for name in names.split()
}
