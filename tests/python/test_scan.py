"""Draws inside a caller's loop, from which XLA hoists whatever does not depend on the key."""

import jax
import numpy as np
import pytest

import randhlo.jax as rj


@pytest.mark.parametrize(
    "shape", [(512, 1000), (1 << 19,), (8, 3, 70, 300), (40960, 1000), (3 << 23,)]
)
def test_mix32_dropout_keeps_nothing_per_element(shape):
    def scratch(layer):
        def model(x, keys):
            return jax.lax.scan(lambda x, key: (layer(key, x), None), x, keys)[0]

        x, keys = jax.ShapeDtypeStruct(shape, np.float32), jax.random.split(jax.random.key(0), 3)
        return jax.jit(model).lower(x, keys).compile().memory_analysis().temp_size_in_bytes

    dropped = scratch(lambda key, x: rj.dropout(key, x, 0.1, algorithm="mix32", mask="none"))
    assert dropped - scratch(lambda key, x: x * 0.9) < np.prod(shape) / 16
