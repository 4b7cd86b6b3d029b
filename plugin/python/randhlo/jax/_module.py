"""Lowers a rule to an MLIR module, and merges that into the module that JAX is building."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

from randhlo import _native
from randhlo._op import Op, Target, type_text

# These are a lowering rule's context and an MLIR value. JAX's types for them are too loose to check.
Context: TypeAlias = Any
Value: TypeAlias = Any


@functools.lru_cache(maxsize=512)
def _module(op: Op, types: tuple[str, ...], target: Target) -> str:
    emit = op.emit if target.startswith("xla-") or op.emit != "native" else "fused"
    return _native.lower(op.name, types, op.attributes, (emit, target, [], []))


def emit_call(context: Context, *operands: Value, op: Op, target: Target) -> list[Value]:
    """Our primitive's lowering rule. JAX runs it once for all the equal calls in a module."""
    host = context.module_context
    if _is_for_one_device(host):
        op = _unsharded(op)
    if target == "xla-cpu" and _writes_bf16_in_place(context, op):
        # For these ops, this target differs only in leaving out the workaround.
        target = "xla-gpu"
    guest = ir.Module.parse(
        _module(op, tuple(map(type_text, context.avals_in)), op.target or target)
    )
    types = _result_types(context)
    symbol = mlir.merge_mlir_modules(host.module, f"randhlo_{op.name}", guest, host.symbol_table)
    return list(func.CallOp(types, ir.FlatSymbolRefAttr.get(symbol), operands).results)


def _is_for_one_device(host: Any) -> bool:
    """An export may yet be called on several."""
    devices = getattr(host.axis_context, "num_devices", None)
    return devices == 1 and not host.lowering_parameters.for_export


def _writes_bf16_in_place(context: Context, op: Op) -> bool:
    """Whether `op` writes a bf16 cache, and the XLA that will run it does so without widening the
    cache. An export may yet run on an older one."""
    floats = {it.dtype for it in context.avals_out if jnp.issubdtype(it.dtype, jnp.floating)}
    return (
        op.name in ("CacheAppend", "CacheAppendBackward", "PagedCacheWrite")
        and floats == {jnp.dtype(jnp.bfloat16)}
        and jax.__version_info__ >= (0, 11, 2)
        and not context.module_context.lowering_parameters.for_export
    )


def _unsharded(op: Op) -> Op:
    """`op` with `sharded=false`, unless the user has set that attribute."""
    attributes = {"sharded": "false"} | dict(op.attributes)
    return replace(op, attributes=tuple(sorted(attributes.items())))


def emit_out_of_line(
    context: Context, rule: Callable[..., Any], *operands: Value, **params: Any
) -> list[Value]:
    """Lowers by `rule` into a new function, and emits a no-inline call of that function."""
    host = context.module_context
    inputs, outputs = [operand.type for operand in operands], _result_types(context)
    name, type_ = f"{context.primitive}_unit", ir.FunctionType.get(inputs, outputs)
    function = func.FuncOp(name, type_, visibility="private", ip=host.ip)  # type: ignore[call-arg]
    symbol = host.symbol_table.insert(function).value
    body = function.body.blocks.append(*inputs)
    with ir.InsertionPoint(body):
        func.ReturnOp(jax.tree.leaves(rule(context, *body.arguments, **params)))
    return forbid_inlining(
        list(func.CallOp(outputs, ir.FlatSymbolRefAttr.get(symbol), operands).results)
    )


def forbid_inlining(results: list[Value]) -> list[Value]:
    """Marks the call that gives `results`, so that XLA does not inline it."""
    for result in jax.tree.leaves(results)[:1]:
        mark = ir.Attribute.parse('{inlineable = "false"}')
        result.owner.attributes["mhlo.frontend_attributes"] = mark
    return results


def _result_types(context: Context) -> list[ir.Type]:
    return [mlir.aval_to_ir_type(context.module_context, aval) for aval in context.avals_out]
