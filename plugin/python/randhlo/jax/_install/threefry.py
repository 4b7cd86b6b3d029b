"""jax.random's own ThreeFry, through the rule ThreeFry2x32.

On CPU, JAX's cipher is a rolled loop over whole arrays. Ours is unrolled, so XLA would copy it into
every op that uses a draw; to prevent that, each draw becomes a function that XLA may not inline.
Those functions return integers or flags, so the float arithmetic around them rounds as before.
"""

import dataclasses
import functools
from typing import Any

from randhlo._op import Op
from randhlo.jax._install import patch
from randhlo.jax._install.patch import Function, Patch
from randhlo.jax._module import Context, Value, as_unit, emit_call, emit_out_of_line


def key_patches() -> list[Patch]:
    """For `split` and `fold_in`."""
    patch.from_mlir("LoweringRuleContext", "platforms", "dim_var_values")
    patch.from_mlir("ModuleContext", "platforms", "ip", "symbol_table")
    return [
        *patch.lowerings(patch.primitive("threefry2x32"), _cipher, "cpu"),
        *patch.lowerings(patch.primitive("random_split"), _draw),
    ]


def draw_patches() -> list[Patch]:
    patch.from_mlir("ModuleContext", "cached_primitive_lowerings", "lowering_cache")
    patch.from_mlir("LoweringParameters", "override_lowering_rules")
    bits_p = patch.primitive("random_bits")
    inline_bits = bits_p, patch.stock_lowering(bits_p)
    return [
        *patch.lowerings(bits_p, _draw),
        *patch.lowerings(patch.primitive("jit"), functools.partial(_jit, inline_bits)),
    ]


def _cipher(stock: Function, context: Context, *words: Value) -> Any:
    if not patch.is_static_on_cpu(context):
        return stock(context, *words)
    return emit_call(context, *words, op=Op("ThreeFry2x32", (), "fused"), target="xla-cpu")


def _draw(stock: Function, context: Context, keys: Value, **params: Any) -> Any:
    if not patch.is_static_on_cpu(context) or not patch.is_default(context.avals_in[0]):
        return stock(context, keys, **params)
    return emit_out_of_line(context, stock, keys, **params)


def _jit(
    inline_bits: Any, stock: Function, context: Context, *operands: Value, **params: Any
) -> Any:
    """Keeps `bernoulli`, which is all that dropout draws, in one piece. Its loop then stores only
    bytes, so LLVM takes 32 elements at a time instead of 8, which hides the cipher's latency."""
    if not patch.is_jit_of("_bernoulli", **params) or not patch.is_static_on_cpu(context):
        return stock(context, *operands, **params)
    inner = context.replace(module_context=_with_rule(context.module_context, inline_bits))
    return as_unit(stock(inner, *operands, **params))


def _with_rule(outer: Any, override: tuple[Any, Function]) -> Any:
    parameters = outer.lowering_parameters
    overrides = (*(parameters.override_lowering_rules or ()), override)
    # What is lowered in there differs from the same thing outside, so it has caches of its own.
    functions, equations = outer.cached_primitive_lowerings.setdefault(__name__, ({}, {}))
    return outer.replace(
        lowering_parameters=dataclasses.replace(parameters, override_lowering_rules=overrides),
        cached_primitive_lowerings=functions,
        lowering_cache=equations,
    )
