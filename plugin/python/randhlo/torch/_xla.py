"""Runs StableHLO on XLA's CPU backend, with PyTorch's tensors."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import torch
from torch import Tensor
from torch.utils import dlpack

import randhlo
from randhlo._bridge.fx.calls import APPLY, Call, dtype_name, library
from randhlo._bridge.xla import loaded


class Executable:
    """A module of static sizes, compiled."""

    def __init__(self, text: str) -> None:
        self._loaded = loaded(text)

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        with jax.enable_x64():
            arrays = [jax.dlpack.from_dlpack(_plain(tensor)) for tensor in tensors]
            # PyTorch may write to an input as soon as we return, so we wait for XLA.
            results = jax.block_until_ready(self._loaded.execute(arrays))
            return [dlpack.from_dlpack(result) for result in results]


def _plain(tensor: Tensor) -> Tensor:
    """DLPack has no flags for a lazy negation or conjugate, and XLA takes no gaps."""
    return tensor.detach().resolve_neg().resolve_conj().contiguous()


def _apply_now(text: str, operands: list[Tensor], sizes: list[int]) -> list[Tensor]:
    """APPLY on real tensors, for `replay` and for the parts of a graph that run eagerly."""
    types = tuple(f"{dtype_name(it.dtype)}[{','.join(map(str, it.shape))}]" for it in operands)
    return _compiled_rule(text, types, tuple(sizes))(operands)


@functools.lru_cache(maxsize=256)
def _compiled_rule(text: str, types: tuple[str, ...], sizes: tuple[int, ...]) -> Executable:
    call = Call.parse(text)
    shape, _ = call.result_types(sizes)[0]
    sized: dict[str, Any] = {name: shape if name == "shape" else shape[-1] for name in call.sized}
    return Executable(randhlo.lower(call.op, *types, sharded=False, **call.attributes, **sized))


torch.library.impl(APPLY.name(), "cpu", _apply_now, lib=library)
