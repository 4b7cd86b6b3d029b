"""A model's forward pass, or its whole training step, as a function of tensors."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._functorch._aot_autograd.logging_utils import setup_stacktrace_preservation_hooks
from torch._subclasses.fake_tensor import is_fake
from torch.fx import traceback as fx_traceback
from torch.utils import _pytree as pytree

from randhlo import Error
from randhlo._bridge.errors import unsupported
from randhlo.torch._state import StandIns, changed_parameter, is_size


class Step:
    """`inputs` are the model's `args` and `kwargs`. The step takes the state, and then tensors in
    place of those among `inputs`."""

    def __init__(
        self,
        model: nn.Module,
        inputs: Any,
        loss: Callable[[Any], Tensor] | None,
        wrt: Iterable[str] | None,
    ) -> None:
        self.model, self.loss = model, loss
        self.leaves, self.structure = pytree.tree_flatten(inputs, is_leaf=is_size)
        self.parameters, self.buffers = dict(model.named_parameters()), dict(model.named_buffers())
        self.state = {name: it.detach() for name, it in (self.parameters | self.buffers).items()}
        if wrt is None:
            self.wrt = list(self.parameters) if loss else []
            self._trained = {it for it in self.wrt if self.parameters[it].requires_grad}
        elif loss is None:
            raise Error("`wrt` chooses among the gradients, so it needs a `loss`")
        else:
            self.wrt = _parameter_names(model, wrt)
            self._trained = set(self.wrt)

    def __call__(
        self, tensors: Sequence[Tensor], forward: contextlib.AbstractContextManager[Any]
    ) -> list[Tensor]:
        """The results of `@main`, without the key. The forward pass runs within `forward`."""
        given = iter(tensors)
        parameters = {
            name: next(given).detach().requires_grad_(name in self._trained)
            for name in self.parameters
        }
        # The model may write to its buffers and to its inputs.
        state = parameters | {name: next(given).clone() for name in self.buffers}
        leaves = [next(given).clone() if isinstance(it, Tensor) else it for it in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)

        # The state stays in place through the backward pass, where a checkpoint runs layers again.
        with (
            torch.nn.utils.stateless._reparametrize_module(self.model, state, tie_weights=True),
            torch.enable_grad(),
        ):
            with StandIns(self.parameters | self.buffers, state), forward:
                outputs = self.model(*args, **kwargs)
                value = self.loss(outputs) if self.loss else None
            if self.loss:
                results = _with_gradients(value, [parameters[it] for it in self.wrt])
            else:
                results = _tensors_in(outputs)
        for name, parameter in parameters.items():
            if state[name] is not parameter:
                raise changed_parameter(name)
        return [result.detach() for result in (*results, *(state[it] for it in self.buffers))]


def _parameter_names(model: nn.Module, wrt: Iterable[str]) -> list[str]:
    """A tied parameter may be given by any of its names. The result has its name in the state."""
    wrt = [wrt] if isinstance(wrt, str) else wrt
    own = {id(it): name for name, it in model.named_parameters()}
    known = dict(model.named_parameters(remove_duplicate=False))
    names = []
    for name in wrt:
        if not isinstance(name, str):
            raise TypeError(f"`wrt` must hold names of parameters, got a {type(name).__name__}")
        if name not in known:
            raise Error(f"`wrt` names `{name}`, which is no parameter of the model")
        if not (known[name].is_floating_point() or known[name].is_complex()):
            raise Error(f"`wrt` names `{name}`, but a {known[name].dtype} has no gradient")
        names.append(own[id(known[name])])
    # A set has no order of its own.
    is_unordered = isinstance(wrt, set | frozenset)
    return [it for it in own.values() if it in names] if is_unordered else names


def _with_gradients(loss: Any, parameters: list[Tensor]) -> list[Tensor]:
    if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.is_floating_point()):
        got = f"{loss.dtype}{list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise Error(f"`loss` must return a tensor with one float, got {got}")
    if loss.requires_grad:
        if loss.grad_fn and fx_traceback.has_preserved_node_meta():
            setup_stacktrace_preservation_hooks([loss.grad_fn])
        # A reentrant checkpoint refuses `autograd.grad`, so we call `backward`.
        with torch._C._DisableAutocast():
            loss.backward()
    elif is_fake(loss) and any(parameter.requires_grad for parameter in parameters):
        # In an eager run this may only mean that a branch was not taken.
        raise Error("the loss does not depend on any parameter that requires a gradient")
    return [loss, *(torch.zeros_like(it) if it.grad is None else it.grad for it in parameters)]


def _tensors_in(outputs: Any) -> list[Tensor]:
    leaves = [leaf for leaf in pytree.tree_leaves(outputs) if leaf is not None]
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise unsupported(f"the model returns a {type(leaf).__name__}, which is no tensor")
    return leaves
