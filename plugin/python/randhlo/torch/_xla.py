"""Runs StableHLO on XLA's CPU backend, with PyTorch's tensors."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.extend
import torch
from jax._src.interpreters.mlir import refine_polymorphic_shapes
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir
from torch import Tensor
from torch.utils import dlpack

import randhlo
from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.calls import APPLY, Call, dtype_name, library


class Executable:
    """A module of static sizes, compiled."""

    def __init__(self, text: str) -> None:
        client = jax.extend.backend.get_backend("cpu")
        # We take JAX's options, because under XLA's own defaults a maximum may lose a NaN.
        options = jax.extend.backend.get_compile_options(1, 1)
        try:
            self._loaded = client.compile_and_load(text, client.local_devices()[:1], options)
        except jax.errors.JaxRuntimeError as error:
            raise unsupported(f"XLA cannot compile the module: {_summary(error)}") from error

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        with jax.enable_x64():
            arrays = [jax.dlpack.from_dlpack(_plain(tensor)) for tensor in tensors]
            # PyTorch may write to an input as soon as we return, so we wait for XLA.
            results = jax.block_until_ready(self._loaded.execute(arrays))
            return [dlpack.from_dlpack(result) for result in results]


def _plain(tensor: Tensor) -> Tensor:
    """DLPack has no flags for a lazy negation or conjugate, and XLA takes no gaps."""
    return tensor.detach().resolve_neg().resolve_conj().contiguous()


def _summary(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


def refined(text: str, shapes: Sequence[Sequence[int]]) -> str:
    """The module for arguments of these shapes. XLA compiles static sizes only."""
    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        inner: Any = ir.SymbolTable(module.operation)["main"]
        declared = inner.type.inputs
        if all(ty.has_static_shape for ty in declared):
            return text
        ir.SymbolTable.set_symbol_name(inner, "dynamic_main")
        inner.attributes["sym_visibility"] = ir.StringAttr.get("private")
        pairs = zip(shapes, declared, strict=True)
        types = [ir.RankedTensorType.get(list(shape), ty.element_type) for shape, ty in pairs]
        main = func.FuncOp("main", (types, inner.type.results), ip=ir.InsertionPoint(module.body))
        with ir.InsertionPoint(main.add_entry_block()):
            operands = list(map(stablehlo.convert, declared, main.arguments))
            func.ReturnOp(func.CallOp(inner.type.results, "dynamic_main", operands).results)
        try:
            return str(refine_polymorphic_shapes(module))
        except (ValueError, jax.errors.JaxRuntimeError) as error:
            raise unsupported(f"XLA cannot refine the module's sizes: {_summary(error)}") from error


def _apply_now(text: str, operands: list[Tensor], sizes: list[int]) -> list[Tensor]:
    """APPLY on real tensors, for `replay` and for the parts of a graph that run eagerly."""
    types = tuple(f"{dtype_name(it.dtype)}[{','.join(map(str, it.shape))}]" for it in operands)
    return _compiled_rule(text, types, tuple(sizes))(operands)


@functools.lru_cache(maxsize=256)
def _compiled_rule(text: str, types: tuple[str, ...], sizes: tuple[int, ...]) -> Executable:
    call = Call.parse(text)
    shape, _ = call.result_types(sizes)[0]
    sized: dict[str, Any] = {name: shape if name == "shape" else shape[-1] for name in call.sized}
    return Executable(randhlo.lower(call.op, *types, **call.attributes, **sized))


torch.library.impl(APPLY.name(), "cpu", _apply_now, lib=library)
