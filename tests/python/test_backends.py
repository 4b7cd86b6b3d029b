"""The fused modules on other compilers, and under XLA's partitioner, against `native` on jaxlib."""

import functools
import re

import jax
import numpy as np
import pytest
from backends import assert_same_bits, iree_stage, on_iree, on_vulkan, on_xla
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from tiers import by_default, every

import randhlo

# The counter's low word carries within the first few blocks.
KEY = np.array([[1, 2], [-3, 4]], np.int32)
COLLECTIVE = re.compile("all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter")


def ramp(*shape, dtype=np.float32):
    return np.sin(np.arange(np.prod(shape, dtype=int)) + 0.4).reshape(shape).astype(dtype)


@pytest.mark.parametrize(
    ("op", "operands", "attrs"),
    [
        ("Dropout", [ramp(16, 70)], {"drop_prob": 0.1}),
        ("Dropout", [ramp(3, 5, dtype=np.float16)], {"drop_prob": 0.5, "algorithm": "philox"}),
        ("Dropout", [ramp()], {"drop_prob": 0.25}),
        ("Dropout", [ramp(15, 64)], {"drop_prob": 0.1, "mask": "packed", "random_bits": 16}),
        ("Dropout", [ramp(4, 6, 5), np.array(0.3, np.float32)], {"broadcast_dims": [1]}),
        ("Dropout", [ramp(40)], {"drop_prob": 0.5, "mask": "none", "random_bits": 8}),
        ("RRelu", [ramp(7, 9)], {}),
        ("RngBitGenerator", [], {"shape": [3, 3], "dtype": "ui16"}),
        ("RngBitGenerator", [], {"shape": [2, 0]}),
    ],
)
def test_iree_and_jaxlib_give_the_bits_of_xlas_own_generator(op, operands, attrs):
    expected = randhlo.jax.call(op, *operands, KEY, emit="native", **attrs)
    assert_same_bits(randhlo.jax.call(op, *operands, KEY, **attrs), expected)
    assert_same_bits(on_iree(randhlo.lower(op, *operands, **attrs), [*operands, KEY]), expected)


# Each is large enough for a form of its own on `portable`.
LARGE = [
    # One kernel writes the result and the mask. A block's elements lie 1000, 1, 4, 320 and 257 apart.
    ((64, 1000), {}),
    ((65568,), {"mask": "bool"}),
    ((2048, 4), {"mask": "none"}),
    ((256, 320), {}),
    ((32, 257), {"mask": "bool"}),
    # IREE folds a tensor that does not depend on an operand into a constant, up to 1 MiB.
    ((256, 1024), {"algorithm": "mix32"}),
    ((600, 1000), {"algorithm": "mix32", "mask": "bool"}),
    ((41, 100), {"algorithm": "mix32"}),
    # Several of ThreeFry's blocks share a byte.
    ((256, 257), {"mask": "packed"}),
    ((65544,), {"mask": "bool"}),
    ((3, 40, 555), {"mask": "packed", "pack_axis": 2}),
    ((5, 13112), {"mask": "packed"}),
    ((64, 3, 1024), {"broadcast_dims": [1]}),
]


@pytest.mark.parametrize("run", [on_iree, on_vulkan])
@pytest.mark.parametrize("case", every(5, LARGE), ids=str)
def test_a_large_dropout_on_iree_has_the_bits_of_xlas(case, run):
    x, attrs = ramp(*case[0]), {"drop_prob": 0.3, **case[1]}
    x.flat[::5], x.flat[::7] = np.nan, -np.inf
    found = run(randhlo.lower("Dropout", x, target="portable", **attrs), [x, KEY])
    emit = "fused" if "algorithm" in attrs else "native"
    assert_same_bits(found, randhlo.jax.call("Dropout", x, KEY, emit=emit, **attrs))


