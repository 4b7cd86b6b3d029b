"""torch-mlir's sorts and arg-maxima lose a NaN, and its sorts mix up equal elements. In PyTorch a
NaN sorts last and wins every maximum and minimum."""

from typing import Any

from torch_mlir import ir

from randhlo._bridge.editing import Operation, Value, compare, emit, operations, replace


def mend(module: Any) -> None:
    with module.context:
        for op in operations(module):
            if op.name == "stablehlo.sort":
                op.attributes["is_stable"] = ir.BoolAttr.get(True)
            elif op.name == "stablehlo.compare" and op.parent.name in _ORDERING:
                with op.location, ir.InsertionPoint(op):
                    _mend_comparison(op, *op.operands)


_ORDERING = ("stablehlo.reduce", "stablehlo.reduce_window", "stablehlo.sort")


def _mend_comparison(op: Operation, left: Value, right: Value) -> None:
    if not isinstance(left.type.element_type, ir.FloatType):
        return

    def join(name: str, *flags: Value) -> Value:
        return emit(f"stablehlo.{name}", op.result.type, *flags)

    direction = str(op.attributes["comparison_direction"]).removesuffix(">")[-2:]
    left_nan, right_nan = compare("NE", left, left), compare("NE", right, right)
    if direction == "EQ":
        also = join("and", left_nan, right_nan)
    elif direction in ("GE", "LE"):
        also = left_nan
    elif direction == "GT":
        also = join("and", left_nan, join("not", right_nan))
    else:
        also = join("and", right_nan, join("not", left_nan))
    replace(op, [join("or", compare(direction, left, right), also)])
