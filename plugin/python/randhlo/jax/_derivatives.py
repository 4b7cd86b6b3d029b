"""Which rules differentiate, and how.

A tangent comes from a rule that is linear in it, and another rule transposes that one. So the two
tables at the end give forward mode, reverse mode and higher orders.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from randhlo._op import Op
from randhlo.jax._primitive import Redrawn, bind

# The value at which SELU saturates, as in the rule AlphaDropout.
_SATURATION = -1.7580993408473766


@dataclass(frozen=True)
class Point:
    """An op with its operands and results, by name and in order."""

    op: Op
    operands: dict[str, Any]
    results: dict[str, Any]

    @property
    def rule(self) -> str:
        return f"{self.op.name}Redrawn" if isinstance(self.op, Redrawn) else self.op.name

    @property
    def value(self) -> Any:
        """The first result. No other has a tangent."""
        return next(iter(self.results.values()))

    def pick(self, *names: str) -> list[Any]:
        """Those of these operands that the call has."""
        return [self.operands[name] for name in names if name in self.operands]


# Takes an operand's tangent to its share in the first result's, or a cotangent the other way.
Linear = Callable[[Point, Array], Array]


def _same_rule(operand: str, *addends: str) -> Linear:
    """For a rule that is linear in `operand` once the operands `addends` are zero."""

    def apply(point: Point, tangent: Array) -> Array:
        zeros = {name: jnp.zeros_like(point.operands[name]) for name in addends}
        return bind(point.op, *(point.operands | zeros | {operand: tangent}).values())[0]

    return apply


def _masked(point: Point, dx: Array) -> Array:
    """The attribute `mask` decides what this closes over, and so what the backward pass keeps."""
    op, rate = point.op, point.pick("drop_prob")
    if "mask" in point.results:
        return bind(op.named(f"{op.name}Backward"), dx, point.results["mask"], *rate)[0]
    again = op if op.name == "Dropout" else Redrawn(op.name, op.attributes, op.emit, op.target)
    return bind(again, dx, *rate, point.operands["key"])[0]


def _sloped(point: Point, dx: Array) -> Array:
    return bind(
        Op("RReluBackward", (), point.op.emit, point.op.target), dx, point.results["slope"]
    )[0]


def _permuted(point: Point, x: Array) -> Array:
    indices = (point.operands | point.results)["indices"]
    before = (slice(None),) * (point.op.integer("axis", 0) % x.ndim)
    return x.at[*before, indices].get(unique_indices=True, out_sharding=_layout(x))


def _through_append(result: int) -> Linear:
    def apply(point: Point, dcache: Array) -> Array:
        x = point.operands["x"]
        length = getattr(x, "aval", x).shape[point.op.integer("axis", 1)]
        backward = point.op.named("CacheAppendBackward").changed(length=length)
        return bind(backward, dcache, point.operands["size"])[result]

    return apply


def _through_embedding(result: int) -> Linear:
    def apply(point: Point, dout: Array) -> Array:
        features = point.pick("table_keys", "keys", "values")
        return bind(point.op.named("SparseEmbedBackward"), dout, *features)[result]

    return apply


def _parameter(name: str, derivative: Callable[[Point, Array, Array], Any]) -> Linear:
    """For a parameter that acts on each element. `derivative` gets the result and the parameter,
    in one shape and in f32 or f64."""

    def apply(point: Point, tangent: Array) -> Array:
        def spread(array: Array) -> Array:
            array = jnp.broadcast_to(jnp.asarray(array, _real(point.value)), point.value.shape)
            layout = _layout(point.value)
            return array if layout is None else jax.reshard(array, layout)

        slope = derivative(point, spread(point.value), spread(point.operands[name]))
        share: Array = (spread(tangent) * slope).astype(point.value.dtype)
        return share

    return apply


def _layout(array: Array) -> Any:
    """The `out_sharding` for a result like `array`."""
    sharding = jax.typeof(array).sharding
    return sharding if sharding.mesh.explicit_axes else None


def _real(array: Array) -> Any:
    return jnp.float64 if array.dtype == jnp.float64 else jnp.float32


def _standard(point: Point) -> Array:
    """What the key gives with the default parameters."""
    op = point.op.changed(shape=point.value.shape, dtype=_real(point.value))
    return bind(op, point.operands["key"])[0]


def _rate(derivative: Callable[[Array, Array], Array]) -> Linear:
    """With the mask held fixed. The result does not move with p where that is 1, is rounded to a
    grid or is not used."""

    def where_smooth(point: Point, y: Array, p: Array) -> Array:
        is_training = point.op.get("training") not in ("False", "false", "0")
        is_smooth = (p != 1) & (is_training and point.op.integer("random_bits", 32) == 32)
        return jnp.where(is_smooth, derivative(y, jnp.where(is_smooth, p, 0)), 0)

    return _parameter("drop_prob", where_smooth)


def _rescaled(y: Array, p: Array) -> Array:
    """y is proportional to 1 / (1 - p)."""
    return y / (1 - p)


def _alpha_rescaled(y: Array, p: Array) -> Array:
    """y is proportional to a = 1 / sqrt((1 - p)(1 + p·s²))."""
    return y * (1 / (1 - p) - 1 / (p + _SATURATION**-2)) / 2


def _alpha_shifted(y: Array, p: Array) -> Array:
    """y = a·(z - p·s)."""
    return _alpha_rescaled(y, p) - _SATURATION * jax.lax.rsqrt((1 - p) * (1 + p * _SATURATION**2))


_SELF_ADJOINT = {
    (rule, operand): _same_rule(operand)
    for rule, operand in [
        ("Dropout", "x"),
        ("DropoutBackward", "dy"),
        ("AlphaDropoutBackward", "dy"),
        ("AlphaDropoutRedrawn", "x"),
        ("RReluBackward", "dy"),
        ("CacheRead", "cache"),
    ]
}

TANGENTS: dict[tuple[str, str], Linear] = _SELF_ADJOINT | {
    ("Dropout", "x"): _masked,
    ("Dropout", "drop_prob"): _rate(_rescaled),
    ("DropoutBackward", "drop_prob"): _rate(_rescaled),
    ("AlphaDropout", "x"): _masked,
    ("AlphaDropout", "drop_prob"): _rate(_alpha_shifted),
    ("AlphaDropoutBackward", "drop_prob"): _rate(_alpha_rescaled),
    ("AlphaDropoutRedrawn", "drop_prob"): _rate(_alpha_rescaled),
    ("RRelu", "x"): _sloped,
    ("Uniform", "low"): _parameter("low", lambda point, y, low: 1 - _standard(point)),
    ("Uniform", "high"): _parameter("high", lambda point, y, high: _standard(point)),
    ("Normal", "mean"): _parameter("mean", lambda point, y, mean: 1),
    ("Normal", "std"): _parameter("std", lambda point, y, std: _standard(point)),
    ("Exponential", "rate"): _parameter("rate", lambda point, y, rate: -y / rate),
    ("Shuffle", "x"): _permuted,
    ("ShuffleBackward", "dy"): _same_rule("dy"),
    ("CacheAppend", "cache"): _same_rule("cache", "x"),
    ("CacheAppend", "x"): _same_rule("x", "cache"),
    ("SparseEmbed", "table"): _same_rule("table", "default"),
    ("SparseEmbed", "default"): _same_rule("default", "table"),
}

COTANGENTS: dict[tuple[str, str], Linear] = _SELF_ADJOINT | {
    ("ShuffleBackward", "dy"): _permuted,
    ("CacheAppend", "cache"): _through_append(0),
    ("CacheAppend", "x"): _through_append(1),
    ("SparseEmbed", "table"): _through_embedding(0),
    ("SparseEmbed", "default"): _through_embedding(1),
}
