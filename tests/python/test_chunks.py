"""The caches take a padded chunk with its true length. The references are plain loops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import randhlo
import randhlo.jax as rj

FORMS = [("float32", "xla-cpu"), ("bfloat16", "xla-cpu"), ("float32", "generic")]


def numbers(shape, dtype, first=1):
    return (first + np.arange(np.prod(shape)) % 120).reshape(shape).astype(jnp.dtype(dtype))


@pytest.mark.parametrize(("dtype", "target"), FORMS)
def test_each_row_appends_its_real_tokens_or_nothing(dtype, target):
    cache, x = numbers((7, 2, 6, 3), dtype), -numbers((7, 2, 4, 3), dtype)
    size, count = np.int32([0, 4, 4, 6, -1, 1, 1]), np.int32([4, 2, 3, 0, 1, 5, -1])
    found, sizes, ok = rj.call("CacheAppend", cache, x, size, count=count, axis=2, target=target)
    expected = cache.copy()
    expected[0, :, :4], expected[1, :, 4:] = x[0], x[1, :, :2]
    assert_array_equal(found, expected)
    assert (sizes.tolist(), ok.tolist()) == ([4, 6, 4, 6, -1, 1, 1], [1, 1, 0, 1, 0, 0, 0])


@pytest.mark.parametrize(("axis", "size"), [(0, 2), (1, 2), (1, [2, 0, 3, 2, 2]), (2, 4)])
def test_the_gradient_is_that_of_the_real_tokens_alone(axis, size):
    cache, size = numbers((5, 5, 5), "float32"), np.int32(size)
    x = -cache.take(range(4), axis)

    def append(cache, x, **count):
        return rj.call("CacheAppend", cache, x, size, axis=axis, **count)[0]

    def both(function):
        y, pull_back = jax.vjp(function, cache, x)
        return y, *pull_back(cache)

    expected = both(lambda cache, x: append(cache, jax.lax.slice_in_dim(x, 0, 2, axis=axis)))
    for count in 2, jnp.int32(2):
        found = both(lambda cache, x, count=count: append(cache, x, count=count))
        jax.tree.map(assert_array_equal, found, expected)


@pytest.mark.parametrize(("dtype", "target"), FORMS)
def test_a_paged_cache_takes_a_prompt_whole_or_not_at_all(dtype, target):
    pool, k = numbers((9, 2, 2, 3), dtype), -numbers((6, 2, 5, 3), dtype)
    tables = np.int32([[3, 0, 8], [1, 2, -1], [4, -1, 5], [6, 7, 7], [6, 7, 7], [6, 7, 7]])
    lengths, count = np.int32([6, 3, 5, 2, 0, 6]), np.int32([5, 3, 4, 3, 0, 6])
    operands = k, k[..., :1], pool, pool[..., :1], lengths, tables
    k_cache, v_cache, written = rj.call("PagedCacheWrite", *operands, count=count, target=target)
    expected = pool.copy()
    for row in 0, 1:
        for token, position in enumerate(range(lengths[row] - count[row], lengths[row])):
            expected[tables[row, position // 2], :, position % 2] = k[row, :, token]
    assert_array_equal(k_cache, expected)
    assert_array_equal(v_cache, expected[..., :1])
    assert written.tolist() == [1, 1, 0, 0, 1, 0]


def test_a_bad_count_is_named():
    for count, message in [(3, "at most the number of new tokens"), (np.ones(2, "f4"), "integers")]:
        with pytest.raises(randhlo.Error, match=message):
            randhlo.lower("CacheAppend", "2x9xf32", "2x2xf32", "2xi32", count=count)
