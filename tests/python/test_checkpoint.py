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


def bernoulli(has_side_effect):
    flags = jax.ShapeDtypeStruct(X.shape, bool)
    draw = jax.ffi.ffi_call("randhlo.Bernoulli", flags, has_side_effect=has_side_effect)
    return draw(p=0.75, shape=np.array(X.shape))


def legalized_step(layer, in_scan):
    def model(x):
        return jax.lax.scan(lambda x, _: (layer(x), None), x, length=2)[0] if in_scan else layer(x)

    def step(x):
        y, backward = jax.vjp(model, x)
        return y, backward(jnp.ones_like(y))[0]

    return randhlo.legalize(jax.jit(step).lower(X).as_text())


@pytest.mark.parametrize("in_scan", [False, True])
def test_a_draw_without_operands_is_refused(in_scan):
    with pytest.raises(randhlo.Error, match="export it with `has_side_effect = true`"):
        legalized_step(jax.checkpoint(lambda x: x * bernoulli(False)), in_scan)


def test_a_draw_with_a_side_effect_may_stand_beside_a_checkpoint():
    text = legalized_step(lambda x: jax.checkpoint(jnp.multiply)(x, bernoulli(True)), False)
    y, gradient, _ = on_xla(text, [X, KEY])
    assert "optimization_barrier" in text and 0 < np.count_nonzero(y) < X.size
    np.testing.assert_array_equal(gradient, y)


@pytest.mark.parametrize("is_marked", [False, True])
def test_a_draw_that_jax_moves_out_of_a_differentiated_scan_is_refused(is_marked):
    def layer(x):
        return x * bernoulli(is_marked)

    if jax.__version_info__ < (0, 11):
        with pytest.raises(randhlo.Error, match="every step of a loop reads it"):
            legalized_step(layer, in_scan=True)
    else:
        # A newer JAX leaves the draw in the loop, so it is accepted and its gradient is right.
        y, gradient, _ = on_xla(legalized_step(layer, in_scan=True), [X, KEY])
        assert 0 < np.count_nonzero(y) < X.size
        np.testing.assert_array_equal(gradient, y)


def test_a_scan_may_draw_in_each_step_or_share_a_draw_on_purpose():
    def scanned(layer, x):
        return jax.lax.scan(lambda x, _: (layer(x), None), x, length=20)[0]

    def shared(x):
        mask = bernoulli(True)
        return scanned(lambda x: x * mask, x)

    def kept(model):
        text = randhlo.legalize(jax.jit(model).lower(X).as_text(debug_info=True))
        return on_xla(text, [X, KEY])[0].mean()

    assert kept(lambda x: scanned(lambda x: x * bernoulli(True), x)) < 0.1
    assert kept(shared) > 0.5
