"""Which ATen ops a test has shown to be right through torch-mlir, and for which types.

`python -m aten_sweep` in tests/torch writes the table, proven.json.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from randhlo._bridge.fx.calls import dtype_name, named_arguments
from randhlo._bridge.repairs.aten.dtypes import is_pointwise, operand_type

TABLE = Path(__file__).with_name("proven.json")

CLASSES = {
    "float": (torch.float32,),
    "double": (torch.float64,),
    "half": (torch.bfloat16, torch.float16),
    "int": (torch.int64, torch.int8, torch.int32, torch.int16),
    "uint8": (torch.uint8,),
    "bool": (torch.bool,),
    "complex": (torch.complex64, torch.complex128),
}
CLASS_OF = {dtype: name for name, dtypes in CLASSES.items() for dtype in dtypes}


@functools.cache
def table() -> dict[str, dict[str, Any]]:
    """For each op and class, how many samples were right with static and with dynamic sizes."""
    return dict(json.loads(TABLE.read_text()))


def name_of(op: Any) -> str:
    return str(op).removeprefix("aten.").removesuffix(".default")


@dataclass(frozen=True)
class Use:
    """What the table needs to know about one call."""

    op: str
    type_class: str
    is_dynamic: bool

    @classmethod
    def of(cls, op: Any, args: Any, kwargs: Any, results: Any) -> Self:
        """The class is that of the type that a pointwise op promotes to, or else of the op's first
        tensor. A complex tensor, or one of no class, takes precedence."""
        leaves = pytree.tree_leaves((args, kwargs, results))
        tensors = [it for it in leaves if isinstance(it, Tensor)]
        sizes = [*leaves, *(size for it in tensors for size in it.shape)]
        is_dynamic = any(isinstance(it, torch.SymInt) and it.node.expr.free_symbols for it in sizes)
        dtypes = [it.dtype for it in tensors if it.dtype not in CLASS_OF]
        dtypes += [it.dtype for it in tensors if it.is_complex()]
        if is_pointwise(op) and isinstance(results, Tensor) and len(tensors) > 1:
            dtypes.append(operand_type(op, named_arguments(op, args, kwargs), results))
        dtype = [*dtypes, tensors[0].dtype][0]
        return cls(name_of(op), CLASS_OF.get(dtype, dtype_name(dtype)), is_dynamic)

    def objection(self) -> str | None:
        """Why this call may not go through torch-mlir, or None if it may."""
        static, dynamic = table().get(self.op, {}).get(self.type_class, (0, 0))
        if not static:
            return f"no test has shown it right for {self.type_class} tensors"
        if self.is_dynamic and not dynamic:
            return f"no test has shown it right for {self.type_class} tensors of dynamic sizes"
        return None
