"""Each sampler as randhlo, JAX, NumPy, PyTorch and MKL spell it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from harness import Compiled, compiled
from jax import random

from randhlo.jax import call

DRAWS = 1 << 20
VOCABULARY = 50257
# A power of two would fill the grid of a permutation, which is our best case.
PERMUTATIONS = {f"Permutation of {size:,}": size for size in (1_000_000, 50_000)}
KEY = np.array([[7, 0], [0, 0]], np.int32)
RNG = np.random.default_rng(7)


@dataclass(frozen=True)
class Contest:
    """One sampler in each library. Each function takes the operands, then its kind of key."""

    name: str
    ours: Callable[..., Any]
    jax: Callable[..., Any]
    numpy: Callable[..., Any]
    operands: tuple[Any, ...] = ()

    def compile_ours(self, algorithm: str, **attrs: Any) -> Compiled:
        inputs = jax.device_put((*self.operands, KEY))
        return compiled(lambda *inputs: self.ours(*inputs, algorithm=algorithm, **attrs), *inputs)

    @property
    def has_direct_method(self) -> bool:
        return not self.name.startswith(("Categorical", "Multinomial", "Permutation", "Shuffle"))

    @property
    def has_approximation_in_jax(self) -> bool:
        return self.name.startswith(("Gamma", "Beta", "Poisson"))


def op(name: str, **attrs: Any) -> Callable[..., Any]:
    return functools.partial(call, name, **attrs)


def elementwise(n: int) -> list[Contest]:
    f32 = np.float32
    return [
        Contest(
            "Uniform",
            op("Uniform", shape=n),
            lambda key: random.uniform(key, (n,)),
            lambda rng: rng.random(n, f32),
        ),
        Contest(
            "Normal",
            op("Normal", shape=n),
            lambda key: random.normal(key, (n,)),
            lambda rng: rng.standard_normal(n, f32),
        ),
        Contest(
            "TruncatedNormal (-2, 2)",
            op("TruncatedNormal", shape=n, lower=-2, upper=2),
            lambda key: random.truncated_normal(key, -2, 2, (n,)),
            lambda rng: numpy_truncated_normal(rng, n, -2, 2),
        ),
        Contest(
            "TruncatedNormal, bounds per element",
            op("TruncatedNormal"),
            lambda lower, upper, key: random.truncated_normal(key, lower, upper),
            lambda lower, upper, rng: numpy_truncated_normal(rng, n, lower, upper),
            (np.full(n, -2, f32), np.full(n, 2, f32)),
        ),
        Contest(
            "Exponential",
            op("Exponential", shape=n),
            lambda key: random.exponential(key, (n,)),
            lambda rng: rng.standard_exponential(n, f32),
        ),
        Contest(
            "Gumbel",
            op("Gumbel", shape=n),
            lambda key: random.gumbel(key, (n,)),
            lambda rng: rng.gumbel(size=n),
        ),
        Contest(
            "Gamma (2.5)",
            op("Gamma", shape=n, alpha=2.5),
            lambda key, **method: random.gamma(key, 2.5, (n,), **method),
            lambda rng: rng.standard_gamma(2.5, n, f32),
        ),
        Contest(
            "Beta (2, 3)",
            op("Beta", shape=n, alpha=2, beta=3),
            lambda key, **method: random.beta(key, 2, 3, (n,), **method),
            lambda rng: rng.beta(2, 3, n),
        ),
        Contest(
            "Bernoulli (0.3)",
            op("Bernoulli", shape=n, p=0.3),
            lambda key: random.bernoulli(key, 0.3, (n,)),
            lambda rng: rng.random(n, f32) < 0.3,
        ),
        Contest(
            "RandInt [0, 1000)",
            op("RandInt", shape=n, low=0, high=1000),
            lambda key: random.randint(key, (n,), 0, 1000),
            lambda rng: rng.integers(0, 1000, n, np.int32),
        ),
        Contest(
            "Poisson (3)",
            op("Poisson", shape=n, lam=3),
            lambda key, **method: random.poisson(key, 3, (n,), **method),
            lambda rng: rng.poisson(3, n),
        ),
        Contest(
            "Poisson (30)",
            op("Poisson", shape=n, lam=30),
            lambda key, **method: random.poisson(key, 30, (n,), **method),
            lambda rng: rng.poisson(30, n),
        ),
        Contest(
            "Binomial (100, 0.3)",
            op("Binomial", shape=n, n=100, p=0.3),
            lambda key: random.binomial(key, 100, 0.3, (n,)),
            lambda rng: rng.binomial(100, 0.3, n),
        ),
    ]


def with_a_parameter_each(n: int) -> list[Contest]:
    first, second, means, p = (
        RNG.uniform(*ends, n).astype(np.float32) for ends in [(0.5, 9), (0.5, 9), (1, 60), (0, 1)]
    )
    return [
        Contest(
            "Gamma, a shape each",
            op("Gamma", alpha="operand"),
            lambda alpha, key, **method: random.gamma(key, alpha, **method),
            lambda alpha, rng: rng.standard_gamma(alpha, dtype=np.float32),
            (first,),
        ),
        Contest(
            "Beta, two shapes each",
            op("Beta"),
            lambda a, b, key, **method: random.beta(key, a, b, **method),
            lambda a, b, rng: rng.beta(a, b),
            (first, second),
        ),
        Contest(
            "Poisson, a mean each",
            op("Poisson"),
            lambda lam, key, **method: random.poisson(key, lam, **method),
            lambda lam, rng: rng.poisson(lam),
            (means,),
        ),
        Contest(
            "Binomial (100), a p each",
            op("Binomial", n=100, p="operand"),
            lambda p, key: random.binomial(key, 100, p),
            lambda p, rng: rng.binomial(100, p),
            (p,),
        ),
    ]


def by_rows(n: int) -> list[Contest]:
    rows = max(1, n * 64 // DRAWS)
    logits = 3 * RNG.standard_normal((rows, VOCABULARY), np.float32)
    weights = RNG.random((1, 1000), np.float32)
    alpha = np.full((n // 8, 8), 2.5, np.float32)
    items = RNG.random((n // 64, 64), np.float32)
    return [
        Contest(
            "Dirichlet (2.5, 8 classes)",
            op("Dirichlet"),
            lambda alpha, key: random.dirichlet(key, alpha),
            lambda alpha, rng: rng.dirichlet(alpha[0], len(alpha)),
            (alpha,),
        ),
        Contest(
            f"Categorical [64, {VOCABULARY}]",
            op("Categorical"),
            lambda logits, key: random.categorical(key, logits),
            numpy_categorical,
            (logits,),
        ),
        Contest(
            "Categorical, top_k = 50",
            op("Categorical", top_k=50),
            jax_top_k,
            numpy_top_k,
            (logits,),
        ),
        Contest(
            "Categorical, top_p = 0.9",
            op("Categorical", top_p=0.9),
            jax_top_p,
            numpy_top_p,
            (logits,),
        ),
        Contest(
            "Multinomial (1000 classes, with replacement)",
            op("Multinomial", num_samples=n, replacement=True),
            lambda weights, key: random.choice(key, 1000, (n,), p=weights[0]),
            lambda weights, rng: rng.choice(1000, n, p=weights[0] / weights.sum()),
            (weights,),
        ),
        *(permutation(name, size * n // DRAWS) for name, size in PERMUTATIONS.items()),
        Contest(
            "Shuffle (rows of 64)",
            op("Shuffle"),
            lambda x, key: random.permutation(key, x),
            lambda x, rng: rng.permutation(x),
            (items,),
        ),
    ]


def permutation(name: str, n: int) -> Contest:
    return Contest(
        name,
        op("Permutation", n=n),
        lambda key: random.permutation(key, n),
        lambda rng: rng.permutation(n),
    )


def numpy_truncated_normal(rng: np.random.Generator, n: int, lower: Any, upper: Any) -> Any:
    x = rng.standard_normal(n, np.float32)
    outside = np.flatnonzero((x <= lower) | (x >= upper))
    if outside.size:
        bounds = (np.broadcast_to(bound, n)[outside] for bound in (lower, upper))
        x[outside] = numpy_truncated_normal(rng, outside.size, *bounds)
    return x


def numpy_categorical(logits: Any, rng: np.random.Generator) -> Any:
    sums = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
    return [row.searchsorted(row[-1] * rng.random(dtype=np.float32)) for row in sums]


def numpy_top_k(logits: Any, rng: np.random.Generator) -> Any:
    classes = np.argpartition(logits, -50, 1)[:, -50:]
    ranks = numpy_categorical(np.take_along_axis(logits, classes, 1), rng)
    return classes[np.arange(len(classes)), ranks]


def numpy_top_p(logits: Any, rng: np.random.Generator) -> Any:
    descending = -np.sort(-logits, 1)
    sums = np.exp(descending - descending[:, :1]).cumsum(1)
    last = (sums < 0.9 * sums[:, -1:]).sum(1, keepdims=True)
    is_kept = logits >= np.take_along_axis(descending, last, 1)
    return numpy_categorical(np.where(is_kept, logits, -np.inf), rng)


def jax_top_k(logits: Any, key: Any) -> Any:
    best, classes = jax.lax.top_k(logits, 50)
    return jnp.take_along_axis(classes, random.categorical(key, best)[:, None], 1)


def jax_top_p(logits: Any, key: Any) -> Any:
    descending = -jnp.sort(-logits, 1)
    last = (jax.nn.softmax(descending).cumsum(1) < 0.9).sum(1, keepdims=True)
    is_kept = logits >= jnp.take_along_axis(descending, last, 1)
    return random.categorical(key, jnp.where(is_kept, logits, -jnp.inf))


def other_peers(n: int) -> dict[str, tuple[Callable[..., Any] | None, Callable[..., Any] | None]]:
    """By contest: PyTorch's function of the operands, and MKL's of the operands and a state."""

    def full(value: float) -> torch.Tensor:
        return torch.full((n,), value)

    alpha, three, thirty, trials, p = map(full, (2.5, 3.0, 30.0, 100.0, 0.3))
    beta = torch.distributions.Beta(full(2.0), three)
    return {
        "Uniform": (lambda: torch.rand(n), lambda state: state.random_sample(n)),
        "Normal": (lambda: torch.randn(n), lambda state: state.standard_normal(n)),
        "TruncatedNormal (-2, 2)": (lambda: torch.nn.init.trunc_normal_(torch.empty(n)), None),
        "Exponential": (
            lambda: torch.empty(n).exponential_(),
            lambda state: state.standard_exponential(n),
        ),
        "Gumbel": (
            lambda: -torch.empty(n).exponential_().log_(),
            lambda state: state.gumbel(size=n),
        ),
        "Gamma (2.5)": (
            lambda: torch._standard_gamma(alpha),
            lambda state: state.standard_gamma(2.5, n),
        ),
        "Beta (2, 3)": (beta.sample, lambda state: state.beta(2, 3, n)),
        "Bernoulli (0.3)": (lambda: torch.empty(n, dtype=torch.bool).bernoulli_(0.3), None),
        "RandInt [0, 1000)": (
            lambda: torch.randint(1000, (n,), dtype=torch.int32),
            lambda state: state.randint(0, 1000, n, np.int32),
        ),
        "Poisson (3)": (lambda: torch.poisson(three), lambda state: state.poisson(3, n)),
        "Poisson (30)": (lambda: torch.poisson(thirty), lambda state: state.poisson(30, n)),
        "Gamma, a shape each": (torch._standard_gamma, lambda a, state: state.standard_gamma(a)),
        "Beta, two shapes each": (
            lambda a, b: torch.distributions.Beta(a, b, validate_args=False).sample(),
            lambda a, b, state: state.beta(a, b),
        ),
        "Poisson, a mean each": (torch.poisson, lambda lam, state: state.poisson(lam)),
        "Binomial (100), a p each": (
            functools.partial(torch.binomial, trials),
            lambda p, state: state.binomial(100, p),
        ),
        "Binomial (100, 0.3)": (
            lambda: torch.binomial(trials, p),
            lambda state: state.binomial(100, 0.3, n),
        ),
        "Dirichlet (2.5, 8 classes)": (
            torch._sample_dirichlet,
            lambda alpha, state: state.dirichlet(alpha[0], len(alpha)),
        ),
        f"Categorical [64, {VOCABULARY}]": (lambda x: torch.multinomial(x.softmax(1), 1), None),
        "Categorical, top_k = 50": (torch_top_k, None),
        "Categorical, top_p = 0.9": (torch_top_p, None),
        "Multinomial (1000 classes, with replacement)": (
            lambda weights: torch.multinomial(weights, n, replacement=True),
            None,
        ),
        **{
            name: (functools.partial(torch.randperm, size), methodcaller("permutation", size))
            for name, size in PERMUTATIONS.items()
        },
        "Shuffle (rows of 64)": (
            lambda x: x.index_select(0, torch.randperm(len(x))),
            lambda x, state: x[state.permutation(len(x))],
        ),
    }


def torch_top_k(logits: torch.Tensor) -> torch.Tensor:
    best, classes = logits.topk(50)
    return classes.gather(1, torch.multinomial(best.softmax(1), 1))


def torch_top_p(logits: torch.Tensor) -> torch.Tensor:
    descending, classes = logits.softmax(1).sort(descending=True)
    kept = descending * (descending.cumsum(1) - descending < 0.9)
    return classes.gather(1, torch.multinomial(kept, 1))


def contests(n: int) -> list[Contest]:
    return elementwise(n) + with_a_parameter_each(n) + by_rows(n)
