"""Keeps a traced step a function of its arguments, and the user's model as it was."""

import contextlib
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from torch import Size, Tensor, fx, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from randhlo._bridge.errors import unsupported
from randhlo.torch._lines import current_line, line_in


def is_size(it: Any) -> bool:
    """A pytree turns a `Size` into a tuple, which `Tensor.new` takes for values, not sizes."""
    return isinstance(it, Size)


class StandIns(TorchFunctionMode):
    """A list or a closure may hold a parameter too. This puts the traced one in its place."""

    def __init__(self, own: Mapping[str, Tensor], traced: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._traced = {id(tensor): traced[name] for name, tensor in own.items()}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func == Tensor.data.__set__:  # type: ignore[attr-defined]
            raise unsupported(
                f"the model assigns to `.data` at {current_line()}, which a trace cannot see; "
                "assign to the buffer itself"
            )
        args, kwargs = pytree.tree_map(
            lambda it: self._traced.get(id(it), it), (args, kwargs or {}), is_leaf=is_size
        )
        return func(*args, **kwargs)


def require_no_frozen_state(traced: fx.GraphModule, state: Mapping[str, Tensor]) -> None:
    """`StandIns` misses a view that was made earlier, and what a checkpoint runs again."""
    names = {it.untyped_storage(): name for name, it in state.items()}
    for node in traced.graph.find_nodes(op="get_attr"):
        constant = getattr(traced, str(node.target))
        if isinstance(constant, Tensor) and (name := names.get(constant.untyped_storage())):
            line = line_in(next(iter(node.users), node).stack_trace)
            raise unsupported(
                f"the model reaches `{name}` by another reference at {line}, where it would "
                "become a constant; read it from its module there"
            )


@contextlib.contextmanager
def left_as_it_was(model: nn.Module) -> Iterator[None]:
    """Else a module that caches a tensor would keep the fake one of the trace."""
    attributes = [(it, dict(vars(it))) for it in model.modules()]
    gradients = [(it, it.grad) for it in model.parameters()]
    model.zero_grad()
    try:
        yield
    finally:
        for module, saved in attributes:
            vars(module).clear()
            vars(module).update(saved)
        for parameter, gradient in gradients:
            parameter.grad = gradient


@contextlib.contextmanager
def no_draws_on_the_host() -> Iterator[None]:
    def states() -> dict[str, Any]:
        _, words, *place = np.random.get_state()
        return {"random": random.getstate(), "numpy.random": (bytes(words), place)}

    before = states()
    yield
    for name, state in states().items():
        if state != before[name]:
            raise unsupported(
                f"the model draws from `{name}`, and that draw would become a constant; "
                "draw with torch instead"
            )
