"""randhlo's rules as JAX functions."""

from randhlo.jax._call import call
from randhlo.jax._dropout import alpha_dropout, dropout, rrelu
from randhlo.jax._install import install, uninstall

__all__ = ["alpha_dropout", "call", "dropout", "install", "rrelu", "uninstall"]
