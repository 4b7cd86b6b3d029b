"""Respells the ATen ops that torch-mlir lacks, or lowers to other values than ATen's."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from randhlo._bridge.repairs.aten import (
    arithmetic,
    complexes,
    convolution,
    indexing,
    layers,
    pooling,
)

aten = torch.ops.aten

# PyTorch has these decompositions, but torch-mlir's table leaves them out.
_FROM_PYTORCH = [aten.elu.default, aten.eye.default, aten.eye.m]

REPAIRS: dict[Any, Callable[..., Any]] = {
    **get_decompositions(_FROM_PYTORCH),
    **arithmetic.TABLE,
    **complexes.TABLE,
    **convolution.TABLE,
    **indexing.TABLE,
    **layers.TABLE,
    **pooling.TABLE,
}


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    # `torch.tensor` leaves a `detach_` within a decomposition.
    return get_decomposition_table() | {aten.detach_.default: lambda x: x} | REPAIRS
