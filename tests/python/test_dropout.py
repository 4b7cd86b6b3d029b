"""randhlo.jax.dropout under each of JAX's transformations, against XLA's own generator."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import randhlo
from randhlo.jax import alpha_dropout, call, dropout, rrelu

RATE = 0.3
KEY = jax.random.wrap_key_data(np.array([7, 0x80000001], np.uint32))
KEYS = jax.random.split(KEY, 3)
X, DY = np.random.default_rng(0).normal(size=(2, 6, 10)).astype(np.float32)
FORMS = ["bytes", "bool", "packed", "none"]


def expected(key, x, rate=RATE):
    """The definition, on the bits of `rng_bit_generator`."""
    state = np.array([*jax.random.key_data(key), 0, 0], np.uint32)
    three_fry = jax.lax.RandomAlgorithm.RNG_THREE_FRY
    bits = jax.lax.rng_bit_generator(state, x.shape, np.uint32, three_fry)[1]
    p = np.float32(rate)
    keep = np.asarray(bits).astype(np.int64) >= math.ceil(float(p) * 2**32)
    real = np.float64 if x.dtype == np.float64 else np.float32
    return np.where(keep, x.astype(real) * (1 / (1 - real(p))), 0).astype(x.dtype)


def test_a_keys_words_are_the_ciphers_key():
    # With this key, block 0 of Threefry-2x32 is Random123's first vector.
    assert call("RngBitGenerator", jax.random.key(0), shape=2)[0].tolist() == [
        0x6B200159,
        0x99BA4EFE,
    ]
    state = call("Dropout", X, KEY, drop_prob=RATE)[2]
    assert state.view(np.uint32).tolist() == [[7, 0x80000001], [30, 0]]


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32, np.float64])
def test_eager_and_jit(x64, dtype):
    x = X.astype(jax.dtypes.canonicalize_dtype(dtype))
    for function in dropout, jax.jit(dropout), jax.jit(dropout, static_argnums=2):
        assert_array_equal(function(KEY, x, RATE), expected(KEY, x), strict=True)


def test_every_kind_of_key(x64):
    words = jax.random.key_data(KEY)
    state = np.array([*words, 0, 0], np.uint32)
    for key in words, np.asarray(words), state, state.view(np.int32).reshape(2, 2):
        assert_array_equal(dropout(key, X, RATE), expected(KEY, X))
    first, second = jax.random.split(jax.random.key(0, impl="rbg"))
    assert (dropout(first, X, RATE) != dropout(second, X, RATE)).any()


@pytest.mark.parametrize("mask", FORMS)
def test_grad_and_jvp(x64, mask):
    function = functools.partial(dropout, KEY, rate=RATE, mask=mask)
    gradient = jax.grad(lambda x: jnp.vdot(function(x), DY))
    y, tangent = jax.jvp(function, (X,), (DY,))
    assert_array_equal(y, expected(KEY, X))
    for derivative in tangent, gradient(X), jax.jit(gradient)(X):
        assert_array_equal(derivative, expected(KEY, DY))


@pytest.mark.parametrize("mask", ["bytes", "none"])
def test_vmap_equals_a_loop(x64, mask):
    function = functools.partial(dropout, mask=mask)
    xs, rates = np.stack([X, DY, -X]), np.array([0.1, 0.5, 0.9], np.float32)
    for axes in (0, 0, None), (0, None, None), (None, 0, None), (None, None, 0), (0, 0, 0):
        pairs = list(zip([KEYS, xs, rates], axes, strict=True))
        arguments = [batch if axis == 0 else batch[0] for batch, axis in pairs]
        loop = [expected(*(b[i if axis == 0 else 0] for b, axis in pairs)) for i in range(3)]
        assert_array_equal(jax.vmap(function, axes)(*arguments), loop)

    def loss(xs):
        rows = jax.vmap(function, (0, 2, None), 1)(KEYS, xs, RATE)
        return jnp.sum(rows * DY[:, None])

    gradient = np.stack([expected(key, DY) for key in KEYS], 2)
    assert_array_equal(jax.grad(loss)(np.moveaxis(xs, 0, 2)), gradient)


def test_nested_and_empty_vmap():
    keys = jax.random.split(KEY, (2, 3))
    function = jax.vmap(lambda key: dropout(key, X, RATE))
    assert_array_equal(jax.vmap(function)(keys), [[expected(k, X) for k in row] for row in keys])
    assert function(KEYS[:0]).shape == (0, *X.shape)


@pytest.mark.parametrize("mask", ["packed", "none"])
def test_scan(x64, mask):
    def layers(x):
        return jax.lax.scan(lambda x, key: (dropout(key, x, RATE, mask=mask), None), x, KEYS)[0]

    y, pull_back = jax.vjp(layers, X)
    assert_array_equal(y, functools.reduce(lambda x, key: expected(key, x), KEYS, X))
    assert_array_equal(
        pull_back(DY)[0], functools.reduce(lambda x, k: expected(k, x), KEYS[::-1], DY)
    )


def test_call_threads_its_key_through_scan(x64):
    def step(key, _):
        y, _, key = call("Dropout", X, key, drop_prob=RATE)
        return key, y

    start = call("Dropout", X[:0], KEY, drop_prob=RATE)[2]
    key, ys = jax.lax.scan(step, start, length=3)
    assert_array_equal(ys, expected(KEY, np.tile(X, (3, 1))).reshape(ys.shape))
    assert key[1].tolist() == [90, 0]


@pytest.mark.parametrize("mask", ["bytes", "none"])
def test_checkpoint_draws_the_same_mask_twice(x64, mask):
    loss = jax.checkpoint(lambda x: jnp.sum(dropout(KEY, x, RATE, mask=mask) ** 2) / 2)
    for gradient in jax.grad(loss), jax.jit(jax.grad(loss)):
        np.testing.assert_allclose(gradient(X), expected(KEY, expected(KEY, X)), rtol=1e-6)


def test_flax_variables_are_arrays():
    from flax import nnx

    x, rate = nnx.Param(jnp.asarray(X)), nnx.Variable(jnp.asarray(RATE))
    for function in dropout, jax.jit(dropout):
        assert_array_equal(function(KEY, x, rate), expected(KEY, X))


def test_without_jit():
    with jax.disable_jit():
        assert_array_equal(dropout(KEY, X, RATE), expected(KEY, X))
        assert_array_equal(jax.vjp(lambda x: dropout(KEY, x, RATE), X)[1](DY)[0], expected(KEY, DY))


def test_export_and_strict_modes():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        exported = jax.export.export(jax.jit(dropout))(KEY, X, np.float32(RATE))
    assert_array_equal(exported.call(KEY, X, np.float32(RATE)), expected(KEY, X))


def test_attributes_reach_the_rule():
    ones = np.ones((64, 8), np.float32)
    assert_array_equal(dropout(KEY, X, RATE, emit="native"), expected(KEY, X))
    assert_array_equal(dropout(KEY, X, 1, training=False), X)
    channels = np.asarray(dropout(KEY, ones, 0.5, broadcast_dims=(-1,)))
    assert_array_equal(channels, np.tile(expected(KEY, ones[:, :1], 0.5), 8))
    assert dropout(KEY, ones, RATE, random_bits=8).max() == np.float32(256 / (256 - 77))
    assert (dropout(KEY, X, RATE, algorithm="philox") != expected(KEY, X)).any()
    assert_array_equal(dropout(KEY, X[:2], np.array([[0.0], [1.0]])), [X[0], 0 * X[1]])
    assert dropout(KEY, 3.0, 0) == 3


def test_alpha_dropout_keeps_the_moments():
    y = alpha_dropout(KEY, jax.random.normal(KEYS[0], (1 << 16,)), RATE)
    assert abs(y.mean()) < 0.02 and abs(y.var() - 1) < 0.02
    assert abs(np.mean(y == np.median(y[(y > -1.2) & (y < -0.9)])) - RATE) < 0.01


def test_rrelu_draws_a_slope_for_each_negative_element():
    slopes = np.asarray(rrelu(KEY, X, 0.25, 0.5)) / X
    assert (slopes[X >= 0] == 1).all()
    assert len(set(slopes[X < 0])) == (X < 0).sum()
    assert 0.25 <= slopes[X < 0].min() < slopes[X < 0].max() <= 0.5
    assert rrelu(KEY, -4.0, 0.25, 0.5, training=False) == -1.5


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (
            lambda: dropout(KEY, X, 1.5),
            randhlo.Error,
            r"`drop_prob` must lie in \[0, 1\], got `1.5`",
        ),
        (lambda: dropout(KEY, X, None), TypeError, "`drop_prob` must be a number"),
        (lambda: dropout(KEY, X, 0.1, drop_prob=0.2), TypeError, "`drop_prob` is given twice"),
        (lambda: dropout(KEY, X, 0.1, maks="none"), randhlo.Error, "`maks`.*mask"),
        (lambda: dropout(KEY, X, 0.1, emit="fast"), randhlo.Error, "fused or native, got `fast`"),
        (lambda: dropout(KEY, np.arange(3), 0.1), randhlo.Error, "`x` must hold .*3xi32"),
        (lambda: dropout(KEYS, X, 0.1), randhlo.Error, r"one JAX key.*got key<fry>\[3\]"),
        (lambda: dropout(0, X, 0.1), randhlo.Error, r"one JAX key.*got int32\[\]"),
        (lambda: dropout(None, X, 0.1), TypeError, "Dropout: .* or a key, got NoneType"),
        (lambda: dropout(KEY, {"x": X}, 0.1), TypeError, "expected an array.* got dict"),
        (lambda: dropout(X, KEY, 0.1), randhlo.Error, "a key is out of place"),
        (lambda: dropout(np.array([1, 2], np.uint64), X, 0.1), randhlo.Error, "jax_enable_x64"),
        (lambda: call("Dropout", X, drop_prob=0.1), randhlo.Error, "one JAX key.*got float32"),
        (lambda: call("Gumbel", shape=3), randhlo.Error, "last operand must be a key"),
        (lambda: call("Dropuot", X, KEY), randhlo.Error, "`Dropuot`.*Dropout"),
        (lambda: call("RngBitGenerator", KEY, shape=2, dtype="ui64"), randhlo.Error, "x64"),
        (
            lambda: jax.jit(lambda bits: dropout(KEY, X, 0.1, random_bits=bits))(8),
            TypeError,
            "`random_bits` is traced",
        ),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
