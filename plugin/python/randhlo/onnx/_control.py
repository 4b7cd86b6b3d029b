"""If and Loop, which torch-mlir does not lower to StableHLO. Each of their graphs is a function
that takes the captured values last, and `legalize` then threads the key through the calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto
from torch_mlir import ir

from randhlo._bridge import editing
from randhlo._bridge.editing import Operation, Type, Value, constant, emit, reshape, tensor
from randhlo._bridge.errors import unsupported
from randhlo.onnx._model import origin_of, subgraphs
from randhlo.onnx._scope import Scope


@dataclass(frozen=True)
class If:
    inputs: list[str]
    branches: list[Operation]

    def build(self, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        flag = reshape(operands[0], [])
        op = ir.Operation.create("stablehlo.if", list(types), [flag], regions=2)
        for region, branch in zip(op.regions, self.branches, strict=True):
            with ir.InsertionPoint(region.blocks.append()):
                _return(_call(branch, operands[1:]), types)
        return list(op.results)


@dataclass(frozen=True)
class Loop:
    node: NodeProto
    # Those of the node that it has, and then the captured values.
    inputs: list[str]
    body: Operation
    # The number of iterations, if that is known.
    count: int | None

    def build(self, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        given = iter(operands)
        limit, flag = (
            reshape(next(given), []) if it else None for it in [*self.node.input, ""][:2]
        )
        carried = [next(given) for _ in self.node.input[2:]]
        outside, scanned = list(given), self.body.type.results[1 + len(carried) :]
        start = [
            constant(editing.integer(0)),
            flag or constant(ir.BoolAttr.get(True)),
            *carried,
            *map(self._stack_for, scanned),
        ]
        state = [value.type for value in start]
        op = ir.Operation.create("stablehlo.while", state, start, regions=2)
        test, body = (region.blocks.append(*state) for region in op.regions)

        with ir.InsertionPoint(test):
            step, goes_on, *_ = test.arguments
            if limit is not None:
                in_range = editing.compare("LT", step, limit)
                goes_on = emit("stablehlo.and", goes_on.type, goes_on, in_range)
            _return([goes_on], [goes_on.type])
        with ir.InsertionPoint(body):
            step, goes_on, *values = body.arguments
            results = _call(self.body, [step, goes_on, *values[: len(carried)], *outside])
            stacks = zip(values[len(carried) :], results[1 + len(carried) :], strict=True)
            next_state = [
                emit("stablehlo.add", step.type, step, constant(editing.integer(1))),
                # A Loop that is given no condition ignores that of its body.
                goes_on if flag is None else results[0],
                *results[1 : 1 + len(carried)],
                *(_written(stack, row, step) for stack, row in stacks),
            ]
            if any(
                not _agree(new.type, old)
                for new, old in zip(next_state[2:], state[2:], strict=True)
            ):
                raise unsupported(
                    f"{origin_of(self.node)} changes the shape of a value that it carries"
                )
            _return(next_state, state)
        kept = [
            it for it, name in zip(list(op.results)[2:], self.node.output, strict=False) if name
        ]
        return kept[: len(types)]

    def _stack_for(self, row: Type) -> Value:
        if self.count is None or not row.has_static_shape:
            raise unsupported(
                f"{origin_of(self.node)} has a scan output, whose size must be known: it needs a "
                "constant trip count, a condition that stays true, and rows of a static shape"
            )
        zero = emit(
            "stablehlo.convert", tensor([], row.element_type), constant(ir.BoolAttr.get(False))
        )
        shape = [self.count, *row.shape]
        return editing.broadcast(zero, [], shape, shape)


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