@pytest.mark.parametrize("run", by_default([on_iree, on_vulkan], on_iree))
def test_a_large_dropout_on_iree_marks_an_invalid_rate(run):
    inputs = ramp(64, 128), np.array(2, np.float32)
    y, mask, _ = run(randhlo.lower("Dropout", *inputs, target="portable"), [*inputs, KEY])
    assert np.isnan(y).all() and (mask == 255).all()


@pytest.mark.parametrize("run", by_default([on_vulkan, on_iree], on_vulkan))
@pytest.mark.parametrize("algorithm", by_default(["mix32", "three_fry"], "mix32"))
def test_large_dropouts_between_matrix_products_are_right_on_iree(algorithm, run):
    x, mask, key = "tensor<128x128xf32>", "tensor<16384xui8>", "tensor<2x2xi32>"
    product = f"contracting_dims = [1] x [0] : ({x}, {x}) -> {x}"
    dropout = (
        f"""{{drop_prob = 0.5, algorithm = "{algorithm}"}} : ({x}, {key}) -> ({x}, {mask}, {key})"""
    )
    source = f"""func.func public @main(%x: {x}, %key: {key}) -> ({x}, {x}, {mask}) {{
        %a = stablehlo.dot_general %x, %x, {product}
        %b:3 = "randhlo.Dropout"(%a, %key) {dropout}
        %c = stablehlo.dot_general %b#0, %x, {product}
        %d:3 = "randhlo.Dropout"(%c, %b#2) {dropout}
        %e = "randhlo.DropoutBackward"(%d#0, %b#1) {{drop_prob = 0.5}} : ({x}, {mask}) -> {x}
        return %d#0, %e, %d#1 : {x}, {x}, {mask} }}"""
    # Small whole numbers make every product exact.
    inputs = [np.abs(ramp(128, 128)).round(), KEY]
    found = run(randhlo.legalize(source, target="portable"), inputs)
    assert_same_bits(found, on_xla(randhlo.legalize(source), inputs))


def test_the_sum_of_two_draws_is_right_on_vulkan():
    """Fused, the two reach IREE's limit of tensors in a kernel, where it may store flags."""
    x, key = "tensor<16x64xf32>", "tensor<2x2xi32>"
    poisson = f"""{{method = "direct", dtype = f32}} : ({x}, {key}) -> ({x}, {key})"""
    source = f"""func.func public @main(%x: {x}, %y: {x}, %key: {key}) -> {x} {{
        %a:2 = "randhlo.Poisson"(%x, %key) {poisson}
        %b:2 = "randhlo.Poisson"(%y, %a#1) {poisson}
        %shifted = stablehlo.add %a#0, %x : {x}
        %sum = stablehlo.add %b#0, %shifted : {x}
        return %sum : {x} }}"""
    inputs = [*(30 * np.abs(ramp(2, 16, 64))).round(), KEY]
    found = on_vulkan(randhlo.legalize(source, target="portable"), inputs)
    assert_same_bits(found, on_xla(randhlo.legalize(source), inputs))


@pytest.mark.parametrize(
    "call",
    [
        '%y:2 = "randhlo.CacheAppendBackward"(%x, %at) {length = 2} : (X, I) -> (X, B)',
        '%y:2 = "randhlo.Dropout"(%x, %key) {drop_prob = 0, mask = "none"} : (X, K) -> (X, K)',
    ],
    ids=["ours", "theirs"],
)
def test_an_update_on_iree_leaves_the_callers_tensor_alone(call):
    source = f"""func.func public @main(%x: X, %at: I, %key: K) -> (X, X) {{
        {call}
        %block = stablehlo.constant dense<7.0> : B
        %updated = stablehlo.dynamic_update_slice %y#0, %block, %at, %at : (X, B, I, I) -> X
        %sum = stablehlo.add %updated, %x : X
        return %updated, %sum : X, X }}"""
    types = {"X": "4x8xf32", "B": "4x2xf32", "I": "i32", "K": "2x2xi32"}
    source = re.sub(r"\b[XBIK]\b", lambda it: f"tensor<{types[it[0]]}>", source)
    inputs = [ramp(4, 8), np.array(1, np.int32), KEY]
    found = on_iree(randhlo.legalize(source, target="portable"), inputs)
    assert_same_bits(found, on_xla(randhlo.legalize(source), inputs))


