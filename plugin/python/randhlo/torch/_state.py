"""Keeps a traced step a function of its arguments, and the user's model as it was."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from torch import Size, Tensor, fx, nn
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.calls import named_arguments
from randhlo._bridge.fx.lines import current_line, line_in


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


def require_no_lost_write(traced: fx.GraphModule, parameters: Iterable[str]) -> None:
    """Only the buffers are returned. The parameters are the first placeholders."""
    names = dict(zip(traced.graph.find_nodes(op="placeholder"), parameters, strict=False))
    for node in traced.graph.nodes:
        for base in written_by(node):
            if base in names:
                raise changed_parameter(names[base])
            if base.op == "get_attr":
                raise unsupported(
                    f"the model writes to a tensor that is no buffer at {line_in(node.stack_trace)}; "
                    "register it with `register_buffer`"
                )


def changed_parameter(name: str) -> Exception:
    return unsupported(f"the model changes its parameter `{name}`; only a buffer may change")


def written_by(node: fx.Node) -> list[fx.Node]:
    """The tensors that `node` writes to, itself or through a view."""
    if not isinstance(node.target, OpOverload):
        return []
    declared = node.target._schema.arguments
    given = named_arguments(node.target, node.args, node.kwargs)
    written = pytree.tree_leaves([given.get(it.name) for it in declared if it.is_write])
    return [_base(it) for it in written if isinstance(it, fx.Node)]


def _base(node: fx.Node) -> fx.Node:
    """The tensor that `node` is a view of."""
    is_view = node.target is operator.getitem or getattr(node.target, "is_view", False)
    return _base(node.all_input_nodes[0]) if is_view else node


@contextlib.contextmanager
def left_as_it_was(model: nn.Module) -> Iterator[None]:
    """Else a module that caches a tensor would keep the fake one of the trace."""
    attributes = [(it, dict(vars(it))) for it in model.modules()]
    gradients = [(it, it.grad) for it in model.parameters()]
    # A trace really writes to a tensor that is neither a parameter nor a buffer.
    plain = [it for _, saved in attributes for it in saved.values() if type(it) is Tensor]
    values = [(it, it._version, it.detach().clone()) for it in plain if not it.is_inference()]
    model.zero_grad()
    try:
        yield
    finally:
        for module, saved in attributes:
            vars(module).clear()
            vars(module).update(saved)
        for parameter, gradient in gradients:
            parameter.grad = gradient
        for tensor, version, value in values:
            if tensor._version != version:
                tensor.detach().copy_(value)
