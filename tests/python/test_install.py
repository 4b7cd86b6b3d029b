"""After `install()`, jax.random gives exactly what it gave before."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from jax import P, random
from jax._src.interpreters import mlir
from jax._src.random import core
from jax.extend.random import threefry2x32_p
from numpy.testing import assert_array_equal

import randhlo
import randhlo.jax


@pytest.fixture(autouse=True)
def stock_again():
    yield
    randhlo.jax.uninstall()


def unchanged(compute):
    """Asserts that `install` does not change what `compute` gives, and returns that."""
    before = jax.device_get(compute())
    randhlo.jax.install()
    after = compute()
    jax.tree.map(lambda a, b: assert_array_equal(a, b, strict=True), after, before)
    return after


def draws(key):
    first, second = random.split(key)
    return {
        "split": random.key_data(random.split(first, (3, 50))),
        "fold_in": random.key_data(random.fold_in(first, 0xFFFFFFFF)),
        "empty": (random.bits(first, (0, 3)), random.bernoulli(first, 0.5, (0,))),
        "bits": [random.bits(second, (7, 33), dtype) for dtype in (np.uint8, None)],
        "uniform": random.uniform(first, (), jnp.bfloat16),
        "normal": 1 + 0.02 * random.normal(second, (300,)),
        "bernoulli": random.bernoulli(first, jnp.linspace(0, 1, 33), (7, 33)),
        "vmap": jax.vmap(lambda key: random.bernoulli(key, 0.3, (99,)))(random.split(first, 3)),
        "scan": jax.lax.scan(lambda k, _: (random.split(k)[0], random.bits(k)), first, length=3)[1],
    }


@pytest.mark.parametrize(
    ("is_x64", "partitionable"),
    [
        (True, True),
        pytest.param(False, True, marks=pytest.mark.exhaustive),
        pytest.param(False, False, marks=pytest.mark.exhaustive),
    ],
)
def test_draws(is_x64, partitionable):
    with jax.enable_x64(is_x64), jax.threefry_partitionable(partitionable):
        unchanged(lambda: jax.jit(draws)(random.key(1 << 30)))


def test_eagerly_with_raw_keys_and_with_loops():
    key = random.PRNGKey(2)
    unchanged(
        lambda: (
            random.split(key),
            random.bernoulli(key, 0.1, (200,)),
            random.gamma(key, 0.5, (20,)),
            random.permutation(key, 100),
            random.uniform(random.key(2, impl="rbg"), (5,)),
        )
    )


def test_a_namesake_of_jaxs_bernoulli_is_left_alone():
    @jax.jit
    def _bernoulli(x):
        return x * 3.3

    # XLA rounds this once, unless the product is in a function of its own.
    unchanged(lambda: jax.jit(lambda x: _bernoulli(x) + x)(np.linspace(0, 1, 99, dtype=np.float32)))


def test_flax():
    model = nn.Sequential([nn.Dense(16), nn.Dropout(0.2, deterministic=False), nn.Dense(1)])

    def gradient(key, x):
        weights = model.init({"params": key, "dropout": key}, x)
        return jax.grad(lambda w: model.apply(w, x, rngs={"dropout": key}).sum())(weights)

    unchanged(lambda: jax.jit(gradient)(random.key(0), jnp.ones((8, 4))))


def test_sharded_draws_need_no_communication():
    def masked(key, x):
        return random.bernoulli(key, 0.5, x.shape) * random.uniform(key, x.shape) * x

    mesh = jax.make_mesh((4,), ("a",), axis_types=(jax.sharding.AxisType.Auto,))
    arguments = random.key(0), jax.device_put(jnp.ones((8, 64)), jax.NamedSharding(mesh, P("a")))
    unchanged(lambda: jax.jit(masked)(*arguments))
    program = jax.jit(masked).lower(*arguments).compile().as_text()
    assert not re.search(r"all-gather|all-reduce|all-to-all|\[8,64\]\{", program.split("\n", 1)[1])


def test_explicit_sharding_and_shard_map():
    def local():
        return random.bernoulli(random.fold_in(random.key(0), jax.lax.axis_index("a")), 0.5, (99,))

    def both():
        normal = random.normal(random.key(0), (8, 64), out_sharding=P("a"))
        return normal, jax.shard_map(local, in_specs=(), out_specs=P("a"))()

    with jax.set_mesh(jax.make_mesh((4,), ("a",))):
        unchanged(jax.jit(both))


@pytest.mark.parametrize(("size", "others"), [("300", []), ("n", []), ("300", ["tpu"])])
def test_export(size, others):
    def function(x):
        return random.bernoulli(random.split(random.key(0))[1], 0.5, x.shape) * x

    argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape(size), np.float32)
    export = jax.export.export(jax.jit(function), platforms=["cpu", *others])
    unchanged(lambda: export(argument).call(np.ones(300, np.float32)))


def test_it_takes_effect_on_compiled_functions_and_can_be_undone():
    draw = jax.jit(lambda key: (random.bits(key, (999,)), random.bernoulli(key, 0.5, (999,))))

    def loops_and_calls():
        program = draw.lower(random.key(0)).compile().as_text()
        return " while(" in program, len(re.findall(r' call\(.*inlineable="false"', program))

    assert loops_and_calls() == (True, 0)
    for _ in range(2):
        randhlo.jax.install()
        assert loops_and_calls() == (False, 2)
    randhlo.jax.uninstall()
    assert loops_and_calls() == (True, 0)


def test_the_rule_is_jaxs_primitive():
    shapes = [(), (), (5, 70), (5, 70)]
    words = [np.random.default_rng(3).integers(1 << 32, size=s, dtype=np.uint32) for s in shapes]
    assert_array_equal(randhlo.jax.call("ThreeFry2x32", *words), threefry2x32_p.bind(*words))


@pytest.mark.parametrize(
    ("same_values", "module", "name", "other", "need"),
    [
        (True, mlir, "_lowerings", {}, "a lowering rule for random_split"),
        (True, mlir, "LoweringParameters", object, "LoweringParameters.override_lowering_rules"),
        (False, core, "_shuffle", None, "jax._src.random.core._shuffle"),
        (False, core, "_poisson", lambda key, lam, shape, dtype, low: 0, "not `key .* low`"),
    ],
)
def test_an_unknown_jax_is_refused_and_left_alone(
    monkeypatch, same_values, module, name, other, need
):
    before = random.bits(random.key(0))
    with monkeypatch.context() as changed:
        changed.setattr(module, name, other)
        with pytest.raises(randhlo.Error, match=f"does not know JAX .* needs .*{need}") as error:
            randhlo.jax.install(same_values=same_values)
    assert error.value.kind == "unsupported"
    assert random.bits(random.key(0)) == before
    assert "randhlo" not in jax.jit(random.split).lower(random.key(0)).as_text()
