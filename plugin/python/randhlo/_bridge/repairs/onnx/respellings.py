"""Nodes that come out right once they are spelled as other nodes."""

from onnx import NodeProto, TensorProto

from randhlo._bridge.onnx.nodes import FLOATS, HALVES, UNSIGNED, Node, Steps

# These ops add up many numbers, or take several steps.
_COMPOUND = {
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceProd"),
    *("ReduceSum", "ReduceSumSquare", "CumSum", "Einsum", "Mean", "Sum", "ScatterElements"),
    *("AveragePool", "LpPool", "GlobalAveragePool", "GlobalLpPool", "Softmax", "LogSoftmax"),
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"),
    *("LpNormalization", "MeanVarianceNormalization", "LRN"),
}


def compute_halves_in_f32(node: Node) -> list[NodeProto] | None:
    """torch-mlir keeps every step in 16 bits, where a sum overflows or stops growing."""
    is_scaled_product = node.op == "Gemm" and node.get("alpha", 1) != 1
    if not (node.op in _COMPOUND or is_scaled_product) or node.element not in HALVES:
        return None
    steps, element_of = Steps(node), node.scope.element
    inputs = [
        steps.add("Cast", it, to=TensorProto.FLOAT) if it and element_of(it) in HALVES else it
        for it in node.proto.input
    ]
    results = [name and steps.name() for name in node.proto.output]
    steps.node(node.op, inputs, results, **node.attributes)
    pairs = zip(results, node.proto.output, strict=True)
    return steps.giving(*(it and steps.add("Cast", it, to=element_of(own)) for it, own in pairs))


def equal(node: Node) -> list[NodeProto] | None:
    """torch-mlir folds `x == x` to true, even for NaN."""
    if node.op != "Equal" or node.element not in FLOATS:
        return None
    steps = Steps(node)
    bounds = (steps.add(op, *node.proto.input) for op in ("LessOrEqual", "GreaterOrEqual"))
    return steps.giving(steps.add("And", *bounds))


def gemm(node: Node) -> list[NodeProto] | None:
    """torch-mlir ignores `alpha` if there is no addend."""
    if (
        node.op != "Gemm"
        or node.input(2)
        or node.get("alpha", 1) == 1
        or node.element not in FLOATS
    ):
        return None
    steps = Steps(node)
    product = steps.add("Gemm", *node.proto.input[:2], **node.attributes | {"alpha": 1.0})
    return steps.giving(steps.add("Mul", product, steps.number(node.element, node.get("alpha"))))


def log_sum_exp(node: Node) -> list[NodeProto] | None:
    """torch-mlir does not subtract the maximum first, so that the exponentials overflow."""
    if node.op != "ReduceLogSumExp" or node.element not in FLOATS or 0 in node.shape:
        return None
    steps, (x, *axes) = Steps(node), node.proto.input
    zero = steps.number(node.element, 0)

    def shift(**options: int) -> str:
        """The maximum where it is finite, and 0 elsewhere."""
        top = steps.add("ReduceMax", x, *axes, **node.attributes | options)
        is_finite = steps.add(
            "Less", steps.add("Abs", top), steps.number(node.element, float("inf"))
        )
        return steps.add("Where", is_finite, top, zero)

    rest = steps.add(node.op, steps.add("Sub", x, shift(keepdims=1)), *axes, **node.attributes)
    return steps.giving(steps.add("Add", rest, shift()))


def mean(node: Node) -> list[NodeProto] | None:
    """torch-mlir crashes on the mean of more than three tensors."""
    if node.op != "Mean":
        return None
    steps, (total, *others) = Steps(node), node.proto.input
    for other in others:
        total = steps.add("Add", total, other)
    return steps.giving(steps.add("Div", total, steps.number(node.element, 1 + len(others))))


def localize_unsigned_constants(node: Node) -> list[NodeProto] | None:
    """torch-mlir cannot lower an unsigned initializer. As a Constant node, we can lower it."""
    constants = node.scope.constants
    unsigned = [
        it for it in node.proto.input if it in constants and constants[it].data_type in UNSIGNED
    ]
    if not unsigned or not node.proto.output:
        return None
    steps, copy = Steps(node), NodeProto()
    copy.CopyFrom(node.proto)
    copy.input[:] = [
        steps.add("Constant", value=constants[it]) if it in unsigned else it for it in copy.input
    ]
    return [*steps, copy]
