"""AveragePool and MaxPool in NumPy, for the check.

ONNX's reference evaluator gets some of their paddings and indices wrong, and it visits each window
in Python, which takes seconds for one image.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from randhlo._bridge.onnx.nodes import Node
from randhlo.onnx._xla import Array


@dataclass(frozen=True)
class _Cells:
    """One cell of the kernel, in every window."""

    places: Any
    is_inside: Array
    is_inside_padding: Array


def _along(node: Node, axis: int, size: int) -> list[tuple[Array, Array, Array]]:
    """For each cell of the kernel along one axis: its places, and the two flags of `_Cells`."""
    rank = len(node.get("kernel_shape"))
    stride, step = (node.get(it, [1] * rank)[axis] for it in ("strides", "dilations"))
    reach = (node.get("kernel_shape")[axis] - 1) * step + 1
    before, after = node.get("pads", [0] * 2 * rank)[axis::rank]
    if (mode := node.get("auto_pad", b"")).startswith(b"SAME"):
        total = max((math.ceil(size / stride) - 1) * stride + reach - size, 0)
        before = total // 2 if mode == b"SAME_UPPER" else total - total // 2
        after = total - before
    if size + before + after < reach:
        raise ValueError("the kernel is larger than the input")
    rounded = math.ceil if node.get("ceil_mode") else math.floor
    count = rounded((size + before + after - reach) / stride) + 1
    starts = np.arange(count) * stride - before
    if node.get("ceil_mode"):
        starts = starts[starts < size]
    cells = (starts + offset for offset in range(0, reach, step))
    return [(it.clip(0, size - 1), (it >= 0) & (it < size), it < size + after) for it in cells]


def _cells(node: Node, x: Array) -> Iterator[_Cells]:
    for axes in itertools.product(*(_along(node, *it) for it in enumerate(x.shape[2:]))):
        places, *flags = zip(*axes, strict=True)
        yield _Cells(
            (..., *np.ix_(*places)), *(functools.reduce(np.logical_and.outer, it) for it in flags)
        )


def average_pool(node: Node, x: Array) -> list[Array]:
    total, count = np.zeros(()), np.zeros(())
    for cells in _cells(node, x):
        total = total + np.where(cells.is_inside, x[cells.places], 0)
        count = count + (
            cells.is_inside_padding if node.get("count_include_pad") else cells.is_inside
        )
    return [total / count]


def max_pool(node: Node, x: Array) -> list[Array]:
    plane = x.shape[2:]
    within = np.arange(math.prod(plane)).reshape(
        plane, order="F" if node.get("storage_order") else "C"
    )
    best, indices = np.array(-np.inf), np.array(-1)
    for cells in _cells(node, x):
        values = x[cells.places]
        values = np.where(np.isnan(values), -np.inf, values)
        wins = cells.is_inside & ((values > best) | (indices < 0))
        best, indices = np.where(wins, values, best), np.where(wins, within[cells.places], indices)
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(plane))
    return [best, indices + planes * within.size]


POOLS = {"AveragePool": average_pool, "MaxPool": max_pool}
