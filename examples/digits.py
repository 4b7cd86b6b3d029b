"""Trains a small Flax model on scikit-learn's digits four times: with stock JAX, after each mode of
`randhlo.jax.install`, and with `randhlo.jax.dropout`.

    pip install ./plugin/python flax optax scikit-learn
    python examples/digits.py
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn
from jax import Array
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import randhlo.jax

STEPS, BATCH, WIDTH, RATE = 300, 256, 256, 0.25


class Dropout(nn.Module):
    """Stands in for `flax.linen.Dropout`."""

    rate: float
    deterministic: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        if self.deterministic:
            return x
        key = self.make_rng("dropout")
        return randhlo.jax.dropout(key, x, self.rate, mask="packed", random_bits=8)


class Classifier(nn.Module):
    dropout: Callable[..., nn.Module]

    @nn.compact
    def __call__(self, x: Array, training: bool = False) -> Array:
        for _ in range(2):
            x = nn.relu(nn.Dense(WIDTH)(x))
            x = self.dropout(RATE, deterministic=not training)(x)
        return nn.Dense(10)(x)


def train(name: str, model: Classifier) -> None:
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    images, test_images, labels, test_labels = train_test_split(images, labels, random_state=0)
    optimizer = optax.adam(3e-3)

    def loss(weights: Any, key: Array, images: Array, labels: Array) -> Any:
        logits = model.apply(weights, images, training=True, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def step(weights: Any, state: Any, key: Array, *batch: Array) -> tuple[Any, Any, Array]:
        key, dropout_key = jax.random.split(key)
        updates, state = optimizer.update(jax.grad(loss)(weights, dropout_key, *batch), state)
        return optax.apply_updates(weights, updates), state, key

    weights = jax.jit(model.init)(jax.random.key(0), images[:1])
    state, key, seconds = optimizer.init(weights), jax.random.key(1), []
    for rows in np.random.default_rng(0).integers(len(images), size=(STEPS, BATCH)):
        batch = images[rows], labels[rows]
        start = time.perf_counter()
        weights, state, key = jax.block_until_ready(step(weights, state, key, *batch))
        seconds.append(time.perf_counter() - start)

    predictions = np.asarray(jax.jit(model.apply)(weights, test_images)).argmax(-1)
    accuracy, milliseconds = np.mean(predictions == test_labels), statistics.median(seconds) * 1e3
    print(f"{name:<20} accuracy {accuracy:.2%}   {milliseconds:.2f} ms per step", flush=True)


if __name__ == "__main__":
    train("stock JAX", Classifier(nn.Dropout))
    randhlo.jax.install()
    train("install()", Classifier(nn.Dropout))
    randhlo.jax.install(same_values=False)
    train("same_values=False", Classifier(nn.Dropout))
    randhlo.jax.uninstall()
    train("randhlo.jax.dropout", Classifier(Dropout))
