"""The inputs that a module is checked on."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, ValueInfoProto, helper

from randhlo import Error
from randhlo._bridge.onnx.graphs import shape_of
from randhlo._bridge.onnx.nodes import FLOATS
from randhlo.onnx._reference import fits
from randhlo.onnx._xla import Array

# We make up no input with more elements than this, unless its static sizes ask for that.
_LARGEST = 2**22


def given_inputs(model: ModelProto, examples: Mapping[str, ArrayLike]) -> list[Array]:
    names = [it.name for it in model.graph.input]
    if sorted(examples) != sorted(names):
        raise Error(f"`examples` has {list(examples)}, but the model's inputs are {names}")
    arrays = [np.asarray(examples[name]) for name in names]
    for value, array in zip(model.graph.input, arrays, strict=True):
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        if array.dtype != dtype or not fits(array, shape_of(value)):
            raise Error(
                f"the example of {value.name!r} is {array.dtype}{list(array.shape)}, "
                f"but that input is {dtype}{shape_of(value)}"
            )
    return arrays


def made_up_inputs(model: ModelProto) -> Iterator[list[Array]]:
    """Several guesses, since a model does not say which sizes and values it is defined on."""
    inputs, random = model.graph.input, np.random.default_rng(0)
    axes = (axis for it in inputs for axis in it.type.tensor_type.shape.dim)
    symbols = list(dict.fromkeys(it.dim_param for it in axes if it.dim_param))

    def distinct(symbol: str, place: int) -> int:
        return 2 + (symbols.index(symbol) if symbol else place)

    tried: list[list[list[int]]] = []
    for size_of in (distinct, _all(2, 2), _all(1, 1), _all(2, 32), _all(1, 224)):
        sizes: dict[str, int] = {}
        shapes = [_shape(it, size_of, sizes) for it in inputs]
        if shapes in tried or tried and max(map(math.prod, shapes)) > _LARGEST:
            continue
        tried.append(shapes)
        for fill in (_varied, _harmless):
            elements = (it.type.tensor_type.elem_type for it in inputs)
            yield [
                np.asarray(fill(random, element, shape), helper.tensor_dtype_to_np_dtype(element))
                for element, shape in zip(elements, shapes, strict=True)
            ]


def _all(batch: int, others: int) -> Callable[[str, int], int]:
    return lambda _, place: others if place else batch


def _shape(
    value: ValueInfoProto, size_of: Callable[[str, int], int], sizes: dict[str, int]
) -> list[int]:
    """`sizes` remembers each symbol's size for the inputs that follow."""
    shape = []
    for place, axis in enumerate(value.type.tensor_type.shape.dim):
        size = axis.dim_value if axis.HasField("dim_value") else size_of(axis.dim_param, place)
        shape.append(sizes.setdefault(axis.dim_param, size) if axis.dim_param else size)
    return shape


def _varied(random: np.random.Generator, element: int, shape: list[int]) -> Array:
    """0 and 1 are valid as tokens, as labels and in a mask. A lone flag, like a mode, is on."""
    if element in FLOATS:
        return random.standard_normal(shape)
    return np.ones(shape) if math.prod(shape) == 1 else random.integers(2, size=shape)


def _harmless(random: np.random.Generator, element: int, shape: list[int]) -> Array:
    """These are valid as probabilities and as divisors, too."""
    return random.uniform(0.1, 0.9, shape) if element in FLOATS else np.ones(shape)
