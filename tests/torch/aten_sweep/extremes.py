"""Other values for a sample's tensors. They keep its types, so one compiled module runs them all."""

import itertools
import math

import torch

from randhlo._bridge.repairs.aten.dtypes import is_pointwise

from .samples import GRID

INF, NAN = math.inf, math.nan
FLOATS = [0.0, 1e-10, -1e-4, 0.1, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 3, 20, -100, 100, 300, 1e10]
FLOATS += [INF, -INF, NAN]


def _integers(dtype):
    limits = torch.iinfo(dtype)
    # The least integer divided by -1 overflows, and ends the process in eager mode.
    small = [-3, -2, -7] if limits.min else [127, 128, 129]
    return [0, 1, 2, 3, 7, 64, *small, limits.min, limits.min + 1, limits.max - 1, limits.max]


def _pairs(sample, values_for):
    """Pairs each value in one tensor with each value in the next."""
    order = itertools.count()

    def filled(tensor):
        values = torch.tensor(values_for(tensor.dtype), dtype=tensor.dtype)
        rows, columns = torch.meshgrid(*map(torch.arange, GRID), indexing="ij")
        return values[[rows, columns, rows + 3 * columns][next(order) % 3] % len(values)]

    return sample.map_data(filled)


def _sprinkled(sample, values, share, generator):
    def sprinkle(tensor):
        choices = torch.tensor(values, dtype=tensor.dtype)
        chosen = choices[torch.randint(len(values), tensor.shape, generator=generator)]
        return chosen.where(torch.rand(tensor.shape, generator=generator) < share, tensor)

    return sample.map_data(sprinkle)


def _with_first_data(sample, other):
    """`sample`, but with its first tensor of data from `other`."""
    first = sample.is_data.index(True)
    return sample.with_tensors(
        [*sample.tensors[:first], other.tensors[first], *sample.tensors[first + 1 :]]
    )


def _bad_indices(sample):
    """A kernel that trusts its indices would read or write out of bounds in eager mode."""
    if any(it in str(sample.op) for it in ("backward", "unsafe")) or is_pointwise(sample.op):
        return
    for place, (tensor, is_data) in enumerate(zip(sample.tensors, sample.is_data, strict=True)):
        if not is_data and tensor.dtype in (torch.int32, torch.int64) and tensor.numel():
            for index in (-1, -1000, int(tensor.max()) + 1, 1000):
                tensors = sample.tensors
                tensors[place] = tensor.clone()
                tensors[place].view(-1)[-1] = index
                yield f"the index {index}", sample.with_tensors(tensors)


def variants(sample):
    """Yields a name and a sample, and first the sample itself."""
    yield "its own values", sample
    yield from _bad_indices(sample)
    if not any(sample.is_data):
        return
    dtype = sample.tensors[sample.is_data.index(True)].dtype
    generator = torch.Generator().manual_seed(0)
    is_grid = is_pointwise(sample.op) and all(it.shape == GRID for it in sample.tensors)
    if dtype.is_floating_point:
        if is_grid:
            yield "pairs of extremes", _pairs(sample, lambda _: FLOATS)
        elif not is_pointwise(sample.op):
            yield "large values", _with_first_data(sample, sample.map_data(lambda it: it * 30))
            for value, share in ((INF, 0.1), (-INF, 0.3), (NAN, 0.1), (-INF, 1)):
                yield (
                    f"{value}",
                    _with_first_data(sample, _sprinkled(sample, [value], share, generator)),
                )
    elif dtype == torch.bool:
        yield from ((f"all {it}", _sprinkled(sample, [it], 1, generator)) for it in (False, True))
    elif not dtype.is_complex:
        if is_grid:
            yield "pairs of limits", _pairs(sample, _integers)
            yield "limits but 0", _pairs(sample, lambda it: [n for n in _integers(it) if n])
        elif not is_pointwise(sample.op):
            yield "limits", _sprinkled(sample, _integers(dtype), 0.7, generator)
            yield "the least", _sprinkled(sample, [torch.iinfo(dtype).min], 1, generator)
