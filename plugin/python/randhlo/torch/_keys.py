"""Passes one key through a graph's draws, which makes each of them a pure function."""

import operator
from dataclasses import replace

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from randhlo._bridge.errors import unsupported
from randhlo.torch._calls import APPLY, DRAW, Call
from randhlo.torch._lines import line_in

KEY_SHAPE, KEY_DTYPE = (2, 2), torch.int32


def thread_key(graph: fx.Graph, key: fx.Node, algorithm: str) -> fx.Node:
    """Gives the key that the last draw returns."""
    taken: dict[int | None, fx.Node] = {}
    for node in list(graph.nodes):
        if node.target is not DRAW:
            _refuse_other_draw(node)
            continue
        text, operands, sizes = node.args
        call = Call.parse(text)
        is_repeated = call.ticket in taken
        keyed = replace(
            call,
            attributes=call.attributes | {"algorithm": algorithm},
            results=[*call.results, (len(KEY_SHAPE), "int32")],
            ticket=None,
        )
        node.target = APPLY
        node.args = (
            str(keyed),
            [*operands, taken.setdefault(call.ticket, key)],
            [*sizes, *KEY_SHAPE],
        )
        value = key.meta["val"]
        with value.fake_mode:
            value = torch.empty_like(value)
        node.meta["val"] = [*node.meta["val"], value]
        if not is_repeated:
            with graph.inserting_after(node):
                key = graph.call_function(operator.getitem, (node, len(call.results)))
            # Or a checkpointed draw would need every draw before it.
            key.meta = {"val": value, "recompute": CheckpointPolicy.MUST_SAVE}
    return key


def _refuse_other_draw(node: fx.Node) -> None:
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        raise unsupported(f"no rule draws as {node.target} does, at {line_in(node.stack_trace)}")
