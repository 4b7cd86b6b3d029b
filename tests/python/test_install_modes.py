"""A draw keeps the generator of the mode that it was traced in, whatever is installed later."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random
from jax.experimental import pallas as pl
from numpy.testing import assert_allclose, assert_array_equal

import randhlo.jax as rj

KEY = random.key(5)
X = np.ones(64, np.float32)


def install_other_values():
    rj.install(same_values=False)


both_ways = pytest.mark.parametrize(
    ("first", "then"),
    [(rj.uninstall, install_other_values), (install_other_values, rj.uninstall)],
    ids=["install", "uninstall"],
)


@pytest.fixture(autouse=True)
def stock_again():
    yield
    rj.uninstall()


def masked(x):
    return x * random.bernoulli(KEY, 0.5, x.shape)


@jax.custom_vjp
def redrawn(x):
    """Like a flash attention kernel, it stores no mask and draws it again in the backward pass."""
    return masked(x)


redrawn.defvjp(lambda x: (masked(x), None), lambda _, cotangent: (masked(cotangent),))

# Each layer multiplies x by noise, so at x = 1 its gradient equals its result.
LAYERS = {
    "checkpoint": jax.checkpoint(masked),
    "custom_vjp": redrawn,
    "custom_vjp in jit": jax.jit(redrawn),
    "gamma": jax.checkpoint(lambda x: x * random.gamma(KEY, 2.0, x.shape)),
    "poisson": jax.checkpoint(lambda x: x * random.poisson(KEY, 3.0, x.shape)),
}


@both_ways
@pytest.mark.parametrize("name", LAYERS)
def test_a_backward_pass_draws_what_its_forward_pass_drew(name, first, then):
    first()
    y, backward = jax.vjp(LAYERS[name], X)
    then()
    assert_allclose(backward(X)[0], y, rtol=1e-6)


@both_ways
@pytest.mark.parametrize("name", ["checkpoint", "custom_vjp"])
def test_an_export_and_its_vjp_agree(name, first, then):
    first()
    y, exported = LAYERS[name](X), jax.export.export(jax.jit(LAYERS[name]))(X)
    then()
    assert_array_equal(exported.call(X), y)
    # This is the function that `serialize(vjp_order=1)` stores.
    assert_array_equal(exported.vjp().call(X, X)[0], y)


@both_ways
def test_a_traced_function_keeps_its_values_when_it_is_lowered_later(first, then):
    first()
    expected, traced = masked(X), jax.jit(masked).trace(X)
    then()
    assert_array_equal(traced.lower().compile()(X), expected)
    assert not np.array_equal(masked(X), expected)


@pytest.mark.parametrize("name", ["checkpoint", "custom_vjp"])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_a_block_inside_a_differentiated_function(name, wrap):
    def loss(x):
        with rj.installed(same_values=False):
            y = LAYERS[name](x)
        return y.sum(), y

    gradient, y = wrap(jax.grad(loss, has_aux=True))(X)
    assert_array_equal(gradient, y)
    assert not np.array_equal(y, masked(X))


def test_the_mode_can_be_asked_for_and_blocks_nest():
    draw = jax.jit(lambda: random.bits(KEY, (9,)))
    stock, ours = draw(), rj.bits(KEY, (9,), algorithm="mix32")

    def assert_mode(mode, bits):
        assert rj.install_mode() == mode
        assert_array_equal(draw(), bits)

    assert_mode(None, stock)
    with rj.installed(same_values=False):
        assert_mode("other_values", ours)
        with pytest.raises(ZeroDivisionError), rj.installed():
            assert_mode("same_values", stock)
            raise ZeroDivisionError
        assert_mode("other_values", ours)
    assert_mode(None, stock)
    install_other_values()
    with rj.installed():
        assert_mode("same_values", stock)
    assert_mode("other_values", ours)


def test_install_reaches_other_threads_and_a_block_does_not():
    def state():
        return rj.install_mode(), random.bits(KEY, (9,)).tolist()

    stock = state()
    with ThreadPoolExecutor(1) as other_thread:
        with rj.installed(same_values=False):
            ours = state()
            assert other_thread.submit(state).result() == stock != ours
        install_other_values()
        assert other_thread.submit(state).result() == ours


def test_a_patched_function_keeps_its_signature():
    before = inspect.signature(random.poisson)
    with rj.installed(same_values=False):
        assert inspect.signature(random.poisson) == before
        assert random.poisson(lam=3.0, key=KEY, shape=[2]).shape == (2,)
        with pytest.raises(TypeError, match="missing 1 required positional argument: 'lam'"):
            random.poisson(KEY)
    assert inspect.signature(random.poisson) == before


def kernel_bits(draw, interpret):
    def kernel(output):
        output[...] = draw(random.key(5), output.shape)

    result = jax.ShapeDtypeStruct((8, 128), jnp.uint32)
    return jax.jit(lambda: pl.pallas_call(kernel, result, interpret=interpret)())


def test_a_pallas_kernel_draws_the_bits_of_the_code_around_it_or_raises():
    def lower_for_tpu(draw):
        jax.export.export(kernel_bits(draw, interpret=False), platforms=["tpu"])()

    stock = random.bits(KEY, (8, 128))
    install_other_values()
    assert_array_equal(kernel_bits(random.bits, interpret=True)(), random.bits(KEY, (8, 128)))
    with pytest.raises(NotImplementedError, match="Unimplemented primitive .* randhlo"):
        lower_for_tpu(random.bits)

    # The manual's way out: the kernel asks for JAX's own values.
    with_threefry = rj.installed(same_values=True)(random.bits)
    assert_array_equal(kernel_bits(with_threefry, interpret=True)(), stock)
    lower_for_tpu(with_threefry)
