"""The state of PyTorch in which a model's random ops are traced as our rules."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch._C import DispatchKey
from torch._decomp import decompositions
from torch._dispatch.python import enable_python_dispatcher
from torch.nn.attention import SDPBackend, sdpa_kernel

from randhlo._bridge.repairs.aten.arithmetic import fractional_arange
from randhlo.torch import _dropout, _samplers
from randhlo.torch._checks import require
from randhlo.torch._keys import Draws, drawing

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default
_ONE_HOT = torch.ops.aten.one_hot.default
_RECURRENT_LAYERS = decompositions._rnn_helper


def random_decompositions() -> dict[Any, Callable[..., Any]]:
    return _samplers.decompositions() | _dropout.DECOMPOSITIONS


def first_decompositions() -> dict[Any, Callable[..., Any]]:
    """What the trace of the model itself must replace. The other repairs wait for the lowering."""
    ranges = torch.ops.aten.arange
    fractions = dict.fromkeys((ranges.default, ranges.start, ranges.start_step), fractional_arange)
    return random_decompositions() | fractions


@contextlib.contextmanager
def tracing(draws: Draws | None) -> Iterator[None]:
    composites = _dropout.COMPOSITES | {_ATTENTION: _plain_attention, _ONE_HOT: checked_one_hot}
    with contextlib.ExitStack() as stack:
        stack.enter_context(drawing(draws))
        for op, composite in composites.items():
            stack.enter_context(_replaced(op, composite))
        stack.enter_context(mock.patch.object(decompositions, "_rnn_helper", _recurrent_layers))
        stack.enter_context(enable_python_dispatcher())
        yield


def _plain_attention(*args: Any, **kwargs: Any) -> Any:
    """The fused kernels hide their dropout, whichever of them the model asks for."""
    with sdpa_kernel(SDPBackend.MATH):
        return _ATTENTION._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def checked_one_hot(labels: torch.Tensor, num_classes: int = -1) -> torch.Tensor:
    """ATen skips its checks under a dispatch mode."""
    is_class = labels >= 0 if num_classes == -1 else (labels >= 0) & (labels < num_classes)
    require(is_class, "one_hot: a label is no class")
    return _ONE_HOT._op_dk(DispatchKey.CompositeImplicitAutograd, labels, num_classes)


def _recurrent_layers(*arguments: Any) -> tuple[torch.Tensor, list[Any]]:
    """PyTorch's decomposition of RNN, GRU and LSTM loses the dropout between their layers."""
    x, hidden, weights, has_biases, count, p, train, is_two_way, batch_first, layer = arguments
    x, finals, ways = x.transpose(0, 1) if batch_first else x, [], 1 + is_two_way
    for place in range(count):
        if place:
            x = torch.dropout(x, p, train)
        own = hidden[place * ways :], weights[place * ways :]
        x, final = _RECURRENT_LAYERS(x, *own, has_biases, 1, 0.0, train, is_two_way, False, layer)  # type: ignore[no-untyped-call]
        finals += final
    return x.transpose(0, 1) if batch_first else x, finals


@contextlib.contextmanager
def _replaced(op: Any, composite: Callable[..., Any]) -> Iterator[None]:
    """Only the Python dispatcher reads these kernels, so eager code in other threads is spared."""
    original = dict(op.py_kernels)
    op.py_kernels.pop(DispatchKey.Autograd, None)
    op.py_kernels[DispatchKey.CompositeImplicitAutograd] = composite
    op._dispatch_cache.clear()
    try:
        yield
    finally:
        op.py_kernels.clear()
        op.py_kernels.update(original)
        op._dispatch_cache.clear()
