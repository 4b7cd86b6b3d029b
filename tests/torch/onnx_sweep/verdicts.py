"""Runs one sample through our route and through onnxruntime, and compares the two."""

import contextlib
import os
import warnings
from dataclasses import replace

import ml_dtypes
import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.shape_inference import infer_shapes
from onnx_support import KEY

import randhlo
from onnx_sweep.sample import SUBJECT
from randhlo._bridge.onnx.graphs import Scope, has_rank, shape_of
from randhlo._bridge.onnx.nodes import nodes_of
from randhlo.onnx._lowering import lowered
from randhlo.onnx._model import opset_of, prepared
from randhlo.onnx._reference import fits
from randhlo.onnx._table import use_of
from randhlo.onnx._xla import compiled

# onnxruntime then also takes the opsets that are newer than itself.
os.environ["ALLOW_RELEASED_ONNX_OPSET_ONLY"] = "0"
import onnxruntime

HALVES = (np.float16, ml_dtypes.bfloat16)
TOLERANCES = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 1e-4, "float64": 1e-6}


def on_onnxruntime(model, arguments):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model if isinstance(model, str) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options).run(None, arguments)


def _on_reference(model, arguments):
    return ReferenceEvaluator(model).run(None, arguments)


def _answer(sample, engine, in_f32):
    """The engine's results, or None if it has none. It computes the types `in_f32` in f32."""
    plain = replace(sample, constants=frozenset(), symbolic=frozenset(), measured=frozenset())
    static = replace(plain, constants=frozenset(sample.shape_places))
    if sample.op not in ("Cast", "CastLike", "BitCast"):
        inputs = (it.astype("f") if _has(it, in_f32) else it for it in plain.inputs)
        plain = replace(plain, inputs=tuple(inputs))
    # An engine raises errors of any class for a type or a shape that it does not take.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        results = map(np.asarray, engine(*plain.model()))
        outputs = infer_shapes(static.model()[0]).graph.output
        pairs = list(zip(results, outputs, strict=True))
        # The reference evaluator gives some pools another shape than the standard does.
        if all(fits(it, shape_of(output)) for it, output in pairs if has_rank(output)):
            dtype_of = helper.tensor_dtype_to_np_dtype
            return [it.astype(dtype_of(output.type.tensor_type.elem_type)) for it, output in pairs]
    return None


def _has(array, dtypes):
    return array is not None and array.dtype in dtypes


def answers(sample):
    """The results that count as right.

    A node test has its own. Otherwise onnxruntime's come first. ONNX's reference evaluator stands
    in where onnxruntime has no kernel. Where the standard leaves a result open, as for the maximum
    of a NaN, these two and onnxruntime's kernels for f32 and f64 may differ, and each of them counts.
    """
    if sample.expected:
        yield list(sample.expected)
    engines = [(on_onnxruntime, HALVES), (_on_reference, HALVES)]
    if any(_has(it, [np.float64]) for it in sample.inputs):
        engines.append((on_onnxruntime, [np.float64]))
    for engine, in_f32 in engines:
        if (results := _answer(sample, engine, in_f32)) is not None:
            yield results


def _agreement(found, wanted):
    """For each element, whether it is right."""
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return np.False_
    if (tolerance := TOLERANCES.get(wanted.dtype.name)) is None:
        return found == wanted
    found, wanted = found.astype(float), wanted.astype(float)
    sizes = abs(wanted[np.isfinite(wanted)])
    typical = max(np.median(sizes), 1) if sizes.size else 1
    return np.isclose(found, wanted, tolerance, tolerance * typical, equal_nan=True)


def use_in(model):
    """How the table sees the sample. It is None if the node was folded into a constant."""
    for node in nodes_of(model.graph, Scope()):
        if node.proto.name == f"the {node.op} node {SUBJECT!r}":
            return use_of(node, opset_of(model))
    return None


class Trial:
    """A sample with its first answer. It has no `model` if ONNX does not take it as valid."""

    def __init__(self, sample):
        self.sample, self._answers = sample, answers(sample)
        self.wanted, self.model, self.use = next(self._answers, None), None, None
        if self.wanted is not None:
            self.source, self.arguments = sample.model(self.wanted)
            with contextlib.suppress(randhlo.Error):
                self.model = prepared(self.source, {})
                self.use = use_in(self.model)

    def verdict(self):
        """One of "right", "wrong" and "refused", and the details."""
        arguments = [*self.arguments.values(), KEY]
        try:
            text = lowered(self.model, "xla-cpu", "three_fry")
            run = compiled(text, arguments)
        except randhlo.Error as error:
            return "refused", str(error)
        return self.judged(run(*arguments))

    def judged(self, results):
        *results, key = results
        if (key != KEY).any():
            return "wrong", f"the key is {key.tolist()}"
        right = [_agreement(*it) for it in zip(results, self.wanted, strict=True)]
        while not all(map(np.all, right)) and (other := next(self._answers, None)):
            right = [
                it | _agreement(*pair) for it, *pair in zip(right, results, other, strict=True)
            ]
        for flags, found, wanted in zip(right, results, self.wanted, strict=True):
            if (found.shape, found.dtype) != (wanted.shape, wanted.dtype) and not flags.all():
                return "wrong", f"{found.dtype}{found.shape} for {wanted.dtype}{wanted.shape}"
            if not flags.all():
                given = [
                    it
                    for it in self.sample.inputs
                    if np.shape(it) == found.shape and it is not None
                ]
                first = [it[~flags][:4].tolist() for it in (found, wanted, *given)]
                return "wrong", f"{first[0]} for {first[1]}, from {first[2:]}"
        return "right", ""
