"""StochasticRound, against the table of each type's values."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from backends import assert_same_bits, for_iree, run_on_vulkan
from numpy.testing import assert_array_equal

import randhlo
import randhlo.jax as rj
from randhlo._op import DTYPES

KEY = jax.random.key(24)
FLOATS = [name for name in DTYPES if name.startswith("f8")] + ["f16", "bf16"]


def values_of(dtype):
    """Every finite value, ascending."""
    with np.errstate(invalid="ignore"):
        values = (
            np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype).astype(float)
        )
    return np.unique(values[np.isfinite(values)])


@pytest.mark.parametrize("name", [*FLOATS, "i8", "ui8"])
def test_between_each_pair_of_neighbours_the_words_below_the_fraction_round_away_from_zero(name):
    """Those words are uniform, so each probability is exact to 2^-32, with no sampling noise."""
    dtype, values = DTYPES[name], values_of(DTYPES[name])
    low, high = values[:-1, None], values[1:, None]
    shares = np.random.default_rng(0).random((len(low), 256 if dtype.itemsize == 1 else 8))
    shares[:, :3] = 0, 1, 0.5
    shares[:, 3:5] **= 40
    x = (low + shares * (high - low)).astype(np.float32)
    near, far = np.where(x < 0, high, low), np.where(x < 0, low, high)
    words = np.asarray(rj.bits(KEY, x.shape, np.uint32), float)
    expected = np.where(words < np.floor((x - near) / (far - near) * 2.0**32), far, near)
    assert_array_equal(np.asarray(rj.stochastic_round(KEY, x, dtype)).astype(float), expected)


@pytest.mark.parametrize("name", FLOATS)
def test_the_ends_of_a_float(name):
    dtype = DTYPES[name]
    most = float(ml_dtypes.finfo(dtype).max)
    x = np.repeat(np.float32([3.4028235e38, -most * 1.003, np.inf, -np.inf, np.nan, -0.0]), 50)
    found = np.asarray(rj.stochastic_round(KEY, x, dtype))
    assert_array_equal(found[:100].astype(float), np.repeat([most, -most], 50))
    expected = x[100:].astype(dtype).astype(np.float32)
    assert_array_equal(found[100:].astype(np.float32), expected)
    assert np.signbit(found[-1].astype(np.float32)) == np.signbit(expected[-1])


@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E5M2FNUZ"])
def test_float8_is_the_same_on_vulkan(name):
    inputs = [
        np.random.default_rng(0).normal(size=(16, 64)).astype("f4") ** 7,
        np.int32([[1, 2], [3, 4]]),
    ]
    text = randhlo.lower("StochasticRound", *inputs, dtype=name, target="portable")
    expected = list(map(np.asarray, rj.call("StochasticRound", *inputs, dtype=name)))
    assert_same_bits(run_on_vulkan(for_iree(text, "vulkan-spirv"), inputs, expected), expected)


def test_the_ends_of_an_integer():
    x = np.float32([1e9, -np.inf, 127.5, -0.5, np.nan])
    assert rj.stochastic_round(KEY, x, np.int8)[np.r_[0:3, 4]].tolist() == [127, -128, 127, -1]
    assert rj.stochastic_round(KEY, x, np.uint8)[np.r_[0:2, 3]].tolist() == [255, 0, 0]


@pytest.mark.parametrize(("source", "name"), [("bf16", "bf16"), ("bf16", "f16"), ("f16", "f8E5M2")])
def test_a_16_bit_float_rounds_as_its_f32_does(source, name):
    x = values_of(DTYPES[source])
    narrow, wide = (
        rj.stochastic_round(KEY, x.astype(it), DTYPES[name]) for it in (DTYPES[source], "f4")
    )
    assert np.asarray(narrow).tobytes() == np.asarray(wide).tobytes()


def test_the_mean_is_x_and_the_gradient_is_the_identity():
    x = jnp.full(1 << 16, 1 + 2.0**-10)
    y, pull_back = jax.vjp(
        lambda x: rj.stochastic_round(KEY, x, jnp.bfloat16, algorithm="mix32"), x
    )
    assert abs(np.asarray(y, float).mean() - x[0]) < 4.5 * 2.0**-7 * (7 / 64 / x.size) ** 0.5
    assert_array_equal(pull_back(y)[0], y.astype(np.float32), strict=True)
    narrow = jax.grad(lambda x: rj.stochastic_round(KEY, x, jnp.float8_e5m2).astype(float) * 2)
    assert narrow(jnp.bfloat16(1.1)) == 2


def test_the_examples_weights_stall_under_rounding_to_nearest_and_learn_with_it():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/bf16_weights.py"))
    start = jnp.full(64, 1.5, jnp.bfloat16)
    nearest, stochastic = (example["train"](it, start) for it in example["ROUNDINGS"].values())
    assert_array_equal(nearest, start)
    assert example["loss"](stochastic) < example["loss"](start) / 20
