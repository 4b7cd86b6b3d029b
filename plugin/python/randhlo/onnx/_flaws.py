"""The nodes on which torch-mlir gives wrong values or crashes. The common ones are respelled, and
the others refused."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, helper

from randhlo._bridge.errors import cannot_lower
from randhlo.onnx._model import origin_of, subgraphs
from randhlo.onnx._scope import Scope, attributes_of

_FLOATS = {TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE}
_BYTES = {TensorProto.INT8, TensorProto.UINT8}


@dataclass(frozen=True)
class _Node:
    proto: NodeProto
    scope: Scope

    def get(self, attribute: str, default: Any = None) -> Any:
        return attributes_of(self.proto).get(attribute, default)

    @property
    def x(self) -> Any:
        """The type of the first input."""
        return self.scope.values[self.proto.input[0]].type.tensor_type

    @property
    def y(self) -> Any:
        """The type of the first output."""
        return self.scope.values[self.proto.output[0]].type.tensor_type

    @property
    def rank(self) -> int:
        return len(self.x.shape.dim)

    @property
    def is_dilated(self) -> bool:
        return any(it != 1 for it in self.get("dilations", []))


_REFUSED: list[tuple[str, str, Callable[[_Node], Any]]] = [
    ("AveragePool GlobalLpPool LpPool", "over three axes", lambda it: it.rank > 4),
    ("AveragePool", "with dilations", lambda it: it.is_dilated),
    ("Einsum", "on a scalar", lambda it: it.rank == 0),
    ("GridSample", "in the mode nearest", lambda it: it.get("mode") == b"nearest"),
    ("LRN", "in 16 bits", lambda it: it.x.elem_type == TensorProto.FLOAT16),
    ("MaxPool", "on integers", lambda it: it.x.elem_type not in _FLOATS),
    ("Pad", "in any mode but constant", lambda it: it.get("mode", b"constant") != b"constant"),
    ("QuantizeLinear", "for any width but 8 bits", lambda it: it.y.elem_type not in _BYTES),
    ("ReduceMax ReduceMin", "on booleans", lambda it: it.x.elem_type == TensorProto.BOOL),
    ("SpaceToDepth", "in the mode CRD", lambda it: it.get("mode") == b"CRD"),
    ("Unique", "in every form", lambda _: True),
]


def mend(graph: GraphProto, outer: Scope) -> None:
    """The graph must be typed. The values that this adds are not."""
    scope, nodes = outer.within(graph), list[NodeProto]()
    for proto in graph.node:
        for inner in subgraphs(proto).values():
            mend(inner, scope)
        node = _Node(proto, scope)
        # A value without a type is refused later.
        if all(name in scope.values for name in (*proto.input[:1], *proto.output[:1])):
            for ops, case, applies in _REFUSED:
                if proto.op_type in ops.split() and applies(node):
                    raise cannot_lower(origin_of(proto), f"it is faulty {case}")
            if respell := _RESPELLINGS.get(proto.op_type):
                nodes += respell(node) or [proto]
                continue
        nodes.append(proto)
    del graph.node[:]
    graph.node.extend(nodes)


class _Steps(list[NodeProto]):
    """The nodes that stand for one."""

    def __init__(self, node: _Node) -> None:
        self._original = node.proto

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._original.output[0]}, step {len(self)}"
        self.append(helper.make_node(op, inputs, [name], self._original.name, **attributes))
        return name

    def number(self, element: int, value: float) -> str:
        return self.add("Constant", value=helper.make_tensor("", element, [], [value]))

    def ending_in(self, op: str, *inputs: str, **attributes: Any) -> list[NodeProto]:
        self.add(op, *inputs, **attributes)
        self[-1].output[0] = self._original.output[0]
        return self


def _equal(node: _Node) -> list[NodeProto] | None:
    """It folds `x == x` to true, even for NaN."""
    if node.x.elem_type not in _FLOATS:
        return None
    steps = _Steps(node)
    halves = (steps.add(op, *node.proto.input) for op in ("LessOrEqual", "GreaterOrEqual"))
    return steps.ending_in("And", *halves)


def _mod(node: _Node) -> list[NodeProto] | None:
    """Its remainder takes the sign of the dividend."""
    if node.get("fmod"):
        return None
    steps, (x, divisor) = _Steps(node), node.proto.input
    rest, zero = steps.add("Mod", x, divisor), steps.number(node.x.elem_type, 0)
    signs_differ = steps.add("Xor", *(steps.add("Less", it, zero) for it in (rest, divisor)))
    is_off = steps.add("And", signs_differ, steps.add("Not", steps.add("Equal", rest, zero)))
    return steps.ending_in("Where", is_off, steps.add("Add", rest, divisor), rest)


def _normalization(node: _Node) -> list[NodeProto]:
    """It gives NaN for a row of zeros."""
    steps, (x,) = _Steps(node), node.proto.input
    zero = steps.number(node.x.elem_type, 0)
    y = steps.add("LpNormalization", x, **attributes_of(node.proto))
    return steps.ending_in("Where", steps.add("Equal", x, zero), x, y)


def _max_pool(node: _Node) -> list[NodeProto] | None:
    """It ignores `ceil_mode`, so the last windows get their padding here."""
    if not node.get("ceil_mode") or node.get("auto_pad", b"").startswith(b"SAME"):
        return None
    sizes, counts = ([it.dim_value for it in ty.shape.dim[2:]] for ty in (node.x, node.y))
    if not all(sizes) or any(node.proto.output[1:]):
        reason = "it ignores `ceil_mode`, which is mended only for static axes and without indices"
        raise cannot_lower(origin_of(node.proto), reason)
    ones, starts = [1] * len(sizes), node.get("pads", [0] * len(sizes))[: len(sizes)]
    window = node.get("kernel_shape"), node.get("strides", ones), node.get("dilations", ones)
    ends = [
        max((count - 1) * stride + (width - 1) * step + 1 - size - start, 0)
        for size, count, start, width, stride, step in zip(
            sizes, counts, starts, *window, strict=True
        )
    ]
    floored = {"auto_pad": "NOTSET", "ceil_mode": 0, "pads": starts + ends}
    return _Steps(node).ending_in(
        "MaxPool", *node.proto.input, **attributes_of(node.proto) | floored
    )


_RESPELLINGS: dict[str, Callable[[_Node], list[NodeProto] | None]] = {
    "Equal": _equal,
    "LpNormalization": _normalization,
    "MaxPool": _max_pool,
    "Mod": _mod,
}
