"""randhlo's rules as JAX functions."""

from randhlo.jax._call import call
from randhlo.jax._choices import categorical, choice, dirichlet, permutation, shuffle
from randhlo.jax._dropout import alpha_dropout, dropout, rrelu
from randhlo.jax._install import install, install_mode, installed, uninstall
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
    "dropout",
    "exponential",
    "gamma",
    "gumbel",
    "install",
    "install_mode",
    "installed",
    "loggamma",
    "normal",
    "permutation",
    "poisson",
    "randint",
    "rrelu",
    "shuffle",
    "truncated_normal",
    "uniform",
    "uninstall",
]
