"""Placeholders that JAX exports from under jax.checkpoint."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from backends import on_xla

import randhlo

X, KEY = np.ones(64, np.float32), np.array([[7, 0], [0, 0]], np.int32)


@jax.custom_jvp
def dropout(x, *key):
    placeholder = jax.ffi.ffi_call("randhlo.Dropout", (x, *key))
    return placeholder(x, *key, drop_prob=0.5, mask="none")[0]


@dropout.defjvp
def _(primals, tangents):
    y = dropout(*primals)
    return y, 2 * tangents[0] * (y != 0)


def export(*key, locations):
    layer = jax.checkpoint(lambda x, *key: dropout(jnp.abs(x - x.mean()) + x, *key))

    def step(x, *key):
        y, backward = jax.vjp(lambda x: layer(x, *key), x)
        return y, backward(jnp.ones_like(y))[0]

    return jax.jit(step).lower(X, *key).as_text(debug_info=locations)


@pytest.mark.parametrize("locations", [True, False])
def test_a_keyless_draw_is_refused_and_the_advice_works(locations):
    with pytest.raises(randhlo.Error, match="give it a 2x2xi32 key as its last operand and result"):
        randhlo.legalize(export(locations=locations))

    y, gradient = on_xla(randhlo.legalize(export(KEY, locations=locations)), [X, KEY])
    assert 0 < np.count_nonzero(y) < X.size
    np.testing.assert_array_equal(gradient > gradient.mean(), y != 0)
