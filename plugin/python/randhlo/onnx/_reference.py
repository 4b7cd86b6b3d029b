"""Runs a model on ONNX's reference evaluator, one node at a time, with the draws of our rules."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper
from onnx.reference import ReferenceEvaluator

from randhlo._aliases import aliases
from randhlo._bridge.onnx.graphs import Scope, subgraphs
from randhlo._bridge.onnx.nodes import FLOATS, HALVES, Node
from randhlo.onnx._lowering import lowered
from randhlo.onnx._reference_pools import POOLS
from randhlo.onnx._xla import Array, compiled

# On inputs that we made up, a Loop may never end.
_MOST_ITERATIONS = 10_000


class NoResult(Exception):
    """The model is not defined on these inputs, or the evaluator cannot run it."""


class Reference:
    def __init__(self, model: ModelProto, algorithm: str, key: Array) -> None:
        self._model, self._algorithm = model, algorithm
        # The key for the next draw.
        self.key = key
        self._runners: dict[object, Callable[..., Any]] = {}
        self._iterations = 0

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return self._graph(self._model.graph, Scope(), {}, inputs)

    def _graph(
        self, graph: GraphProto, outer: Scope, visible: Mapping[str, Array], inputs: Sequence[Any]
    ) -> list[Array]:
        scope = outer.within(graph)
        values = {**visible, **dict(zip((it.name for it in graph.input), inputs, strict=True))}
        for proto in graph.node:
            values |= self.evaluate(Node(proto, scope), values)
        return [_read(it.name, scope, values) for it in graph.output]

    def evaluate(self, node: Node, values: Mapping[str, Array]) -> dict[str, Array]:
        """The node's outputs by their names."""
        inputs = [_read(it, node.scope, values) if it else None for it in node.proto.input]
        if node.op == "If":
            branch = subgraphs(node.proto)["then_branch" if inputs[0] else "else_branch"]
            results = self._graph(branch, node.scope, values, [])
        elif node.op == "Loop":
            results = self._loop(node, values, *inputs)
        elif node.op in aliases("ONNX"):
            results = self._draw(node, inputs)
        else:
            results = self._compute(node, inputs)
        named = zip(node.proto.output, results, strict=False)
        return {name: _as_declared(node, name, it) for name, it in named if name}

    def _loop(
        self, node: Node, values: Mapping[str, Array], limit: Any, flag: Any = None, *carried: Any
    ) -> list[Array]:
        body, rows = subgraphs(node.proto)["body"], list[list[Array]]()
        goes_on = np.array(True) if flag is None else flag
        while goes_on and (limit is None or len(rows) < limit):
            self._iterations += 1
            if self._iterations > _MOST_ITERATIONS:
                raise NoResult(f"{node.proto.name} takes over {_MOST_ITERATIONS} iterations")
            inputs = [np.array(len(rows), np.int64), goes_on, *carried]
            still, *results = self._graph(body, node.scope, values, inputs)
            goes_on = goes_on if flag is None else still
            carried, row = tuple(results[: len(carried)]), results[len(carried) :]
            rows.append(row)
        if rows:
            return [*carried, *map(np.stack, zip(*rows, strict=True))]
        scanned = (node.scope.shape(it.name) for it in body.output[1 + len(carried) :])
        return [*carried, *(np.zeros([0, *(size or 0 for size in it)]) for it in scanned)]

    def _draw(self, node: Node, inputs: Sequence[Any]) -> list[Array]:
        """ONNX does not define the values, so we lower the node by itself and run that."""
        # A Dropout that does not train needs no compiling, unless its seed splits the key.
        if node.op == "Dropout" and not any(inputs[2:]) and node.get("seed") is None:
            return [inputs[0], np.ones(inputs[0].shape, bool)]
        given = dict(zip(node.proto.input, inputs, strict=True))
        arguments = {
            name: it for name, it in given.items() if name and name not in node.scope.constants
        }
        known = node.proto.SerializeToString(), *(it.shape for it in arguments.values())
        if known not in self._runners:
            text = lowered(self._alone(node, list(arguments)), "xla-cpu", self._algorithm)
            self._runners[known] = compiled(text, [*arguments.values(), self.key])
        *results, self.key = self._runners[known](*arguments.values(), self.key)
        if (self.key == -1).all():
            raise NoResult(f"{node.proto.name} gets an invalid parameter")
        return list(results)

    def _alone(self, node: Node, inputs: list[str]) -> ModelProto:
        values, constants = node.scope.values, node.scope.constants
        outputs = [values[name] for name in node.proto.output if name]
        graph = helper.make_graph([node.proto], "node", [values[it] for it in inputs], outputs)
        for name in {*node.proto.input} & {*constants}:
            graph.initializer.append(constants[name])
            graph.initializer[-1].name = name
        return helper.make_model(graph, opset_imports=self._model.opset_import)

    def _compute(self, node: Node, inputs: Sequence[Any]) -> list[Array]:
        if node.op in ("Div", "Mod") and node.element not in FLOATS and not inputs[1].all():
            raise NoResult(f"{node.proto.name} divides an integer by zero")
        # The evaluator would add 16-bit floats up in 16 bits.
        given = {
            name: it.astype(np.float32) if node.scope.element(name) in HALVES else it
            for name, it in zip(node.proto.input, inputs, strict=True)
            if name
        }
        try:
            with warnings.catch_warnings(action="ignore"):
                if node.op in POOLS:
                    return POOLS[node.op](node, *given.values())
                if node.op == "ConvTranspose" and node.get("group", 1) > 1:
                    return [self._by_group(node, given)]
                results = iter(self._evaluated(node.proto, given))
                return [next(results) if name else np.zeros(()) for name in node.proto.output]
        # Its ops are NumPy code, which raises errors of any class for inputs that do not fit.
        except Exception as error:
            raise NoResult(f"{node.proto.name} raises {error!r}") from error

    def _by_group(self, node: Node, given: Mapping[str, Array]) -> Array:
        """The evaluator's ConvTranspose is right only for one group."""
        count, names = node.get("group"), list(given)
        attributes: dict[str, Any] = node.attributes | {"group": 1}
        single = helper.make_node(node.op, names, node.proto.output, **attributes)
        parts = [np.split(given[it], count, axis=1 if it == node.input(0) else 0) for it in names]
        groups = (dict(zip(names, it, strict=True)) for it in zip(*parts, strict=True))
        return np.concatenate([self._evaluated(single, it)[0] for it in groups], axis=1)

    def _evaluated(self, node: NodeProto, given: Mapping[str, Array]) -> list[Array]:
        describe, element_of = helper.make_tensor_value_info, helper.np_dtype_to_tensor_dtype
        inputs = [describe(name, element_of(it.dtype), it.shape) for name, it in given.items()]
        outputs = [describe(it, TensorProto.UNDEFINED, None) for it in node.output if it]
        graph = helper.make_graph([node], "node", inputs, outputs)
        model = helper.make_model(graph, opset_imports=self._model.opset_import)
        results: Any = ReferenceEvaluator(model).run(None, dict(given))
        return list(results)


def _read(name: str, scope: Scope, values: Mapping[str, Array]) -> Any:
    return values[name] if name in values else scope.array(name)


def _as_declared(node: Node, name: str, result: Any) -> Array:
    with warnings.catch_warnings(action="ignore"):
        array = np.asarray(result).astype(helper.tensor_dtype_to_np_dtype(node.scope.element(name)))
    if not fits(array, node.scope.shape(name)):
        raise NoResult(f"{node.proto.name} gives the shape {array.shape}, against its type")
    return array


def fits(array: Array, shape: Sequence[int | None]) -> bool:
    pairs = zip(shape, array.shape, strict=False)
    return len(shape) == array.ndim and all(own in (None, size) for own, size in pairs)
