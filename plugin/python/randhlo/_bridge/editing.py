"""Builds and rewires ops in torch-mlir's MLIR, at the current insertion point and location."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from torch_mlir import ir

import randhlo
from randhlo._bridge.errors import origin_of, within
from randhlo._op import Op

Value: TypeAlias = Any
Type: TypeAlias = Any
Operation: TypeAlias = Any


def operations(root: Operation) -> list[Operation]:
    """Every op within `root`, each after those that it holds."""
    found = []

    def visit(op: Operation) -> Any:
        found.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit)
    return found[:-1]


def emit(name: str, result: Type, *operands: Value, **attributes: Any) -> Value:
    return ir.Operation.create(name, [result], list(operands), attributes).result


def replace(op: Operation, values: Sequence[Value]) -> None:
    for old, new in zip(op.results, values, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def tensor(shape: Sequence[int], element: Type) -> Type:
    return ir.RankedTensorType.get(list(shape), element)


def integer(value: int) -> Any:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


def constant(scalar: Any) -> Value:
    ty = tensor([], scalar.type)
    return emit("stablehlo.constant", ty, value=ir.DenseElementsAttr.get_splat(ty, scalar))


def compare(direction: str, left: Value, right: Value) -> Value:
    attribute = ir.Attribute.parse(f"#stablehlo<comparison_direction {direction}>")
    flags = tensor(left.type.shape, ir.IntegerType.get_signless(1))
    return emit("stablehlo.compare", flags, left, right, comparison_direction=attribute)


def reshape(value: Value, shape: Sequence[int]) -> Value:
    return emit("stablehlo.reshape", tensor(shape, value.type.element_type), value)


def size_of(value: Value, axis: int) -> Value:
    """A scalar of 32 bits."""
    size = tensor([], ir.IntegerType.get_signless(32))
    return emit("stablehlo.get_dimension_size", size, value, dimension=integer(axis))


def stack(scalars: Sequence[Value]) -> Value:
    vector = tensor([len(scalars)], scalars[0].type.element_type)
    parts = (reshape(scalar, [1]) for scalar in scalars)
    return emit("stablehlo.concatenate", vector, *parts, dimension=integer(0))


def broadcast(value: Value, axes: list[int], sizes: list[Value | int], shape: list[int]) -> Value:
    """`sizes` are read only if `shape` is dynamic."""
    ty, placed = tensor(shape, value.type.element_type), ir.DenseI64ArrayAttr.get(axes)
    if ty.has_static_shape:
        return emit("stablehlo.broadcast_in_dim", ty, value, broadcast_dimensions=placed)
    i32 = ir.IntegerType.get_signless(32)
    vector = stack(
        [constant(ir.IntegerAttr.get(i32, it)) if isinstance(it, int) else it for it in sizes]
    )
    return emit(
        "stablehlo.dynamic_broadcast_in_dim", ty, value, vector, broadcast_dimensions=placed
    )


def cast(value: Value, ty: Type) -> Value:
    """To a type of the same elements, which says more or less about their arrangement."""
    if value.type == ty:
        return value
    return emit(
        "stablehlo.convert" if value.type.rank == ty.rank else "stablehlo.reshape", ty, value
    )


def combining(
    name: str, combine: str, result: Type, operands: Sequence[Value], attributes: Mapping[str, Any]
) -> Value:
    """An op whose region applies `combine` to two scalars, or takes the second if that is empty."""
    op = ir.Operation.create(name, [result], list(operands), dict(attributes), regions=1)
    scalar = tensor([], result.element_type)
    block = op.regions[0].blocks.append(scalar, scalar)
    with ir.InsertionPoint(block):
        old, new = block.arguments
        combined = emit(combine, scalar, old, new) if combine else new
        ir.Operation.create("stablehlo.return", operands=[combined])
    return op.result


def builtin_type(torch_type: Type) -> Type:
    """`tensor<4x?xi64>` for `!torch.vtensor<[4,?],si64>`, which has no Python class to ask."""
    sizes, _, element = str(torch_type).removeprefix("!torch.vtensor<[")[:-1].partition("],")
    dynamic = ir.ShapedType.get_dynamic_size()
    shape = [dynamic if size == "?" else int(size) for size in sizes.split(",") if size]
    return tensor(shape, ir.Type.parse(element.removeprefix("s")))


def to_builtin(value: Value) -> Value:
    return emit("torch_c.to_builtin_tensor", builtin_type(value.type), value)


def from_builtin(value: Value, torch_type: Type) -> Value:
    return emit("torch_c.from_builtin_tensor", torch_type, value)


def custom_call(
    target: str, operands: Sequence[Value], results: Sequence[Type], **attributes: Any
) -> list[Value]:
    # Without a side effect, equal draws that have no key would be merged.
    attributes |= {
        "call_target_name": ir.StringAttr.get(target),
        "has_side_effect": ir.BoolAttr.get(True),
    }
    op = ir.Operation.create("stablehlo.custom_call", list(results), list(operands), attributes)
    return list(op.results)


def placeholder(
    name: str, operands: Sequence[Value], results: Sequence[Type], attributes: Mapping[str, Any]
) -> list[Value]:
    """A call of the rule `name`. It is checked here, where an error can name the user's op."""
    try:
        randhlo.result_types(name, *(str(operand.type) for operand in operands), **attributes)
    except randhlo.Error as error:
        raise within(origin_of(ir.Location.current) or name, error) from None
    texts = Op.of(name, attributes, "fused").attributes
    config = ir.DictAttr.get({key: ir.StringAttr.get(text) for key, text in texts})
    return custom_call(f"randhlo.{name}", operands, results, **{"mhlo.backend_config": config})


def shape_attribute(ty: Type) -> str:
    sizes = ("?" if ty.is_dynamic_dim(axis) else str(size) for axis, size in enumerate(ty.shape))
    return f"[{','.join(sizes)}]"
