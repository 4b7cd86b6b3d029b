"""Imports an FX graph into the Torch dialect, with StableHLO in place of our own ops."""

import operator
from typing import Any

import torch
from torch import fx
from torch_mlir import ir
from torch_mlir.extras.fx_importer import FxImporter, GraphNodeImporter

from randhlo import Error
from randhlo._bridge import editing, pipeline
from randhlo._bridge.editing import Type, Value
from randhlo._bridge.errors import cannot_lower
from randhlo._bridge.fx.calls import APPLY, Call
from randhlo._bridge.fx.lines import line_in
from randhlo._bridge.repairs import folding

_SIZE_OPS = {
    torch.sym_float: torch.ops.aten.Float.Scalar,
    torch.sym_max: torch.ops.prim.max.int,
    torch.sym_min: torch.ops.prim.min.int,
    operator.mod: torch.ops.aten.remainder.int,
}


def to_module(graph: fx.Graph) -> Any:
    importer = FxImporter(context=pipeline.new_context(), graph_node_importer_cls=_NodeImporter)
    _plain_sizes(graph)
    for node in graph.nodes:
        # The importer takes a type from this first, and a list's is wrong.
        node.meta.pop("tensor_meta", None)
    importer.import_stateless_graph(graph)
    return importer.module


def _plain_sizes(graph: fx.Graph) -> None:
    """Respells the arithmetic on sizes that the importer does not know."""
    for node in graph.nodes:
        if node.target is torch.sym_sum:
            *terms, last = node.args[0] if len(node.args) == 1 else node.args
            total: Any = 0
            for term in terms:
                with graph.inserting_before(node):
                    total = graph.call_function(torch.ops.aten.add.int, (total, term))
                total.meta = dict(node.meta)
            node.target, node.args = torch.ops.aten.add.int, (total, last)
        node.target = _SIZE_OPS.get(node.target, node.target)


def op_and_line(node: fx.Node) -> str:
    op = Call.parse(str(node.args[0])).op if node.target is APPLY else node.target
    return f"{node.meta.get('original_aten') or op} at {line_in(node.stack_trace)}"


class _NodeImporter(GraphNodeImporter):  # type: ignore[misc]
    def import_nodes(self, nodes: Any, **options: Any) -> None:
        def tracked() -> Any:
            for self.node in nodes:
                yield self.node

        try:
            super().import_nodes(tracked(), **options)
        except Error:
            raise
        except (
            ir.MLIRError,
            AssertionError,
            KeyError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise cannot_lower(op_and_line(self.node), str(error).partition(", {")[0]) from error

    def bind_node_value(self, node: fx.Node, value: Value, result_index: int = 0) -> None:
        with ir.Location.unknown(self._c):
            super().bind_node_value(node, folding.hidden(node, value), result_index)

    def _import_torch_op_overload(self, loc: Any, node: fx.Node, target: Any = None) -> None:
        location = ir.Location.name(op_and_line(node), context=self._c)
        if node.target is not APPLY:
            super()._import_torch_op_overload(location, node, target)
            return
        with location:
            self._import_call(node, *node.args)

    def _import_call(self, node: fx.Node, text: Any, inputs: Any, sizes: Any) -> None:
        call, location = Call.parse(text), ir.Location.current
        operands = [editing.to_builtin(self._import_argument(location, it)) for it in inputs]
        torch_types = [self._cc.value_info_to_type(value) for value in node.meta["val"]]
        types = [editing.builtin_type(ty) for ty in torch_types]

        def shape() -> Value:
            return _vector([self._import_argument(location, it) for it in sizes[: types[0].rank]])

        if call.op.startswith(("chlo.", "stablehlo.")):
            results = _stablehlo(call, [*operands, shape()] if call.sized else operands, types)
        else:
            sized = {name: _sized(name, types[0]) for name in call.sized}
            if "shape" in sized and not types[0].has_static_shape:
                operands.insert(-1, shape())
            results = editing.placeholder(call.op, operands, types, call.attributes | sized)
        self._multi_result_nodes.add(node)
        for place, (result, ty) in enumerate(zip(results, torch_types, strict=True)):
            self.bind_node_value(node, editing.from_builtin(result, ty), place)


def _sized(attribute: str, result: Type) -> str | int:
    if attribute == "shape":
        return editing.shape_attribute(result)
    if result.is_dynamic_dim(result.rank - 1):
        raise ValueError(f"`{attribute}` must be static")
    return int(result.shape[-1])


def _vector(torch_ints: list[Value]) -> Value:
    i64 = ir.IntegerType.get_signless(64)
    sizes = [editing.emit("torch_c.to_i64", i64, size) for size in torch_ints]
    return editing.emit("tensor.from_elements", editing.tensor([len(sizes)], i64), *sizes)


def _stablehlo(call: Call, operands: list[Value], types: list[Type]) -> list[Value]:
    """The attributes are MLIR's text, but for `combine`, which stands for a region."""
    texts = {name: text for name, text in call.attributes.items() if name != "combine"}
    attributes = {name: ir.Attribute.parse(text) for name, text in texts.items()}
    if "combine" in call.attributes:
        return [
            editing.combining(call.op, call.attributes["combine"], types[0], operands, attributes)
        ]
    return [editing.emit(call.op, types[0], *operands, **attributes)]
