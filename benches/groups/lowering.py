"""The time to lower one op to text, in process, with a new MLIR context each time."""

import functools
from collections.abc import Iterator

from dropouts import DEFAULT, NATIVE, PACKED_16, VARIANTS
from harness import Table, ms, race

import randhlo

TYPES = ["4x8xf32", "4096x1024xf32", "1048576x1048576xf32"]


def tables() -> Iterator[Table]:
    rows = []
    for name in [NATIVE, DEFAULT, PACKED_16]:
        lower = functools.partial(randhlo.lower, "Dropout", drop_prob=0.1, **VARIANTS[name])
        seconds = race({ty: functools.partial(lower, ty) for ty in TYPES})
        rows.append([name, *map(ms, seconds.values())])
    yield Table("lowering", ["Dropout, ms", *(f"`{ty}`" for ty in TYPES)], rows)
