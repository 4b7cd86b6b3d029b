"""NumPy-like operations on StableHLO values whose sizes may be dynamic."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from torch_mlir import ir

from randhlo._bridge import editing
from randhlo._bridge.editing import Type, Value, emit, tensor

# A static size is an integer, and a dynamic one is a scalar of 32 bits.
Size: TypeAlias = int | Value


def i32() -> Type:
    return ir.IntegerType.get_signless(32)


def i64() -> Type:
    return ir.IntegerType.get_signless(64)


def is_float(value: Value) -> bool:
    return isinstance(value.type.element_type, ir.FloatType)


def sizes(value: Value) -> list[Size]:
    ty = value.type
    return [
        editing.size_of(value, axis) if ty.is_dynamic_dim(axis) else size
        for axis, size in enumerate(ty.shape)
    ]


def scalar(number: float | Value, element: Type) -> Value:
    """A constant for a Python number, or a conversion of a scalar value."""
    if isinstance(number, ir.Value):
        return convert(number, element)
    kind = ir.FloatAttr if isinstance(element, ir.FloatType) else ir.IntegerAttr
    return editing.constant(kind.get(element, number))


def convert(value: Value, element: Type) -> Value:
    return editing.cast(value, tensor(value.type.shape, element))


def _shape(sizes: Sequence[Size]) -> list[int]:
    return [it if isinstance(it, int) else ir.ShapedType.get_dynamic_size() for it in sizes]


def _vector(sizes: Sequence[Size]) -> Value:
    return editing.stack([scalar(it, i32()) for it in sizes])


def broadcast(value: Value, axes: Sequence[int], to: Sequence[Size]) -> Value:
    """`axes` are the places of the value's own axes. Those that are dynamic keep their sizes."""
    ty, placed = tensor(_shape(to), value.type.element_type), ir.DenseI64ArrayAttr.get(list(axes))
    if ty.has_static_shape:
        return emit("stablehlo.broadcast_in_dim", ty, value, broadcast_dimensions=placed)
    grown = [axis for axis, size in enumerate(value.type.shape) if size == 1]
    kept = [axis for axis in range(value.type.rank) if axis not in grown]
    return emit(
        "stablehlo.dynamic_broadcast_in_dim",
        ty,
        value,
        _vector(to),
        broadcast_dimensions=placed,
        known_expanding_dimensions=ir.DenseI64ArrayAttr.get(grown),
        known_nonexpanding_dimensions=ir.DenseI64ArrayAttr.get(kept),
    )


def reshape(value: Value, to: Sequence[Size]) -> Value:
    ty = tensor(_shape(to), value.type.element_type)
    if ty.has_static_shape:
        return emit("stablehlo.reshape", ty, value)
    return emit("stablehlo.dynamic_reshape", ty, value, _vector(to))


def iota(to: Sequence[Size], axis: int, element: Type) -> Value:
    ty, dimension = tensor(_shape(to), element), editing.integer(axis)
    if ty.has_static_shape:
        return emit("stablehlo.iota", ty, iota_dimension=dimension)
    return emit("stablehlo.dynamic_iota", ty, _vector(to), iota_dimension=dimension)


def like(model: Value, other: float | Value) -> Value:
    """A number or a scalar gets the model's type and sizes. A tensor must have them already."""
    if isinstance(other, ir.Value) and other.type.rank:
        return other
    other = scalar(other, model.type.element_type)
    return broadcast(other, [], sizes(model)) if model.type.rank else other


def apply(name: str, first: Value, *others: float | Value) -> Value:
    """An elementwise op of StableHLO."""
    return emit(f"stablehlo.{name}", first.type, first, *(like(first, it) for it in others))


def compare(left: Value, direction: str, right: float | Value) -> Value:
    return editing.compare(direction, left, like(left, right))


def select(flags: Value, if_true: Value, if_false: float | Value) -> Value:
    return emit("stablehlo.select", if_true.type, flags, if_true, like(if_true, if_false))


