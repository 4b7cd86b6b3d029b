"""Eager PyTorch with the draws of the exported module."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

from randhlo._bridge import pipeline
from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.lines import current_line
from randhlo.torch import _branches, _dropout
from randhlo.torch._keys import Draws, as_key, current_draws, drawing
from randhlo.torch._tracing import checked_one_hot, random_decompositions

aten = torch.ops.aten


@contextlib.contextmanager
def replay(key: Any, algorithm: str = "three_fry") -> Iterator[Draws]:
    """Within this, each random op of eager PyTorch draws what it draws in an exported module that
    is given `key`: a `2x2xi32` array, or an integer seed. The result's `key` is the next key.

    A backward pass through a checkpoint draws again, so it belongs within the block too.
    """
    pipeline.check_options("xla-cpu", algorithm)
    draws = Draws(as_key(key), algorithm)
    with drawing(draws), _COMPOSITES, _branches.replaced_by(_branches.one_branch), _Samplers():  # type: ignore[no-untyped-call]
        yield draws


class _Samplers(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Without autograd, as in inference mode, a composite op reaches us whole.
        if rule := _RULES.get(op):
            return rule(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded not in op.tags or op in _NEVER_DRAWING:
            return op(*args, **kwargs)
        with self:
            results = op.decompose(*args, **kwargs)
        if results is NotImplemented:
            raise unsupported(f"no rule draws as {op} does, at {current_line()}")
        return results


_RULES = random_decompositions() | _dropout.COMPOSITES
# ATen picks this kernel for attention only if there is no dropout.
_NEVER_DRAWING = (aten._scaled_dot_product_flash_attention_for_cpu.default,)


class _Composites:
    """Dropout falls apart into a Bernoulli before a dispatch mode sees it, and attention calls it
    from C++. Only a kernel can catch it. Kernels are global, so all replays share these."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._library: Any = None

    def __enter__(self) -> None:
        kernels = _dropout.COMPOSITES | {aten.one_hot.default: checked_one_hot}
        with self._lock, warnings.catch_warnings(action="ignore"):
            self._users += 1
            if self._users == 1:
                self._library = torch.library.Library("aten", "IMPL")
                for op, ours in kernels.items():
                    self._library.impl(op, functools.partial(_kernel, op, ours), "AutogradCPU")

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._library._destroy()


def _kernel(op: Any, ours: Callable[..., Any], *args: Any) -> Any:
    """A thread that does not replay keeps ATen's own."""
    if current_draws():
        return ours(*args)
    return op._op_dk(DispatchKey.CompositeImplicitAutograd, *args)


_COMPOSITES = _Composites()
