"""Reads and writes by index. torch-mlir lacks most of the writes, which every gradient of a read
needs, so all of them come down to one `stablehlo.scatter`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.calls import apply
from randhlo._bridge.fx.layouts import inverse, laid_out_like, permuted

aten = torch.ops.aten

_ADD, _REPLACE = "stablehlo.add", ""


def _scatter(x: Tensor, places: Sequence[Tensor], updates: Tensor, combine: str) -> Tensor:
    """`places` have one shape, and index the first axes of `x`."""
    rank, indexed = places[0].ndim, list(range(len(places)))
    numbers = (
        f"#stablehlo.scatter<update_window_dims = {list(range(rank, updates.ndim))}, "
        f"inserted_window_dims = {indexed}, scatter_dims_to_operand_dims = {indexed}, "
        f"index_vector_dim = {rank}>"
    )
    operands = [x, torch.stack(list(places), -1), updates.to(x.dtype)]
    attributes = {"scatter_dimension_numbers": numbers, "combine": combine}
    return apply("stablehlo.scatter", operands, [(x.shape, x.dtype)], attributes)[0]


def _from_start(index: Tensor, size: int) -> Tensor:
    return torch.where(index < 0, index + size, index).long()


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    if any(map(_is_mask, indices)):
        return NotImplemented
    given = {
        axis: _from_start(it, x.shape[axis]) for axis, it in enumerate(indices) if it is not None
    }
    places = torch.broadcast_tensors(*given.values())
    flat = places[0]
    for axis, place in zip(list(given)[1:], places[1:], strict=True):
        flat = flat * x.shape[axis] + place
    rows = permuted(x, _indexed_first(x, list(given))).flatten(0, len(given) - 1)
    picked = rows.index_select(0, flat.reshape(-1)).reshape([*flat.shape, *rows.shape[1:]])
    return permuted(picked, inverse(_places_first(list(given), flat.ndim, picked.ndim)))


def _indexed_first(x: Tensor, axes: list[int]) -> list[int]:
    return [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]


def _places_first(axes: list[int], index_rank: int, rank: int) -> list[int]:
    """In NumPy's result the axes of the indices stay in place, if they index neighbouring axes."""
    start = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    return [*range(start, start + index_rank), *range(start), *range(start + index_rank, rank)]


def _index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Any:
    given = {axis: it for axis, it in enumerate(indices) if it is not None}
    if any(map(_is_mask, indices)):
        if len(given) > 1 or values.numel() != 1:
            return NotImplemented
        ((axis, mask),) = given.items()
        mask = mask.bool()[(..., *[None] * (x.ndim - axis - mask.ndim))]
        value = values.reshape(()).to(x.dtype)
        return torch.where(mask, x + value if accumulate else value, x)
    places = torch.broadcast_tensors(
        *(_from_start(it, x.shape[axis]) for axis, it in given.items())
    )
    order = _indexed_first(x, list(given))
    shape = [*places[0].shape, *(x.shape[axis] for axis in order[len(given) :])]
    moved = _places_first(list(given), places[0].ndim, len(shape))
    while values.ndim > len(shape):
        values = values.squeeze(0)
    updates = permuted(values.expand([shape[axis] for axis in inverse(moved)]), moved)
    written = _scatter(permuted(x, order), places, updates, _ADD if accumulate else _REPLACE)
    return permuted(written, inverse(order))


def _slice_scatter(
    x: Tensor, source: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    if isinstance(source.shape[dim], int) and source.shape[dim] == 1:
        source = source.expand(aten.slice(x, dim, start, end, step).shape)
    size, count = x.shape[dim], source.shape[dim]
    start = 0 if start is None else start
    start = torch.sym_max(start + size, 0) if start < 0 else torch.sym_min(start, size)
    if step != 1:
        return _index_put(x, [*[None] * (dim % x.ndim), start + step * torch.arange(count)], source)
    parts = aten.slice(x, dim, 0, start), source.to(x.dtype), aten.slice(x, dim, start + count)
    return torch.cat(parts, dim)


def _diagonal_places(x: Tensor, offset: int, *axes: int) -> tuple[list[int], list[Any]]:
    """An order that puts the two axes last, and the indices of the diagonal in it."""
    first, second = (axis % x.ndim for axis in axes)
    row, column = max(-offset, 0), max(offset, 0)
    count = torch.sym_min(x.shape[first] - row, x.shape[second] - column)
    steps = torch.arange(torch.sym_max(count, 0))
    others = [axis for axis in range(x.ndim) if axis not in (first, second)]
    return [*others, first, second], [*[None] * len(others), steps + row, steps + column]


def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    order, indices = _diagonal_places(x, offset, dim1, dim2)
    return _index(permuted(x, order), indices)


def _diagonal_scatter(
    x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    order, indices = _diagonal_places(x, offset, dim1, dim2)
    return permuted(_index_put(permuted(x, order), indices, source), inverse(order))


def _unfold(x: Tensor, dim: int, size: int, step: int) -> Any:
    dim %= x.ndim
    places = torch.arange(0, x.shape[dim] - size + 1, step)[:, None] + torch.arange(size)
    return _index(x, [*[None] * dim, places]).movedim(dim + 1, -1)


def _roll(x: Tensor, shifts: Sequence[Any], dims: Sequence[int] = ()) -> Any:
    """torch-mlir does not wrap a shift that is longer than a dynamic axis, and fails on a shift by
    a whole axis."""
    sizes = [x.shape[axis] for axis in dims] or [x.numel()]
    is_static = all(isinstance(it, int) for it in (*x.shape, *shifts))
    if is_static and all(shift % size for shift, size in zip(shifts, sizes, strict=True)):
        return NotImplemented
    if not dims:
        return _roll(x.reshape(-1), shifts, [0]).reshape(x.shape)
    for shift, axis in zip(shifts, dims, strict=True):
        size = torch.scalar_tensor(x.shape[axis], dtype=torch.int64)
        x = x.index_select(axis, (torch.arange(x.shape[axis]) - shift) % size)
    return x


def _as_strided(x: Tensor, shape: Any, strides: Any, offset: Any = None) -> Tensor:
    """What it reads depends on a layout in memory, which a decomposition may have changed."""
    steps = zip(shape, strides, x.stride(), strict=True)
    is_same = list(shape) == list(x.shape) and all(size == 1 or a == b for size, a, b in steps)
    if not is_same or offset not in (None, x.storage_offset()):
        raise unsupported("StableHLO has no strides")
    return x.clone()


def _empty(op: Any, *args: Any, **options: Any) -> Tensor:
    with disable_proxy_modes_tracing():
        like = op(*args, **options)
    return laid_out_like(
        torch.scalar_tensor(0, dtype=torch.int32).to(like.dtype).expand(like.shape).clone(), like
    )


_EMPTY = [aten.empty.memory_format, aten.empty_like.default, aten.empty_permuted.default]
_EMPTY += [aten.empty_strided.default, aten.new_empty_strided.default]

TABLE: dict[Any, Callable[..., Any]] = {
    aten.as_strided.default: _as_strided,
    **{op: functools.partial(_empty, op) for op in _EMPTY},
    aten.roll.default: _roll,
    aten.diagonal.default: _diagonal,
    aten.diagonal_scatter.default: _diagonal_scatter,
    aten.unfold.default: _unfold,
    aten.index.Tensor: _index,
    aten._unsafe_index.Tensor: _index,
    aten.index_put.default: _index_put,
    aten._unsafe_index_put.default: _index_put,
    aten.slice_scatter.default: _slice_scatter,
}
