"""Every decomposition that stands between ATen and torch-mlir."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from randhlo.torch import _arithmetic, _indexing, _layers, _windows

aten = torch.ops.aten

# PyTorch has these decompositions, but torch-mlir's table leaves them out.
_MORE = [
    aten._softmax,
    aten.native_layer_norm_backward,
    aten.native_batch_norm_backward,
    aten.native_group_norm_backward,
]


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = get_decomposition_table() | get_decompositions(_MORE)
    # `torch.tensor` leaves this within a decomposition.
    table[aten.detach_.default] = lambda x: x
    return table | _arithmetic.TABLE | _indexing.TABLE | _layers.TABLE | _windows.TABLE
