"""Repairs that apply to every op. torch-mlir promotes types by rules of its own, computes 16-bit
floats in 16 bits, and often fails on an empty tensor. So each op reaches it with operands of the
one type that ATen computes in."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from randhlo._bridge.fx.calls import named_arguments
from randhlo._bridge.repairs import folding

aten = torch.ops.aten

HALVES = (torch.float16, torch.bfloat16)
_NUMBERS = (bool, int, float, complex, torch.SymInt, torch.SymFloat)

_FILL_VALUES = ("fill", "fill_value", "s", "value")
# These overloads take a number for one of two operands, and torch-mlir lacks them.
_WITH_A_NUMBER = ("Scalar_Tensor", "Tensor_Scalar", "Scalar_Self", "Scalar_Other")

# An op and its arguments by name.
_Call: TypeAlias = tuple[Any, dict[str, Any]]


def _names(text: str) -> set[Any]:
    return {getattr(aten, name) for name in text.split()}


# These round nothing, or are products, for which backends accumulate in f32 by themselves.
_RIGHT_IN_16_BITS = _names(
    """_to_copy clone copy lift_fresh_copy cat stack where masked_fill fill constant_pad_nd flip
    repeat embedding gather index index_select _unsafe_index scatter select_scatter slice_scatter
    select_backward slice_backward _unsafe_view full_like zeros_like ones_like empty_like new_full
    new_zeros new_ones new_empty new_empty_strided fmod remainder mm bmm convolution
    convolution_backward"""
)


def is_pointwise(op: Any) -> bool:
    return torch.Tag.pointwise in op.tags or op.overloadpacket is aten.floor_divide


def operand_type(op: Any, arguments: dict[str, Any], result: Tensor) -> torch.dtype:
    """The type that ATen promotes the operands of a pointwise op to."""
    operands = [it for it in _operands(arguments).values() if isinstance(it, (Tensor, *_NUMBERS))]
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH
    promoted = elementwise_dtypes(*operands, type_promotion_kind=kind)[1]
    return promoted if result.dtype == torch.bool or promoted.is_complex else result.dtype


def _operands(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in arguments.items()
        if (isinstance(value, Tensor) and name not in ("condition", "mask"))
        or name in ("self", "other")
    }


def _promote(op: Any, arguments: dict[str, Any], like: list[Tensor]) -> _Call:
    if not is_pointwise(op) or not _operands(arguments):
        return op, arguments
    dtype = operand_type(op, arguments, like[0])
    # Widening here, and not afterwards, spares a Python number the rounding to 16 bits.
    dtype = torch.float32 if dtype in HALVES and _computes_in_f32(op, like) else dtype
    operands = {name: _as_type(it, dtype) for name, it in _operands(arguments).items()}
    if "other" in operands and op._overloadname in _WITH_A_NUMBER:
        return op.overloadpacket.Tensor, arguments | operands
    if not isinstance(op._schema.arguments[0].type, torch.TensorType):
        operands.pop("self", None)
    if "other" in operands and op._overloadname.startswith("Scalar"):
        on_tensors = getattr(op.overloadpacket, op._overloadname.replace("Scalar", "Tensor"), None)
        if on_tensors is None:
            del operands["other"]
        op = on_tensors or op
    return op, arguments | operands


def _as_type(value: Any, dtype: torch.dtype) -> Tensor:
    if isinstance(value, Tensor):
        return value.to(dtype)
    if isinstance(value, int) and not (dtype.is_floating_point or dtype.is_complex):
        # ATen wraps a number that the type cannot hold.
        return torch.scalar_tensor(int(value), dtype=torch.int64).to(dtype)
    if dtype.is_complex:
        parts = (value.real, value.imag) if isinstance(value, complex) else (value, 0.0)
        return torch.complex(*(_as_type(it, dtype.to_real()) for it in parts))
    if dtype in HALVES or (dtype == torch.float32 and isinstance(value, float)):
        # A number past the type's range becomes infinite, where `scalar_tensor` would raise.
        return torch.scalar_tensor(value, dtype=torch.float64).to(dtype)
    return torch.scalar_tensor(value, dtype=dtype)


def _computes_in_f32(op: Any, like: list[Tensor]) -> bool:
    rounds = not op.is_view and op.overloadpacket not in _RIGHT_IN_16_BITS
    return rounds and any(it.is_floating_point() for it in like)


def _widen(op: Any, arguments: dict[str, Any], like: list[Tensor]) -> _Call:
    if not _computes_in_f32(op, like):
        return op, arguments
    wide = pytree.tree_map_only(
        Tensor, lambda it: it.float() if it.dtype in HALVES else it, arguments
    )
    return op, wide | ({"half_to_float": False} if "half_to_float" in wide else {})


def _widen_bytes(op: Any, arguments: dict[str, Any], like: list[Tensor]) -> _Call:
    """torch-mlir takes a uint8 or a bool for a signed number, and cannot make a uint8 constant."""
    name = op.overloadpacket.__name__
    if op.is_view or name in ("_to_copy", "clone", "_unsafe_view", "lift_fresh_copy"):
        return op, arguments
    is_logic = name.startswith(("logical", "bitwise")) or name in ("any", "all")
    keeps_bool = is_logic or op.overloadpacket in _RIGHT_IN_16_BITS
    narrow = (torch.uint8,) if keeps_bool else (torch.uint8, torch.bool)

    def widened(tensor: Tensor) -> Tensor:
        return tensor.int() if tensor.dtype in narrow else tensor

    wide = {
        name: pytree.tree_map_only(Tensor, widened, value)
        for name, value in arguments.items()
        if name not in ("condition", "mask", "indices")
    }
    if like[0].dtype == torch.bool:
        fills = (it for it in _FILL_VALUES if isinstance(arguments.get(it), int | float))
        wide |= {it: bool(arguments[it]) for it in fills}
    if like[0].dtype == torch.uint8 and "dtype" in arguments:
        wide["dtype"] = torch.int32
    return op, arguments | wide


def _reshape(op: Any, arguments: dict[str, Any], like: list[Tensor]) -> _Call:
    """A decomposition may leave other strides than the op did, and those may not allow a view."""
    if op in (aten.view.default, aten._unsafe_view.default):
        return aten.reshape.default, {"self": arguments["self"], "shape": arguments["size"]}
    return op, arguments


def _give_scalar_an_axis(op: Any, arguments: dict[str, Any], like: list[Tensor]) -> _Call:
    """ATen lets a scalar have the axis 0. torch-mlir ends the process on some such calls."""
    x = arguments.get("self", arguments.get("output"))
    if op.is_view or "dim" not in arguments or not isinstance(x, Tensor) or x.ndim:
        return op, arguments
    return op, pytree.tree_map_only(Tensor, torch.atleast_1d, arguments)


STEPS: list[Callable[[Any, dict[str, Any], list[Tensor]], _Call]] = [
    _promote,
    _widen,
    _widen_bytes,
    _reshape,
    _give_scalar_an_axis,
]


def _is_empty(tensor: Tensor) -> bool:
    return any(statically_known_true(size == 0) for size in tensor.shape)


def repaired_call(op: Any, args: Any, kwargs: Any, like: Any) -> Any:
    """`op(*args, **kwargs)`. `like` is what ATen gives for that call on fake tensors."""
    tensors = [it for it in pytree.tree_leaves(like) if isinstance(it, Tensor)]
    if all(map(_is_empty, tensors)):
        return pytree.tree_map_only(Tensor, lambda it: torch.zeros(it.shape).to(it.dtype), like)
    arguments = named_arguments(op, args, kwargs)
    # The steps convert the operands, and make tensors of numbers. We hide both the old and the new.
    folding.mark(arguments)
    for step in STEPS:
        op, arguments = step(op, arguments, tensors)
    folding.mark(arguments)
    results = op(*_positional(op, arguments), **_keywords(op, arguments))
    if isinstance(like, Tensor):
        return _conformed(results, like)
    return type(like)(map(_conformed, results, like))


def _conformed(result: Any, like: Any) -> Any:
    if not isinstance(like, Tensor):
        return like
    return (result if result.ndim == like.ndim else result.reshape(like.shape)).to(like.dtype)


def _positional(op: Any, arguments: dict[str, Any]) -> list[Any]:
    return [arguments[it.name] for it in op._schema.arguments if not it.kwarg_only]


def _keywords(op: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    declared = (it for it in op._schema.arguments if it.kwarg_only)
    return {
        it.name: arguments[it.name]
        for it in declared
        if not it.has_default_value() or arguments[it.name] is not it.default_value
    }
