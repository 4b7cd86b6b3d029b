"""The known answers: what released versions gave, which every later one must give too.

A line of known_answers.txt is a case as on the command line, then `->` and its results. An
input's values repeat until it is full. A result shows at most `SHOWN` evenly spaced elements and,
if it has more, a checksum of them all after `#`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any, Self

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from randhlo._op import DTYPES

SHOWN = 16


@dataclass(frozen=True)
class Case:
    text: str
    op: str
    inputs: list[NDArray[Any]]
    attrs: dict[str, Any]
    answers: list[str]

    @classmethod
    def parse(cls, line: str) -> Self:
        text, _, answers = line.partition(" -> ")
        op, *words = text.split()
        pairs = [word.split("=") for word in words]
        inputs = [_array(name, values) for name, values in pairs if _is_type(name)]
        attrs = {name: value for name, value in pairs if not _is_type(name)}
        return cls(text, op, inputs, attrs, answers.split())

    @property
    def has_64_bit_types(self) -> bool:
        types = [answer.partition("=")[0] for answer in self.answers]
        return any(x.itemsize == 8 for x in self.inputs) or any(t.endswith("64") for t in types)

    def mismatches(self, results: Sequence[Any]) -> list[str]:
        """Each result that is not the known answer. A float may differ in its last bits."""
        pairs = zip((np.asarray(result) for result in results), self.answers, strict=True)
        return [f"{answer(x)}, not {known}" for x, known in pairs if not _agrees(x, known)]


def cases() -> Iterator[Case]:
    lines = resources.files(__package__).joinpath("known_answers.txt").read_text().splitlines()
    return (Case.parse(line) for line in lines if line and not line.startswith("#"))


def answer(result: NDArray[Any]) -> str:
    name = next(name for name, dtype in DTYPES.items() if dtype == result.dtype)
    flat = result.ravel()
    shown = flat[np.linspace(0, flat.size - 1, min(flat.size, SHOWN), dtype=int)]
    values = ",".join(str(x if _is_float(result) else int(x)) for x in shown)
    checksum = f"#{_checksum(flat)}" if flat.size > SHOWN else ""
    return f"{'x'.join([*map(str, result.shape), name])}={values}{checksum}"


def _checksum(flat: NDArray[Any]) -> Any:
    weights = np.arange(flat.size) % 251 + 1
    if _is_float(flat):
        return np.average(np.arcsinh(np.nan_to_num(flat.astype(float))), weights=weights)
    return (flat.astype(np.uint64) * weights.astype(np.uint64)).sum()


def _agrees(result: NDArray[Any], known: str) -> bool:
    (ty, found), (known_ty, expected) = (text.split("=") for text in (answer(result), known))
    if ty != known_ty or not _is_float(result) or not result.size:
        return (ty, found) == (known_ty, expected)
    # The 16-bit floats are rounded once, from f32.
    tolerance = float(ml_dtypes.finfo(result.dtype).eps) * (1 if result.itemsize == 2 else 64)
    ours, theirs = (np.array(t.replace("#", ",").split(","), float) for t in (found, expected))
    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True))


def _is_float(array: NDArray[Any]) -> bool:
    return array.dtype.kind not in "biu"


def _is_type(word: str) -> bool:
    return word.rpartition("x")[2] in DTYPES


def _array(ty: str, values: str) -> NDArray[Any]:
    *sizes, name = ty.split("x")
    number = int if DTYPES[name].kind in "biu" else float
    elements = np.array([number(value) for value in values.split(",")], DTYPES[name])
    return np.resize(elements, [int(size) for size in sizes])
