"""The samplers on IREE and under XLA's partitioner, against one device of jaxlib."""

import re

import jax
import numpy as np
import pytest
from backends import assert_same_bits, on_iree, on_xla
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from test_backends import KEY, ramp

import randhlo

# A rejection loop agrees on when to stop, by an all-reduce of one number.
MOVES_DATA = re.compile(r"all-gather|all-to-all|collective-permute|\w\[\d.*\]\S* all-reduce\(")
SHAPE = (32, 256)


def sharded(spec):
    return NamedSharding(jax.make_mesh((4,), ("devices",), (AxisType.Auto,)), spec)


@pytest.mark.parametrize(
    ("op", "operands", "attrs"),
    [
        ("FoldIn", [np.array(-3, np.int32)], {}),
        ("Uniform", [ramp(5), np.array(2, np.float32)], {"dtype": "f16"}),
        ("Normal", [], {"shape": [3, 5], "algorithm": "philox"}),
        ("RandInt", [], {"shape": 9, "low": -5, "high": 1000}),
        ("Gamma", [], {"shape": 1027, "alpha": 0.5}),
        ("Poisson", [20 * abs(ramp(64))], {}),
        ("Categorical", [ramp(4, 300)], {"top_k": 100, "top_p": 0.5}),
        ("Permutation", [], {"n": 5000}),
    ],
)
def test_iree_draws_the_same_sample(op, operands, attrs):
    expected = jax.tree.leaves(randhlo.jax.call(op, *operands, KEY, **attrs))
    found = on_iree(randhlo.lower(op, *operands, **attrs), [*operands, KEY])
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5 if ours.dtype.kind == "f" else 0)


@pytest.mark.parametrize("method", ["exact", "direct"])
def test_xla_runs_no_generator_again_in_dirichlets_reductions(method):
    """In a loop, JAX 0.10 would never finish compiling such a kernel."""
    draw = jax.jit(lambda x, key: randhlo.jax.dirichlet(key, x, method=method, target="generic"))
    kernels = draw.lower(abs(ramp(4, 8)), jax.random.key(0)).compile().as_text().split("\n}")
    reductions = [it for it in kernels if " reduce(" in it and "fusion(" not in it]
    assert reductions and not any(" xor(" in it for it in reductions)


@pytest.mark.parametrize("shape", [(32_769,), (1, 32_769), (32_769, 3)], ids=str)
@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("Dropout", {"drop_prob": 0.3}),
        ("Dropout", {"drop_prob": 0.3, "algorithm": "mix32", "mask": "none"}),
        ("Gamma", {"alpha": "operand"}),
        ("Dirichlet", {"method": "direct", "algorithm": "mix32"}),
    ],
)
def test_an_odd_vector_that_is_drawn_in_two_parts_has_the_same_values(op, attrs, shape):
    x = 3 * abs(ramp(*shape))
    in_parts, whole = (randhlo.jax.call(op, x, KEY, sharded=it, **attrs) for it in (False, True))
    for found, expected in zip(in_parts, whole, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-30)
    assert "randhlo_join" in randhlo.lower(op, x, sharded=False, **attrs)
    assert "randhlo_join" not in randhlo.lower(op, x, **attrs)


@pytest.mark.parametrize("mask", ["bool", "bytes"])
def test_a_mask_that_is_drawn_in_other_rows_has_the_same_values(mask):
    """The second run of the hash starts inside a row of x."""
    x = np.ones((13_200, 1280), np.float32)
    attrs = {"drop_prob": 0.3, "algorithm": "mix32", "mask": mask}
    found = (randhlo.jax.call("Dropout", x, KEY, sharded=it, **attrs) for it in (False, True))
    assert all(map(np.array_equal, *found))
    assert "16500x1024" in randhlo.lower("Dropout", x, sharded=False, **attrs)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "bool", "complex64"])
def test_a_shuffle_of_many_short_rows_moves_their_bits(dtype):
    x = (100 * ramp(2048, 40)).astype(dtype)
    x.flat[::7], x.flat[::11] = -0.0, np.nan if "float" in dtype else 0
    y, order, _ = randhlo.jax.call("Shuffle", x, KEY)
    assert np.asarray(y).tobytes() == x[order].tobytes()


@pytest.mark.parametrize(
    ("op", "attrs", "spec"),
    [
        ("Uniform", {}, P("devices", None)),
        ("Normal", {"algorithm": "philox"}, P(None, "devices")),
        ("TruncatedNormal", {"lower": -2, "upper": 2}, P(None, "devices")),
        ("Exponential", {}, P("devices", None)),
        ("Gumbel", {}, P(None, "devices")),
        ("Gamma", {"alpha": 0.5}, P("devices", None)),
        ("Beta", {"alpha": 2, "beta": 3}, P(None, "devices")),
        ("Bernoulli", {"p": 0.3}, P("devices", None)),
        ("RandInt", {"low": 0, "high": 1000}, P(None, "devices")),
        ("Poisson", {"lam": 3}, P("devices", None)),
        ("Poisson", {"lam": 30, "algorithm": "mix32"}, P(None, "devices")),
        ("Gamma", {"alpha": 2.5, "algorithm": "mix32"}, P(None, "devices")),
        ("Binomial", {"n": 100, "p": 0.3}, P(None, "devices")),
    ],
)
def test_each_device_draws_its_own_shard(op, attrs, spec):
    def draw(key):
        return randhlo.jax.call(op, key, shape=SHAPE, **attrs)[0]

    compiled = jax.jit(draw, out_shardings=sharded(spec)).lower(KEY).compile()
    assert not MOVES_DATA.search(compiled.as_text())
    assert f"[{SHAPE[0]},{SHAPE[1]}]" not in compiled.as_text().split("\n", 1)[1]
    assert_same_bits([compiled(KEY)], [draw(KEY)])


@pytest.mark.parametrize("op", ["Poisson", "Dirichlet", "Categorical"])
def test_a_sharded_operand_changes_no_value(op):
    def draw(operand):
        return randhlo.jax.call(op, operand, KEY)[0]

    operand = 20 * abs(ramp(*SHAPE))
    found = jax.jit(draw)(jax.device_put(operand, sharded(P("devices", None))))
    np.testing.assert_allclose(found, draw(operand), rtol=1e-5 if op == "Dirichlet" else 0)


PARAMETERS = {
    "Uniform": {"low": 1, "high": 2.5},
    "Normal": {"mean": 1, "std": 2.5},
    "TruncatedNormal": {"lower": -1, "upper": 2.5},
    "Gamma": {"alpha": 3, "scale": 2.5},
    "Beta": {"alpha": 3, "beta": 2.5},
    "RandInt": {"low": 1, "high": 9},
    "Binomial": {"n": 90, "p": 0.3},
}


@pytest.mark.parametrize("method", ["exact", "direct"])
@pytest.mark.parametrize("op", PARAMETERS)
def test_an_attribute_beside_an_operand_brings_no_64_bit_type(op, method):
    for name, value in PARAMETERS[op].items():
        operand = np.full(8, value, np.int32 if op == "RandInt" else np.float32)
        attrs = {**PARAMETERS[op], name: "operand", "method": method}
        text = randhlo.lower(op, operand, target="generic", **attrs)
        assert not re.search(r"tensor<[^>]*64>", text)
        expected = randhlo.jax.call(op, operand, KEY, **attrs)[0]
        np.testing.assert_allclose(on_xla(text, [operand, KEY])[0], expected, rtol=1e-6)
