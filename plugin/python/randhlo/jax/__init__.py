"""randhlo's rules as JAX functions."""

from randhlo.jax._attention import dot_product_attention
from randhlo.jax._call import call
from randhlo.jax._choices import choice, dirichlet, permutation, permutation_at, shuffle
from randhlo.jax._dropout import alpha_dropout, dropout, rrelu
from randhlo.jax._install import install, install_mode, installed, uninstall
from randhlo.jax._rounding import stochastic_round
from randhlo.jax._samplers import (
    bernoulli,
    beta,
    binomial,
    bits,
    exponential,
    gamma,
    gumbel,
    loggamma,
    normal,
    poisson,
    randint,
    truncated_normal,
    uniform,
)
from randhlo.jax._tokens import categorical, filter_logits, verify_draft

__all__ = [
    "alpha_dropout",
    "bernoulli",
    "beta",
    "binomial",
    "bits",
    "call",
    "categorical",
    "choice",
    "dirichlet",
    "dot_product_attention",
    "dropout",
    "exponential",
    "filter_logits",
    "gamma",
    "gumbel",
    "install",
    "install_mode",
    "installed",
    "loggamma",
    "normal",
    "permutation",
    "permutation_at",
    "poisson",
    "randint",
    "rrelu",
    "shuffle",
    "stochastic_round",
    "truncated_normal",
    "uniform",
    "uninstall",
    "verify_draft",
]
