"""Control flow and nested regions in a graph of Dynamo's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator
from torch.utils import _pytree as pytree

from randhlo._bridge.fx.graphs import with_runs_replaced
from randhlo.torch._branches import one_branch

# AOTAutograd inlines these by itself.
_INLINED = {
    "autograd_function_apply",
    "dynamo_bypassing_wrapper",
    "hints_wrapper",
    "tag_activation_checkpoint",
    "wrap",
    "wrap_with_autocast",
    "wrap_with_set_grad_enabled",
}


def _operators(module: fx.GraphModule) -> list[tuple[fx.GraphModule, fx.Node]]:
    """Each call of an operator that takes a graph, at any depth, with the module that holds it."""
    return [
        (owner, node)
        for owner in module.modules()
        if isinstance(owner, fx.GraphModule)
        for node in owner.graph.nodes
        if isinstance(node.target, HigherOrderOperator) and _takes_graph(node)
    ]


def inline_nested_regions(module: fx.GraphModule) -> None:
    """A nested region is traced once for all its calls, which would then share their draws."""
    for owner, node in _operators(module):
        if node.target is torch.ops.higher_order.invoke_subgraph:
            region, _, *operands = node.args
            node.target, node.args = _call, (region, *operands)
            owner.recompile()


def _call(region: fx.GraphModule, *operands: Any) -> Any:
    return fx.Interpreter(region).run(*operands)


def has_control_flow(module: fx.GraphModule) -> bool:
    return any(node.target.__name__ not in _INLINED for _, node in _operators(module))  # type: ignore[union-attr]


def with_eager_control_flow(module: fx.GraphModule, backend: Any) -> Callable[..., Any]:
    """Python runs the control flow, and `backend` compiles what lies between and the branches.

    PyTorch's `cond` differentiates a branch by running it again, with other draws. An `if` does not.
    """

    def compiled(part: fx.GraphModule) -> Any:
        return torch.compile(part, backend=backend)

    for node in module.graph.find_nodes(op="call_function", target=torch.ops.higher_order.cond):
        node.target = one_branch
        for branch in node.args[1:3]:
            setattr(module, branch.target, compiled(getattr(module, branch.target)))
    return with_runs_replaced(module, _is_plain, compiled).forward


def _is_plain(node: fx.Node) -> bool:
    """A call that gives no tensor may switch a mode such as autocast, and must stay outside."""
    results = pytree.tree_leaves(node.meta.get("example_value"))
    gives_tensor = any(isinstance(it, torch.Tensor) for it in results)
    return gives_tensor and node.op != "call_module" and not _takes_graph(node)


def _takes_graph(node: fx.Node) -> bool:
    return any(it.op == "get_attr" for it in node.all_input_nodes)
