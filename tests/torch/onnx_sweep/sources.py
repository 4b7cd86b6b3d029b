"""Where samples come from: ONNX's node tests, and the corners that those leave out."""

import collections
import functools
import importlib
import itertools
import pkgutil
import warnings

import numpy as np
from ml_dtypes import bfloat16
from onnx import defs, helper, numpy_helper
from onnx.backend.test.case import node as node_cases

from onnx_sweep.sample import Sample
from randhlo._aliases import aliases
from randhlo._bridge.onnx.graphs import attributes_of
from randhlo.onnx._model import opset_of

DTYPES = {
    "f32": [np.float32],
    "half": [np.float16, bfloat16],
    "f64": [np.float64],
    "int": [np.int64, np.int32],
    "short": [np.int8, np.int16],
    "unsigned": [np.uint8, np.uint32, np.uint64, np.uint16],
    "bool": [np.bool_],
}
EVERY_DTYPE = [np.dtype(it) for members in DTYPES.values() for it in members]
REDUCTIONS = [it.name for it in defs.get_all_schemas() if it.name.startswith("Reduce")]


@functools.cache
def node_tests():
    """The cases that the package makes as its modules are imported."""
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(node_cases.__path__):
            importlib.import_module(f"{node_cases.__name__}.{module.name}")
    return {case.name: case for case in node_cases._NodeTestCases}


@functools.cache
def by_op():
    found = collections.defaultdict(list)
    corners = (_long_sums, _windows, _slices, _indexing, _conversions, _constants, _others)
    for sample in itertools.chain(_from_node_tests(), *(it() for it in corners)):
        found[sample.op].append(sample)
    return dict(sorted(found.items()))


def _from_node_tests():
    for name, case in sorted(node_tests().items()):
        node, *others = case.model.graph.node
        ((inputs, expected), *_) = case.data_sets
        arrays = [_array(it) for it in (*inputs, *expected)]
        if others or "expanded" in name or node.domain or node.op_type in aliases("ONNX"):
            continue
        if any(it.HasField("g") for it in node.attribute) or not all(node.output):
            continue
        if all(it is not None and it.dtype in EVERY_DTYPE for it in arrays):
            given = dict(zip((it.name for it in case.model.graph.input), arrays, strict=False))
            yield Sample(
                name.removeprefix("test_"),
                node.op_type,
                tuple(given.get(it) for it in node.input),
                attributes_of(node),
                len(node.output),
                max(opset_of(case.model), 17),
                tuple(arrays[len(inputs) :]),
            )


def _array(value):
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    return numpy_helper.to_array(value) if hasattr(value, "data_type") else None


def corner(op, *inputs, outputs=1, opset=22, **attributes):
    """A tuple is the shape of random data, and a list or an integer is an input of int64."""
    random = np.random.default_rng(0)

    def array(given):
        if isinstance(given, tuple):
            return random.standard_normal(given).astype(np.float32)
        return np.array(given, np.int64) if isinstance(given, list | int) else given

    def text(given):
        return f"{given.dtype}{given.shape}" if isinstance(given, np.ndarray) else str(given)

    options = [f"{key}={it}" for key, it in attributes.items() if not hasattr(it, "data_type")]
    name = f"{op}({', '.join([*map(text, inputs), *options])}) -> {outputs}"
    return Sample(name, op, tuple(map(array, inputs)), attributes, outputs, opset)


