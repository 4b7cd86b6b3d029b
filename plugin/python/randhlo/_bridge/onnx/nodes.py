"""A node with what is known about its values, and a way to spell it as other nodes."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from randhlo._bridge.onnx.graphs import Scope, attributes_of, subgraphs

HALVES = {TensorProto.FLOAT16, TensorProto.BFLOAT16}
FLOATS = {*HALVES, TensorProto.FLOAT, TensorProto.DOUBLE}
SIGNED = {TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64}
UNSIGNED = {TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64}


@dataclass(frozen=True)
class Node:
    proto: NodeProto
    scope: Scope

    @property
    def op(self) -> str:
        return self.proto.op_type

    @property
    def attributes(self) -> dict[str, Any]:
        return attributes_of(self.proto)

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def input(self, place: int) -> str:
        """The name is empty if the node leaves this input out."""
        return self.proto.input[place] if place < len(self.proto.input) else ""

    @property
    def tensors(self) -> list[str]:
        """The inputs and the outputs that are not left out."""
        return [name for name in (*self.proto.input, *self.proto.output) if name]

    @property
    def is_typed(self) -> bool:
        return all(map(self.scope.is_typed, self.tensors))

    @property
    def is_dynamic(self) -> bool:
        return any(None in self.scope.shape(it) for it in self.tensors if self.scope.is_typed(it))

    @property
    def element(self) -> int:
        """The element type of the first input."""
        return self.scope.element(self.input(0))

    @property
    def shape(self) -> list[int | None]:
        """The shape of the first input."""
        return self.scope.shape(self.input(0))


def nodes_of(graph: GraphProto, outer: Scope) -> Iterator[Node]:
    """Every node, those of inner graphs included."""
    scope = outer.within(graph)
    for proto in graph.node:
        yield Node(proto, scope)
        for inner in subgraphs(proto).values():
            yield from nodes_of(inner, scope)


def respell(
    graph: GraphProto, outer: Scope, spelling: Callable[[Node], list[NodeProto] | None]
) -> bool:
    """Replaces each node that has another spelling, and returns whether any had one."""
    scope, nodes, changed = outer.within(graph), list[NodeProto](), False
    for proto in graph.node:
        for inner in subgraphs(proto).values():
            changed |= respell(inner, scope, spelling)
        steps = spelling(Node(proto, scope))
        nodes += [proto] if steps is None else steps
        changed |= steps is not None
    if changed:
        del graph.node[:]
        graph.node.extend(nodes)
    return changed


class Steps(list[NodeProto]):
    """The nodes that stand for one. They keep its name, so that an error points to it."""

    def __init__(self, node: Node) -> None:
        self._node = node
        stem = next(filter(None, node.proto.output))
        names = (f"{stem}, step {count}" for count in itertools.count())
        self._names = (name for name in names if name not in node.scope.values)

    def name(self) -> str:
        """A name that no other value has."""
        return next(self._names)

    def node(self, op: str, inputs: list[str], outputs: list[str], **attributes: Any) -> None:
        self.append(helper.make_node(op, inputs, outputs, self._node.proto.name, **attributes))

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.node(op, list(inputs), [name := self.name()], **attributes)
        return name

    def array(self, values: NDArray[Any]) -> str:
        return self.add("Constant", value=numpy_helper.from_array(values))

    def number(self, element: int, value: float) -> str:
        return self.array(np.array(value, helper.tensor_dtype_to_np_dtype(element)))

    def integers(self, *values: int) -> str:
        return self.array(np.array(values, np.int64))

    def giving(self, *results: str) -> list[NodeProto]:
        """Ends the steps. `results` become the node's outputs."""
        for result, output in zip(results, self._node.proto.output, strict=False):
            if output:
                self.node("Identity", [result], [output])
        return self
