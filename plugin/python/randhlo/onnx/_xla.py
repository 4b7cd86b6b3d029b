"""Runs a module on XLA's CPU backend."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.extend
import numpy as np
from jax._src.interpreters.mlir import refine_polymorphic_shapes
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir
from numpy.typing import NDArray

from randhlo._bridge.errors import unsupported

Array: TypeAlias = NDArray[Any]


def compiled(text: str, examples: Sequence[Array]) -> Callable[..., list[Array]]:
    """`@main` as a function, for arguments of the same shapes as the examples."""
    client = jax.extend.backend.get_backend("cpu")
    device = client.local_devices()[0]
    # We take JAX's options, because under XLA's own defaults a maximum may lose a NaN.
    options = jax.extend.backend.get_compile_options(1, 1)
    try:
        executable = client.compile_and_load(_refined(text, examples), [device], options)
    except (ValueError, ir.MLIRError, jax.errors.JaxRuntimeError) as error:
        summary = " ".join(str(error).split())[:300]
        raise unsupported(f"XLA cannot compile the module: {summary}") from None

    def run(*arguments: Array) -> list[Array]:
        with jax.enable_x64():
            results = executable.execute([jax.device_put(it, device) for it in arguments])
            return [np.asarray(it) for it in results]

    return run


def _refined(text: str, examples: Sequence[Array]) -> str:
    """XLA compiles only static sizes, so a new `@main` calls the old one with those."""
    if "?x" not in text:
        return text
    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        inner: Any = ir.SymbolTable(module.operation)["main"]
        ir.SymbolTable.set_symbol_name(inner, "dynamic_main")
        ir.SymbolTable.set_visibility(inner, "private")
        types = [
            ir.RankedTensorType.get(array.shape, ty.element_type)
            for array, ty in zip(examples, inner.type.inputs, strict=True)
        ]
        main = func.FuncOp("main", (types, inner.type.results), ip=ir.InsertionPoint(module.body))
        with ir.InsertionPoint(main.add_entry_block()):
            operands = list(map(stablehlo.convert, inner.type.inputs, main.arguments))
            func.ReturnOp(func.CallOp(inner.type.results, "dynamic_main", operands).results)
        return str(refine_polymorphic_shapes(module))
