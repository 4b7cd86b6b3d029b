"""jax.random's own ThreeFry, through the rule ThreeFry2x32.

On CPU, JAX's cipher is a rolled loop over whole arrays. Ours is unrolled, so XLA would copy it into
every op that uses a draw; to prevent that, each draw becomes a function that XLA may not inline.
Those functions return integers or flags, so the float arithmetic around them rounds as before.
"""

import dataclasses
import functools
from typing import Any

import jax
from jax.extend.core.primitives import jit_p, random_bits_p, random_split_p, threefry2x32_p
from jax.interpreters import mlir

from randhlo._op import Op
from randhlo.jax._module import Context, Value, emit_call, emit_out_of_line, forbid_inlining

# What `install` replaced: for each primitive, the table that holds its rule, and JAX's own entry.
_replaced: dict[Any, tuple[dict[Any, Any], Any]] = {}


def install() -> None:
    """Makes `jax.random`, and so Flax, faster on CPU. Every value stays the same.

    Functions that were compiled before are compiled again on their next call.
    """
    if _replaced:
        return
    # JAX has no public way to read a rule back.
    common, cpu = mlir._lowerings, mlir._platform_specific_lowerings["cpu"]
    replacements: list[tuple[dict[Any, Any], Any, Any]] = [
        (cpu, threefry2x32_p, _cipher),
        (common, random_bits_p, _draw),
        (common, random_split_p, _draw),
        (common, jit_p, _jit),
    ]
    for table, primitive, rule in replacements:
        stock = table[primitive]
        _replaced[primitive] = table, stock
        table[primitive] = dataclasses.replace(stock, rule=functools.partial(rule, stock.rule))
    jax.clear_caches()


def uninstall() -> None:
    """Undoes `install`."""
    if not _replaced:
        return
    for primitive, (table, stock) in _replaced.items():
        table[primitive] = stock
    _replaced.clear()
    jax.clear_caches()


def _applies(context: Context) -> bool:
    """`jax.export` allows other platforms and symbolic sizes. Such a module stays as it was."""
    platforms = context.platforms or context.module_context.platforms
    return list(platforms) == ["cpu"] and not context.dim_var_values


def _cipher(stock: Any, context: Context, *words: Value) -> Any:
    if not _applies(context):
        return stock(context, *words)
    return emit_call(context, *words, op=Op("ThreeFry2x32", (), "fused"), target="xla-cpu")


def _draw(stock: Any, context: Context, keys: Value, **params: Any) -> Any:
    if not _applies(context) or str(context.avals_in[0].dtype) != "key<fry>":
        return stock(context, keys, **params)
    return emit_out_of_line(context, stock, keys, **params)


def _jit(stock: Any, context: Context, *operands: Value, **params: Any) -> Any:
    """Keeps `bernoulli`, which is all that dropout draws, in one piece. Its loop then stores only
    bytes, so LLVM takes 32 elements at a time instead of 8, which hides the cipher's latency."""
    if not _is_bernoulli(**params) or not _applies(context):
        return stock(context, *operands, **params)
    inner = context.replace(module_context=_with_inline_bits(context.module_context))
    results = stock(inner, *operands, **params)
    for result in jax.tree.leaves(results)[:1]:
        forbid_inlining(result.owner)
    return results


def _is_bernoulli(name: str, jaxpr: Any, **_: Any) -> bool:
    """A user's function may have this name too, and its floats would round differently."""
    source = jax.random.bernoulli.__code__.co_filename
    return name == "_bernoulli" and bool(jaxpr.jaxpr.debug_info.func_filename == source)


def _with_inline_bits(outer: Any) -> Any:
    parameters = outer.lowering_parameters
    _, stock = _replaced[random_bits_p]
    overrides = (*(parameters.override_lowering_rules or ()), (random_bits_p, stock.rule))
    # What is lowered in there differs from the same thing outside, so it has caches of its own.
    functions, equations = outer.cached_primitive_lowerings.setdefault(__name__, ({}, {}))
    return outer.replace(
        lowering_parameters=dataclasses.replace(parameters, override_lowering_rules=overrides),
        cached_primitive_lowerings=functions,
        lowering_cache=equations,
    )
