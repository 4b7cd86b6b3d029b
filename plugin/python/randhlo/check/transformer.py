"""The training step of a small transformer, with attention and residual dropout."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

Dropout = Callable[[Array, Array, float], Array]
Weights = list[dict[str, Array]]


def jax_dropout(key: Array, x: Array, rate: float) -> Array:
    """Dropout as Flax computes it."""
    return jnp.where(jax.random.bernoulli(key, 1 - rate, x.shape), x / (1 - rate), 0)


def no_dropout(key: Array, x: Array, rate: float) -> Array:
    return x


@dataclass(frozen=True)
class Transformer:
    """`compiled(model.step(dropout), *model.arguments())` is one step of gradient descent."""

    layers: int = 4
    batch: int = 8
    tokens: int = 256
    width: int = 128
    heads: int = 4
    rate: float = 0.1

    def arguments(self) -> tuple[Weights, Array, Array]:
        """The weights, a batch and a key."""
        d = self.width
        shapes = {"qkv": (d, 3 * d), "out": (d, d), "up": (d, 4 * d), "down": (4 * d, d)}
        keys = iter(jax.random.split(jax.random.key(0), len(shapes) * self.layers + 2))
        initial = jax.nn.initializers.lecun_normal()
        weights = [
            {name: initial(next(keys), shape) for name, shape in shapes.items()}
            for _ in range(self.layers)
        ]
        return weights, jax.random.normal(next(keys), (self.batch, self.tokens, d)), next(keys)

    def step(self, dropout: Dropout) -> Callable[[Weights, Array, Array], tuple[Array, Weights]]:
        """A function from `arguments()` to the loss and the next weights."""

        def loss(weights: Weights, x: Array, key: Array) -> Array:
            y = x
            for layer, keys in zip(weights, jax.random.split(key, (self.layers, 3)), strict=True):
                y = self._layer(layer, y, keys, dropout)
            return jnp.mean((y - x) ** 2)

        def step(weights: Weights, x: Array, key: Array) -> tuple[Array, Weights]:
            value, gradients = jax.value_and_grad(loss)(weights, x, key)
            return value, jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradients)

        return step

    def _layer(self, weights: dict[str, Array], x: Array, keys: Array, dropout: Dropout) -> Array:
        qkv = jax.nn.standardize(x) @ weights["qkv"]
        q, k, v = qkv.reshape(self.batch, self.tokens, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        attention = jax.nn.softmax(q @ k.mT * q.shape[-1] ** -0.5)
        mixed = (dropout(keys[0], attention, self.rate) @ v).swapaxes(1, 2).reshape(x.shape)
        x += dropout(keys[1], mixed @ weights["out"], self.rate)
        hidden = jax.nn.gelu(jax.nn.standardize(x) @ weights["up"])
        return x + dropout(keys[2], hidden @ weights["down"], self.rate)
