"""The ops for KV caches and sparse minibatches, through randhlo.jax.call and on IREE."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from backends import on_iree
from numpy.testing import assert_array_equal

import randhlo
from randhlo.jax import call

f32, i32, u64, flags = (
    functools.partial(np.array, dtype=dtype) for dtype in (np.float32, np.int32, np.uint64, bool)
)
TOP = 2**64 - 1
PAGES = f32([[[[1], [2]]], [[[3], [4]]]])

# An op, its operands, its attributes and its results.
CASES = [
    ("CacheAppend", [f32([[1, 0]]), f32([[2]]), i32(1)], {}, [[[1, 2]], 2, True]),
    ("CacheAppendBackward", [f32([[1, 2]]), i32(1)], {"length": 1}, [[[1, 0]], [[2]]]),
    ("CacheRead", [f32([1, np.nan]), i32(1)], {"axis": 0}, [[1, 0], [True, False]]),
    (
        "CacheAppend",
        [f32([[1, 0], [2, 3], [0, 0]]), f32([[7], [8], [9]]), i32([1, 2, 0])],
        {},
        [[[1, 7], [2, 3], [9, 0]], [2, 2, 1], [True, False, True]],
    ),
    (
        "CacheAppendBackward",
        [f32([[1, 2], [3, 4], [5, 6]]), i32([1, -1, 0])],
        {"length": 1},
        [[[1, 0], [3, 4], [0, 6]], [[2], [0], [5]]],
    ),
    ("CacheRead", [f32([[1, 2], [3, 4]]), i32([1, 0])], {}, [[[1, 0], [0, 0]], [[1, 0], [0, 0]]]),
    ("CachePrune", [f32([1, 2]), flags([0, 1])], {}, [[2, 0], 1]),
    (
        "PagedCacheWrite",
        [f32([[[8]]]), f32([[[9]]]), PAGES, PAGES, i32([2]), i32([[1]])],
        {},
        [[[[[1], [2]]], [[[3], [8]]]], [[[[1], [2]]], [[[3], [9]]]], [True]],
    ),
    ("PagedCacheRead", [PAGES, i32([1]), i32([[1]])], {}, [[[[[3], [0]]]]]),
    (
        "MinibatchMerge",
        [u64([TOP, TOP, TOP - 1]), f32([[1], [2], [4]]), flags([[1], [0], [0]])],
        {"batch_size": 2},
        [[0, 2], [[3], [4]], [[True], [False]], 2, 3],
    ),
    ("ArgMaxValid", [f32([[9, 1, 2]]), flags([[0, 1, 1]])], {}, [[2]]),
    ("ArgMaxZeroCost", [f32([[9, 1, 2]]), f32([[1, 0, 1]])], {}, [[1]]),
    (
        "SparseEmbed",
        [u64([1, TOP]), f32([[1], [2]]), f32([7]), u64([[TOP, TOP - 1]]), f32([[10, 1]])],
        {},
        [[[27]]],
    ),
    (
        "SparseEmbedBackward",
        [f32([[3]]), u64([1, TOP]), u64([[TOP, TOP - 1]]), f32([[10, 1]])],
        {},
        [[[0], [30]], [3]],
    ),
    # MurmurHash64A of no bytes with seed 0 is 0.
    ("FeatureHash", [u64([[5]])], {"templates": [[]]}, [[[0]], [[False]]]),
    (
        "AveragedUpdate",
        [f32([[2]]), f32([[1]]), i32([[3]]), i32([2**30, 0]), i32([0, 0]), f32([9, 4]), i32(5)],
        {},
        [[[6]], [[5]], [[5]]],
    ),
]


@pytest.mark.parametrize(("op", "operands", "attrs", "expected"), CASES, ids=[c[0] for c in CASES])
def test_each_op_runs_inside_and_outside_jit(op, operands, attrs, expected):
    function = functools.partial(call, op, **attrs)
    with jax.enable_x64():
        for results in function(*operands), jax.jit(function)(*operands):
            for result, wanted in zip(jax.tree.leaves(results), expected, strict=True):
                assert_array_equal(result, wanted)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_each_op_runs_on_iree(case):
    op, operands, attrs, expected = case
    results = on_iree(randhlo.lower(op, *operands, target="portable", **attrs), operands)
    for result, wanted in zip(jax.tree.leaves(results), expected, strict=True):
        assert_array_equal(result, wanted)


CACHE_CASES = [case for case in CASES if "Cache" in case[0]]


@pytest.mark.parametrize(
    "case", [c for c in CACHE_CASES if c[0] != "CachePrune"], ids=lambda c: c[0]
)
def test_i64_sizes_run_on_iree(case):
    op, operands, attrs, expected = case
    wide = [x.astype(np.int64) if x.dtype == np.int32 else x for x in operands]
    test_each_op_runs_on_iree((op, wide, attrs, expected))


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.complex64])
def test_caches_take_float8_and_complex_in_jax_and_on_iree(dtype):
    for op, operands, attrs, expected in CACHE_CASES:
        retyped = [x.astype(dtype) if x.dtype == np.float32 else x for x in operands]
        results = jax.tree.leaves(call(op, *retyped, **attrs))
        assert results[0].dtype == dtype
        results += on_iree(randhlo.lower(op, *retyped, target="portable", **attrs), retyped)
        for result, wanted in zip(results, 2 * expected, strict=True):
            assert_array_equal(np.asarray(result).astype(complex), wanted)


def test_the_gradient_follows_each_rows_size():
    def loss(cache, x):
        cache, sizes, _ = call("CacheAppend", cache, x, i32([1, 0]))
        return (call("CacheRead", cache, sizes)[0] * f32([[1, 2], [3, 4]])).sum()

    dcache, dx = jax.grad(loss, (0, 1))(jnp.ones((2, 2)), jnp.ones((2, 1)))
    assert (dcache.tolist(), dx.tolist()) == ([[1, 0], [0, 0]], [[2], [3]])


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_decoding_loop_updates_its_donated_caches_in_place(dtype):
    def decode(dense, k_cache, v_cache, tokens):
        def step(state, x):
            dense, size, k_cache, v_cache = state
            dense, size, _ = call("CacheAppend", dense, x[:, None], size)
            pages = size[None], i32([[5, 2]])
            k_cache, v_cache, _ = call("PagedCacheWrite", x, -x, k_cache, v_cache, *pages)
            seen = call("PagedCacheRead", v_cache, *pages).sum()
            return (dense, size, k_cache, v_cache), seen

        return jax.lax.scan(step, (dense, jnp.int32(0), k_cache, v_cache), tokens)

    shapes = (1, 4096, 2, 8), (1024, 2, 4, 8), (1024, 2, 4, 8)
    caches, tokens = [jnp.zeros(shape, dtype) for shape in shapes], jnp.ones((6, 1, 2, 8), dtype)
    compiled = jax.jit(decode, donate_argnums=(0, 1, 2)).lower(*caches, tokens).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < caches[0].nbytes / 10
    (dense, size, k_cache, _), seen = compiled(*caches, tokens)
    assert (size, dense.sum(), k_cache[5].sum(), k_cache[2].sum()) == (6, 96, 64, 32)
    assert_array_equal(seen, -16 * np.arange(1, 7))
