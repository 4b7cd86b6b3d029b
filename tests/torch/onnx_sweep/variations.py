"""Varies each sample over types, extreme values, and what is known before run time."""

import re
import zlib
from dataclasses import replace

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from onnx_sweep.sources import DTYPES, EVERY_DTYPE, by_op
from randhlo.onnx._table import formal, type_class

# Each of these gets every combination of extreme values.
ELEMENTWISE = [
    "Abs",
    "Acos",
    "Acosh",
    "Add",
    "And",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "BitShift",
    "BitwiseAnd",
    "BitwiseNot",
    "BitwiseOr",
    "BitwiseXor",
    "Cast",
    "CastLike",
    "Ceil",
    "Celu",
    "Cos",
    "Cosh",
    "Div",
    "Elu",
    "Equal",
    "Erf",
    "Exp",
    "Expm1",
    "Floor",
    "Gelu",
    "Greater",
    "GreaterOrEqual",
    "HardSigmoid",
    "HardSwish",
    "Identity",
    "IsInf",
    "IsNaN",
    "LeakyRelu",
    "Less",
    "LessOrEqual",
    "Log",
    "Log1p",
    "Max",
    "Mean",
    "Min",
    "Mish",
    "Mod",
    "Mul",
    "Neg",
    "Not",
    "Or",
    "PRelu",
    "Pow",
    "Reciprocal",
    "Relu",
    "Round",
    "Selu",
    "Shrink",
    "Sigmoid",
    "Sign",
    "Sin",
    "Sinh",
    "Softplus",
    "Softsign",
    "Sqrt",
    "Sub",
    "Sum",
    "Swish",
    "Tan",
    "Tanh",
    "ThresholdedRelu",
    "Where",
    "Xor",
]
# These only move their elements, so that the limits of the 64-bit types are enough.
MOVES = [
    "CenterCropPad",
    "Concat",
    "DepthToSpace",
    "Expand",
    "EyeLike",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "Pad",
    "Reshape",
    "Shape",
    "Size",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Trilu",
    "Unsqueeze",
]


def samples_of(op):
    """Every sample of the op, each with a name of its own."""
    bases = by_op()[op]
    covering = _covering([it for it in bases if it.data_places])
    typed = [*bases, *(it for base in covering for it in _in_each_class(base)[1:])]
    small = [it for it in covering if all(x is None or 0 < x.size < 4000 for x in it.inputs)]
    small = [it for it in small if it.inputs[it.data_places[0]].size > 1]
    for base in small[:1]:
        typed += (it for shaped in _reshaped(base) for it in _in_each_class(shaped))
    for base in small if op in ELEMENTWISE else small[:1]:
        typed += _extremes(base)
    thorough = {it.name for it in covering}
    defined = filter(_is_defined, typed)
    return [it for sample in defined for it in _bindings(sample, sample.name in thorough)]


def _pick(choices, *seed):
    return choices[zlib.crc32(repr(seed).encode()) % len(choices)]


def _covering(bases):
    """A few samples, the plainest first, that between them take every option."""
    chosen, seen = [], set()
    for sample in sorted(bases, key=lambda it: len(_options(it))):
        if not _options(sample) <= seen:
            chosen.append(sample)
            seen |= _options(sample)
    return chosen


def _options(sample):
    defaults = {name: it.default_value for name, it in sample.schema.attributes.items()}
    options = {
        (name, it) if isinstance(it, bytes) or name == "to" else name
        for name, it in sample.attributes.items()
        if not defaults[name].name or it != helper.get_attribute_value(defaults[name])
    }
    data, x = sample.data_places, sample.inputs[sample.data_places[0]]
    for place, array in enumerate(sample.inputs):
        if array is not None:
            options.add(("input", place, place in data or type_class(_element(array.dtype))))
    if "Pool" in sample.op or "Conv" in sample.op:
        options.add(("rank", x.ndim))
    if _is_long_sum(sample):
        options.add(("long sum", sample.name))
    return options | {("output", place) for place in range(sample.outputs)}


def _is_long_sum(sample):
    return sample.inputs[sample.data_places[0]].size > 4000 and not sample.expected


