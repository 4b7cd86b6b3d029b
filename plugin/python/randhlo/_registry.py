"""What the registry says about an op, and about a call of it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from randhlo import _native
from randhlo._op import DTYPES, Op


@dataclass(frozen=True)
class Port:
    name: str
    # A dynamic size is a formula here, and None in what `result_types` gives.
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    # What the result is for, such as "mask" or "sample". `Role` in the rules lists them all.
    role: str


@functools.cache
def signature(name: str) -> dict[str, Any]:
    return dict(_native.signatures(name))


@functools.lru_cache(maxsize=512)
def ports(op: Op, types: tuple[str, ...]) -> tuple[list[str], list[Port]]:
    """The names of the operands, with a key that is left out, and the results."""
    operands, results = _native.ports(op.name, types, op.attributes)
    roles = {result["name"]: result["role"] for result in signature(op.name)["results"]}
    return operands, [
        Port(name, tuple(shape), DTYPES[dtype], roles[name]) for name, shape, dtype in results
    ]


def with_keyword_operands(
    name: str,
    operands: Sequence[Any],
    attrs: Mapping[str, Any],
    is_operand: Callable[[Any], bool],
) -> tuple[list[Any], dict[str, Any]]:
    """Moves each parameter that `is_operand` from among `attrs` to its place among `operands`."""
    known = signature(name)
    parameters = (attribute["name"] for attribute in known["attributes"] if attribute["parameter"])
    moved = {name: attrs[name] for name in parameters if is_operand(attrs.get(name))}
    own = len(known["operands"]) - known["has_key"]
    marks = dict.fromkeys(moved, "operand")
    return [*operands[:own], *moved.values(), *operands[own:]], {**attrs, **marks}
