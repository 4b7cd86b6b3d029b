"""`torch.cond` in `export` and `replay`.

PyTorch's own differentiates a branch by running it again, and a dropout would then draw another
mask. Ours runs each branch once, as ordinary code.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._higher_order_ops import utils
from torch._higher_order_ops.cond import cond_op
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils import _pytree as pytree

from randhlo import Error
from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.lines import current_line
from randhlo.torch._checks import only_if
from randhlo.torch._keys import current_draws
from randhlo.torch._sizes import as_tensor
from randhlo.torch._state import written_by

Branch = Callable[..., Any]


@contextlib.contextmanager
def replaced_by(cond: Callable[..., Any]) -> Iterator[None]:
    """Reaches a `cond` that was imported earlier too, and the operator in a saved program."""
    theirs: Any = utils._hop_compile_and_call

    def without_dynamo(function: Any, args: Any, kwargs: Any = None) -> Any:
        if function.__name__ == "_cond_op_wrapper":
            return cond(*args)
        if cond is both_branches:
            raise unsupported(
                f"the loop at {current_line()} cannot be exported; unroll it in Python"
            )
        return theirs(function, args, kwargs)

    with (
        mock.patch.object(utils, "_hop_compile_and_call", without_dynamo),
        mock.patch.object(type(cond_op), "__call__", lambda _, *args: cond(*args)),
    ):
        yield


def one_branch(pred: Any, true_fn: Branch, false_fn: Branch, operands: Sequence[Any]) -> Any:
    return true_fn(*operands) if pred else false_fn(*operands)


def both_branches(pred: Any, true_fn: Branch, false_fn: Branch, operands: Sequence[Any]) -> Any:
    """Traces both, and selects the results, the gradients and the key of the one that is taken."""
    draws = current_draws()
    assert draws, "an export has a key"
    flag = (pred if isinstance(pred, Tensor) else as_tensor(pred)).reshape(()).bool()
    key = draws.key
    first, structure = pytree.tree_flatten(_branch(flag, true_fn, operands))
    first_key, draws.key = draws.key, key
    second, other_structure = pytree.tree_flatten(_branch(~flag, false_fn, operands))
    if first_key is not draws.key:
        draws.key = torch.where(flag, first_key, draws.key)
    if structure != other_structure or not all(map(_are_alike, first, second)):
        raise Error(
            f"the branches at {current_line()} must give tensors of the same shapes and types"
        )
    pairs = zip(first, second, strict=True)
    chosen = [torch.where(flag, a, b) if isinstance(a, Tensor) else a for a, b in pairs]
    return pytree.tree_unflatten(chosen, structure)


def _are_alike(left: Any, right: Any) -> bool:
    if isinstance(left, Tensor) and isinstance(right, Tensor):
        return (left.shape, left.dtype) == (right.shape, right.dtype)
    return not isinstance(left, Tensor) and not isinstance(right, Tensor) and left == right


def _branch(is_taken: Tensor, function: Branch, operands: Sequence[Any]) -> Any:
    proxies = get_proxy_mode()
    assert proxies, "an export is traced"
    graph = proxies.tracer.graph
    earlier, first_number = set(graph.nodes), torch._C._autograd._get_sequence_nr()
    with only_if(is_taken):
        results = function(*operands)
    for node in graph.nodes:
        if node not in earlier and earlier.intersection(written_by(node)):
            raise unsupported(f"a branch at {current_line()} writes to a tensor from outside it")
    _gate_gradients(is_taken, results, range(first_number, torch._C._autograd._get_sequence_nr()))
    return results


def _gate_gradients(is_taken: Tensor, results: Any, own: range) -> None:
    """A branch that is not taken gets a gradient of zero, but zero times an infinite slope is NaN.
    So each gradient is selected again where it leaves the branch. `own` numbers the branch's nodes.
    """

    def is_own(node: Any) -> bool:
        return node is not None and node._sequence_nr() in own

    def gate(node: Any) -> None:
        leaves = [not is_own(source) for source, _ in node.next_functions]
        node.register_hook(
            lambda gradients, _: tuple(
                it.where(is_taken, 0) if is_leaving and it is not None else it
                for it, is_leaving in zip(gradients, leaves, strict=True)
            )
        )

    waiting = [it.grad_fn for it in pytree.tree_leaves(results) if isinstance(it, Tensor)]
    seen = set()
    while waiting:
        node: Any = waiting.pop()
        if is_own(node) and node not in seen:
            seen.add(node)
            gate(node)
            waiting += (source for source, _ in node.next_functions)