def _element(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _takes(sample, dtype):
    port = formal(sample.schema.inputs, len(sample.inputs))[sample.data_places[0]]
    name = TensorProto.DataType.Name(_element(dtype))
    return f"tensor({name.lower()})" in port.types


def _changed(sample, suffix, arrays):
    inputs = tuple(arrays.get(place, it) for place, it in enumerate(sample.inputs))
    return replace(sample, name=f"{sample.name}, {suffix}", inputs=inputs, expected=None)


def _is_float(dtype):
    return np.dtype(dtype).kind in "fV"


def _in_each_class(sample):
    own, samples = sample.inputs[sample.data_places[0]].dtype, [sample]
    for members in DTYPES.values():
        members = [np.dtype(it) for it in members if _takes(sample, it)]
        if members and own not in members and (_is_float(members[0]) or not _is_long_sum(sample)):
            dtype = _pick(members, sample.name)
            arrays = {it: _converted(sample.inputs[it], dtype) for it in sample.data_places}
            samples.append(_changed(sample, dtype, arrays))
    return samples


def _converted(array, dtype):
    if _is_float(dtype):
        with np.errstate(over="ignore"):
            return array.astype(dtype)
    if _is_float(array.dtype):
        array = np.nan_to_num(array.astype(float) * 3).clip(-100, 100).astype(int)
    return np.asarray(array > 0 if dtype.kind == "b" else array).astype(dtype)


def _limits(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if _is_float(dtype):
        top = min(float(ml_dtypes.finfo(dtype).max), 1e10)
        sizes = [0, 1e-4, 0.5, 1, 2.5, 3, 20, 100, 1000, top, np.inf]
        return np.array([*sizes, *(-it for it in sizes), np.nan]).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    signed = [low, low + 1, -7, -3, -1] if low else [high - 5]
    return np.array([*signed, 0, 1, 2, 3, 7, high // 2 + 1, high - 1, high], dtype)


def _extremes(sample):
    places = [it for it in sample.data_places if it not in sample.shape_places]
    for dtype in EVERY_DTYPE:
        if not places or not _takes(sample, dtype) or sample.op in MOVES and dtype.itemsize < 8:
            continue
        # The standard does not say what these squares give when they overflow.
        if sample.op == "ReduceSumSquare" and not _is_float(dtype):
            continue
        limits, random = _limits(dtype), np.random.default_rng(0)
        if sample.op in ELEMENTWISE:
            yield _grid(sample, limits)
            continue
        others = {it: _converted(sample.inputs[it], dtype) for it in sample.data_places}
        x = others[places[0]]
        if not _is_float(dtype) or sample.op in MOVES:
            fills = {"limits": random.choice(limits, x.shape)}
            if re.search("Max|Min|TopK", sample.op):
                count = 1 if dtype.kind == "b" else 2
                ends = {"low": np.sort(limits)[:count], "high": np.sort(limits)[-count:]}
                fills |= {name: random.choice(it, x.shape) for name, it in ends.items()}
        else:
            rare = np.resize([-np.inf, np.inf, -np.inf, np.nan], x.shape)
            fills = {
                "large": random.uniform(500, 1500, x.shape),
                "infinite": np.where(random.random(x.shape) < 0.2, rare, x.astype(float)),
                "zero": np.zeros(x.shape),
                "all -inf": np.full(x.shape, -np.inf),
            }
            # The other floats take the same path as f32, so each gets only two of these.
            if dtype != np.float32:
                fills = {it: fills[it] for it in ("large", _pick([*fills][1:], sample.name, dtype))}
        for name, fill in fills.items():
            yield _changed(sample, f"{dtype} {name}", others | {places[0]: fill.astype(dtype)})


def _grid(sample, limits):
    """Each limit meets each other one, wherever ONNX defines the result."""
    columns = [limits if it in sample.data_places else None for it in range(len(sample.inputs))]
    for place, array in enumerate(sample.inputs):
        if columns[place] is None:
            columns[place] = _limits(array.dtype)
    if sample.op == "CastLike":
        columns[1] = columns[1][:1]
    first, *others = (it.ravel() for it in np.meshgrid(*columns[:2], indexing="ij"))
    rows = [first, *others, *(np.resize(it, first.shape) for it in columns[2:])]
    kept = _defined_elements(sample, *rows)
    return _changed(sample, f"{limits.dtype} limits", dict(enumerate(it[kept] for it in rows)))


def _defined_elements(sample, x, y=None, *_):
    """ONNX leaves some results open, and onnxruntime may crash on them."""
    is_integer = not _is_float(x.dtype)
    if sample.op in ("Div", "Mod") and is_integer:
        return (y != 0) & ((x != np.iinfo(x.dtype).min) | (y.astype(float) != -1))
    if sample.op == "Pow" and is_integer:
        with np.errstate(all="ignore"):
            return (y >= 0) & (abs(x.astype(float) ** y.astype(float)) < 2**31)
    if sample.op in ("Cast", "CastLike") and not is_integer:
        to = helper.tensor_dtype_to_np_dtype(sample.attributes["to"]) if y is None else y.dtype
        if to.kind in "iu":
            return (np.iinfo(to).min <= x.astype(float)) & (x.astype(float) <= np.iinfo(to).max)
    return np.ones(x.shape, bool)


def _is_defined(sample):
    if sample.op not in ELEMENTWISE:
        return True
    return _defined_elements(sample, *sample.inputs).all()


def _reshaped(sample):
    """The first axis becomes empty. An elementwise op also gets scalars, and a broadcast."""
    first = sample.inputs[sample.data_places[0]]
    arrays = {place: it for place, it in enumerate(sample.inputs) if it is not None}
    if sample.op in ELEMENTWISE:
        yield _changed(sample, "scalars", {i: np.resize(it, ()) for i, it in arrays.items()})
        shapes = dict(zip(arrays, [(3, 1, 4), (2, 1), (4,)], strict=False))
        yield _changed(
            sample, "broadcast", {i: np.resize(arrays[i], it) for i, it in shapes.items()}
        )
    alike = {
        i: it
        for i, it in arrays.items()
        if (it.ndim, it.shape[:1]) == (first.ndim, first.shape[:1])
    }
    yield _changed(sample, "empty", {place: it[:0] for place, it in alike.items()})


def _bindings(sample, is_thorough):
    """The sample with static sizes and with symbolic ones, and with some inputs as constants.

    Either the batch is symbolic or every axis is. A thorough sample is run both ways.
    """
    present = [place for place, it in enumerate(sample.inputs) if it is not None]
    shapes = frozenset(sample.shape_places)
    data = [it for it in present if it not in shapes]

    def bound(suffix, **binding):
        return replace(sample, name=f"{sample.name}, {suffix}", **binding)

    weights = shapes | frozenset(data[1:])
    choices = {"static": shapes, "with weights": weights, "all constant": frozenset(present)}
    name = _pick([*["static", "with weights"] * 3, "all constant"], sample.name)
    yield bound(name, constants=choices[name])
    if name == "all constant" and data:
        yield bound("static", constants=shapes)
    if shapes and sample.expected:
        yield bound("shapes at run time")

    axes = [(place, axis) for place in data for axis in range(sample.inputs[place].ndim)]
    if axes:
        first = sample.inputs[axes[0][0]]
        batch = [(i, 0) for i, axis in axes if axis == 0 and sample.inputs[i].ndim == first.ndim]
        batch = frozenset(batch[:1] if "Conv" in sample.op or sample.op == "Gemm" else batch)
        constants = weights - {place for place, _ in batch}
        both = [
            bound("symbolic", constants=shapes, symbolic=frozenset(axes)),
            bound("symbolic batch", constants=constants, symbolic=batch),
        ]
        if len(axes) == len(batch):
            del both[1]
        yield from both if is_thorough else [_pick(both, "sizes", sample.name)]
    lengths = shapes - {
        *sample.places(lambda port: port.name in ("axes", "axis", "steps", "delta"))
    }
    integers = [it for it in lengths if sample.inputs[it].dtype == np.int64]
    measured = frozenset(it for it in integers if (sample.inputs[it] > 0).any())
    if measured and " limits" not in sample.name:
        yield bound(
            "measured", constants=shapes - measured, symbolic=frozenset(axes), measured=measured
        )
