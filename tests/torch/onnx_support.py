"""Writes small ONNX models, and runs their modules on XLA with NumPy's arrays."""

import functools

import numpy as np
from onnx import parser

import randhlo
from randhlo.onnx import export
from randhlo.onnx._xla import compiled

KEY = np.int32([[42, 0], [0, 0]])
FAILED = np.full((2, 2), -1, np.int32)


def model(text, opset=22):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')


def call(text, *arguments):
    arguments = list(map(np.asarray, arguments))
    return _compiled(text, *(it.shape for it in arguments))(*arguments)


@functools.lru_cache(maxsize=16)
def _compiled(text, *shapes):
    return compiled(text, list(map(np.empty, shapes)))


def run(source, *inputs, key=KEY, **options):
    return call(export(source, **options), *inputs, key)


def rule(op, *operands, **attributes):
    return call(randhlo.lower(op, *operands, **attributes), *operands)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_close(found, expected, tolerance=1e-5):
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (ours, theirs)
        np.testing.assert_allclose(ours, theirs, rtol=10 * tolerance, atol=tolerance)
