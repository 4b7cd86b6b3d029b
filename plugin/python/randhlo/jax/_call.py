"""Any rule, by name."""

import functools
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from randhlo._op import Emit, Op
from randhlo.jax._module import emit_call, module

rule_p = Primitive("randhlo")
rule_p.multiple_results = True
rule_p.def_abstract_eval(
    lambda *avals, op: [jax.core.ShapedArray(r.shape, r.dtype) for r in module(op, avals).results]
)
mlir.register_lowering(rule_p, emit_call)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _apply(op: Op, *operands: Any) -> Any:
    return rule_p.bind(*operands, op=op)


def call(op: str, /, *operands: Any, emit: Emit = "fused", **attrs: object) -> Any:
    """Runs a rule. Returns its results as a tuple, or the result if it has only one."""
    results = _apply(Op.of(op, attrs, emit), *operands)
    return results[0] if len(results) == 1 else tuple(results)
