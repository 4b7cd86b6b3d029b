"""What is known about the values that a graph can see."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from randhlo.onnx._model import subgraphs, values_of


@dataclass(frozen=True)
class Scope:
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

    def number(self, name: str) -> Any:
        """The value of a constant with one element, or else None."""
        tensor = self.constants.get(name)
        if tensor is None or any(size != 1 for size in tensor.dims):
            return None
        return numpy_helper.to_array(tensor).item()


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {it.name: onnx.helper.get_attribute_value(it) for it in node.attribute}


def _constant(node: NodeProto) -> TensorProto | None:
    ((name, value),) = attributes_of(node).items()
    if element := {"value_int": "int64", "value_float": "float32"}.get(name.removesuffix("s")):
        return numpy_helper.from_array(np.array(value, element))
    return value if name == "value" else None


def captured(node: NodeProto) -> list[str]:
    """The values from outside that the node's graphs read."""
    return list(dict.fromkeys(name for graph in subgraphs(node).values() for name in _free(graph)))


def _free(graph: GraphProto) -> Iterator[str]:
    own = {"", *(it.name for it in (*graph.input, *graph.initializer))}
    own.update(name for node in graph.node for name in node.output)
    read = [name for node in graph.node for name in (*node.input, *captured(node))]
    return (name for name in (*read, *(it.name for it in graph.output)) if name not in own)
