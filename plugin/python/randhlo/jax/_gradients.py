"""Which rules differentiate, and how.

A tangent is computed by a rule that is linear in it, and such a rule is transposed by another. So
forward mode, reverse mode and higher orders all come from the two tables at the end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array
from jax.interpreters import ad

from randhlo._op import Op
from randhlo.jax._module import module
from randhlo.jax._primitive import bind, rule_p


@dataclass(frozen=True)
class Point:
    """An op with its operands and results, by name and in order."""

    op: Op
    operands: dict[str, Any]
    results: dict[str, Any]

    def pick(self, *names: str) -> list[Any]:
        """Those of these operands that the call has."""
        return [self.operands[name] for name in names if name in self.operands]


# From the tangent of an operand to its share in the tangent of the first result.
Tangent = Callable[[Point, Array], Array]
# From the cotangent of the first result to that of an operand.
Cotangent = Callable[[Point, Array], Array]


def register() -> None:
    ad.primitive_jvps[rule_p] = _jvp
    ad.primitive_transposes[rule_p] = _transpose


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, op: Op) -> tuple[Any, Any]:
    lowered = module(op, [jax.typeof(primal) for primal in primals])
    results = bind(op, *primals)
    operands = dict(zip(lowered.operand_names, primals, strict=True))
    point = Point(op, operands, dict(zip(lowered.result_names, results, strict=True)))
    outputs: list[Any] = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    for name, tangent in zip(operands, tangents, strict=True):
        if isinstance(tangent, ad.Zero) or tangent.dtype == jax.dtypes.float0:
            continue
        if (op.name, name) not in _TANGENTS:
            raise TypeError(
                f"{op.name} has no gradient with respect to `{name}`; "
                "pass it through jax.lax.stop_gradient"
            )
        outputs[0] = ad.add_tangents(outputs[0], _TANGENTS[op.name, name](point, tangent))
    return results, outputs


def _transpose(cotangents: Sequence[Any], *operands: Any, op: Op) -> list[Any]:
    avals = [x.aval if ad.is_undefined_primal(x) else jax.typeof(x) for x in operands]
    named = dict(zip(module(op, avals).operand_names, operands, strict=True))

    def cotangent(name: str, operand: Any) -> Any:
        if not ad.is_undefined_primal(operand):
            return None
        if (op.name, name) not in _COTANGENTS:
            raise TypeError(f"{op.name} is not linear in `{name}`, so it cannot be transposed")
        if isinstance(cotangents[0], ad.Zero):
            return ad.Zero(operand.aval)
        return _COTANGENTS[op.name, name](Point(op, named, {}), cotangents[0])

    return [cotangent(name, operand) for name, operand in named.items()]


def _same_rule(point: Point, first: Array) -> Array:
    """For a rule that is linear in its first operand."""
    return bind(point.op, first, *list(point.operands.values())[1:])[0]


def _masked(point: Point, dx: Array) -> Array:
    if "mask" not in point.results:
        return _same_rule(point, dx)
    backward = point.op.named(f"{point.op.name}Backward")
    return bind(backward, dx, point.results["mask"], *point.pick("drop_prob"))[0]


_SELF_ADJOINT = {
    ("DropoutBackward", "dy"): _same_rule,
}
_TANGENTS: dict[tuple[str, str], Tangent] = {**_SELF_ADJOINT, ("Dropout", "x"): _masked}
_COTANGENTS: dict[tuple[str, str], Cotangent] = {**_SELF_ADJOINT, ("Dropout", "x"): _same_rule}
