"""The primitive's JVP and transpose rules, from the derivatives that the registry declares.

The registry names an op that computes the JVP, which is linear in the tangent, and another op that
transposes it. Those ops declare derivatives of their own, which gives the higher orders.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from randhlo import _native
from randhlo._op import Op, type_text
from randhlo.jax._primitive import bind, rule_p


def register() -> None:
    ad.primitive_jvps[rule_p] = _jvp
    ad.primitive_transposes[rule_p] = _transpose


@dataclass(frozen=True)
class Plan:
    """How to compute one operand's share of a JVP or of a transpose."""

    op: Op
    # Where each operand of `op` comes from: the name of a list, and an index into it.
    inputs: list[tuple[str, int]]
    # The index of the result of `op` that we want.
    gives: int

    def apply(self, vector: Array, operands: Sequence[Any], results: Sequence[Array]) -> Array:
        def fetch(source: str, place: int) -> Any:
            if source == "zeros":
                return jnp.zeros_like(operands[place])
            return {"vector": [vector], "operand": operands, "result": results}[source][place]

        found = bind(self.op, *(fetch(*where) for where in self.inputs))[self.gives]
        is_slope = ("vector", 0) not in self.inputs
        return (
            _times(found, vector, self.op.batch_dims).astype(results[0].dtype)
            if is_slope
            else found
        )


def _times(slope: Array, tangent: Array, batch_dims: int) -> Array:
    """Multiplies an elementwise derivative by a parameter's tangent. The batch axes of the two
    line up at the front, and their other axes at the back, as in NumPy."""
    missing = range(batch_dims, batch_dims + slope.ndim - jnp.ndim(tangent))
    spread = jnp.broadcast_to(jnp.expand_dims(tangent, tuple(missing)), slope.shape)
    sharding = jax.typeof(slope).sharding
    # We convert after resharding, because under `vmap` JAX cannot transpose the conversion of a
    # value that has no mesh.
    placed = jax.reshard(spread, sharding) if sharding.mesh.explicit_axes else spread
    return slope * placed.astype(slope.dtype)


@functools.lru_cache(maxsize=512)
def _plan(op: Op, types: tuple[str, ...], place: int, transposed: bool) -> Plan | None:
    try:
        found = _native.plan(op.name, types, op.attributes, place, transposed)
    except _native.Error as error:
        raise TypeError(str(error)) from None
    if found is None:
        return None
    name, attributes, inputs, gives = found
    return Plan(
        replace(op, name=name, attributes=tuple(map(tuple, attributes))),
        list(map(tuple, inputs)),
        gives,
    )


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, op: Op) -> tuple[Any, Any]:
    types = tuple(type_text(jax.typeof(primal)) for primal in primals)
    results = bind(op, *primals)
    outputs: list[Any] = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    for place, tangent in enumerate(tangents):
        if isinstance(tangent, ad.Zero) or jax.typeof(tangent).dtype == jax.dtypes.float0:
            continue
        if plan := _plan(op, types, place, False):
            try:
                share = plan.apply(tangent, primals, results)
            except _native.Error as error:
                raise TypeError(str(error)) from None
            first = next(i for i, it in enumerate(results) if jnp.issubdtype(it.dtype, jnp.inexact))
            outputs[first] = ad.add_tangents(outputs[first], share)
    return results, outputs


def _transpose(cotangents: Sequence[Any], *operands: Any, op: Op) -> list[Any]:
    avals = [x.aval if ad.is_undefined_primal(x) else jax.typeof(x) for x in operands]
    types = tuple(map(type_text, avals))

    def cotangent(place: int) -> Any:
        plan = _plan(op, types, place, True)
        if plan is None or isinstance(cotangents[0], ad.Zero):
            return ad.Zero(avals[place])
        return plan.apply(cotangents[0], operands, [])

    return [cotangent(i) if ad.is_undefined_primal(x) else None for i, x in enumerate(operands)]