# Each gives its first operand back, or writes into it.
PASSING_ON = {
    "inference": lambda x, call: call("Dropout", x, KEY, drop_prob=0.5, training=False),
    "a rate of 0": lambda x, call: call("Dropout", x, KEY, drop_prob=0),
    "one row to shuffle": lambda x, call: call("Shuffle", x, KEY),
    "no new token": lambda x, call: call("CacheAppend", x, x[:, :0], np.int32(2)),
    "a full cache": lambda x, call: call("CacheRead", x, np.int32(8)),
    "a new token": lambda x, call: call("CacheAppend", x, x[:, :1] * 2, np.int32(2)),
}


@pytest.mark.parametrize("dtype", by_default(["float32", "float16"], "float32"))
@pytest.mark.parametrize("updated", [0, 1], ids=["operand", "result"])
@pytest.mark.parametrize("case", PASSING_ON)
def test_on_iree_a_caller_may_update_an_operand_or_a_result_and_return_the_other(
    case, updated, dtype
):
    @jax.jit
    def step(x, column):
        pair = [x, PASSING_ON[case](x, functools.partial(randhlo.jax.call, target="portable"))[0]]
        pair[updated] = jax.lax.dynamic_update_slice(
            pair[updated], np.full((1, 1), 7, dtype), column
        )
        return pair

    x, column = ramp(1, 8, dtype=dtype), (np.array(0, np.int32), np.array(5, np.int32))
    found = on_iree(step.lower(x, column).as_text(), [x, *column])
    assert_same_bits(found, step(x, column))


@pytest.mark.parametrize("lacking", ["divide", "gather", "reduce", "ui8", "i8"])
def test_a_large_dropout_does_without_what_its_fastest_form_uses(lacking):
    x = ramp(64, 1000)
    text = randhlo.lower("Dropout", x, drop_prob=0.3, target="portable", without=[lacking])
    assert_same_bits(on_xla(text, [x, KEY]), randhlo.jax.call("Dropout", x, KEY, drop_prob=0.3))


