"""If and Loop, which torch-mlir does not lower to StableHLO. Each of their graphs is a function
that takes the graph's inputs, the values that it captures, and the state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto
from torch_mlir import ir

from randhlo._bridge import arrays, editing
from randhlo._bridge.editing import Operation, Type, Value, constant, emit, reshape
from randhlo._bridge.errors import unsupported
from randhlo._bridge.onnx.graphs import Scope, subgraphs
from randhlo.onnx._state import State

OPS = ("If", "Loop")


@dataclass(frozen=True)
class If:
    inputs: list[str]
    branches: list[Operation]

    def build(self, operands: Sequence[Value], types: Sequence[Type], state: State) -> list[Value]:
        flag, types = reshape(operands[0], []), [*types, *State.types()]
        op = ir.Operation.create("stablehlo.if", types, [flag], regions=2)
        for region, branch in zip(op.regions, self.branches, strict=True):
            with ir.InsertionPoint(region.blocks.append()):
                _return(_call(branch, [*operands[1:], *state.values]), types)
        return state.resume(list(op.results))


@dataclass(frozen=True)
class Loop:
    node: NodeProto
    # Those of the node that it has, and then the captured values.
    inputs: list[str]
    body: Operation
    # The number of iterations, if that is known.
    count: int | None

    def build(self, operands: Sequence[Value], types: Sequence[Type], state: State) -> list[Value]:
        given = iter(operands)
        limit, flag = (
            reshape(next(given), []) if it else None for it in [*self.node.input, ""][:2]
        )
        carried = [next(given) for _ in self.node.input[2:]]
        outside, scanned = list(given), self.body.type.results[1 + len(carried) : -2]
        start = [
            constant(editing.integer(0)),
            flag or constant(ir.BoolAttr.get(True)),
            *carried,
            *map(self._stack_for, scanned),
            *state.values,
        ]
        layout = [value.type for value in start]
        op = ir.Operation.create("stablehlo.while", layout, start, regions=2)
        test, body = (region.blocks.append(*layout) for region in op.regions)
        with ir.InsertionPoint(test):
            step, goes_on, *_, is_valid = test.arguments
            # After a failure the values mean nothing, and might never end the loop.
            goes_on = arrays.apply("and", goes_on, is_valid)
            if limit is not None:
                goes_on = arrays.apply("and", goes_on, editing.compare("LT", step, limit))
            _return([goes_on], [goes_on.type])
        with ir.InsertionPoint(body):
            _return(self._iteration(list(body.arguments), len(carried), outside), layout)
        results = zip(state.resume(list(op.results))[2:], self.node.output, strict=False)
        return [it for it, name in results if name]

    def _iteration(self, before: list[Value], count: int, outside: list[Value]) -> list[Value]:
        """`count` values are carried."""
        step, went_on, *values, key, is_valid = before
        carried, stacks = values[:count], values[count:]
        arguments = [step, went_on, *carried, *outside, key, is_valid]
        goes_on, *results, key, is_valid = _call(self.body, arguments)
        if not all(_agree(new.type, old.type) for new, old in zip(results, carried, strict=False)):
            raise unsupported(f"{self.node.name} changes the shape of a value that it carries")
        rows = zip(stacks, results[count:], strict=True)
        return [
            arrays.apply("add", step, 1),
            # A Loop that is given no condition ignores that of its body.
            goes_on if any(self.node.input[1:2]) else went_on,
            *results[:count],
            *(_written(stack, row, step) for stack, row in rows),
            key,
            is_valid,
        ]

    def _stack_for(self, row: Type) -> Value:
        if self.count is None or not row.has_static_shape:
            raise unsupported(
                f"{self.node.name} has a scan output, whose size must be known: it needs a "
                "constant trip count, a condition that stays true, and rows of a static shape"
            )
        return arrays.broadcast(arrays.scalar(0, row.element_type), [], [self.count, *row.shape])


def trip_count(node: NodeProto, scope: Scope) -> int | None:
    limit, flag = [*node.input, ""][:2]
    body = subgraphs(node)["body"]
    sources = {it.output[0]: it.input[0] for it in body.node if it.op_type == "Identity"}
    last = body.output[0].name
    while last in sources:
        last = sources[last]
    stays = last == body.input[1].name or scope.within(body).number(last)
    count = scope.number(limit)
    return (
        max(count, 0) if count is not None and (not flag or stays and scope.number(flag)) else None
    )


def _written(stack: Value, row: Value, step: Value) -> Value:
    if stack.type.shape[0] == 0:
        return stack
    place = [step, *[constant(editing.integer(0))] * row.type.rank]
    update = reshape(row, [1, *row.type.shape])
    return emit("stablehlo.dynamic_update_slice", stack.type, stack, update, *place)


def _agree(left: Type, right: Type) -> bool:
    pairs = zip(left.shape, right.shape, strict=False)
    return left.rank == right.rank and all(a == b or min(a, b) < 0 for a, b in pairs)


def _call(function: Any, operands: Sequence[Value]) -> list[Value]:
    arguments = [editing.cast(*it) for it in zip(operands, function.type.inputs, strict=True)]
    callee = {"callee": ir.FlatSymbolRefAttr.get(function.name.value)}
    return list(ir.Operation.create("func.call", function.type.results, arguments, callee).results)


def _return(values: Sequence[Value], types: Sequence[Type]) -> None:
    results = [editing.cast(*it) for it in zip(values, types, strict=True)]
    ir.Operation.create("stablehlo.return", operands=results)
