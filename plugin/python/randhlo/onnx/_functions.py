"""Lowers each graph of a model to a function. A node that is ours to lower passes through torch-mlir
as an opaque call, and gets its StableHLO afterwards."""

from collections.abc import Sequence
from typing import Any, Protocol

from onnx import GraphProto, ModelProto, NodeProto, helper
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from randhlo._aliases import aliases
from randhlo._bridge import editing, pipeline
from randhlo._bridge.editing import Operation, Type, Value
from randhlo._bridge.errors import cannot_lower, unsupported
from randhlo.onnx import _control
from randhlo.onnx._draws import Draw
from randhlo.onnx._model import has_rank, origin_of, subgraphs
from randhlo.onnx._scope import Scope, captured

_OPAQUE = "Opaque"


class _Ours(Protocol):
    @property
    def inputs(self) -> list[str]: ...

    def build(self, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]: ...


class Functions:
    def __init__(self, model: ModelProto, algorithm: str) -> None:
        self._model, self._algorithm = model, algorithm
        self._context = pipeline.new_context()
        self._module = ir.Module.create(ir.Location.unknown(self._context))

    def module(self) -> Any:
        with self._context, ir.Location.unknown():
            main = self._function(self._model.graph, Scope(), [])
            ir.SymbolTable.set_symbol_name(main, "main")
            main.attributes["sym_visibility"] = ir.StringAttr.get("public")
            # `legalize` gives `@main` a key only if it draws. An empty draw leaves the key as it is.
            with ir.InsertionPoint.at_block_begin(main.entry_block):
                empty = editing.tensor([0], ir.IntegerType.get_unsigned(32))
                editing.placeholder("RngBitGenerator", [], [empty], {"shape": [0]})
        return self._module

    def _function(self, graph: GraphProto, outer: Scope, outside: list[str]) -> Operation:
        """It takes the graph's inputs, and then the values `outside`."""
        scope, ours = outer.within(graph), list[_Ours]()
        flat = GraphProto(name="graph", initializer=graph.initializer)
        flat.input.extend(
            scope.values[name] for name in [*(it.name for it in graph.input), *outside]
        )
        flat.output.extend(scope.values[it.name] for it in graph.output)
        for name in _free_constants(graph, outer):
            flat.initializer.append(outer.constants[name])
            flat.initializer[-1].name = name
        for value in flat.input:
            _require_tensor(scope, value.name, "the graph's input")
        for node in graph.node:
            outputs = [name for name in node.output if name]
            if own := self._ours(node, scope):
                flat.node.append(helper.make_node(_OPAQUE, own.inputs, outputs, place=len(ours)))
                ours.append(own)
            else:
                flat.node.append(node)
            flat.node[-1].name = origin_of(node)
            for name in outputs:
                _require_tensor(scope, name, f"{origin_of(node)}: its output")
                flat.value_info.append(scope.values[name])

        module = self._lowered(flat)
        for op in editing.operations(module):
            if op.name == "stablehlo.custom_call" and "place" in op.attributes:
                with op.location, ir.InsertionPoint(op):
                    types = [result.type for result in op.results]
                    built = ours[op.attributes["place"].value].build(list(op.operands), types)
                    editing.replace(
                        op, [editing.cast(*it) for it in zip(built, types, strict=True)]
                    )
        (function,) = module.body.operations
        for name in [it for it in function.attributes if it.startswith("torch.")]:
            del function.attributes[name]
        ir.SymbolTable.set_symbol_name(function, f"graph_{len(self._module.body.operations)}")
        function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        self._module.body.append(function)
        return function

    def _ours(self, node: NodeProto, scope: Scope) -> _Ours | None:
        if node.domain not in ("", "ai.onnx"):
            raise unsupported(
                f"{origin_of(node)} is of the domain {node.domain!r}, which has no rules"
            )
        if node.op_type in aliases("ONNX"):
            return Draw(node, scope, self._algorithm)
        if not (inner := subgraphs(node)):
            return None
        outside = [name for name in captured(node) if name not in scope.constants]
        inputs = [*filter(None, node.input), *outside]
        if node.op_type == "If":
            branches = inner["then_branch"], inner["else_branch"]
            return _control.If(inputs, [self._function(it, scope, outside) for it in branches])
        if node.op_type == "Loop":
            if not any(node.input[:2]):
                raise unsupported(f"{origin_of(node)} has neither a trip count nor a condition")
            body = self._function(inner["body"], scope, outside)
            return _control.Loop(node, inputs, body, _control.trip_count(node, scope))
        raise cannot_lower(
            origin_of(node), "of the ops that hold a graph, only If and Loop are read"
        )

    def _lowered(self, graph: GraphProto) -> Any:
        model = helper.make_model(graph, opset_imports=self._model.opset_import)
        info = onnx_importer.ModelInfo(model)
        module = info.create_module(self._context)
        try:
            onnx_importer.NodeImporter.define_function(
                info.main_graph, module.operation
            ).import_all()
        except onnx_importer.OnnxImportError as error:
            raise cannot_lower(None, str(error)) from None
        for op in editing.operations(module):
            if op.name == "torch.operator" and op.attributes["name"].value == f"onnx.{_OPAQUE}":
                with op.location, ir.InsertionPoint(op):
                    _hide(op)
        pipeline.run(module, "torch-onnx-to-torch-backend-pipeline")
        pipeline.to_stablehlo(module)
        return module


def _free_constants(graph: GraphProto, outer: Scope) -> list[str]:
    """torch-mlir must see these, since it takes axes and shapes only from constants."""
    holder = helper.make_node("If", [], [], branch=graph)
    return [name for name in captured(holder) if name in outer.constants]


def _require_tensor(scope: Scope, name: str, role: str) -> None:
    if not has_rank(scope.values.get(name)):
        raise unsupported(f"{role} {name!r} is not a tensor whose rank ONNX can infer")


def _hide(op: Operation) -> None:
    operands = [editing.to_builtin(value) for value in op.operands]
    types = [result.type for result in op.results]
    place = op.attributes["torch.onnx.place"]
    results = editing.custom_call(
        _OPAQUE, operands, [*map(editing.builtin_type, types)], place=place
    )
    editing.replace(op, [editing.from_builtin(*it) for it in zip(results, types, strict=True)])
