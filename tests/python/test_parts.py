"""A part of a draw is that slice of the whole, and PermutationAt is those items of Permutation."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from numpy.testing import assert_allclose, assert_array_equal
from tiers import every

import randhlo
import randhlo.jax as rj

KEY = np.int32([[1, 2], [-3, 4]])
ALGORITHMS = ["three_fry", "philox", "mix32"]
# An op, its attributes, and whether it takes a tensor like its result.
OPS = [
    ("Dropout", {"drop_prob": 0.3, "mask": "bool"}, True),
    ("Dropout", {"drop_prob": 0.25, "mask": "none", "random_bits": 16}, True),
    ("Dropout", {"drop_prob": 0.25, "mask": "bool", "random_bits": 8}, True),
    ("Dropout", {"drop_prob": 0.5, "mask": "none", "broadcast_dims": [0]}, True),
    ("AlphaDropout", {"drop_prob": 0.3, "mask": "none"}, True),
    ("RRelu", {}, True),
    ("StochasticRound", {"dtype": "f8E4M3FN"}, True),
    ("RngBitGenerator", {"dtype": "ui8"}, False),
    ("RngBitGenerator", {"dtype": "ui64"}, False),
    ("Uniform", {}, False),
    ("Normal", {"method": "direct"}, False),
    ("Gumbel", {}, False),
    ("Exponential", {}, True),
    ("TruncatedNormal", {"lower": 3, "upper": 4}, False),
    ("Gamma", {"alpha": "operand"}, True),
    ("LogGamma", {"alpha": 0.5}, False),
    ("Beta", {"alpha": "operand", "beta": 2, "method": "direct"}, True),
    ("Bernoulli", {"p": 0.3}, False),
    ("RandInt", {"low": 0, "high": 10**6, "method": "direct"}, False),
    ("Poisson", {"lam": 30}, False),
    ("Binomial", {"n": 9, "p": 0.4}, False),
]


@pytest.mark.parametrize("seed", [*range(len(OPS)), *every(99, range(len(OPS), 9 * len(OPS)), 1)])
def test_a_part_is_that_slice_of_the_whole(seed):
    rng, (op, attrs, takes_tensor) = random.Random(seed), OPS[seed % len(OPS)]
    whole = [rng.choice([1, 3, 8, 17, 40, 67]) for _ in range(rng.randint(1, 3))]
    shape = [rng.randint((size + 1) // 2, size) for size in whole]
    origin = [rng.randint(0, size - own) for size, own in zip(whole, shape, strict=True)]
    window = tuple(slice(start, start + own) for start, own in zip(origin, shape, strict=True))
    x = np.random.default_rng(seed).uniform(0.3, 3, whole).astype(np.float32)
    x = -x if op == "RRelu" else x
    attrs = attrs | {"algorithm": ALGORITHMS[(seed + seed // len(OPS)) % 3]}
    target = rng.choice(["xla-cpu", "xla-gpu", "generic", "portable"])

    def draw(x, **more):
        operands, own = ([x], {}) if takes_tensor else ([], {"shape": x.shape})
        return rj.call(op, *operands, KEY, **attrs, **own, **more)

    with jax.enable_x64(attrs.get("dtype") == "ui64"):
        expected, *_, expected_key = draw(x)
        found, *_, key = draw(x[window], whole=whole, origin=origin, target=target)
    assert_array_equal(key, expected_key)
    if found.dtype == np.float32:
        assert_allclose(found, expected[window], 1e-5, 1e-6)
    else:
        assert_array_equal(found, expected[window])


def words_of(counter):
    return np.uint32(counter % 2**32), np.uint32(counter >> 32)


def advanced(steps):
    return np.stack([KEY[0], np.uint32(words_of((4 << 32) + 2**32 - 3 + steps)).view(np.int32)])


def mix32(index):
    """The word `index`, as docs/streams.md defines it."""

    def mix(x):
        x = (x ^ x >> 16) * 0x21F0AAAD % 2**32
        x = (x ^ x >> 15) * 0x735A2D97 % 2**32
        return x ^ x >> 15

    a, b = map(int, rj.call("ThreeFry2x32", *advanced(index >> 24).view(np.uint32).ravel()))
    inner = mix((index + a) % 2**32)
    return (mix(inner ^ b) + inner) % 2**32


@pytest.mark.parametrize("rows", [2**10 + 1, 2**12, 2**31])
def test_a_part_far_into_a_huge_draw(rows):
    """Each part crosses the end of one of mix32's runs, and the last two lie past 2^32 elements."""
    width, run = 3 << 20, 1 << 24
    start = (rows - 8) * width // (3 * run) * 3 * run - 2 * run - 40
    part = {"whole": (rows, width), "origin": divmod(start, width)}
    found = rj.bits(KEY, (2, 80), "uint32", algorithm="mix32", **part)
    assert found.tolist() == [
        [mix32(start + row * width + it) for it in range(80)] for row in (0, 1)
    ]
    # A cipher's stream goes on from an advanced key. ThreeFry's is in order only for 64 bits.
    for algorithm, dtype, per_block in ("three_fry", "uint64", 1), ("philox", "uint32", 4):
        with jax.enable_x64():
            found = rj.bits(KEY, (1, 80), dtype, algorithm=algorithm, **part)[0]
            assert_array_equal(
                found, rj.bits(advanced(start // per_block), 80, dtype, algorithm=algorithm)
            )


def test_a_part_across_mix32s_runs_is_that_slice():
    whole, window = (3000, 6001), np.s_[2790:2800, 3000:6001]
    attrs = {"algorithm": "mix32", "whole": whole, "origin": (2790, 3000)}
    expected = rj.bits(KEY, whole, "uint32", algorithm="mix32")[window]
    assert_array_equal(rj.bits(KEY, (10, 3001), "uint32", **attrs), expected)
    expected = rj.uniform(KEY, whole, algorithm="mix32")[window]
    assert_array_equal(rj.uniform(KEY, (10, 3001), **attrs), expected)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, **part: rj.dropout(KEY, x, 0.3, mask="packed", **part),
        lambda x, **part: rj.dropout(KEY, x, 0.3, algorithm="mix32", **part),
        lambda x, **part: rj.normal(KEY, std=x, **part),
    ],
)
def test_parts_at_traced_origins_have_the_wholes_gradient(draw):
    x = np.random.default_rng(0).uniform(1, 2, (24, 10)).astype(np.float32)

    def gradient(x, **part):
        return jax.grad(lambda x: (draw(x, **part) ** 2).sum())(x)

    parts = jax.vmap(lambda x, start: gradient(x, whole=(24, 10), origin=(start, 0)))
    found = jax.jit(parts)(x.reshape(3, 8, 10), np.arange(3) * 8)
    assert_allclose(found.reshape(x.shape), gradient(x), 1e-5)


