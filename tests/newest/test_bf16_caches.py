"""The newest XLA writes a bf16 cache in place, so `randhlo.jax` leaves its workaround out there."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import randhlo.jax as rj

# Every bf16 there is, so that a flushed subnormal or a changed NaN would show.
BITS = np.arange(1 << 16, dtype=np.uint16).reshape(8, 16, 8, 64)
CACHE = np.concatenate([BITS, BITS], 1)[:, ::-1].copy()


def append(cache, x, size):
    return rj.call("CacheAppend", cache, x, size)[0]


def operands(size, dtype=jnp.bfloat16):
    return CACHE.view(jnp.bfloat16).astype(dtype), BITS.view(jnp.bfloat16).astype(dtype), size


@pytest.mark.parametrize("rows", [(), (8,)], ids=str)
@pytest.mark.parametrize("size", [3, 20])
def test_an_append_keeps_every_bit_and_takes_no_detour(size, rows):
    arguments = operands(np.full(rows, size, np.int32))
    program = jax.jit(append, donate_argnums=0).lower(*arguments).compile()
    assert "u16[" not in program.as_text() and "f32[8,32," not in program.as_text()
    expected = CACHE.copy()
    if size <= 16:
        expected[:, size : size + 16] = BITS
    assert_array_equal(np.asarray(program(*arguments)).view(np.uint16), expected)


def test_a_paged_write_keeps_every_bit():
    k, pool = BITS.reshape(128, 8, 64), np.zeros((128, 8, 4, 64), jnp.bfloat16)
    pages = np.ones(128, np.int32), np.arange(128, dtype=np.int32)[:, None]
    found, *_ = rj.call("PagedCacheWrite", *[k.view(jnp.bfloat16)] * 2, pool, pool, *pages)
    assert_array_equal(np.asarray(found).view(np.uint16)[:, :, 0], k)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_float8_and_exports_keep_the_workaround():
    assert "xui8>" in jax.jit(append).lower(*operands(3, jnp.float8_e4m3fn)).as_text()
    assert "xui16>" in jax.export.export(jax.jit(append))(*operands(3)).mlir_module()
