"""Each repair of torch-mlir makes its sample right, and the sample is not right without it.

When the second half fails, torch-mlir has mended the fault, and the repair can go.
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx_support import assert_close, model, run
from onnx_sweep.sources import corner
from onnx_sweep.verdicts import Trial

from randhlo._bridge.repairs import booleans
from randhlo._bridge.repairs.onnx import (
    LOWERINGS,
    RESPELLINGS,
    arithmetic,
    indexing,
    pools,
    respellings,
    shapes,
)


def bound(sample, constants=(), symbolic=(), measured=()):
    """`symbolic` has the places of the inputs whose first axis is symbolic."""
    return replace(
        sample,
        constants=frozenset(constants),
        symbolic=frozenset((it, 0) for it in symbolic),
        measured=frozenset(measured),
    )


LARGE = np.full((1, 2, 32, 32), 300, np.float16)
BYTES = bound(corner("Mod", np.uint8([250, 3]), np.uint8([7, 2])), constants=[1])
EXPAND = bound(corner("Expand", (1, 3), [2, 4, 1]), symbolic=[0], measured=[1])
OVERFLOWN = corner(
    "BatchNormalization",
    np.float32([[1, -np.inf], [2, -np.inf], [4, -np.inf]]),
    *[np.float32([2, 3])] * 4,
    training_mode=1,
    outputs=3,
)
SAMPLES = {
    respellings.compute_halves_in_f32: [
        corner("GlobalAveragePool", LARGE),
        corner("ReduceMean", LARGE),
        corner("AveragePool", LARGE, kernel_shape=[32, 32]),
        corner("ReduceL2", LARGE),
    ],
    respellings.gemm: [corner("Gemm", (2, 3), (3, 2), alpha=0.25)],
    respellings.log_sum_exp: [corner("ReduceLogSumExp", np.float32([1000, 1000]))],
    respellings.localize_unsigned_constants: [BYTES],
    arithmetic.unsigned_constant: [BYTES],
    arithmetic.batch_norm: [OVERFLOWN, bound(OVERFLOWN, symbolic=[0])],
    arithmetic.bit_shift: [corner("BitShift", np.uint8([250]), np.uint8([1]), direction="RIGHT")],
    arithmetic.lp_normalization: [corner("LpNormalization", np.float32([[0, 0], [3, 4]]))],
    arithmetic.mod: [
        corner("Mod", np.float32([1e10]), np.float32([3]), fmod=1),
        corner("Mod", [-7, 7], [3, -3]),
    ],
    arithmetic.integer_power: [corner("Pow", np.float32([-1]), [2**31 - 1])],
    indexing.dynamic_range: [bound(corner("Range", 0, 7, 2), constants=[0, 2], measured=[1])],
    arithmetic.sign: [corner("Sign", np.float32([np.nan, -2]))],
    indexing.squeeze: [bound(corner("Squeeze", (1, 3), [0]), constants=[1], symbolic=[0])],
    indexing.expand: [EXPAND],
    indexing.gather: [bound(corner("Gather", (5, 4), [[0, 1], [4, 2]]), symbolic=[1])],
    indexing.slice_backwards: [
        bound(corner("Slice", (6,), [-1], [-99], [0], [-1]), constants=[1, 2, 3, 4], symbolic=[0])
    ],
    pools.average_pool: [
        corner("AveragePool", (1, 1, 5, 5), kernel_shape=[2, 2], dilations=[2, 2])
    ],
    pools.max_pool: [
        corner("MaxPool", (2, 2, 4, 4), kernel_shape=[2, 2], outputs=2),
        corner("MaxPool", (1, 1, 5, 5), kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    ],
    shapes.lower_shape_tensors: [EXPAND],
    booleans.store_as_bytes: [
        bound(corner("And", np.ones(128, bool), np.arange(128) % 3 == 0), constants=[1])
    ],
}
MEAN = corner("Mean", (2,), (2,), (2,), (2,))


@pytest.fixture
def remove(monkeypatch):
    def remove(repair):
        if repair in LOWERINGS:
            monkeypatch.delitem(LOWERINGS, repair)
        elif repair in RESPELLINGS:
            others = [it for it in RESPELLINGS if it is not repair]
            monkeypatch.setattr("randhlo.onnx._lowering.RESPELLINGS", others)
        else:
            monkeypatch.setattr(f"{repair.__module__}.{repair.__name__}", lambda _: None)

    return remove


def test_each_repair_has_a_test():
    assert {*LOWERINGS, *RESPELLINGS} <= {*SAMPLES, respellings.equal, respellings.mean}


@pytest.mark.parametrize(
    ("repair", "sample"),
    [
        pytest.param(repair, it, id=f"{repair.__name__}-{it.op}")
        for repair, samples in SAMPLES.items()
        for it in samples
    ],
)
def test_a_repair_is_right_and_still_needed(repair, sample, remove):
    trial = Trial(sample)
    assert trial.judged(run(trial.source, *trial.arguments.values())) == ("right", "")
    remove(repair)
    assert trial.verdict()[0] != "right"


def test_a_nan_does_not_equal_itself(remove):
    source, x = model("g (float[2] x) => (bool[2] y) { y = Equal(x, x) }"), np.float32([1, np.nan])
    assert_close(run(source, x)[:1], [[True, False]])
    remove(respellings.equal)
    assert_close(run(source, x, check=False)[:1], [[True, True]])


def test_the_mean_of_four_tensors():
    assert Trial(MEAN).verdict() == ("right", "")


@pytest.mark.exhaustive
def test_the_mean_of_four_tensors_crashes_without_its_repair():
    program = "from test_onnx_repairs import *; RESPELLINGS.remove(respellings.mean); Trial(MEAN).verdict()"
    assert (
        subprocess.run(
            [sys.executable, "-c", program], cwd=Path(__file__).parent, check=False
        ).returncode
        < 0
    )
