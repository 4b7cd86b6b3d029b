"""Forward and reverse mode for the primitive, from the tables in `_derivatives`."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.interpreters import ad

from randhlo._op import Op
from randhlo.jax._derivatives import COTANGENTS, TANGENTS, Point
from randhlo.jax._module import module
from randhlo.jax._primitive import bind, rule_p


def register() -> None:
    ad.primitive_jvps[rule_p] = _jvp
    ad.primitive_transposes[rule_p] = _transpose


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, op: Op) -> tuple[Any, Any]:
    lowered = module(op, [jax.typeof(primal) for primal in primals])
    results = bind(op, *primals)
    operands = dict(zip(lowered.operand_names, primals, strict=True))
    point = Point(op, operands, dict(zip(lowered.result_names, results, strict=True)))
    outputs: list[Any] = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    if "key" not in operands and all(zero.aval.dtype == jax.dtypes.float0 for zero in outputs):
        return results, outputs  # Like argmax.
    for name, tangent in zip(operands, tangents, strict=True):
        if isinstance(tangent, ad.Zero) or jax.typeof(tangent).dtype == jax.dtypes.float0:
            continue
        if (point.rule, name) not in TANGENTS:
            raise TypeError(
                f"{op.name} has no gradient with respect to `{name}`; "
                "pass that operand through jax.lax.stop_gradient"
            )
        outputs[0] = ad.add_tangents(outputs[0], TANGENTS[point.rule, name](point, tangent))
    return results, outputs


def _transpose(cotangents: Sequence[Any], *operands: Any, op: Op) -> list[Any]:
    avals = [x.aval if ad.is_undefined_primal(x) else jax.typeof(x) for x in operands]
    named = dict(zip(module(op, avals).operand_names, operands, strict=True))
    point = Point(op, named, {})

    def cotangent(name: str, operand: Any) -> Any:
        if not ad.is_undefined_primal(operand):
            return None
        if (point.rule, name) not in COTANGENTS:
            raise TypeError(f"{op.name} cannot be transposed with respect to `{name}`")
        if isinstance(cotangents[0], ad.Zero):
            return ad.Zero(operand.aval)
        return COTANGENTS[point.rule, name](point, cotangents[0])

    return [cotangent(name, operand) for name, operand in named.items()]
