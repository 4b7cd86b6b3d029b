"""Compiles StableHLO for XLA's CPU backend."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.extend
from jax._src.interpreters.mlir import refine_polymorphic_shapes
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir

from randhlo._bridge.errors import unsupported

_REJECTIONS = (ValueError, ir.MLIRError, jax.errors.JaxRuntimeError)


def loaded(text: str) -> Any:
    """The executable for a module of static sizes."""
    client = jax.extend.backend.get_backend("cpu")
    # We take JAX's options, because under XLA's own defaults a maximum may lose a NaN.
    options = jax.extend.backend.get_compile_options(1, 1)
    try:
        return client.compile_and_load(text, client.local_devices()[:1], options)
    except _REJECTIONS as error:
        raise unsupported(f"XLA cannot compile the module: {_summary(error)}") from error


def refined(text: str, shapes: Sequence[Sequence[int]]) -> str:
    """The module for arguments of these shapes. XLA compiles only static sizes."""
    if "?x" not in text:
        return text
    try:
        with mlir.make_ir_context(), ir.Location.unknown():
            module = ir.Module.parse(text)
            _wrap_main(module, shapes)
            return str(refine_polymorphic_shapes(module))
    except _REJECTIONS as error:
        raise unsupported(f"XLA cannot refine the module's sizes: {_summary(error)}") from error


def _wrap_main(module: Any, shapes: Sequence[Sequence[int]]) -> None:
    """Adds a new `@main`, which calls the old one with arguments of these shapes."""
    inner: Any = ir.SymbolTable(module.operation)["main"]
    ir.SymbolTable.set_symbol_name(inner, "dynamic_main")
    inner.attributes["sym_visibility"] = ir.StringAttr.get("private")
    declared = inner.type.inputs
    pairs = zip(shapes, declared, strict=True)
    types = [ir.RankedTensorType.get(list(shape), ty.element_type) for shape, ty in pairs]
    main = func.FuncOp("main", (types, inner.type.results), ip=ir.InsertionPoint(module.body))
    with ir.InsertionPoint(main.add_entry_block()):
        operands = list(map(stablehlo.convert, declared, main.arguments))
        func.ReturnOp(func.CallOp(inner.type.results, "dynamic_main", operands).results)


def _summary(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