@pytest.mark.parametrize(
    ("key", "lacking"),
    [(KEY, "ui32"), (KEY.view(np.uint32).ravel(), "ui32"), (KEY.view(np.uint64).ravel(), "ui64")],
)
def test_an_unrolled_kernel_does_without_a_type(key, lacking):
    text = randhlo.lower("Normal", key, shape=40000, target="portable", without=[lacking])
    expected = randhlo.jax.call("Normal", KEY, shape=40000)[0]
    np.testing.assert_allclose(on_xla(text, [key])[0], expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("shape", [(65536, 65600), (2**29 + 1, 4)], ids=str)
def test_a_dropout_past_the_range_of_i32_lowers_for_iree(shape):
    x = jax.ShapeDtypeStruct(shape, np.float32)
    text = randhlo.lower("Dropout", x, drop_prob=0.3, algorithm="mix32", target="portable")
    assert f"tensor<{x.size}xui8>" in text


@pytest.mark.parametrize("run", by_default([on_iree, on_vulkan], on_iree))
@pytest.mark.parametrize(
    ("op", "attrs"),
    [("Bernoulli", {"p": 0.3}), ("Uniform", {}), ("TruncatedNormal", {"lower": -2, "upper": 2})],
)
def test_a_large_sample_on_iree_is_that_of_xla(op, attrs, run):
    attrs = {"shape": [100, 400], **attrs}
    sample, key = run(randhlo.lower(op, target="portable", **attrs), [KEY])
    expected, next_key = randhlo.jax.call(op, KEY, **attrs)
    np.testing.assert_allclose(sample, expected, rtol=0, atol=1e-6)
    assert_same_bits([key], [next_key])


@pytest.mark.parametrize("run", by_default([on_iree, on_vulkan], on_iree))
@pytest.mark.parametrize("shape", [(40000,), (104, 1000), (3, 14, 1023), (8, 16, 768)], ids=str)
def test_an_unrolled_kernel_on_iree_has_the_values_of_xla(shape, run):
    operands = [ramp(*shape)[..., :1].copy(), abs(ramp(shape[-1])), KEY]
    sample, _ = run(randhlo.lower("Normal", *operands[:2], target="portable"), operands)
    np.testing.assert_allclose(sample, randhlo.jax.call("Normal", *operands)[0], rtol=0, atol=1e-5)


def test_iree_makes_one_unrolled_kernel_of_each_of_two_like_draws():
    @jax.jit
    def draws(key):
        first, key = randhlo.jax.call("Normal", key, shape=(104, 768), target="portable")
        return first, randhlo.jax.call("Normal", key, shape=(104, 768), target="portable")

    flow = iree_stage(draws.lower(KEY).as_text(), "flow")
    assert re.findall(r"flow.dispatch @\S*_([a-z]+)_\d{3}", flow) == ["reduction"] * 2


def spread(low, high):
    """A parameter for each element of a large draw, with some invalid ones."""
    x = (low + (high - low) * np.abs(ramp(260, 1024))).astype(np.float32)
    x[0, :3] = np.nan, np.inf, -np.inf
    return x


# These are long formulas, which become maps. A loop's retries are large enough for that too.
LARGE_WITH_OPERANDS = {
    "flat intervals": ("TruncatedNormal", [spread(-2, 1)[1:], spread(2, 3)[1:]], {}),
    "any intervals": ("TruncatedNormal", [spread(-2, 5), spread(3, 4)[::-1].copy()], {}),
    "inverted": ("TruncatedNormal", [spread(-2, 5), spread(3, 4)], {"algorithm": "mix32"}),
    "direct intervals": ("TruncatedNormal", [spread(-2, 5), spread(3, 4)], {"method": "direct"}),
    "Gamma": ("Gamma", [spread(0.5, 9)], {"alpha": "operand", "dtype": "bf16"}),
    "Beta": ("Beta", [spread(0.5, 9), spread(4, 1)], {}),
    "direct Poisson": ("Poisson", [spread(0, 60)], {"method": "direct"}),
    "Poisson": ("Poisson", [spread(0, 60)], {}),
    "Binomial": ("Binomial", [spread(0, 1)], {"n": 100, "p": "operand"}),
    "direct Binomial": ("Binomial", [spread(0, 1)], {"n": 9, "p": "operand", "method": "direct"}),
}


@pytest.mark.parametrize("run", [on_iree, on_vulkan])
@pytest.mark.parametrize(
    "case", by_default(LARGE_WITH_OPERANDS, "flat intervals", "direct Poisson")
)
def test_a_large_sample_with_operands_on_iree_is_that_of_xla(case, run):
    op, operands, attrs = LARGE_WITH_OPERANDS[case]
    sample, _ = run(randhlo.lower(op, *operands, target="portable", **attrs), [*operands, KEY])
    expected = np.asarray(randhlo.jax.call(op, *operands, KEY, **attrs)[0], float)
    is_close = np.isclose(sample.astype(float), expected, rtol=1e-4, atol=1e-5, equal_nan=True)
    # A last bit may decide a rejection, a count or a rounding.
    assert is_close[0, :3].all() and np.mean(~is_close) < 2e-4


@pytest.mark.parametrize("run", by_default([on_iree, on_vulkan], on_iree))
@pytest.mark.parametrize(
    ("op", "values"),
    [("Poisson", [4]), ("Binomial", [30, 0.3]), ("TruncatedNormalSlope", [[0] * 8, -1, 2])],
)
def test_a_direct_sampler_of_scalar_operands_fits_into_irees_kernels(op, values, run):
    """Each scalar that a kernel reads is a buffer, and it may have 32."""
    operands = [np.array(it, np.float32) for it in values]
    attrs = {"shape": [8], "method": "direct"} | ({"of": "lower"} if "Slope" in op else {})
    found = run(randhlo.lower(op, *operands, target="portable", **attrs), [*operands, KEY])[0]
    np.testing.assert_allclose(found, randhlo.jax.call(op, *operands, KEY, **attrs)[0], atol=1e-5)


@pytest.mark.parametrize("dtype", by_default(["f32", "bf16"], "f32"))
def test_one_unusual_interval_changes_no_other_truncated_normal(dtype):
    draw = jax.jit(
        lambda *bounds: randhlo.jax.call("TruncatedNormal", *bounds, KEY, dtype=dtype)[0]
    )
    lower, upper = spread(-2, 1)[1:], spread(2, 3)[1:]
    lower[1, :3], upper[1, :3] = (-np.inf, -0.0, -1e30), (np.inf, 1e30, -2.9)
    usual = np.asarray(draw(lower, upper), float)
    assert ((lower < usual) & (usual < upper)).all()
    valid = [(5, 6), (-6, -5), (1, 1.25), (-1e-40, 1)]
    for bounds in [*valid, (2, 1), (np.nan, 1), (0, np.nan), (np.inf, np.inf)]:
        lower[0, 0], upper[0, 0] = bounds
        first, *others = np.asarray(draw(lower, upper), float).ravel()
        assert bounds[0] < first < bounds[1] if bounds in valid else np.isnan(first)
        np.testing.assert_allclose(others, usual.ravel()[1:], rtol=0, atol=1e-6)


def test_iree_runs_the_gradient():
    dy, mask = ramp(4, 6), (np.arange(24) % 3 > 0).astype(np.uint8)
    dx = on_iree(randhlo.lower("DropoutBackward", dy, mask, drop_prob=0.5), [dy, mask])
    assert_same_bits(dx, [np.where(mask.reshape(4, 6), 2 * dy, np.float32(0))])


@pytest.mark.parametrize("split", [P("devices", None), P(None, "devices")], ids=["rows", "columns"])
@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"algorithm": "philox"},
        {"algorithm": "mix32", "mask": "none"},
        {"algorithm": "mix32", "mask": "packed"},
        {"mask": "bool"},
        {"mask": "packed", "random_bits": 16},
        {"mask": "none", "random_bits": 8},
    ],
    ids=str,
)
def test_the_partitioner_needs_no_collective(split, attrs):
    def dropout(x, key, emit="fused"):
        return randhlo.jax.call("Dropout", x, key, drop_prob=0.1, emit=emit, **attrs)

    mesh = jax.make_mesh((4,), ("devices",), (AxisType.Auto,))
    x = jax.device_put(ramp(64, 256), NamedSharding(mesh, split))
    compiled = jax.jit(dropout).lower(x, KEY).compile()
    results = compiled(x, KEY)

    assert not COLLECTIVE.search(compiled.as_text())
    assert results[0].sharding.is_equivalent_to(x.sharding, 2)
    assert_same_bits(results, dropout(np.asarray(x), KEY, emit="native"))


def test_shards_that_split_a_packed_byte_give_the_same_results():
    def dropout(x):
        return randhlo.jax.call("Dropout", x, KEY, drop_prob=0.1, mask="packed", random_bits=16)

    mesh = jax.make_mesh((4,), ("devices",), (AxisType.Auto,))
    x = jax.device_put(ramp(100, 64), NamedSharding(mesh, P("devices")))
    assert_same_bits(jax.jit(dropout)(x), dropout(np.asarray(x)))
