"""Implicit gradients against finite differences of SciPy's quantiles, at a fixed probability."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import randhlo.jax as rj

KEY = jax.random.key(11)
SHAPES = [0.01, 0.1, 0.5, 1, 2.5, 30, 1e3, 1e4]
LEVELS = np.array([1e-18, 1e-9, 1e-3, 0.1, 0.3, 0.5])


def difference(function, at, step):
    return (function(at + step) - function(at - step)) / (2 * step)


def quantile_slope(law, at, x, step):
    """`law` maps the parameter to a frozen distribution. Each x is read from its nearer tail."""
    below, above = law(at).cdf(x), law(at).sf(x)
    return difference(
        lambda p: np.where(below < 0.5, law(p).ppf(below), law(p).isf(above)), at, step
    )


def far_and_near(law, dtype=np.float32):
    """Points from the centre to the far tails, along a new first axis."""
    levels = LEVELS.reshape(-1, *[1] * np.ndim(law.mean()))
    return np.concatenate([law.ppf(levels), law.isf(levels)]).astype(dtype)


def slope(op, sample, *parameters, of):
    given = [np.asarray(parameter, sample.dtype) for parameter in parameters]
    return np.asarray(rj.call(op, sample, *given, KEY, of=of, dtype=sample.dtype)[0])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-7)])
def test_gamma(dtype, tolerance):
    alpha = np.array([1e-3, *SHAPES, 1e5], dtype).astype(float)
    x = far_and_near(stats.gamma(alpha), dtype)
    is_normal = x > 1e-35
    expected = quantile_slope(
        stats.gamma,
        alpha,
        x.astype(float),
        np.minimum(alpha, 1e3) * 1e-7 * 10 ** np.clip(np.log10(alpha), 0, 2),
    )
    with jax.enable_x64():
        found = slope("GammaSlope", x, alpha, 1, of="alpha")
        in_logs = slope("LogGammaSlope", np.log(np.where(is_normal, x, 1)), alpha, of="alpha")
    assert_allclose(found[is_normal], expected[is_normal], rtol=tolerance)
    assert_allclose((in_logs * x)[is_normal], expected[is_normal], rtol=10 * tolerance)
    assert np.all(found[x == 0] == 0)


def test_gamma_at_huge_shapes():
    alpha = np.array([1e7, 1e12, 1e30])
    x = (alpha + np.sqrt(alpha) * np.array([[-4], [0], [4]])).astype(np.float32)
    expected = 1 + (x - alpha) / (2 * alpha)
    assert_allclose(slope("GammaSlope", x, alpha, 1, of="alpha"), expected, rtol=1e-5)


@pytest.mark.parametrize("alpha", [1e-3, 1e-6, 1e-15])
def test_log_gamma_at_tiny_shapes(alpha):
    """There alpha ln x is minus a standard exponential, less ln Gamma(alpha + 1)."""
    ln, tangent = jax.jvp(
        lambda a: rj.loggamma(KEY, a, (20000,)), [np.float32(alpha)], [np.float32(1)]
    )
    ln, tangent = np.asarray(ln, float), np.asarray(tangent, float)
    assert stats.kstest(special.gammaln(alpha + 1) - alpha * ln, "expon").pvalue > 1e-3
    expected = (special.digamma(alpha + 1) - ln) / alpha
    assert_allclose(tangent[ln < -20], expected[ln < -20], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:.*Root finding")
def test_beta():
    a, b = np.array(list(itertools.product(SHAPES, SHAPES)), np.float32).astype(float).T
    x = far_and_near(stats.beta(a, b))
    is_inside = (x > 1e-35) & (x < 1)
    # At a few points far in the tails, SciPy's quantile does not invert its own CDF.
    below, is_sound = stats.beta(a, b).cdf(x), np.ones(x.shape, bool)
    for by in 1 - 1e-6, 1 + 1e-6:
        for law in stats.beta(a * by, b), stats.beta(a, b * by):
            is_sound &= (below > 0.5) | np.isclose(law.cdf(law.ppf(below)), below, atol=0)
    assert np.sum(is_inside & ~is_sound) < 10
    is_inside &= is_sound
    wide = np.where(is_inside, x, a / (a + b))

    def in_first(a, b, x):
        """From the nearer end, where the quantile has its precision."""
        direct = quantile_slope(lambda a: stats.beta(a, b), a, x, a * 1e-6)
        return np.where(
            x < 0.5, direct, -quantile_slope(lambda a: stats.beta(b, a), a, 1 - x, a * 1e-6)
        )

    in_b = quantile_slope(lambda b: stats.beta(a, b), b, wide, b * 1e-6)
    for of, expected in (
        ("alpha", in_first(a, b, wide)),
        ("beta", np.where(wide < 0.5, in_b, -in_first(b, a, 1 - wide))),
    ):
        found = slope("BetaSlope", x, a, b, of=of)
        assert_allclose(found[is_inside], expected[is_inside], rtol=1e-3, atol=1e-37)
        assert np.all(np.isfinite(found))


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(-1, 2), (-3, 0.5), (0.25, 0.2501), (4, 9), (-60, -30), (-np.inf, 1), (12, np.inf)],
)
def test_truncated_normal(lower, upper):
    bounds = np.array([lower, upper], np.float32)
    draw = jax.jit(lambda bounds: rj.truncated_normal(KEY, *bounds, (200,)))
    x, found = np.asarray(draw(bounds), float), jax.jacfwd(draw)(bounds)
    a, b = bounds.astype(float)
    for place, law, at in (
        (0, lambda a: stats.truncnorm(a, b), a),
        (1, lambda b: stats.truncnorm(a, b), b),
    ):
        expected = quantile_slope(law, at, x, 1e-6) if np.isfinite(at) else 0
        assert_allclose(found[:, place], expected, rtol=1e-3, atol=1e-6)


def test_through_the_samplers_with_a_scale_and_a_narrow_type():
    def total(alpha, scale, dtype=np.float32):
        return rj.gamma(KEY, alpha, (500,), dtype, scale=scale).astype(np.float32).sum()

    x = np.asarray(rj.gamma(KEY, 0.75, (500,)), float)
    expected = 3 * quantile_slope(stats.gamma, 0.75, x, 1e-6).sum(), x.sum()
    for dtype in np.float32, jnp.bfloat16:
        assert_allclose(jax.grad(total, (0, 1))(0.75, 3.0, dtype), expected, rtol=1e-4)
    assert_allclose(jax.grad(total, (0, 1))(0.75, 0.0), (0, x.sum()), rtol=1e-4)
    assert jax.grad(total)(0.0, 1.0) == 0


def test_dirichlet_is_beta_for_two_classes_and_unbiased_for_more():
    pair = np.array([0.3, 7], np.float32)
    x, found = jax.jvp(lambda alpha: rj.dirichlet(KEY, alpha, 200), [pair], [np.float32([1, 0])])
    expected = quantile_slope(
        lambda a: stats.beta(a, 7), float(pair[0]), np.asarray(x[:, 0], float), 1e-6
    )
    assert_allclose(found, np.stack([expected, -expected], 1), rtol=1e-3)

    def moments(alpha):
        x = rj.dirichlet(KEY, alpha, 100_000)
        return jnp.stack([x[:, 0].mean(), (x[:, 1] * x[:, 2]).mean()])

    def exact(alpha):
        total = alpha.sum()
        return jnp.stack([alpha[0] / total, alpha[1] * alpha[2] / (total * (total + 1))])

    alpha = np.float32([0.05, 1, 2.5, 0.7])
    for jacobian in jax.jacfwd, jax.jacrev:
        assert_allclose(jacobian(moments)(alpha), jacobian(exact)(alpha), rtol=0.04, atol=2e-4)


def test_a_beta_guide_finds_the_posterior():
    def loss(logs, key):
        a, b = jnp.exp(logs)
        p = rj.beta(key, a, b, (256,))
        joint = jax.scipy.stats.beta.logpdf(p, 2, 2) + 6 * jnp.log(p) + 2 * jnp.log1p(-p)
        return (jax.scipy.stats.beta.logpdf(p, *jax.lax.stop_gradient((a, b))) - joint).mean()

    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, 500))

    def step(state, key):
        logs, moments = state
        change, moments = optimizer.update(jax.grad(loss)(logs, key), moments)
        return (logs + change, moments), None

    (logs, _), _ = jax.lax.scan(
        step, (jnp.zeros(2), optimizer.init(jnp.zeros(2))), jax.random.split(KEY, 500)
    )
    assert_allclose(np.exp(logs), [8, 4], rtol=0.02)


def test_a_second_derivative_is_refused_and_not_zero():
    with pytest.raises(TypeError, match="GammaSlope: it has no second derivative"):
        jax.hessian(lambda alpha: rj.gamma(KEY, alpha))(2.0)
