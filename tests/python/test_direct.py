"""`method="direct"` under JAX. tests/suite/samplers/direct.rs has its accuracy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose
from scipy import special, stats
from test_sampler_backends import sharded
from tiers import by_default

import randhlo.jax as rj

KEY = jax.random.key(5)
DIRECT = {"method": "direct", "algorithm": "mix32"}
# Each takes a key and one parameter for each element, which is about 2.
SAMPLERS = {
    "gamma": lambda key, x, **options: rj.gamma(key, x, **options),
    "loggamma": lambda key, x, **options: rj.loggamma(key, x / 4, **options),
    "beta": lambda key, x, **options: rj.beta(key, x, x / 4, **options),
    "truncated_normal": lambda key, x, **options: rj.truncated_normal(key, x - 2, x, **options),
    "dirichlet": lambda key, x, **options: rj.dirichlet(key, x, **options),
    "poisson": lambda key, x, **options: rj.poisson(key, x * 3, **options),
    "binomial": lambda key, x, **options: rj.binomial(key, 40, x / 8, **options),
}
SMOOTH = ["gamma", "loggamma", "beta", "truncated_normal"]


def parameters(*shape):
    return np.random.default_rng(0).uniform(1.2, 3, shape).astype(np.float32)


def test_a_variate_is_the_quantile_at_its_word():
    points = (np.asarray(rj.bits(KEY, (7, 33), np.uint32, algorithm="mix32")) + 0.5) / 2**32
    for sample, law in [
        (rj.normal(KEY, (7, 33), **DIRECT), stats.norm()),
        (rj.gamma(KEY, 0.4, (7, 33), **DIRECT), stats.gamma(0.4)),
        (rj.beta(KEY, 2, 3, (7, 33), **DIRECT), stats.beta(2, 3)),
    ]:
        assert_allclose(law.cdf(np.asarray(sample, float)), points, rtol=0, atol=2e-6)


@pytest.mark.parametrize(("a", "b"), [(0.05, 0.3), (0.7, 4.0), (300.0, 2.0)])
def test_laws_that_take_several_words(a, b):
    shapes = np.full((100_000, 2), [a, b], np.float32)
    for sample, law in [
        (rj.loggamma(KEY, shapes[:, 0], **DIRECT), stats.loggamma(a)),
        (rj.beta(KEY, *shapes.T, **DIRECT), stats.beta(a, b)),
        (rj.dirichlet(KEY, shapes, **DIRECT)[:, 0], stats.beta(a, b)),
    ]:
        cuts = law.ppf(np.linspace(0.05, 0.95, 19))
        counts = np.bincount(np.searchsorted(cuts, np.asarray(sample, float)), minlength=20)
        assert stats.chisquare(counts).pvalue > 1e-5


@pytest.mark.parametrize("name", by_default(SMOOTH, "gamma", "loggamma"))
def test_two_derivatives_are_those_of_the_sample(name):
    def sample(x):
        return SAMPLERS[name](KEY, x, **DIRECT)

    x, step = parameters(500), 0.03
    first = jax.jit(jax.grad(lambda x: sample(x).sum()))
    second = jax.jit(jax.grad(lambda x: first(x).sum()))
    for function, derivative in (sample, first), (first, second):
        difference = (function(x + step) - function(x - step)) / (2 * step)
        assert_allclose(derivative(x), difference, rtol=0.03, atol=0.01)


def test_two_derivatives_of_a_truncated_normal_are_its_quantiles():
    def slope(function, bound):
        return jax.grad(lambda *bounds: function(*bounds).sum(), bound)

    def draw(lower, upper):
        return rj.truncated_normal(KEY, lower, upper, **DIRECT)

    intervals = [(0, 1), (-2, 2), (-1e-4, 2e-4), (1, 1.001), (5, 6), (-3, -1), (300, 301)]
    bounds = np.broadcast_to(np.float32(intervals).T[:, None], (2, 2000, len(intervals)))
    u = (np.asarray(rj.bits(KEY, bounds[0].shape, np.uint32, algorithm="mix32")) + 0.5) / 2**32
    a, b = bounds.astype(float)
    z = stats.truncnorm.ppf(u, a, b)
    in_a, in_b = (1 - u) * np.exp((z - a) * (z + a) / 2), u * np.exp((z - b) * (z + b) / 2)
    for function, expected, error in [
        (slope(draw, 0), in_a, 2e-5),
        (slope(draw, 1), in_b, 2e-5),
        (slope(slope(draw, 0), 0), in_a * (z * in_a - a), 2e-3),
        (slope(slope(draw, 0), 1), z * in_a * in_b, 2e-3),
        (slope(slope(draw, 1), 1), in_b * (z * in_b - b), 2e-3),
    ]:
        assert_allclose(jax.jit(function)(*bounds), expected, rtol=error, atol=error)


@pytest.mark.parametrize("alpha", [0.2, 1.0, 30.0])
def test_the_derivatives_of_an_expectation_are_unbiased(alpha):
    def mean(a):
        return rj.loggamma(KEY, a, (200_000,), **DIRECT).mean()

    first, second = jax.value_and_grad(jax.grad(mean))(jnp.float32(alpha))
    assert_allclose([first, second], special.polygamma([1, 2], alpha), rtol=0.02)


def test_slopes_at_the_edges_are_the_exact_methods():
    inf, nan = np.inf, np.nan
    shapes = [0, 1e-20, 1e-15, 3e38, inf, nan, -1]
    for sampler, rows in [
        (rj.truncated_normal, [(0, 2), (-2, 0), (0, inf), (1e4, inf), (-inf, -1e20), (-inf, inf)]),
        (
            lambda key, a, scale, *more, **how: rj.gamma(key, a, *more, scale=scale, **how),
            [(a, 1) for a in shapes],
        ),
        (rj.beta, [(a, 1) for a in shapes] + [(1, 0), (1, inf), (0, 0)]),
    ]:

        def slopes(method, sampler=sampler, rows=rows):
            def total(*given):
                return sampler(KEY, *given, (4000, len(rows)), method=method).sum() / 4000

            return jax.jit(jax.grad(total, (0, 1)))(*np.float32(rows).T)

        assert_allclose(slopes("direct"), slopes("exact"), rtol=0.05, atol=0.02)


def test_dirichlet_has_an_unbiased_gradient():
    def mean(alpha):
        return rj.dirichlet(KEY, alpha, (100_000,), **DIRECT)[:, 0].mean()

    assert_allclose(jax.grad(mean)(jnp.array([0.5, 1.5, 2])), np.array([7, -1, -1]) / 32, rtol=0.03)


@pytest.mark.parametrize(
    ("algorithm", "target"), [("mix32", None), ("three_fry", None), ("three_fry", "xla-gpu")]
)
@pytest.mark.parametrize("name", by_default(SAMPLERS, "beta", "truncated_normal", "poisson"))
def test_any_width_shards_with_no_collective(name, algorithm, target):
    x = parameters(12, 1004)
    layout = sharded(P("devices", None) if name == "dirichlet" else P(None, "devices"))

    def draw(key, x):
        return SAMPLERS[name](key, x, method="direct", algorithm=algorithm, target=target)

    program = jax.jit(draw, in_shardings=(None, layout), out_shardings=layout)
    text = program.lower(KEY, x).compile().as_text()
    assert not any(it in text for it in ("all-gather", "all-reduce", "all-to-all", "-permute"))
    assert_allclose(program(KEY, x), draw(KEY, x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", by_default(SAMPLERS, "beta", "dirichlet", "binomial"))
def test_batches_and_dynamic_sizes_change_no_value(name):
    draw = jax.jit(lambda key, x: SAMPLERS[name](key, x, **DIRECT))
    keys, x = jax.random.split(KEY, 2), parameters(2, 5, 12)
    expected = np.stack([draw(*pair) for pair in zip(keys, x, strict=True)])
    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2, n, 12"), x.dtype)
    exported = jax.export.export(jax.jit(jax.vmap(draw)))(keys, any_size)
    for found in jax.vmap(draw)(keys, x), exported.call(keys, x):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("classes", by_default([1, 2, 3, 4, 8, 15], 3))
@pytest.mark.parametrize("method", ["exact", "direct"])
def test_many_short_rows_give_the_generic_targets_values(classes, method):
    alpha = parameters(2**14, classes) / 2
    alpha[:4, 0] = np.inf, -1, np.nan, 0
    alpha[4] = np.inf
    for draw in rj.dirichlet, rj.gamma:
        ours, generic = (draw(KEY, alpha, method=method, target=it) for it in (None, "generic"))
        assert_allclose(ours, generic, rtol=1e-5)
