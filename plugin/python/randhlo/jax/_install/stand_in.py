"""Puts one of our samplers in the place of one of JAX's functions.

The choice is made while JAX traces, so the jaxpr holds our primitive and no later change of mode
can alter the draw. We still trace JAX's own function, but never run it. That raises JAX's errors,
and tells us the shape, the type and the sharding that the result must have.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from randhlo.jax._install import mode, patch
from randhlo.jax._install.patch import Function
from randhlo.jax._sharding import sharded_as


def applies_to(key: Any) -> bool:
    return mode.has_other_values() and patch.is_default(key) and not patch.partitions_by_itself()


def always(**_: Any) -> bool:
    return True


# The cache keeps one jitted function, and so its executables, from one `install` to the next.
@functools.cache
def stand_in(
    stock: Function,
    ours: Function,
    arrays: int,
    suits: Callable[..., bool] = always,
    finish: Function | None = None,
) -> Function:
    """A function like `stock`, which calls `ours` for the arguments that `suits` accepts.

    The first `arrays` parameters of `stock` are the key and the other arrays, and the rest are
    static. `ours` takes the type of JAX's result, the arrays, and any static ones that it names.
    It sees no explicit mesh axes. `finish` does, and takes the result of `ours` in place of a type.
    """
    names = list(inspect.signature(stock).parameters)
    wanted = inspect.signature(ours).parameters
    canonical_shape = patch.find("jax._src.core.canonicalize_shape")
    # A caller may give these as lists or arrays, but a static argument must be hashable.
    hashable: dict[str, Function] = {
        "axis": operator.index,
        "replace": bool,
        "shape": lambda shape: None if shape is None else canonical_shape(shape),
    }

    def sample(*operands: Array, **static: Any) -> Any:
        with mode.override(None):
            traced = jax.make_jaxpr(functools.partial(stock, **static), return_shape=True)
            jaxpr, results = traced(*operands)
        like = jaxpr.out_avals[0]
        layout = like.sharding
        # In JAX 0.10.2 a result from host data has no mesh, though `vmap` may give it sharded keys.
        if layout.mesh.empty:
            layout = layout.update(mesh=jax.sharding.get_abstract_mesh())
        options = {name: value for name, value in static.items() if name in wanted}
        found = sharded_as(layout, functools.partial(ours, like, **options), *operands)
        if finish:
            found = finish(found, *operands, **options)
        return jax.tree.unflatten(jax.tree.structure(results), jax.tree.leaves(found))

    sample.__name__ = stock.__name__
    compiled = jax.jit(sample, static_argnames=names[arrays:])

    @functools.wraps(stock, updated=())
    def choose(*positional: Any, **keywords: Any) -> Any:
        given = dict(zip(names, positional, strict=False)) | keywords
        # A call that does not fit the signature goes to JAX, which says what is wrong with it.
        fits = len(given) == len(positional) + len(keywords) and given.keys() >= {*names[:arrays]}
        if not (fits and applies_to(given[names[0]]) and suits(**given)):
            return stock(*positional, **keywords)
        given |= {name: plain(given[name]) for name, plain in hashable.items() if name in given}
        operands = [given.pop(name) for name in names[:arrays]]
        return compiled(*operands, **given)

    return choose
