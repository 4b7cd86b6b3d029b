"""Every derivative against finite differences, and what the backward pass keeps."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import randhlo.jax as rj

KEY = jax.random.key(3)
X = np.random.default_rng(1).normal(size=(4, 3, 8))
DROPOUTS = [rj.dropout, rj.alpha_dropout]


@pytest.fixture
def f64():
    with jax.enable_x64():
        yield


def agrees(function, *arguments, order=1, eps=1e-6, tolerance=1e-6):
    """In forward and in reverse mode."""
    check_grads(jax.jit(function), arguments, order, eps=eps, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("function", DROPOUTS)
@pytest.mark.parametrize("mask", ["packed", "none"])
def test_dropout_to_second_order(f64, function, mask):
    agrees(lambda x: function(KEY, x, 0.4, mask=mask) ** 3, X, order=2, tolerance=1e-5)


@pytest.mark.parametrize("function", DROPOUTS)
@pytest.mark.parametrize(
    ("rate", "attrs"),
    [
        (0.3, {"mask": "packed", "random_bits": 16, "algorithm": "philox"}),
        (0.3, {"mask": "none", "random_bits": 8, "broadcast_dims": [1], "emit": "native"}),
        (0.3, {"mask": "bytes", "broadcast_dims": [0, -1]}),
        (1, {"mask": "none", "training": False}),
        (1, {"mask": "bool"}),
        (np.array([[0.0], [0.5], [1.0]]), {"mask": "packed"}),
        (np.array([[0.0], [0.5], [1.0]]), {"mask": "none"}),
    ],
)
def test_dropout_with_attributes_and_a_traced_rate(f64, function, rate, attrs):
    traced = jax.jit(functools.partial(function, KEY, **attrs))
    agrees(lambda x: traced(x, rate), X)
    if np.ndim(rate) == 0:
        known = jax.grad(lambda x: jnp.vdot(function(KEY, x, rate, **attrs), X))(X)
        assert_array_equal(known, jax.grad(lambda x: jnp.vdot(traced(x, rate), X))(X))


@pytest.mark.parametrize("function", DROPOUTS)
@pytest.mark.parametrize(
    "attrs", [{}, {"mask": "none"}, {"random_bits": 8}, {"training": False}], ids=str
)
def test_the_rate_itself(f64, function, attrs):
    # The rate is rounded to f32, so the steps are f32 numbers; they are too short to flip a mask.
    p, step = 0.375, 2.0**-14
    y = jax.jit(lambda p, x=X: function(KEY, x, p, **attrs))
    dx = jax.jit(lambda p: jax.grad(lambda x: jnp.vdot(y(p, x), X))(X))
    for of_rate in y, dx:
        slope = (of_rate(p + step) - of_rate(p - step)) / (2 * step)
        assert_allclose(jax.jacfwd(of_rate)(p), slope, rtol=1e-5, atol=1e-6)
        assert_allclose(jax.vjp(of_rate, p)[1](X)[0], np.vdot(slope, X), rtol=1e-5, atol=1e-6)
    assert jax.grad(lambda p: y(p).sum())(1.0) == 0


@pytest.mark.parametrize("training", [True, False])
def test_rrelu(f64, training):
    agrees(
        lambda x: rj.rrelu(KEY, x, training=training) ** 3, X, order=1 + training, tolerance=1e-5
    )


def test_through_call(f64):
    agrees(lambda x: rj.call("Dropout", x, KEY, drop_prob=0.5)[0], X)
    agrees(lambda x: rj.call("AlphaDropout", x, 0.5, KEY, mask="none")[0], X)
    agrees(lambda x: rj.call("RRelu", x, KEY, algorithm="philox")[0], X)
    indices = np.array([2, 0, 1], np.int32)
    agrees(lambda dy: rj.call("ShuffleBackward", dy, indices, axis=1), X)


@pytest.mark.parametrize("size", [1, 3], ids=["fits", "full"])
def test_caches(f64, size):
    def append_and_read(cache, x):
        cache, used, _ = rj.call("CacheAppend", cache, x, size, axis=1.0)
        return rj.call("CacheRead", cache, used)[0]

    agrees(append_and_read, X, X[:, :1])


def test_sparse_embed(f64):
    known, keys = np.array([2, 5, 9], np.uint64), np.array([[5, 5, 4], [9, 2, 0]], np.uint64)
    values = X[0, :2, :3]
    agrees(lambda *t: rj.call("SparseEmbed", known, *t, keys, values), X[0], X[1, 0])


def test_an_index_is_a_constant():
    def best(scores):
        return scores[0, rj.call("ArgMaxValid", scores, np.array([[True, True, False]]))[0]]

    assert jax.grad(best)(jnp.array([[1.0, 2.0, 3.0]])).tolist() == [[0, 1, 0]]


def test_samplers(f64):
    row, column = np.array([0.5, 1.0, 2.0]), np.array([[3.0], [4.0]])
    agrees(lambda low, high: rj.uniform(KEY, (4, 2, 3), None, low, high), row, column)
    agrees(lambda mean, std: rj.normal(KEY, mean=mean, std=std, algorithm="philox"), row, column)
    agrees(lambda rate: rj.exponential(KEY, (5,), rate=rate), 1.5, order=2, tolerance=1e-5)
    agrees(lambda x: rj.shuffle(KEY, x, axis=-1) ** 2, X)
    agrees(lambda x: rj.permutation(KEY, x, 1, independent=True), X)


def test_a_narrow_sample_gives_a_gradient_of_the_parameters_type(x64):
    def total(std):
        return rj.normal(KEY, (1000,), jnp.bfloat16, std=std).astype(np.float32).sum()

    gradient = jax.grad(total)(np.float32(2))
    assert gradient.dtype == np.float32
    assert_allclose(gradient, rj.normal(KEY, (1000,), np.float32).sum(), rtol=1e-4)


@pytest.mark.parametrize(
    "sampler",
    [
        lambda lam: rj.poisson(KEY, lam, dtype=float),
        lambda p: rj.binomial(KEY, 5, p),
        lambda p: rj.bernoulli(KEY, p),
        lambda x: rj.categorical(KEY, x * jnp.arange(2), temperature=x),
    ],
)
def test_a_whole_sample_has_a_zero_tangent(sampler):
    assert jax.grad(lambda x: 3 * x + sampler(x).astype(float))(0.5) == 3


def test_an_op_without_a_derivative_says_so():
    with pytest.raises(TypeError, match="CachePrune has no derivative in `cache`"):
        jax.grad(lambda x: rj.call("CachePrune", x, np.array([True]))[0].sum())(jnp.ones((1, 2)))


@pytest.mark.parametrize("function", DROPOUTS)
@pytest.mark.parametrize(
    ("mask", "kept"),
    [
        ("bytes", "uint8[8192]"),
        ("bool", "bool[64,128]"),
        ("packed", "uint8[8,128]"),
        ("none", "int32[2,2]"),
    ],
)
def test_mask_decides_what_is_saved(function, mask, kept):
    _, pull_back = jax.vjp(lambda x: function(KEY, x, 0.1, mask=mask), jnp.ones((64, 128)))
    assert [str(jax.typeof(leaf)) for leaf in jax.tree.leaves(pull_back)] == [kept]


def compiled_step(function, layers=8, width=64):
    """A step whose memory, but for dropout's, is one activation for each layer."""

    def loss(weights, x, keys):
        for weight, key in zip(weights, keys, strict=True):
            x = function(key, x @ weight)
        return jnp.sum(x * x)

    weights, x = [jnp.ones((width, width))] * layers, jnp.ones((1024, width))
    arguments = weights, x, jax.random.split(KEY, layers)
    return jax.jit(jax.value_and_grad(loss)).lower(*arguments).compile()


