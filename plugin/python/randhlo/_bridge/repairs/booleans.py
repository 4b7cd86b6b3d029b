"""torch-mlir's MLIR prints a long boolean constant with a byte for each element, where other
versions of MLIR expect a bit. So we store such a constant as integers."""

from typing import Any

import numpy as np
from torch_mlir import ir

from randhlo._bridge import arrays
from randhlo._bridge.editing import emit, operations, replace

# MLIR prints a constant with more elements than this in hexadecimal.
_LONGEST_LIST = 100


def store_as_bytes(module: Any) -> None:
    with module.context:
        for op in operations(module):
            if op.name != "stablehlo.constant" or str(op.result.type.element_type) != "i1":
                continue
            flags = op.attributes["value"]
            is_listed = isinstance(flags, ir.DenseElementsAttr)
            if is_listed and len(flags) > _LONGEST_LIST and not flags.is_splat:
                with op.location, ir.InsertionPoint(op):
                    array = np.fromiter(flags, np.int8).reshape(flags.type.shape)
                    value = ir.DenseElementsAttr.get(array)
                    numbers = emit("stablehlo.constant", value.type, value=value)
                    replace(op, [arrays.compare(numbers, "NE", 0)])
