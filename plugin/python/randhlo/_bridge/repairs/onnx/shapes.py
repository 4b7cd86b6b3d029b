"""torch-mlir lowers a symbolic Shape only if each of its uses takes it apart into scalars."""

from typing import Any

from torch_mlir import ir

from randhlo._bridge import arrays, editing


def lower_shape_tensors(module: Any) -> None:
    for op in editing.operations(module):
        if op.name == "torch.aten._shape_as_tensor":
            with op.location, ir.InsertionPoint(op):
                sizes = arrays.sizes(editing.to_builtin(op.operands[0]))
                vector = editing.stack([arrays.scalar(it, arrays.i64()) for it in sizes])
                editing.replace(op, [editing.from_builtin(vector, op.result.type)])