@pytest.mark.parametrize("function", DROPOUTS)
@pytest.mark.parametrize("emit", ["fused", "native"])
def test_without_a_mask_xla_keeps_none(function, emit):
    text = compiled_step(lambda key, x: function(key, x, 0.1, mask="none", emit=emit), 2).as_text()
    entry = text[text.index("\nENTRY") :]
    # Each layer draws in both passes, and only floats and keys pass from one op to the next.
    assert len(re.findall(r' call\(.*inlineable="false"', entry)) == 4
    assert not re.search(r"\b(pred|[su]\d+)\[[\d,]*\d{2,}", entry)


def test_without_a_mask_memory_does_not_grow_with_depth():
    def growth(function):
        shallow, deep = (compiled_step(function, n).memory_analysis() for n in (4, 8))
        return deep.temp_size_in_bytes - shallow.temp_size_in_bytes

    plain = growth(lambda key, x: x)
    assert growth(lambda key, x: rj.dropout(key, x, 0.1, mask="none")) < 1.01 * plain
    assert growth(lambda key, x: rj.dropout(key, x, 0.1, mask="bool")) > 1.1 * plain


@pytest.mark.parametrize("width", [4, 64])
def test_mix32_keeps_no_mask_however_short_the_rows(width):
    def growth(function):
        shallow, deep = (compiled_step(function, n, width).memory_analysis() for n in (4, 8))
        return deep.temp_size_in_bytes - shallow.temp_size_in_bytes

    dropped = growth(lambda key, x: rj.dropout(key, x, 0.1, algorithm="mix32"))
    assert dropped < 1.05 * growth(lambda key, x: x)
