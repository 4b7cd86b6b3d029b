"""Arithmetic, and constants, that we lower ourselves."""

import functools
from collections.abc import Sequence

from torch_mlir import ir

from randhlo._bridge import arrays
from randhlo._bridge.arrays import apply, compare
from randhlo._bridge.editing import Type, Value, cast, emit, tensor
from randhlo._bridge.onnx.nodes import FLOATS, UNSIGNED, Node


def _broadcast_together(left: Value, right: Value) -> list[Value]:
    to = arrays.broadcast_sizes(arrays.sizes(left), arrays.sizes(right))
    return [arrays.stretch(it, range(len(to) - it.type.rank, len(to)), to) for it in (left, right)]


def trains_batch_norm(node: Node) -> bool:
    is_training = node.op == "BatchNormalization" and node.get("training_mode")
    return bool(is_training) and len(node.shape) > 1


def batch_norm(node: Node, operands: Sequence[Value], _: Sequence[Type]) -> list[Value]:
    """torch-mlir turns a running statistic into NaN when the batch's own is infinite."""
    x, *others = operands
    element, sizes = x.type.element_type, arrays.sizes(x)
    per_channel = tensor([x.type.shape[1]], element)
    scale, bias, old_mean, old_variance = (cast(it, per_channel) for it in others)
    axes = [it for it in range(x.type.rank) if it != 1]
    lengths = (arrays.scalar(sizes[it], element) for it in axes)
    count = functools.reduce(functools.partial(apply, "multiply"), lengths)
    momentum = node.get("momentum", 0.9)

    def average(values: Value) -> Value:
        return apply("divide", arrays.reduce("add", values, 0, axes), count)

    def spread(values: Value) -> Value:
        return arrays.broadcast(values, [1], sizes)

    def running(old: Value, new: Value) -> Value:
        return apply("add", apply("multiply", old, momentum), apply("multiply", new, 1 - momentum))

    mean = average(x)
    centred = apply("subtract", x, spread(mean))
    variance = average(apply("multiply", centred, centred))
    deviation = apply("sqrt", apply("add", variance, node.get("epsilon", 1e-5)))
    y = apply("multiply", centred, spread(apply("divide", scale, deviation)))
    results = (
        apply("add", y, spread(bias)),
        running(old_mean, mean),
        running(old_variance, variance),
    )
    return [it for it, name in zip(results, node.proto.output, strict=False) if name]


def bit_shift(node: Node, operands: Sequence[Value], _: Sequence[Type]) -> list[Value]:
    """torch-mlir shifts an unsigned number to the right as if it had a sign."""
    right = "shift_right_logical" if node.element in UNSIGNED else "shift_right_arithmetic"
    name = "shift_left" if node.get("direction") == b"LEFT" else right
    return [apply(name, *_broadcast_together(*operands))]


def lp_normalization(node: Node, operands: Sequence[Value], _: Sequence[Type]) -> list[Value]:
    """torch-mlir gives NaN for a row of zeros."""
    (x,), is_euclidean = operands, node.get("p", 2) == 2
    axis = node.get("axis", -1) % x.type.rank
    terms = apply("multiply", x, x) if is_euclidean else apply("abs", x)
    sums = arrays.reduce("add", terms, 0, [axis])
    norms = apply("sqrt", sums) if is_euclidean else sums
    spread = arrays.broadcast(
        norms, [it for it in range(x.type.rank) if it != axis], arrays.sizes(x)
    )
    return [arrays.select(compare(spread, "NE", 0), apply("divide", x, spread), 0)]


def mod(node: Node, operands: Sequence[Value], _: Sequence[Type]) -> list[Value]:
    """torch-mlir computes `fmod` from a rounded quotient, and otherwise gets the sign wrong."""
    x, divisor = _broadcast_together(*operands)
    rest = apply("remainder", x, divisor)
    if node.get("fmod") or node.element in UNSIGNED:
        return [rest]
    signs_differ = apply("xor", compare(rest, "LT", 0), compare(divisor, "LT", 0))
    is_off = apply("and", signs_differ, compare(rest, "NE", 0))
    return [arrays.select(is_off, apply("add", rest, divisor), rest)]


def has_integer_exponent(node: Node) -> bool:
    is_mixed = node.op == "Pow" and node.element in FLOATS
    return is_mixed and node.scope.element(node.input(1)) not in FLOATS


def integer_power(node: Node, operands: Sequence[Value], _: Sequence[Type]) -> list[Value]:
    """torch-mlir rounds the exponent to a float, which makes a large odd one even."""
    x, exponent = _broadcast_together(*operands)
    real = ir.F64Type.get() if x.type.element_type.width == 64 else ir.F32Type.get()
    base = arrays.convert(x, real)
    size = apply("power", apply("abs", base), arrays.convert(exponent, real))
    # The reciprocal tells the sign of a zero.
    is_negative = apply(
        "or", compare(base, "LT", 0), compare(apply("divide", arrays.like(base, 1), base), "LT", 0)
    )
    flips = apply("and", is_negative, compare(apply("and", exponent, 1), "NE", 0))
    return [arrays.convert(arrays.select(flips, apply("negate", size), size), x.type.element_type)]


def sign(_: Node, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    """torch-mlir gives 0 for NaN."""
    return [emit("stablehlo.sign", types[0], *operands)]


def is_unsigned_constant(node: Node) -> bool:
    return node.op == "Constant" and node.scope.element(node.proto.output[0]) in UNSIGNED


def unsigned_constant(node: Node, _: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    """torch-mlir cannot lower one."""
    value = ir.DenseElementsAttr.get(node.scope.array(node.proto.output[0]), signless=False)
    return [emit("stablehlo.constant", types[0], value=value)]
