"""Lowers each graph of a model to a function.

A node that we lower ourselves passes through torch-mlir as an opaque call, and gets its StableHLO
afterwards. Each function takes the state as its last arguments, and returns it as its last results.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from onnx import GraphProto, ModelProto, NodeProto, helper
from torch_mlir import ir

from randhlo._aliases import aliases
from randhlo._bridge import editing, pipeline
from randhlo._bridge.editing import Operation, Type, Value
from randhlo._bridge.onnx.graphs import Scope, captured, free_in, subgraphs
from randhlo._bridge.onnx.nodes import Node
from randhlo._bridge.repairs.onnx import Lowering, lowering_of
from randhlo.onnx import _control, _guards, _importing
from randhlo.onnx._draws import Draw
from randhlo.onnx._state import State


class _Ours(Protocol):
    @property
    def inputs(self) -> list[str]: ...

    def build(
        self, operands: Sequence[Value], types: Sequence[Type], state: State
    ) -> list[Value]: ...


@dataclass(frozen=True)
class _Repaired:
    node: Node
    lowering: Lowering

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.node.proto.input if name]

    def build(self, operands: Sequence[Value], types: Sequence[Type], _: State) -> list[Value]:
        given = dict(zip(self.inputs, operands, strict=True))
        return self.lowering(self.node, [given.get(it) for it in self.node.proto.input], types)


class Functions:
    def __init__(self, model: ModelProto, algorithm: str) -> None:
        self._model, self._algorithm = model, algorithm
        self._context = pipeline.new_context()
        self._module = ir.Module.create(ir.Location.unknown(self._context))
        self._uses_state = False

    def module(self) -> Any:
        with self._context, ir.Location.unknown():
            main = self._function(self._model.graph, Scope(), [], is_main=True)
            ir.SymbolTable.set_symbol_name(main, "main")
            main.attributes["sym_visibility"] = ir.StringAttr.get("public")
        return self._module

    def _function(
        self, graph: GraphProto, outer: Scope, outside: list[str], is_main: bool = False
    ) -> Operation:
        """It takes the graph's inputs, and then the values `outside`."""
        scope, ours = outer.within(graph), list[_Ours]()
        flat = GraphProto(name="graph", initializer=graph.initializer)
        flat.input.extend(scope.values[it] for it in [*(it.name for it in graph.input), *outside])
        flat.output.extend(scope.values[it.name] for it in graph.output)
        # torch-mlir takes axes and shapes only from constants, so it must see those from outside.
        for name in filter(outer.constants.__contains__, free_in(graph)):
            flat.initializer.append(outer.constants[name])
            flat.initializer[-1].name = name
        for proto in graph.node:
            if own := self._ours(Node(proto, scope)):
                flat.node.append(_importing.opaque(proto, own.inputs, len(ours)))
                ours.append(own)
            else:
                flat.node.append(proto)
            flat.value_info.extend(scope.values[name] for name in proto.output if name)

        model = helper.make_model(flat, opset_imports=self._model.opset_import)
        module = _importing.through_torch_mlir(model, self._context)
        (function,) = module.body.operations
        self._complete(function, ours, is_main)
        ir.SymbolTable.set_symbol_name(function, f"graph_{len(self._module.body.operations)}")
        function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        self._module.body.append(function)
        return function

    def _complete(self, function: Operation, ours: list[_Ours], is_main: bool) -> None:
        """Builds our nodes in their order, and threads the state through them."""
        block, (key_type, flag_type) = function.entry_block, State.types()
        key = block.add_argument(key_type, ir.Location.current)
        if not is_main:
            state = State(key, block.add_argument(flag_type, ir.Location.current))
        elif self._uses_state:
            with ir.InsertionPoint.at_block_begin(block):
                state = State.starting_with(key)
        else:
            state = State(key, None)
        *operations, end = block.operations
        for op in operations:
            if (place := _importing.place_of(op)) is not None:
                with op.location, ir.InsertionPoint(op):
                    types = [result.type for result in op.results]
                    built = ours[place].build(list(op.operands), types, state)
                    pairs = zip(built, types, strict=True)
                    editing.replace(op, [editing.cast(*it) for it in pairs])
        with ir.InsertionPoint(end):
            results = list(end.operands)
            if not is_main:
                results += state.values
            else:
                results = state.results(results) if self._uses_state else [*results, key]
            ir.Operation.create("func.return", operands=results)
        end.erase()
        taken, given = [it.type for it in block.arguments], [it.type for it in results]
        function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(taken, given))
        for name in [it for it in function.attributes if it.startswith("torch.")]:
            del function.attributes[name]

    def _ours(self, node: Node) -> _Ours | None:
        if lowering := lowering_of(node):
            return _Repaired(node, lowering)
        if node.proto.domain == _guards.DOMAIN:
            own: _Ours = _guards.Guard(node)
        elif node.op in aliases("ONNX"):
            own = Draw(node, self._algorithm)
        elif node.op in _control.OPS:
            own = self._control_flow(node.proto, node.scope)
        else:
            return None
        self._uses_state = True
        return own

    def _control_flow(self, node: NodeProto, scope: Scope) -> _Ours:
        inner = subgraphs(node)
        outside = [name for name in captured(node) if name not in scope.constants]
        inputs = [*filter(None, node.input), *outside]
        if node.op_type == "If":
            branches = inner["then_branch"], inner["else_branch"]
            return _control.If(inputs, [self._function(it, scope, outside) for it in branches])
        body = self._function(inner["body"], scope, outside)
        return _control.Loop(node, inputs, body, _control.trip_count(node, scope))
