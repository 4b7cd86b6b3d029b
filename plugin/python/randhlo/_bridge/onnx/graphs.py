"""Walks ONNX graphs, and says what is known about the values that a node can see."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

# ONNX's own ops have either name for their domain.
STANDARD_DOMAINS = ("", "ai.onnx")


def subgraphs(node: NodeProto) -> dict[str, GraphProto]:
    return {it.name: it.g for it in node.attribute if it.HasField("g")}


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, and every one within it."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node).values():
            yield from graphs(inner)


def captured(node: NodeProto) -> list[str]:
    """The values from outside that the node's graphs read."""
    return list(dict.fromkeys(name for it in subgraphs(node).values() for name in free_in(it)))


def free_in(graph: GraphProto) -> list[str]:
    """The values that the graph reads but does not define."""
    own = {"", *(it.name for it in (*graph.input, *graph.initializer))}
    own.update(name for node in graph.node for name in node.output)
    read = [name for node in graph.node for name in (*node.input, *captured(node))]
    read += [it.name for it in graph.output]
    return [name for name in dict.fromkeys(read) if name not in own]


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {it.name: helper.get_attribute_value(it) for it in node.attribute}


def values_of(graph: GraphProto) -> dict[str, ValueInfoProto]:
    describe = helper.make_tensor_value_info
    constants = (describe(it.name, it.data_type, it.dims) for it in graph.initializer)
    return {it.name: it for it in (*graph.value_info, *graph.output, *graph.input, *constants)}


def has_rank(value: ValueInfoProto | None) -> bool:
    return value is not None and value.type.tensor_type.HasField("shape")


def shape_of(value: ValueInfoProto) -> list[int | None]:
    """A size that is not static is None."""
    sizes = value.type.tensor_type.shape.dim
    return [it.dim_value if it.HasField("dim_value") else None for it in sizes]


@dataclass(frozen=True)
class Scope:
    """The types and the constants that the nodes of one graph can see."""

    values: dict[str, ValueInfoProto] = field(default_factory=dict)
    constants: dict[str, TensorProto] = field(default_factory=dict)

    def within(self, graph: GraphProto) -> Self:
        own = {it.name for it in graph.input}
        constants = {name: it for name, it in self.constants.items() if name not in own}
        constants |= {it.name: it for it in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and (value := _constant(node)) is not None:
                constants[node.output[0]] = value
            elif node.op_type == "Identity" and node.input[0] in constants:
                constants[node.output[0]] = constants[node.input[0]]
        return type(self)(self.values | values_of(graph), constants)

    def is_typed(self, name: str) -> bool:
        return has_rank(self.values.get(name))

    def element(self, name: str) -> int:
        return self.values[name].type.tensor_type.elem_type

    def shape(self, name: str) -> list[int | None]:
        return shape_of(self.values[name])

    def array(self, name: str) -> NDArray[Any] | None:
        """The value of a constant, or else None."""
        return numpy_helper.to_array(self.constants[name]) if name in self.constants else None

    def number(self, name: str) -> Any:
        """The value of a constant with one element, or else None."""
        tensor = self.constants.get(name)
        if tensor is None or any(size != 1 for size in tensor.dims):
            return None
        return numpy_helper.to_array(tensor).item()


def _constant(node: NodeProto) -> TensorProto | None:
    name, value = next(iter(attributes_of(node).items()), ("", None))
    if element := {"value_int": "int64", "value_float": "float32"}.get(name.removesuffix("s")):
        return numpy_helper.from_array(np.array(value, element))
    return value if name == "value" else None
