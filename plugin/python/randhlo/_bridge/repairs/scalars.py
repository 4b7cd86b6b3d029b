"""torch-mlir computes with sizes in the dialects arith, shape and tensor, which XLA does not read.
This pass rewrites those ops in StableHLO: a scalar becomes a tensor of rank 0, and an index an i64.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch_mlir import ir

from randhlo._bridge.editing import (
    Operation,
    Type,
    Value,
    compare,
    constant,
    emit,
    integer,
    operations,
    replace,
    reshape,
    size_of,
    stack,
    tensor,
)

_ELEMENTWISE = {
    "arith.addi": "add",
    "arith.addf": "add",
    "arith.subi": "subtract",
    "arith.subf": "subtract",
    "arith.muli": "multiply",
    "arith.mulf": "multiply",
    "arith.divsi": "divide",
    "arith.divui": "divide",
    "arith.divf": "divide",
    "arith.remsi": "remainder",
    "arith.maxsi": "maximum",
    "arith.minsi": "minimum",
    "arith.andi": "and",
    "arith.ori": "or",
    "arith.xori": "xor",
    "arith.negf": "negate",
    "arith.select": "select",
    "math.ceil": "ceil",
    "math.sqrt": "sqrt",
    **dict.fromkeys(
        (
            f"arith.{it}"
            for it in ("index_cast", "extsi", "trunci", "extf", "truncf", "sitofp", "fptosi")
        ),
        "convert",
    ),
}
# By the number of arith.cmpi's predicate. Sizes are never negative, so the unsigned ones are alike.
_PREDICATES = ["EQ", "NE", "LT", "LE", "GT", "GE", "LT", "LE", "GT", "GE"]


def to_tensors(module: Any) -> None:
    with module.context:
        for op in operations(module):
            if rewrite := _rewrite_for(op.name):
                with op.location, ir.InsertionPoint(op):
                    replace(op, [rewrite(op, *op.operands)])


def round_constants(module: Any) -> None:
    """A Python float arrives as an f64 constant and a conversion, but a backend may have no f64."""
    with module.context:
        for op in operations(module):
            if op.name not in ("stablehlo.convert", "stablehlo.reshape"):
                continue
            number, ty = _f64_constant(op.operands[0]), op.result.type
            if (
                number is not None
                and ty.has_static_shape
                and isinstance(ty.element_type, ir.FloatType)
            ):
                with op.location, ir.InsertionPoint(op):
                    scalar = ir.FloatAttr.get(ty.element_type, number)
                    value = ir.DenseElementsAttr.get_splat(ty, scalar)
                    replace(op, [emit("stablehlo.constant", ty, value=value)])


def _f64_constant(value: Value) -> float | None:
    return _number(value) if isinstance(value.type.element_type, ir.F64Type) else None


def _number(value: Value) -> Any:
    """That of a constant whose elements are all equal, or else None."""
    if getattr(value.owner, "name", None) != "stablehlo.constant":
        return None
    elements = value.owner.attributes["value"]
    return elements.get_splat_value().value if getattr(elements, "is_splat", False) else None


def _rewrite_for(name: str) -> Callable[..., Value] | None:
    return _elementwise if name in _ELEMENTWISE else _REWRITES.get(name)


def _as_tensor(ty: Type) -> Type:
    shape, element = (ty.shape, ty.element_type) if isinstance(ty, ir.ShapedType) else ([], ty)
    return tensor(shape, integer(0).type if isinstance(element, ir.IndexType) else element)


def _elementwise(op: Operation, *operands: Value) -> Value:
    return emit(f"stablehlo.{_ELEMENTWISE[op.name]}", _as_tensor(op.result.type), *operands)


def _constant(op: Operation) -> Value:
    value, ty = op.attributes["value"], op.result.type
    if isinstance(ty, ir.IndexType):
        return constant(integer(value.value))
    if not isinstance(ty, ir.ShapedType):
        return constant(value)
    if isinstance(ty.element_type, ir.IndexType):
        return _vector([constant(integer(size)) for size in ir.DenseIntElementsAttr(value)])
    return emit("stablehlo.constant", ty, value=value)


def _vector(sizes: list[Value]) -> Value:
    if sizes:
        return stack(sizes)
    empty = ir.Attribute.parse("dense<> : tensor<0xi64>")
    return emit("stablehlo.constant", empty.type, value=empty)


def _size(value: Value, axis: int) -> Value:
    if not value.type.is_dynamic_dim(axis):
        return constant(integer(value.type.shape[axis]))
    return emit("stablehlo.convert", tensor([], integer(0).type), size_of(value, axis))


def _dim(_: Operation, value: Value, axis: Value) -> Value:
    return _size(value, _number(axis))


def _element(_: Operation, value: Value, *place: Value) -> Value:
    if value.type.rank == 1 and (start := _number(place[0])) is not None:
        # Refinement folds no dynamic_slice.
        bounds = {"start_indices": start, "limit_indices": start + 1, "strides": 1}
        arrays = {name: ir.DenseI64ArrayAttr.get([it]) for name, it in bounds.items()}
        value = emit("stablehlo.slice", tensor([1], value.type.element_type), value, **arrays)
    elif place:
        ones = [1] * len(place)
        cell, sizes = tensor(ones, value.type.element_type), ir.DenseI64ArrayAttr.get(ones)
        value = emit("stablehlo.dynamic_slice", cell, value, *place, slice_sizes=sizes)
    return reshape(value, [])


def _broadcast(op: Operation, *shapes: Value) -> Value:
    """A size of 1 gives way to the other, which may be 0."""
    one = constant(integer(1))

    def join(left: Value, right: Value) -> Value:
        return emit("stablehlo.select", left.type, compare("EQ", left, one), right, left)

    def sizes(from_end: int) -> list[Value]:
        places = ((it, it.type.shape[0] - from_end) for it in shapes)
        return [_element(op, it, constant(integer(place))) for it, place in places if place >= 0]

    rank = max(shape.type.shape[0] for shape in shapes)
    return _vector([functools.reduce(join, sizes(from_end)) for from_end in range(rank, 0, -1)])


def _product(op: Operation, shape: Value) -> Value:
    sizes = (_element(op, shape, constant(integer(axis))) for axis in range(shape.type.shape[0]))
    multiply = functools.partial(emit, "stablehlo.multiply", tensor([], integer(0).type))
    return functools.reduce(multiply, sizes, constant(integer(1)))


def _floor_divide(_: Operation, left: Value, right: Value) -> Value:
    def apply(name: str, *operands: Value) -> Value:
        return emit(f"stablehlo.{name}", left.type, *operands)

    signs = apply("multiply", apply("sign", apply("remainder", left, right)), apply("sign", right))
    return apply("add", apply("divide", left, right), apply("minimum", signs, constant(integer(0))))


def _cast(op: Operation, value: Value) -> Value:
    """StableHLO's types need only be compatible, so a conversion may change what is static."""
    if isinstance(op.result.type.element_type, ir.IndexType):
        return value
    return emit("stablehlo.convert", op.result.type, value)


_REWRITES: dict[str, Callable[..., Value]] = {
    "arith.cmpi": lambda op, *both: compare(_PREDICATES[op.attributes["predicate"].value], *both),
    "arith.constant": _constant,
    "arith.floordivsi": _floor_divide,
    "shape.broadcast": _broadcast,
    "shape.const_shape": lambda op: _vector(
        [constant(integer(it)) for it in ir.DenseIntElementsAttr(op.attributes["shape"])]
    ),
    "shape.num_elements": _product,
    "shape.shape_of": lambda _, value: _vector([_size(value, it) for it in range(value.type.rank)]),
    "tensor.cast": _cast,
    "tensor.dim": _dim,
    "tensor.extract": _element,
    "tensor.from_elements": lambda op, *parts: reshape(_vector(list(parts)), op.result.type.shape),
}
