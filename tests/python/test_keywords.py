"""randhlo.jax takes what jax.random takes, and works where that does."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.errors import KeyReuseError
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import randhlo
import randhlo.jax as rj

KEY = jax.random.key(8)
X = np.random.default_rng(4).normal(size=(8, 16)).astype(np.float32)
SAMPLERS = [name for name in rj.__all__ if hasattr(jax.random, name)]


@pytest.mark.parametrize("name", SAMPLERS)
def test_every_argument_of_jaxs_is_there(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return {it.name: (it.kind, it.default) for it in found if it.kind != it.VAR_KEYWORD}

    ours, theirs = parameters(rj), parameters(jax.random)
    # The first is among `attrs`, and the others describe JAX's own generators.
    for parameter in theirs.keys() - {"out_sharding", "num_streams", "order"}:
        assert ours[parameter] == theirs[parameter]


def test_mode_and_method_change_nothing_and_are_checked():
    assert_array_equal(rj.gumbel(KEY, 9, None, "high"), rj.gumbel(KEY, 9))
    assert_array_equal(rj.gamma(KEY, 2, 9, method="approximate"), rj.gamma(KEY, 2, 9))
    with pytest.raises(randhlo.Error, match="bernoulli: `mode` must be one of .* got 'best'"):
        rj.bernoulli(KEY, mode="best")
    with pytest.raises(randhlo.Error, match="poisson: `method` must be one of"):
        rj.poisson(KEY, 1, method="fast")


@pytest.mark.parametrize(
    "sampler",
    [
        lambda **options: rj.uniform(KEY, (8, 16), **options),
        lambda **options: rj.normal(KEY, (8, 16), np.complex64, **options),
        lambda **options: rj.dirichlet(KEY, abs(X), **options),
        lambda **options: rj.categorical(KEY, X, shape=(8, 8), replace=False, **options),
        lambda **options: rj.permutation(KEY, X, independent=True, **options),
        lambda **options: rj.choice(KEY, X, (8,), **options),
    ],
)
def test_out_sharding(sampler):
    whole = sampler()
    with jax.set_mesh(jax.make_mesh((4,), ("a",))):
        parts = sampler(out_sharding=P("a"))
    assert jax.typeof(parts).sharding.spec == P("a", None)
    assert_allclose(parts, whole, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (lambda x: rj.choice(KEY, x, (2, 3)), P(None, None, "b")),
        (lambda x: rj.choice(KEY, x, 4, False, abs(x).max(0), axis=1), P("a", None)),
        (lambda x: rj.permutation(KEY, x, 1, independent=True), P("a", "b")),
        (lambda x: rj.categorical(KEY, x, shape=(3, 8), replace=False), P(None, "a")),
        (
            lambda x: jax.vmap(jax.grad(lambda p, x: rj.dropout(KEY, x, p).sum()), (None, 0))(
                0.3, x
            ),
            P("a"),
        ),
    ],
)
def test_explicit_axes(function, spec):
    whole = jax.jit(function)(X)
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        parts = jax.jit(function)(jax.device_put(X, P("a", "b")))
    assert jax.typeof(parts).sharding.spec == spec
    assert_allclose(parts, whole, rtol=1e-5)


def test_complex_normals(x64):
    z = rj.normal(KEY, 4000, complex, mean=1 + 2j, std=np.array([[3.0], [0.0]]))
    assert z.dtype == jnp.result_type(complex) and (z[1] == 1 + 2j).all()
    parts = [(z[0].real - 1) / 3 * 2**0.5, (z[0].imag - 2) / 3 * 2**0.5]
    assert min(stats.kstest(part, "norm").pvalue for part in parts) > 1e-4
    assert abs(np.corrcoef(parts)[0, 1]) < 0.06
    slope = jax.grad(lambda std: rj.normal(KEY, (), complex, std=std).imag)(2.0)
    assert_allclose(slope, rj.normal(KEY, (), complex).imag, rtol=1e-6)


def test_categorical_without_replacement():
    weights = np.array([0.1, 0.6, 0.3])
    rows = np.tile(np.log(weights) + 1e3, (6000, 1))
    first, second = np.asarray(rj.categorical(KEY, rows.T, 0, (2, 6000), False))
    counts = np.bincount(first * 3 + second, minlength=9).reshape(3, 3)
    expected, differ = 6000 * np.outer(weights / (1 - weights), weights), ~np.eye(3, dtype=bool)
    assert stats.chisquare(counts[differ], expected[differ]).pvalue > 1e-4

    edges = np.float32([[-inf, -1e30, 0], [0, inf, -inf], [0, nan, 0], [-inf] * 3])
    found = rj.categorical(KEY, edges, shape=(3, 4), replace=False)
    assert found.T.tolist() == [[2, 1, -1], [1, 0, -1], [-1] * 3, [-1] * 3]
    for options, message in [
        ({"shape": (4, 4)}, "3 classes cannot give 4 samples"),
        ({"top_k": 2}, "`top_k` needs replace=True"),
        ({"dtype": float}, "`dtype` must be an integer type"),
    ]:
        with pytest.raises(randhlo.Error, match=message):
            rj.categorical(KEY, edges, replace=False, **options)


def test_none_turns_a_filter_off():
    assert_array_equal(rj.categorical(KEY, X, top_k=None, top_p=None), rj.categorical(KEY, X))


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, training: rj.dropout(KEY, x, 0.25, training=training),
        lambda x, training: rj.rrelu(KEY, x, training=training),
    ],
)
def test_training_may_be_traced(layer):
    def step(training):
        y, pull_back = jax.vjp(lambda x: layer(x, training), X)
        return y, pull_back(X)[0]

    for training in True, False:
        assert_array_equal(jax.jit(step)(training), step(training))
    with pytest.raises(TypeError, match=r"`training` must be one bool, got bool\[2\]"):
        jax.jit(step)(np.array([True, False]))


def test_key_reuse_is_seen():
    def twice(key):
        return rj.normal(key), rj.dropout(key, X, 0.1)

    def once(key, training):
        return rj.call("FoldIn", 1, key), rj.dropout(key, X, 0.1, training=training)

    with jax.debug_key_reuse(True):
        jax.jit(once)(jax.random.key(0), True)
        for function in twice, jax.jit(twice):
            with pytest.raises(KeyReuseError):
                function(jax.random.key(0))


def test_a_bound_past_the_widest_type_beside_an_array(x64):
    dtype, top = (np.uint64, 2**64) if x64 else (np.uint32, 2**32)
    sample = rj.randint(KEY, (99,), jnp.asarray(0), top, dtype)
    assert_array_equal(sample, rj.randint(KEY, (99,), 0, top, dtype), strict=True)
    assert int(sample.max()) > 0.9 * top


def test_a_range_has_one_axis():
    with pytest.raises(randhlo.Error, match="`axis` must be 0 or -1, got 3"):
        rj.permutation(KEY, 10, axis=3)
    with pytest.raises(randhlo.Error, match="`axis` must be 0 or -1, got 3"):
        rj.choice(KEY, 10, axis=3)


def test_a_rate_that_is_not_in_use_may_be_invalid():
    slope = jax.grad(lambda x, rate, training: rj.dropout(KEY, x, rate, training=training).sum())
    assert jax.jit(slope)(np.ones(3), 1.5, False).tolist() == [1, 1, 1]