def reduce(combine: str, value: Value, start: float, axes: Sequence[int]) -> Value:
    element = value.type.element_type
    shape = [size for axis, size in enumerate(value.type.shape) if axis not in axes]
    return editing.combining(
        "stablehlo.reduce",
        f"stablehlo.{combine}",
        tensor(shape, element),
        [value, scalar(start, element)],
        {"dimensions": ir.DenseI64ArrayAttr.get(list(axes))},
    )


def every(flags: Value) -> Value:
    return reduce("and", flags, True, range(flags.type.rank)) if flags.type.rank else flags


def entry(vector: Value, place: int) -> Value:
    """The scalar at a static place."""
    bounds = {"start_indices": place, "limit_indices": place + 1, "strides": 1}
    attributes = {name: ir.DenseI64ArrayAttr.get([it]) for name, it in bounds.items()}
    part = emit("stablehlo.slice", tensor([1], vector.type.element_type), vector, **attributes)
    return editing.reshape(part, [])


def plus(size: Size, more: int) -> Size:
    return size + more if isinstance(size, int) else apply("add", size, more)


def take(value: Value, places: Mapping[int, Value]) -> Value:
    """The elements at these places along some axes, and at their own places along the others.

    All places have one type, whose shape is the result's. A place out of range is clamped.
    """
    model, rank = next(iter(places.values())), value.type.rank
    to, element = sizes(model), model.type.element_type
    if 0 in value.type.shape:
        return broadcast(scalar(0, value.type.element_type), [], to)
    columns = [places[it] if it in places else iota(to, it, element) for it in range(rank)]
    # A lone index gets no axis of its own, because IREE would drop that with a static reshape.
    indices = columns[0]
    if rank > 1:
        columns = [broadcast(it, range(len(to)), [*to, 1]) for it in columns]
        joined, last = tensor([*model.type.shape, rank], element), editing.integer(len(to))
        indices = emit("stablehlo.concatenate", joined, *columns, dimension=last)
    axes: Any = list(range(rank))
    numbers = f"collapsed_slice_dims = {axes}, start_index_map = {axes}"
    return emit(
        "stablehlo.gather",
        tensor(model.type.shape, value.type.element_type),
        value,
        indices,
        dimension_numbers=ir.Attribute.parse(
            f"#stablehlo.gather<{numbers}, index_vector_dim = {len(to)}>"
        ),
        slice_sizes=ir.DenseI64ArrayAttr.get([1] * rank),
    )


def stretch(value: Value, axes: Sequence[int], to: Sequence[Size]) -> Value:
    """Like `broadcast`, but a dynamic axis grows too, if its size turns out to be 1."""
    if value.type.has_static_shape:
        return broadcast(value, axes, to)
    ty, placed = tensor(_shape(to), value.type.element_type), ir.DenseI64ArrayAttr.get(list(axes))
    name = "stablehlo.dynamic_broadcast_in_dim"
    return emit(name, ty, value, _vector(to), broadcast_dimensions=placed)


def broadcast_sizes(left: Sequence[Size], right: Sequence[Size]) -> list[Size]:
    """The sizes that NumPy's broadcasting gives."""

    def joined(a: Size, b: Size) -> Size:
        if isinstance(a, int):
            return b if a == 1 else a
        return joined(b, a) if isinstance(b, int) else select(compare(a, "EQ", 1), b, a)

    rank = max(len(left), len(right))
    padded = ([*[1] * (rank - len(it)), *it] for it in (left, right))
    return [joined(*pair) for pair in zip(*padded, strict=True)]


def steps_between(start: Value, end: Value, step: Value) -> Value:
    """The length of `range(start, end, step)`, for scalars and a positive step."""
    span = apply("maximum", apply("subtract", end, start), 0)
    has_rest = apply("sign", apply("remainder", span, step))
    return apply("add", apply("divide", span, step), has_rest)
