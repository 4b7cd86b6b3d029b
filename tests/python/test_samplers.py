"""The samplers' arguments reach their rules. The Rust suite tests the laws themselves in depth."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import randhlo
import randhlo.jax as rj

KEY = jax.random.key(11)
N = 4000
WEIGHTS = np.array([0.1, 0.0, 0.6, 0.3], np.float32)
LOGITS = np.log(WEIGHTS, where=WEIGHTS > 0, out=np.full(4, -np.inf, np.float32))
BY_WEIGHT = stats.rv_discrete(values=(range(4), [0.1, 0.0, 0.6, 0.3]))

# A sampler as a function of its parameters, values for them, and the law that they give.
LAWS = {
    "uniform": (lambda a, b: rj.uniform(KEY, (N,), None, a, b), (2, 5.0), stats.uniform(2, 3)),
    "normal": (lambda m, s: rj.normal(KEY, N, mean=m, std=s), (2.0, 3.0), stats.norm(2, 3)),
    "truncated_normal": (
        lambda a, b: rj.truncated_normal(KEY, a, b, N),
        (1.0, 2.0),
        stats.truncnorm(1, 2),
    ),
    "exponential": (lambda rate: rj.exponential(KEY, N, rate=rate), (4.0,), stats.expon(0, 0.25)),
    "gumbel": (lambda: rj.gumbel(KEY, (N,)), (), stats.gumbel_r()),
    "gamma": (lambda a, s: rj.gamma(KEY, a, N, scale=s), (2.5, 3.0), stats.gamma(2.5, 0, 3)),
    "beta": (lambda a, b: rj.beta(KEY, a, b, (N,)), (2.0, 5.0), stats.beta(2, 5)),
    "bernoulli": (lambda p: rj.bernoulli(KEY, p, (N,)), (0.25,), stats.bernoulli(0.25)),
    "randint": (lambda a, b: rj.randint(KEY, (N,), a, b), (-3, 4), stats.randint(-3, 4)),
    "poisson": (lambda lam: rj.poisson(KEY, lam, (N,)), (30.0,), stats.poisson(30)),
    "binomial": (lambda n, p: rj.binomial(KEY, n, p, (N,)), (20, 0.25), stats.binom(20, 0.25)),
    "dirichlet": (lambda: rj.dirichlet(KEY, [1, 2, 3], (N,))[:, 1], (), stats.beta(2, 4)),
    "categorical": (lambda: rj.categorical(KEY, LOGITS, shape=(N,)), (), BY_WEIGHT),
    "choice": (lambda: rj.choice(KEY, 4, (N,), p=WEIGHTS), (), BY_WEIGHT),
    "bits": (lambda: rj.bits(KEY, (N,), np.uint8), (), stats.randint(0, 256)),
}


@pytest.mark.parametrize("name", [*LAWS, "permutation"])
def test_arguments_come_in_jaxs_order(name):
    def positional(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    ours = positional(rj)
    assert ours == positional(jax.random)[: len(ours)]


@pytest.mark.parametrize("name", LAWS)
def test_law(name):
    sampler, parameters, law = LAWS[name]
    sample = np.asarray(sampler(*parameters))
    assert sample.shape == (N,)
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, a right sampler fails once in 10,000 keys.
    points = np.unique(sample).astype(float)
    assert np.abs(np.mean(sample <= points[:, None], 1) - law.cdf(points)).max() < 0.035
    if parameters:
        assert_allclose(jax.jit(sampler)(*parameters), sample, rtol=1e-5, atol=1e-6)


def test_default_types_follow_x64(x64):
    for name, (sampler, parameters, _) in LAWS.items():
        dtype = jax.eval_shape(sampler, *parameters).dtype
        fixed = {"bernoulli": 1, "bits": 1}
        assert dtype.itemsize == fixed.get(name, 8 if x64 else 4), name
    assert rj.binomial(KEY, 0, 0.5).dtype == jax.eval_shape(jax.random.binomial, KEY, 0, 0.5).dtype
    assert rj.bits(KEY).dtype == jax.random.bits(KEY).dtype
    assert rj.uniform(KEY, dtype=jnp.bfloat16).dtype == jnp.bfloat16


def test_parameters_broadcast():
    low = np.array([[0], [10]])
    sample = rj.randint(KEY, (2, 50), low, low + 3)
    assert [set(row) for row in sample.tolist()] == [{0, 1, 2}, {10, 11, 12}]
    assert rj.bernoulli(KEY, [0.0, 1.0]).tolist() == [False, True]
    assert_array_equal(rj.normal(KEY, mean=low, std=np.zeros(3)), np.tile(low, 3))
    assert rj.randint(KEY, (N,), 0, 256, np.uint8).max() == 255
    assert rj.randint(KEY, (N,), np.zeros(N, np.uint32), 2**32 - 1, np.uint32).max() > 4e9


def test_a_bad_number_is_an_error_and_a_bad_array_gives_nan():
    with pytest.raises(randhlo.Error, match=r"`std` must lie in \[0, inf\), got `-1`"):
        rj.normal(KEY, std=-1)
    assert np.isnan(rj.normal(KEY, std=jnp.array([1, -1]))).tolist() == [False, True]


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_a_narrow_dirichlet_keeps_its_alpha(dtype):
    alpha = np.array([[1e-9, 1e6], [1.003, 2.007]])
    wide = rj.dirichlet(KEY, alpha, (50, 2))
    assert np.isfinite(wide).all()
    assert_array_equal(rj.dirichlet(KEY, alpha, (50, 2), dtype), wide.astype(dtype), strict=True)
    with pytest.raises(randhlo.Error, match="`dtype` must be a float type, got `int8`"):
        rj.dirichlet(KEY, alpha, dtype=np.int8)


@pytest.mark.parametrize("kind", [int, np.int64, np.array])
def test_no_integer_is_cut_to_32_bits(x64, kind):
    for seed in -1, 2**31 + 5, 2**40 + 1, -(2**40):
        if x64 or abs(seed) < 2**32:
            key = np.asarray(rj.call("KeyFromSeed", kind(seed)))
            assert key.view(np.int64).ravel().tolist() == [seed, 0]
        else:
            with pytest.raises(randhlo.Error, match=f"the integer {seed} needs jax_enable_x64"):
                rj.call("KeyFromSeed", kind(seed))
    with pytest.raises(randhlo.Error, match=f"the integer {2**70} "):
        rj.call("KeyFromSeed", 2**70)


def test_vmap_equals_a_loop(x64):
    keys, rates = jax.random.split(KEY, 3), jnp.array([1.0, 2.0, 3.0])

    def sampler(key, rate):
        return rj.exponential(key, (4,), rate=rate)

    loop = [sampler(key, rate) for key, rate in zip(keys, rates, strict=True)]
    assert_array_equal(jax.vmap(sampler)(keys, rates), loop)


def test_categorical_takes_an_axis_and_filters():
    columns = np.stack([LOGITS, LOGITS[::-1]], 1)
    assert rj.categorical(KEY, columns, 0, (3, 2), top_k=1).tolist() == [[2, 1]] * 3
    assert set(rj.categorical(KEY, LOGITS, shape=200, top_p=0.8).tolist()) == {2, 3}
    assert rj.categorical(KEY, [0, 1000], dtype=int) == 1


@pytest.mark.parametrize("algorithm", ["three_fry", "philox", "mix32"])
def test_only_threefrys_mask_depends_on_the_shape(algorithm):
    def mask(*shape):
        return rj.dropout(KEY, np.ones(shape, np.float32), 0.5, algorithm=algorithm).ravel()

    assert np.array_equal(mask(4, 32), mask(128)) == (algorithm != "three_fry")


def test_a_top_k_of_zero_or_less_keeps_every_class():
    rows = np.tile(LOGITS, (60, 1))
    draw = jax.jit(lambda top_k: rj.categorical(KEY, rows, top_k=top_k))
    unfiltered = rj.categorical(KEY, rows)
    assert set(unfiltered.tolist()) == {0, 2, 3}
    for top_k in 0, -1, np.int64(-7):
        assert_array_equal(rj.categorical(KEY, rows, top_k=top_k), unfiltered)
    assert_array_equal(draw(-1), unfiltered)
    for_each_row = np.resize([-1, 0, 1], len(rows))
    assert_array_equal(draw(for_each_row), np.where(for_each_row == 1, 2, unfiltered))


def test_permutation_and_shuffle():
    x = np.arange(60).reshape(3, 20)
    order = np.asarray(rj.permutation(KEY, 20))
    assert sorted(order) == list(range(20)) != list(order)
    assert_array_equal(rj.shuffle(KEY, x, 1), x[:, order])
    assert_array_equal(rj.permutation(KEY, x.T), x.T[order])
    apart = np.asarray(rj.permutation(KEY, x.T, independent=True)).T
    assert_array_equal(np.sort(apart), x)
    assert len({tuple(row % 20) for row in apart}) == 3


def test_choice():
    items = np.array([[1.0, 2.0, 3.0, 4.0]])
    assert sorted(rj.choice(KEY, 6, np.array([2, 3]), False).ravel().tolist()) == list(range(6))
    assert set(rj.choice(KEY, items, 100, axis=1).ravel().tolist()) == {1, 2, 3, 4}
    assert rj.choice(KEY, [7]) == 7 and rj.choice(KEY, 0, (0,)).shape == (0,)
    with pytest.raises(randhlo.Error, match="0 items cannot give 1 samples"):
        rj.choice(KEY, 0)
    with pytest.raises(randhlo.Error, match="3 items cannot give 4 samples"):
        rj.choice(KEY, 3, 4, replace=False)
    with pytest.raises(randhlo.Error, match=r"each of 3 items, got \(4,\)"):
        rj.choice(KEY, 3, p=WEIGHTS)


@pytest.mark.parametrize("a", [5, np.arange(10, 15), np.arange(5.0), np.zeros(5, bool)])
@pytest.mark.parametrize("p", [[0.5, 0.5, 0, 0, 0], [0, 0, 0, 1, 0], [0] * 5])
def test_choice_runs_out_of_weight_as_jax_does(a, p):
    p = np.float32(p)
    found, stock = (module.choice(KEY, a, (4,), False, p) for module in (rj, jax.random))
    weighted = np.count_nonzero(p)
    assert_array_equal(np.sort(found[:weighted]), np.sort(stock[:weighted]))
    assert_array_equal(found[weighted:], stock[weighted:], strict=True)


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
@pytest.mark.parametrize("p", [[0, 0, 0], [1, np.nan, 1], [1, -1, 1]])
def test_choice_with_invalid_weights_still_gives_items(p, dtype):
    items, p = np.array([7, 8, 9]), np.float32(p)
    assert rj.choice(KEY, items, 2, True, p, dtype=dtype).tolist() == [7, 7]
    assert rj.choice(KEY, items, 2, False, p, dtype=dtype).tolist() == [7, 8]


def test_keys_through_call():
    key = rj.call("KeyFromSeed", 7)
    keys, _ = rj.call("Split", key, count=2)
    derived = [key, *keys, rj.call("FoldIn", 1, key)]
    assert len({rj.uniform(key).item() for key in derived}) == 4


def test_the_median_of_a_truncated_normal_has_no_sign():
    median = rj.truncated_normal(jax.random.key(4), -1.0, 1.0, (666184,))[-1]
    assert median == 0 and not np.signbit(median)
