"""Fits a linear model whose weights are stored in bf16. An update is far smaller than the gap between
two bf16 values, so rounding to nearest undoes each one. Stochastic rounding keeps them on average.

    python examples/bf16_weights.py
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

import randhlo.jax

STEPS, LEARNING_RATE = 4000, 1e-3
X = jax.random.normal(jax.random.key(0), (1024, 64))
Y = X @ jax.random.uniform(jax.random.key(1), (64,), minval=1.1, maxval=1.9)

# It takes a key and the updated weights, in f32.
Rounding = Callable[[Array, Array], Array]
ROUNDINGS: dict[str, Rounding] = {
    "to nearest": lambda key, weights: weights.astype(jnp.bfloat16),
    "stochastic": lambda key, weights: randhlo.jax.stochastic_round(
        key, weights, jnp.bfloat16, algorithm="mix32"
    ),
}


def loss(weights: Array) -> Array:
    return jnp.mean((X @ weights - Y) ** 2)


def train(rounding: Rounding, weights: Array) -> Array:
    def step(weights: Array, key: Array) -> tuple[Array, None]:
        wide = weights.astype(jnp.float32)
        return rounding(key, wide - LEARNING_RATE * jax.grad(loss)(wide)), None

    return jax.lax.scan(step, weights, jax.random.split(jax.random.key(2), STEPS))[0]


if __name__ == "__main__":
    start = jnp.full(64, 1.5, jnp.bfloat16)
    for name, rounding in ROUNDINGS.items():
        print(f"{name}: loss {loss(start):.3f} -> {loss(train(rounding, start)):.3f}")
