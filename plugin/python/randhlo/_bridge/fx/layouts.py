"""StableHLO has no strides, but PyTorch's views depend on them."""

from collections.abc import Sequence

import torch
from torch import Tensor


def memory_order(tensor: Tensor) -> list[int]:
    """The axes, from the outermost in memory to the innermost."""
    if torch._prims_common.is_contiguous_or_false(tensor):
        return list(range(tensor.ndim))
    return list(torch._prims_common.compute_elementwise_output_logical_to_physical_perm(tensor)[0])


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def permuted(tensor: Tensor, order: Sequence[int]) -> Tensor:
    return tensor if list(order) == sorted(order) else tensor.permute(*order)


def laid_out_like(tensor: Tensor, like: Tensor) -> Tensor:
    order = memory_order(like)
    return permuted(permuted(tensor, order).contiguous(), inverse(order))