def _long_sums():
    """In 16 bits these overflow, or stop growing, unless the sum is kept in 32."""
    random = np.random.default_rng(0)
    large = random.uniform(200, 400, (2, 2, 48, 48)).astype(np.float32)
    rows, ones = large.reshape(2, -1), np.ones((2, 4608), np.float32)
    for op in REDUCTIONS:
        yield corner(op, rows, [1])
        yield corner(op, ones + rows / 2**20, [-1], keepdims=0)
        # Until opset 18 the axes were an attribute.
        for axes, keepdims in [([1], 1), ([-1, 0], 0)] * (op != "ReduceSum"):
            yield corner(op, (3, 4, 5), axes=axes, keepdims=keepdims, opset=17)
        yield corner(op, (3, 4, 5), [0, 2])
        yield corner(op, (3, 4), keepdims=0)
        yield corner(op, (3, 4), noop_with_empty_axes=1)
    for op in ("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "MeanVarianceNormalization"):
        yield corner(op, large)
    for op in ("AveragePool", "LpPool"):
        yield corner(op, large, kernel_shape=[32, 32], strides=[16, 16])
    for op in ("Softmax", "LogSoftmax", "LpNormalization"):
        yield corner(op, rows)
        yield corner(op, ones)
    yield corner("LayerNormalization", rows, (4608,), (4608,))
    yield corner("InstanceNormalization", large, (2,), (2,))
    yield corner("GroupNormalization", large, (2,), (2,), num_groups=1)
    yield corner("LRN", large[..., :3, :3], size=3)
    yield corner("Mean", *[large[0, 0] * 100] * 4)
    yield corner("MatMul", ones, ones.T)
    yield corner("Gemm", ones * 16, ones, transB=1, alpha=0.25)
    yield corner("Einsum", ones, equation="ij->i")
    yield corner("Conv", *[ones.reshape(large.shape)] * 2)
    yield corner(
        "ScatterElements", (2, 2), np.zeros(ones.shape, int), ones, axis=1, reduction="add"
    )


def _windows():
    random = np.random.default_rng(0)

    def draw(low, high, count):
        return random.integers(low, high + 1, count).tolist()

    for turn in range(24):
        rank, groups = (2, 1, 2, 3)[turn % 4], 1 + turn // 4 % 2
        x, widths = (2, 4, *draw(6, 9, rank)), draw(2, 3, rank)
        window = {"kernel_shape": widths, "strides": draw(1, 3, rank)}
        if turn % 3:
            window["pads"] = draw(0, 1, 2 * rank)
        elif turn:
            window["auto_pad"] = ("SAME_UPPER", "SAME_LOWER", "VALID")[turn // 3 % 3]
        if turn % 3 and turn >= 16:
            window["dilations"] = draw(1, 2, rank)
        bias = [(6,)] * (turn % 5 > 1)
        yield corner("Conv", x, (6, 4 // groups, *widths), *bias, group=groups, **window)
        extra = {"output_padding": [it - 1 for it in window["strides"]]} if turn % 3 == 1 else {}
        kernel = (4, 6 // groups, *widths)
        yield corner("ConvTranspose", x, kernel, *bias, group=groups, **window, **extra)
        window["ceil_mode"] = int(turn % 3 > 0 and turn % 5 < 2)
        yield corner("AveragePool", x, count_include_pad=groups - 1, **window)
        yield corner("LpPool", x, p=1 + turn % 3, **window)
        yield corner("MaxPool", x, **window)
        yield corner("MaxPool", x, outputs=2, storage_order=int(turn % 7 == 0), **window)
    for rank, op in itertools.product((1, 2, 3), ("AveragePool", "LpPool", "MaxPool")):
        yield corner(f"Global{op}", (2, 3, *[4] * rank))


def _slices():
    last, first = 2**63 - 1, -(2**63)
    for start, end, step in [
        *[(0, last, 1), (1, -1, 1), (-3, 99, 2), (-99, 4, 3), (4, 2, 1), (9, 12, 1)],
        *[(-1, first, -1), (last, 0, -2), (4, 1, -1), (-2, -99, -3), (1, 4, -1)],
    ]:
        yield corner("Slice", (6, 7), [start], [end], [0], [step])
    yield corner("Slice", (6, 7), [1, 2], [5, 4], [-1, 0])
    yield corner("Slice", (6, 7), *(np.int32([it]) for it in (1, 5, 1, 2)))
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield corner("Pad", (2, 3, 4, 5), [0, 0, 1, 2, 0, 0, 3, 1], mode=mode)
    yield corner("Pad", (4, 5), [-1, 2, 1, -2], np.float32(3))
    yield corner("Split", (7, 4), outputs=3, num_outputs=3)
    yield corner("Split", (3, 6), outputs=3, axis=-1, opset=17)
    yield corner("Split", (3, 6), [1, 5], outputs=2, axis=1, opset=17)


def _indexing():
    for dtype in (np.int64, np.int32):
        places = np.array([[0, -1, 2], [-3, 1, -2]], dtype)
        for axis in (0, 1):
            yield corner("Gather", (3, 4, 2), places, axis=axis)
            yield corner("Gather", (3, 4), np.array(-1, dtype), axis=axis)
            yield corner("GatherElements", (3, 4), places, axis=axis)
            yield corner("ScatterElements", (3, 4), places[:1] * -1, (1, 3), axis=axis)
        yield corner("Gather", (5,), np.array(2, dtype))
        yield corner("OneHot", places * 2, 4, np.float32([0, 1]))
    yield corner("ScatterND", (3, 4, 2), [[0, -1], [-1, 2]], (2, 2))
    losses = "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"
    for op, reduction in itertools.product(losses, ("mean", "sum", "none")):
        for weights in ([], [np.float32([1, 2, 0.5])]):
            yield corner(op, (4, 3), [0, 2, 1, 2], *weights, reduction=reduction)
            yield corner(
                op, (4, 3), [0, -100, 1, 2], *weights, reduction=reduction, ignore_index=-100
            )
    yield corner("GatherND", (3, 4, 2), [[0, -1], [-3, 2]])
    yield corner("GatherND", (2, 4, 3), [[[-1], [0]], [[2], [-4]]], batch_dims=1)


def _conversions():
    values = np.float32([[0, 1, 2.5], [0.5, 100, 127]])
    for dtype in EVERY_DTYPE:
        yield corner("Cast", values, to=helper.np_dtype_to_tensor_dtype(dtype))
        yield corner("CastLike", values, np.zeros(1, dtype))
        if dtype != bool:
            yield corner("Pow", np.float32([[1, 2, 3], [4, 5, 0]]), np.array([2, 0, 3], dtype))


def _constants():
    for dtype in EVERY_DTYPE:
        element, array = helper.np_dtype_to_tensor_dtype(dtype), np.array([[-3, 0, 1.5]] * 4)
        array = (array if dtype.kind in "fV" else array.astype(int)).astype(dtype)
        tensors = {
            "raw": numpy_helper.from_array(array),
            "listed": helper.make_tensor("", element, array.shape, array.ravel()),
            "empty": numpy_helper.from_array(array[:0]),
            "scalar": numpy_helper.from_array(array[0, 0]),
        }
        for name, tensor in tensors.items():
            yield Sample(f"{name} {dtype}", "Constant", (), {"value": tensor})
        value = {"value": numpy_helper.from_array(array[0, :1])}
        for shape in ([20, 30], [], [3, 0]):
            yield Sample(f"{shape} {dtype}", "ConstantOfShape", (np.int64(shape),), value)
    yield corner("ConstantOfShape", [2, 3])
    for name, value in {"int": -2, "ints": [1, 2**40], "float": 0.1, "floats": [0.1, 2.0]}.items():
        yield corner("Constant", **{f"value_{name}": value})


def _others():
    yield corner("Reshape", (2, 3, 4), [0, -1])
    yield corner("Reshape", (2, 3, 4), [2, 3, 2, 2], allowzero=1)
    yield corner("Reshape", (), [1, 1])
    yield corner("Expand", (1, 3), [2, 4, 1])
    yield corner("Expand", (), [2, 3])
    yield corner("Squeeze", (3, 1, 2))
    yield corner("Squeeze", (1,), [0])
    for rows in range(2, 6):
        yield corner("Squeeze", (rows, 1, 3), [1])
    yield corner("Unsqueeze", (), [0])
    yield corner("Mish", (3, 4))
    for width in range(2, 6):
        yield corner("CumSum", (3, width), 1)
        yield corner("CumSum", np.arange(3 * width).reshape(3, -1), -1)
    yield corner("Concat", (2, 0, 3), (2, 4, 3), axis=1)
    yield corner("Tile", (2, 3), [2, 3])
    for bounds in ([0, 7, 1], [2, 9, 3], [9, 2, -2], [5, 2, 1]):
        yield corner("Range", *bounds)
    yield corner("Range", *np.float32([0.5, 4, 1.5]))
    yield corner("Clip", (3, 4), np.float32(-0.5), np.float32(1))
    yield corner("PRelu", (2, 3, 4, 4), (3, 1, 1))
    yield corner("LayerNormalization", (2, 3, 4), (4,))
    yield corner("LayerNormalization", (2, 3, 4), (4,), (4,), epsilon=1e-12)
    for x in [(4, 3), (2, 3, 5), (2, 3, 4, 5)]:
        yield corner("BatchNormalization", x, *[(3,)] * 3, np.float32([1, 2, 3]), momentum=0.99)
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("...i,ij->...j", (2, 3, 4), (4, 5)),
        ("kj,ik", (3, 4), (2, 3)),
        ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
        ("ij,ij->j", (1, 3), (4, 3)),
        ("ii->", (3, 3)),
    ]:
        yield corner("Einsum", *shapes, equation=equation)
