"""Faster lowering rules for `jax.random` on the CPU. They change no random bit.

On the CPU, JAX lowers ThreeFry to a loop over its rounds, each of which passes over whole arrays.
Our rule ThreeFry2x32 is unrolled, which is faster, but XLA would copy it into every op that uses
the draw. So we put each draw in a function that XLA may not inline. Those functions return integers
or flags, so the float arithmetic around them rounds as before.
"""

import dataclasses
import functools
from typing import Any

from randhlo._op import Op
from randhlo.jax._install import mode, patch
from randhlo.jax._install.patch import Function, Patch
from randhlo.jax._module import Context, Value, emit_call, emit_out_of_line, forbid_inlining


def patches() -> list[Patch]:
    patch.from_mlir("LoweringRuleContext", "platforms", "dim_var_values")
    patch.from_mlir("ModuleContext", "platforms", "ip", "symbol_table")
    patch.from_mlir("ModuleContext", "cached_primitive_lowerings", "lowering_cache")
    patch.from_mlir("LoweringParameters", "override_lowering_rules")
    bits_p = patch.primitive("random_bits")
    return [
        *patch.lowerings(patch.primitive("threefry2x32"), _cipher, "cpu"),
        *patch.lowerings(patch.primitive("random_split"), _draw),
        *patch.lowerings(bits_p, _draw),
        *patch.lowerings(
            patch.primitive("jit"), functools.partial(_jit, (bits_p, patch.stock_lowering(bits_p)))
        ),
    ]


def _applies(context: Context) -> bool:
    """`jax.export` allows other platforms and symbolic sizes, where JAX's own rules remain."""
    platforms = context.platforms or context.module_context.platforms
    return mode.current() is not None and list(platforms) == ["cpu"] and not context.dim_var_values


def _cipher(stock: Function, context: Context, *words: Value) -> Any:
    if not _applies(context):
        return stock(context, *words)
    return emit_call(context, *words, op=Op("ThreeFry2x32", (), "fused"), target="xla-cpu")


def _draw(stock: Function, context: Context, keys: Value, **params: Any) -> Any:
    if not _applies(context) or not patch.is_default(context.avals_in[0]):
        return stock(context, keys, **params)
    return emit_out_of_line(context, stock, keys, **params)


def _jit(
    inline_bits: Any, stock: Function, context: Context, *operands: Value, **params: Any
) -> Any:
    """Two of JAX's samplers are faster as a whole function that XLA may not inline."""
    sampler = patch.sampler_name(**params) if _applies(context) else None
    match sampler, mode.current():
        case "_bernoulli", "same_values":
            # Dropout draws only this. With the cipher inlined into it, its loop stores only bytes,
            # so LLVM takes 32 elements at a time instead of 8, which hides the cipher's latency.
            inner = context.replace(module_context=_with_rule(context.module_context, inline_bits))
            return forbid_inlining(stock(inner, *operands, **params))
        case "_gumbel", "other_values":
            # Gumbel noise usually feeds an `argmax`, and XLA does not vectorise the two if fused.
            return forbid_inlining(stock(context, *operands, **params))
    return stock(context, *operands, **params)


def _with_rule(outer: Any, override: tuple[Any, Function]) -> Any:
    """A copy of the module's context in which one primitive has another lowering rule."""
    parameters = outer.lowering_parameters
    overrides = (*(parameters.override_lowering_rules or ()), override)
    # An equation lowers differently in the copy, so the copy needs caches of its own.
    functions, equations = outer.cached_primitive_lowerings.setdefault(__name__, ({}, {}))
    return outer.replace(
        lowering_parameters=dataclasses.replace(parameters, override_lowering_rules=overrides),
        cached_primitive_lowerings=functions,
        lowering_cache=equations,
    )
