"""randhlo's rules as JAX functions."""

from randhlo.jax._call import call

__all__ = ["call"]
