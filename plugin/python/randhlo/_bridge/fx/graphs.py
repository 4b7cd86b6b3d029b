"""Cuts an FX graph into parts."""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from torch import fx, nn


@dataclass(frozen=True)
class Part:
    """Some nodes of a graph as a function, which takes `inputs` and returns a list of `outputs`."""

    module: fx.GraphModule
    inputs: list[fx.Node]
    outputs: list[fx.Node]


def part_of(nodes: Sequence[fx.Node]) -> Part:
    inside, graph = set(nodes), fx.Graph()
    read = dict.fromkeys(source for node in nodes for source in node.all_input_nodes)
    inputs = [it for it in read if it not in inside]
    copies = {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = dict(node.meta)
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    outputs = [node for node in nodes if any(user not in inside for user in node.users)]
    graph.output([copies[it] for it in outputs])
    return Part(fx.GraphModule({}, graph), inputs, outputs)


def producer(node: fx.Node) -> fx.Node:
    """The op whose result `node` is. An op with several results has a `getitem` for each."""
    source = node.args[0] if node.target is operator.getitem else None
    if isinstance(source, fx.Node) and source.op != "placeholder":
        values = source.meta.get("val", source.meta.get("example_value"))
        return source if isinstance(values, tuple | list) else node
    return node


def calls(graph: fx.Graph) -> list[fx.Node]:
    return [it for it in graph.nodes if it.op.startswith("call") and producer(it) is it]


def grouped(graph: fx.Graph, label: Callable[[fx.Node], Hashable]) -> dict[Hashable, list[fx.Node]]:
    """The graph's calls by their label, each with the `getitem`s of its results."""
    groups: dict[Hashable, list[fx.Node]] = {}
    for node in calls(graph):
        results = (it for it in node.users if producer(it) is node)
        groups.setdefault(label(node), []).extend([node, *results])
    return groups


def with_runs_replaced(
    module: fx.GraphModule,
    is_chosen: Callable[[fx.Node], bool],
    replacement: Callable[[fx.GraphModule], nn.Module],
) -> fx.GraphModule:
    """Replaces each unbroken run of chosen calls."""
    labels, others = dict[fx.Node, int | None](), 0
    for node in calls(module.graph):
        labels[node] = others if is_chosen(node) else None
        others += labels[node] is None
    return with_groups_replaced(module, labels.__getitem__, replacement)


def with_groups_replaced(
    module: fx.GraphModule,
    label: Callable[[fx.Node], Hashable],
    replacement: Callable[[fx.GraphModule], nn.Module],
) -> fx.GraphModule:
    """Replaces the calls of each label, which must be neighbours. Those of the label None stay."""
    groups = [nodes for name, nodes in grouped(module.graph, label).items() if name is not None]
    inside = {node for nodes in groups for node in nodes}
    # A replacement stands where the last call of its group stood.
    ends = {producer(nodes[-1]): nodes for nodes in groups}
    graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    for node in module.graph.nodes:
        if node in ends:
            part, name = part_of(ends[node]), f"part_to_{node.name}"
            module.add_module(name, replacement(part.module))
            results = graph.call_module(name, tuple(copies[it] for it in part.inputs))
            for place, output in enumerate(part.outputs):
                copies[output] = graph.call_function(operator.getitem, (results, place))
        elif node not in inside:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    return fx.GraphModule(module, graph)
