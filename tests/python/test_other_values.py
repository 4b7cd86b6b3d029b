"""After `install(same_values=False)`, jax.random keeps all but its values. The references are SciPy
and JAX as it came."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, random
from jax.errors import KeyReuseError
from jax.random import poisson as imported_early
from jax.sharding import AxisType
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from tiers import by_default

import randhlo.jax as rj

KEY = random.key(3)
N = 20_000
# From 128 classes on, `categorical` uses our rule.
CLASSES = np.arange(128)
BY_WEIGHT = stats.rv_discrete(values=(CLASSES, CLASSES**2 / (CLASSES @ CLASSES)))
WEIGHTS, LOGITS = np.float32([BY_WEIGHT.pmf(CLASSES), BY_WEIGHT.logpmf(CLASSES)])

# A sampler of a key, a parameter and a shape; a value for the parameter; and the law.
LAWS = {
    "uniform": (lambda k, x, s: random.uniform(k, s, maxval=x), 3.0, stats.uniform(0, 3)),
    "bernoulli": (random.bernoulli, 0.3, stats.bernoulli(0.3)),
    "gamma": (random.gamma, 0.7, stats.gamma(0.7)),
    "loggamma": (random.loggamma, 2.5, stats.loggamma(2.5)),
    "beta": (lambda k, x, s: random.beta(k, x, 5.0, s), 2.0, stats.beta(2, 5)),
    "dirichlet": (
        lambda k, x, s: random.dirichlet(k, jnp.arange(1.0, 4.0) * jnp.max(x), s)[..., 1],
        0.5,
        stats.beta(1, 2),
    ),
    "t": (random.t, 4.0, stats.t(4)),
    "poisson": (imported_early, 9.5, stats.poisson(9.5)),
    "binomial": (lambda k, x, s: random.binomial(k, 40.5, x, s), 0.3, stats.binom(40, 0.3)),
    "categorical": (
        lambda k, x, s: random.categorical(k, jnp.expand_dims(x, -1) * LOGITS, shape=s),
        1.0,
        BY_WEIGHT,
    ),
}
# Between them, these samplers reach each of our rules.
OWN = ["uniform", "gamma", "poisson", "binomial", "categorical"]
IS_OLD_JAX = jax.__version_info__ < (0, 11)


@pytest.fixture(autouse=True)
def installed():
    rj.install(same_values=False)
    yield
    rj.uninstall()


def in_stock(compute):
    rj.uninstall()
    try:
        return compute()
    finally:
        rj.install(same_values=False)


def assert_follows(sample, law):
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, a right sampler fails once in 10^5 keys.
    sample = np.sort(np.asarray(sample, float))
    below = np.searchsorted(sample, sample, "right") / len(sample)
    assert np.abs(below - law.cdf(sample)).max() < np.sqrt(np.log(2e5) / 2 / len(sample))


def assert_same(found, expected):
    """Floats may round differently in another program."""
    assert found.dtype == expected.dtype
    assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", by_default(LAWS, *OWN, "loggamma"))
def test_law(name):
    sampler, parameter, law = LAWS[name]
    assert_follows(sampler(KEY, parameter, (N,)), law)


def test_the_bits_are_mix32s_however_they_are_asked_for(x64):
    for dtype in np.uint8, None:
        expected = rj.bits(KEY, (5, 9), dtype, algorithm="mix32")
        assert_array_equal(random.bits(KEY, (5, 9), dtype), expected, strict=True)
    assert_array_equal(jax.jit(lambda: random.bits(random.PRNGKey(3), (5, 9)))(), expected)
    assert random.bits(KEY, (0, 3)).shape == (0, 3)


def test_the_slow_samplers_are_our_rules():
    def lowered(function):
        return set(re.findall(r"@randhlo_([A-Z][A-Za-z]+)", jax.jit(function).lower(KEY).as_text()))

    assert "LogGamma" in lowered(lambda key: random.dirichlet(key, np.ones(3)))
    assert "GammaSlope" in lowered(lambda key: jax.grad(random.gamma, 1)(key, 2.0))
    assert "Poisson" in lowered(lambda key: imported_early(key, 2.0))
    assert "Binomial" in lowered(lambda key: random.multinomial(key, 9.0, WEIGHTS))
    assert "Categorical" in lowered(lambda key: random.categorical(key, LOGITS))
    assert "Permutation" in lowered(lambda key: random.choice(key, N, (3,), replace=False))


def test_few_classes_take_gumbel_noise_from_a_loop_of_its_own():
    draw = jax.jit(lambda key: random.categorical(key, LOGITS[:4], shape=(N,)))
    assert re.search(r'call @_gumbel.*inlineable = "false"', draw.lower(KEY).as_text())
    assert_follows(draw(KEY), stats.rv_discrete(values=(range(4), np.arange(4) ** 2 / 14)))


def test_keys_and_other_generators_keep_their_values():
    def draws():
        other = random.key(1, impl="rbg")
        keys = random.key_data(random.split(random.fold_in(KEY, 7), 3))
        return keys, random.bits(other, (4,)), random.categorical(other, LOGITS, shape=(9,))

    jax.tree.map(assert_array_equal, jax.jit(draws)(), in_stock(jax.jit(draws)))


def test_the_modes_replace_each_other_and_can_be_undone():
    draw = jax.jit(lambda: (random.bits(KEY, (9,)), random.categorical(KEY, LOGITS, shape=(9,))))
    stock, ours = in_stock(draw), draw()
    assert not any(map(np.array_equal, stock, ours))
    rj.install()
    assert_array_equal(draw(), stock)
    rj.install(same_values=False)
    assert_array_equal(draw(), ours)
    rj.uninstall()
    assert_array_equal(draw(), stock)


@pytest.mark.parametrize("name", by_default(OWN, "uniform", "gamma", "categorical"))
def test_jit_vmap_and_dynamic_sizes_change_no_value(name):
    sampler, parameter, _ = LAWS[name]
    keys, parameters = random.split(KEY, 2), np.float32([parameter, parameter * 2])
    loop = np.stack([sampler(k, float(x), (7,)) for k, x in zip(keys, parameters, strict=True)])
    assert_same(jax.jit(jax.vmap(lambda k, x: sampler(k, x, (7,))))(keys, parameters), loop)

    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    function = jax.jit(lambda x: sampler(keys[0], x, x.shape))
    exported = jax.export.export(function, platforms=["cpu", "cuda"])(any_size)
    assert_same(exported.call(np.full(7, parameter, np.float32)), loop[0])


@pytest.mark.parametrize("kind", by_default([AxisType.Auto, AxisType.Explicit], AxisType.Explicit))
def test_sharding_changes_no_value(kind):
    # JAX's own functions refuse these under explicit axes.
    refused = {"binomial", "poisson"} if IS_OLD_JAX and kind == AxisType.Explicit else {"binomial"}

    def draws(key, x):
        samples = [LAWS[name][0](key, x, x.shape) for name in OWN if name not in refused]
        slope = jax.grad(lambda x: random.gamma(key, x).sum())(x)
        return *samples, slope, random.permutation(key, 2048)

    x = np.linspace(0.5, 20, 8 * 16, dtype=np.float32).reshape(8, 16)
    whole = jax.jit(draws)(KEY, x)
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), axis_types=(kind,) * 2)):
        sharded = jax.device_put(x, P("a"))
        jax.tree.map(assert_same, jax.jit(draws)(KEY, sharded), whole)


def test_out_sharding_is_jaxs_and_needs_no_communication():
    def draws(key, layout):
        options = {"shape": (8, 64), "out_sharding": layout}
        return random.normal(key, **options), random.categorical(key, LOGITS, **options)

    whole = jax.jit(draws, static_argnums=1)(KEY, None)
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        parts = draws(KEY, P("a", "b"))
        program = jax.jit(lambda key: draws(key, P("a", "b"))[0]).lower(KEY).compile().as_text()
    jax.tree.map(assert_same, parts, whole)
    assert [part.addressable_shards[0].data.shape for part in parts] == [(4, 32)] * 2
    assert not re.search(r"all-gather|all-reduce|all-to-all|\[8,64\]\{", program.split("\n", 1)[1])


def test_a_sharded_batch_of_logits_stays_where_it_is():
    with jax.set_mesh(jax.make_mesh((4,), ("a",))):
        logits = jax.device_put(np.zeros((8, 4096), np.float32), P("a"))
        program = jax.jit(random.categorical).lower(KEY, logits).compile().as_text()
    assert set(re.findall(r"= (\S+) all-\w+", program)) <= {"pred[]"}


def test_sharded_keys_may_permute_host_data():
    draw, keys = jax.jit(jax.vmap(random.permutation, (0, None))), random.split(KEY, 4)
    whole = draw(keys, np.arange(2000))
    with jax.set_mesh(jax.make_mesh((4,), ("a",))):
        assert_array_equal(draw(jax.device_put(keys, P("a")), np.arange(2000)), whole)


def test_sharded_keys_may_share_a_gradient():
    slopes = jax.jit(jax.vmap(jax.grad(lambda a, key: random.gamma(key, a).sum()), (None, 0)))
    a, keys = np.float32([0.5, 2]), random.split(KEY, 4)
    whole = slopes(a, keys)
    with jax.set_mesh(jax.make_mesh((4,), ("a",))):
        # JAX 0.10.2 cannot transpose this for host data, whichever sampler it uses.
        a = jax.device_put(a, P()) if IS_OLD_JAX else a
        assert_same(slopes(a, jax.device_put(keys, P("a"))), whole)


def test_numbers_without_jit():
    def draws():
        return random.binomial(KEY, 10, 0.3), random.poisson(KEY, 3), random.gamma(KEY, 2)

    with jax.disable_jit():
        found = draws()
    jax.tree.map(assert_same, found, draws())


def test_shard_map():
    # JAX's own binomial refuses a key that varies.
    names = [name for name in OWN if name != "binomial"]

    def draws(index):
        key = random.fold_in(KEY, index)
        return [LAWS[name][0](key, LAWS[name][1] + index / 8, (5,)) for name in names]

    loop = jax.jit(jax.vmap(draws))(np.arange(4))
    with jax.set_mesh(jax.make_mesh((4,), ("a",))):
        local = jax.shard_map(lambda: draws(jax.lax.axis_index("a")), in_specs=(), out_specs=P("a"))
        for found, expected in zip(jax.jit(local)(), loop, strict=True):
            assert_same(found, expected.ravel())


def test_edges_are_jaxs():
    def edges():
        n = np.float32([[-1], [-0.5], [0], [0.9], [nan]])
        rows = np.zeros((4, len(CLASSES)), np.float32)
        rows[0], rows[1, [9, 20]], rows[2, [7, 30]], rows[3, [3, 11]] = -inf, nan, inf, (inf, nan)
        return [
            random.gamma(KEY, np.float32([0, inf, nan, -2])),
            random.loggamma(KEY, np.float32([0, inf, nan, -2])),
            random.beta(KEY, np.float32([0, 1, 0]), np.float32([1, 0, 0])),
            random.poisson(KEY, np.float32([-1, 0, nan, 1e10])),
            random.poisson(KEY, np.float32([0, 1e3]), dtype=np.int8),
            random.binomial(KEY, n, np.float32([0, 0.5, 1, nan, -1e-6, 1.00001])),
            # With a p of 0 or 1 here, JAX's own loop would never end.
            random.binomial(KEY, inf, np.float32([0.5, nan, -1e-6])),
            random.binomial(KEY, 7, np.float32([0, 1])),
            random.categorical(KEY, rows.T, 0),
            random.randint(KEY, (2,), np.int32([5, 300]), np.int32([5, 999]), np.uint8),
            random.uniform(KEY, (2,), minval=2, maxval=2),
        ]

    for found, expected in zip(jax.jit(edges)(), in_stock(jax.jit(edges)), strict=True):
        assert_array_equal(found, expected, strict=True)


def test_counts_past_32_bits():
    with jax.enable_x64():
        counts = random.poisson(KEY, np.float32([[1e10], [3]]), (2, N))
    assert_follows(counts[0], stats.norm(1e10, 1e5))
    assert_follows(counts[1], stats.poisson(3))
    cases = [(1e12, 2e-12), (5e9, 1.9e-5), (5e9, 2.1e-5), (1e11, 0.3), (1e12, 1 - 1e-11), (9, 0.5)]
    with jax.enable_x64():
        counts = random.binomial(KEY, *np.transpose(cases), (N, len(cases)))
    for found, case in zip(np.transpose(counts), cases, strict=True):
        assert_follows(found, stats.binom(*case))


def test_a_count_is_the_same_in_every_type():
    lam = np.float32([0.5, 30.3, 1e6])
    expected = random.poisson(KEY, lam, (99, 3))
    with jax.enable_x64():
        assert_array_equal(random.poisson(KEY, lam, (99, 3)), expected)


def test_counts_near_the_top_of_their_type_saturate():
    lam, top = 2.0**32, 2**32 - 1
    counts = np.asarray(random.poisson(KEY, np.float32([[lam], [1e12]]), (2, N), np.uint32))
    assert (counts[1] == top).all()
    assert stats.binomtest(np.count_nonzero(counts[0] == top), N).pvalue > 1e-5
    assert_follows(counts[0, counts[0] < top], stats.truncnorm(-inf, 0, lam, lam**0.5))


@pytest.mark.parametrize("way", ["install", "randhlo.jax"])
def test_dropout_in_a_scan_needs_no_scratch_for_each_element(way):
    def dropout(key, x):
        if way == "install":
            return jnp.where(random.bernoulli(key, 0.9, x.shape), x / 0.9, 0)
        return rj.dropout(key, x, 0.1, algorithm="mix32")

    def layers(x, keys):
        return jax.lax.scan(lambda x, key: (dropout(key, x), None), x, keys)[0]

    for shape in (512, 1024), (512, 1000), (8, 64, 1024), (512 * 1024,):
        x = jax.ShapeDtypeStruct(shape, np.float32)
        program = jax.jit(layers).lower(x, random.split(KEY, 4)).compile()
        assert program.memory_analysis().temp_size_in_bytes < x.size / 4, shape


def test_a_64_bit_mean_is_not_rounded_to_f32():
    with jax.enable_x64():
        for lam in 1e16, 10**16, np.float64([1e16]):
            deviations = np.asarray(imported_early(KEY, lam, (N,))) - 10**16
            assert_follows(deviations, stats.norm(0, 1e8))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_narrow_logits_keep_their_tail(dtype):
    logits = np.array([0] + [-8] * 126, dtype)
    tail = 1 - special.softmax(logits.astype(float))[0]
    rows = np.broadcast_to(logits, (N, len(logits)))
    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"{N}, classes"), dtype)
    for classes in (
        random.categorical(KEY, rows),
        random.categorical(KEY, rows, shape=(2, N), replace=False)[0],
        jax.export.export(jax.jit(random.categorical))(KEY, any_size).call(KEY, rows),
    ):
        assert stats.binomtest(np.count_nonzero(classes), N, tail).pvalue > 1e-5
    noise = random.gumbel(KEY, rows.shape)
    assert_array_equal(random.categorical(KEY, rows), np.argmax(rows + noise, -1))


@pytest.mark.parametrize("dtype", by_default([jnp.bfloat16, np.float16], jnp.bfloat16))
def test_narrow_probabilities_keep_their_law(dtype):
    rare = 2.0**-13
    hits = random.bernoulli(KEY, dtype(rare), (50 * N,)).sum()
    assert stats.binomtest(int(hits), 50 * N, rare).pvalue > 1e-5
    # JAX's longest wait would be -log(2^-10) / rare in f16, and less in bf16.
    waits = random.geometric(KEY, dtype(rare), (N,))
    assert_follows(waits, stats.geom(rare))
    assert waits.max() > 8 / rare
    items = random.choice(KEY, 4096, (N,), p=np.ones(4096, dtype))
    assert_follows(items, stats.randint(0, 4096))
    assert len(np.unique(items)) > 4000
    counts = random.multinomial(KEY, 5001, np.full((50, 4), 0.25, dtype))
    assert (counts.sum(-1) == 5001).all()


def test_types_are_jaxs(x64):
    def draws():
        half = np.float16(2)
        return [
            random.poisson(KEY, 3, (2,)),
            random.poisson(KEY, half, dtype=np.uint8),
            random.binomial(KEY, 3, 0.5),
            random.binomial(KEY, np.int8(3), half / 4, dtype=jnp.bfloat16),
            random.categorical(KEY, LOGITS.astype(jnp.bfloat16), shape=(0, 2)),
            random.permutation(KEY, 2000),
            random.permutation(KEY, np.ones((2, 2000), np.int8), 1, independent=True),
            *jax.value_and_grad(lambda a: random.gamma(KEY, a, dtype=np.float16))(half),
        ]

    stock = in_stock(lambda: jax.make_jaxpr(draws)().out_avals)
    assert jax.make_jaxpr(draws)().out_avals == stock
    assert all(np.isfinite(np.asarray(sample, float)).all() for sample in jax.jit(draws)())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: random.poisson(KEY, 1.0, dtype=np.float32),
        lambda: random.poisson(random.key(0, impl="rbg"), 1.0),
        lambda: random.binomial(KEY, np.ones(3), 0.5, (1,)),
        lambda: random.categorical(KEY, LOGITS, mode="best"),
        lambda: random.categorical(KEY, CLASSES),
        lambda: random.permutation(KEY, 2000, axis=3),
    ],
)
def test_errors_are_jaxs(mistake):
    def raised():
        with pytest.raises((ValueError, TypeError, NotImplementedError)) as error:
            mistake()
        return error.type, str(error.value)

    assert raised() == in_stock(raised)


def test_permutations():
    x = np.arange(3 * 2000.0, dtype=np.float32).reshape(3, 2000)
    apart = np.asarray(random.permutation(KEY, x.T, independent=True)).T
    assert_array_equal(np.sort(apart), x)
    correlations = np.corrcoef([x[0], *apart])
    assert np.abs(correlations - np.eye(4)).max() < 0.1
    order = np.asarray(random.permutation(KEY, 2000))
    assert_array_equal(random.permutation(KEY, x, 1), x[:, order])
    assert_array_equal(jax.grad(lambda v: random.permutation(KEY, v) @ x[0])(x[0])[order], x[0])


def test_gradients():
    a = np.float32([0.3, 1, 7, 200])

    def gradient(a):
        return jax.grad(lambda a: random.gamma(KEY, a).sum())(a)

    sample, slope = random.gamma(KEY, a), jax.lax.random_gamma_grad
    assert_allclose(gradient(a), slope(a, sample), rtol=1e-3)
    ones = np.ones_like(a)
    _, second = jax.jvp(slope, (a, sample), (ones, slope(a, sample)))
    assert_allclose(jax.jvp(gradient, (a,), (ones,))[1], second, rtol=1e-2, atol=1e-4)

    # Here most samples underflow, and JAX's own gradient is biased.
    mean = jax.grad(lambda a: random.loggamma(KEY, a, (N,)).mean())(0.002)
    assert_allclose(mean, special.polygamma(1, 0.002), rtol=0.03)
    assert jax.grad(lambda p: random.binomial(KEY, 9.0, p) + p)(0.5) == 1


@pytest.mark.parametrize("tiny", [np.float32(1e-21), np.float16(0.003)])
def test_a_tiny_shape_leaves_the_gradient_finite(tiny):
    slopes = jax.grad(lambda a: random.beta(KEY, a, 1.0, dtype=tiny.dtype).sum())
    assert np.isfinite(slopes(np.full(500, tiny))).all()


@pytest.mark.parametrize("name", OWN)
def test_key_reuse_is_seen(name):
    sampler, parameter, _ = LAWS[name]

    def draws(key, count):
        return [sampler(key, parameter, (2,)) for _ in range(count)]

    with jax.debug_key_reuse(True):
        jax.jit(draws, static_argnums=1).trace(random.key(0), 1)
        with pytest.raises(KeyReuseError):
            jax.jit(draws, static_argnums=1)(random.key(0), 2)
