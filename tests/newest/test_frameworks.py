"""Code that knows nothing of randhlo, under `install(same_values=False)`."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import equinox as eqx
import jax
import jax.numpy as jnp
import keras
import numpy as np
import numpyro
import optax
import pytest
from flax import linen
from numpy.testing import assert_allclose
from numpyro import distributions, infer

import randhlo.jax

WORDS, LENGTH, WIDTH, RATE, STEPS = 8, 6, 32, 0.1, 150
# The model must output the first word of the sequence at every position, which needs attention.
TOKENS = np.random.default_rng(0).integers(WORDS, size=(2, 128, LENGTH))
TRAINING, HELD_OUT = ((it, np.repeat(it[:, :1], LENGTH, 1)) for it in TOKENS)


@pytest.fixture(autouse=True)
def installed():
    randhlo.jax.install(same_values=False)
    yield
    randhlo.jax.uninstall()


def draws_from_us(function, *arguments):
    return "@randhlo_RngBitGenerator" in jax.jit(function).lower(*arguments).as_text()


def accuracy(logits):
    return np.mean(np.argmax(logits, -1) == HELD_OUT[1])


def trained(forward, weights):
    """`forward` takes the weights, the tokens and a key."""
    optimizer, (tokens, labels) = optax.adam(1e-2), TRAINING

    def loss(weights, key):
        logits = forward(weights, tokens, key)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(state, key):
        updates, moments = optimizer.update(jax.grad(loss)(state[0], key), state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    keys = jax.random.split(jax.random.key(1), STEPS)
    assert draws_from_us(loss, weights, keys[0])
    return jax.lax.scan(step, (weights, optimizer.init(weights)), keys)[0][0]


class FlaxTransformer(linen.Module):
    @linen.compact
    def __call__(self, tokens, deterministic):
        x = linen.Embed(WORDS, WIDTH)(tokens) + linen.Embed(LENGTH, WIDTH)(jnp.arange(LENGTH))
        attention = linen.MultiHeadDotProductAttention(2, dropout_rate=RATE)
        x += attention(linen.LayerNorm()(x), deterministic=deterministic)
        hidden = linen.gelu(linen.Dense(WIDTH)(linen.LayerNorm()(x)))
        return linen.Dense(WORDS)(x + linen.Dropout(RATE)(hidden, deterministic))


def test_flax():
    model = FlaxTransformer()
    weights = trained(
        lambda weights, tokens, key: model.apply(weights, tokens, False, rngs={"dropout": key}),
        jax.jit(lambda key: model.init(key, TRAINING[0], True))(jax.random.key(0)),
    )
    assert accuracy(jax.jit(lambda: model.apply(weights, HELD_OUT[0], True))()) > 0.95


class EquinoxTransformer(eqx.Module):
    layers: list

    def __init__(self, key):
        keys = jax.random.split(key, 5)
        self.layers = [
            eqx.nn.Embedding(WORDS, WIDTH, key=keys[0]),
            eqx.nn.Embedding(LENGTH, WIDTH, key=keys[1]),
            eqx.nn.MultiheadAttention(2, WIDTH, dropout_p=RATE, key=keys[2]),
            eqx.nn.Linear(WIDTH, WIDTH, key=keys[3]),
            eqx.nn.Dropout(RATE),
            eqx.nn.Linear(WIDTH, WORDS, key=keys[4]),
        ]

    def __call__(self, tokens, key):
        words, places, attention, hidden, dropout, output = self.layers
        first, second = jax.random.split(key)
        x = jax.vmap(words)(tokens) + places.weight
        x += attention(x, x, x, key=first)
        return jax.vmap(output)(x + dropout(jax.nn.gelu(jax.vmap(hidden)(x)), key=second))


def test_equinox():
    def batched(model, tokens, key):
        return jax.vmap(model)(tokens, jax.random.split(key, len(tokens)))

    weights, rest = eqx.partition(EquinoxTransformer(jax.random.key(0)), eqx.is_array)
    weights = trained(
        lambda weights, *inputs: batched(eqx.combine(weights, rest), *inputs), weights
    )
    model = eqx.nn.inference_mode(eqx.combine(weights, rest))
    assert accuracy(eqx.filter_jit(batched)(model, HELD_OUT[0], jax.random.key(2))) > 0.95


def test_keras():
    keras.utils.set_random_seed(0)
    layers, tokens = keras.layers, keras.Input((LENGTH,), dtype="int32")
    # Each word has a separate embedding for each position.
    x = layers.Embedding(WORDS * LENGTH, WIDTH)(tokens + WORDS * np.arange(LENGTH, dtype="int32"))
    x = layers.LayerNormalization()(x)
    x += layers.MultiHeadAttention(2, WIDTH // 2, dropout=RATE)(x, x)
    x += layers.Dropout(RATE)(layers.Dense(WIDTH, activation="gelu")(x))
    model = keras.Model(tokens, layers.Dense(WORDS)(x))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-2), loss)
    model.fit(*TRAINING, batch_size=64, epochs=STEPS // 2, verbose=0)
    assert accuracy(model.predict(HELD_OUT[0], verbose=0)) > 0.95

    variables = [
        [it.value for it in kind]
        for kind in (model.trainable_variables, model.non_trainable_variables)
    ]
    assert draws_from_us(lambda: model.stateless_call(*variables, HELD_OUT[0], training=True))


# The priors are conjugate, so the posterior is Gamma(14, 5), Beta(8, 4) and Dirichlet(3, 6, 4).
POSTERIOR = {"shape": 14, "rate": 5, "heads": 8, "tails": 4, "faces": [3, 6, 4]}


def model():
    mean = numpyro.sample("mean", distributions.Gamma(2.0, 1.0))
    bias = numpyro.sample("bias", distributions.Beta(1.0, 1.0))
    shares = numpyro.sample("shares", distributions.Dirichlet(jnp.ones(3)))
    with numpyro.plate("days", 4):
        numpyro.sample("calls", distributions.Poisson(mean), obs=jnp.array([2, 5, 1, 4]))
    numpyro.sample("tosses", distributions.Binomial(10, bias), obs=7)
    numpyro.sample("throws", distributions.Multinomial(10, shares), obs=jnp.array([2, 5, 3]))


def guide():
    def positive(name, *shape):
        start = jnp.full(shape, 2.0)
        return numpyro.param(name, start, constraint=distributions.constraints.positive)

    numpyro.sample("mean", distributions.Gamma(positive("shape"), positive("rate")))
    numpyro.sample("bias", distributions.Beta(positive("heads"), positive("tails")))
    numpyro.sample("shares", distributions.Dirichlet(positive("faces", 3)))


def fitted():
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, 2000))
    svi = infer.SVI(model, guide, optimizer, infer.Trace_ELBO(num_particles=32))
    return svi.run(jax.random.key(0), 2000, progress_bar=False).params


def test_numpyro_reaches_the_exact_posterior():
    ours = fitted()
    for name, exact in POSTERIOR.items():
        assert_allclose(ours[name], exact, rtol=0.05)


@pytest.mark.exhaustive
def test_numpyro_reaches_the_posterior_that_stock_jax_reaches():
    ours = fitted()
    randhlo.jax.uninstall()
    stock = fitted()
    for name in POSTERIOR:
        assert not np.array_equal(ours[name], stock[name])
        assert_allclose(ours[name], stock[name], rtol=0.05)