def test_shard_map_draws_what_one_device_would():
    x, mesh = jnp.ones((8, 6)), jax.make_mesh((4,), ("rows",))

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    def dropped(shard):
        origin = jax.lax.axis_index("rows") * len(shard), 0
        return rj.dropout(KEY, shard, 0.5, whole=x.shape, origin=origin)

    shards = jax.device_put(x, jax.NamedSharding(mesh, P("rows")))
    assert_array_equal(jax.jit(dropped)(shards), rj.dropout(KEY, x, 0.5))


def test_a_part_may_have_a_symbolic_size():
    (rows,) = jax.export.symbolic_shape("rows")
    draw = jax.jit(lambda x: x * rj.normal(KEY, x.shape, whole=(9, 4), origin=(2, 0)))
    exported = jax.export.export(draw)(jax.ShapeDtypeStruct((rows, 4), np.float32))
    assert_allclose(exported.call(np.ones((7, 4), np.float32)), rj.normal(KEY, (9, 4))[2:], 1e-6)
    assert np.isnan(exported.call(np.ones((8, 4), np.float32))).all()


@pytest.mark.parametrize("mask", ["bool", "bytes", "packed", "none"])
@pytest.mark.parametrize("draw", [rj.dropout, rj.alpha_dropout])
def test_a_part_that_leaves_the_whole_has_an_invalid_gradient(draw, mask):
    def total(x, origin):
        return draw(KEY, x, 0.5, mask=mask, whole=(4, 8), origin=origin).sum()

    gradient, x = jax.jit(jax.grad(total)), np.ones((2, 8), np.float32)
    whole = jax.grad(lambda x: draw(KEY, x, 0.5, mask=mask).sum())(np.ones((4, 8), np.float32))
    assert_array_equal(gradient(x, np.int32([2, 0])), whole[2:])
    assert np.isnan(gradient(x, np.int32([3, 0]))).all()


def test_a_part_that_leaves_the_whole_is_an_error_or_invalid():
    def draw(origin):
        return rj.call("Uniform", KEY, shape=(2, 3), whole=(4, 3), origin=origin)

    for origin in (3, 0), (-1, 0), (0, 1):
        with pytest.raises(randhlo.Error, match="leaves `whole`"):
            draw(origin)
        sample, key = jax.jit(draw)(np.int32(origin))
        assert np.isnan(sample).all()
        assert_array_equal(key, draw((0, 0))[1])
    for attrs, message in [
        ({"whole": (4, 2), "origin": (0, 0)}, r"\[2, 3\] does not fit in `whole`, \[4, 2\]"),
        ({"whole": (9,), "origin": (0,)}, "does not fit"),
        ({"whole": (4, 3), "origin": (0,)}, "an integer for each of the 2 axes"),
        ({"whole": (4, 3), "origin": (0.5, 0)}, "an integer for each"),
        ({"whole": (4, 3)}, "`whole` needs `origin`"),
        ({"origin": (0, 0)}, "`origin` needs `whole`"),
    ]:
        with pytest.raises(randhlo.Error, match=message):
            rj.uniform(KEY, (2, 3), **attrs)


@pytest.mark.parametrize("n", [1, 100, 4097, 8192, 70001])
def test_permutation_at_gives_the_items_of_permutation(n):
    index = jnp.arange(-1, n + 1)
    expected, expected_key = rj.call("Permutation", KEY, n=n)
    found, key = rj.call("PermutationAt", index, KEY, n=n)
    assert_array_equal(found, np.r_[-1, expected, -1])
    assert_array_equal(key, expected_key)


def test_a_few_items_of_a_billion_take_little_memory():
    index = jnp.arange(1024) * 976_562
    program = jax.jit(lambda index: rj.permutation_at(KEY, 10**9, index)).lower(index).compile()
    assert program.memory_analysis().temp_size_in_bytes < 4 << 20
    items = np.asarray(program(index))
    assert len(set(items)) == 1024 and 0 <= items.min() < 10**7 and 0.99e9 < items.max() < 1e9
    with pytest.raises(randhlo.Error, match=r"the index 5 is not in \[0, 5\)"):
        rj.permutation_at(KEY, 5, [0, 5])
