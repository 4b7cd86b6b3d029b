"""PyTorch ops that stand for a rule, or for one op of StableHLO. torch-mlir never sees them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self, TypeAlias

import torch
from torch import Tensor

Size: TypeAlias = int | torch.SymInt
# A result's shape and element type.
Result: TypeAlias = tuple[Sequence[Size], torch.dtype]

library = torch.library.Library("randhlo", "DEF")
_SCHEMA = "(str call, Tensor[] operands, SymInt[] sizes) -> Tensor[]"
library.define(f"draw{_SCHEMA}", tags=[torch.Tag.nondeterministic_seeded])
library.define(f"apply{_SCHEMA}")
# A rule that still lacks its key.
DRAW = torch.ops.randhlo.draw.default
# A rule with all its operands, or one op of StableHLO.
APPLY = torch.ops.randhlo.apply.default


@dataclass(frozen=True)
class Call:
    """The first argument of DRAW and APPLY. Their last argument lists the sizes of all results."""

    op: str
    attributes: dict[str, Any]
    # The rank and the element type of each result.
    results: list[tuple[int, str]]
    # These attributes repeat the first result's sizes, so they are filled in once those are known.
    # `shape` gets all the sizes, and any other attribute the last. An op of StableHLO takes its
    # `shape` as an operand.
    sized: list[str] = field(default_factory=list)
    # For DRAW, the state of PyTorch's generator before and after the draw.
    states: tuple[int, int] | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    def result_types(self, sizes: Sequence[Size]) -> list[Result]:
        remaining = iter(sizes)
        return [
            ([next(remaining) for _ in range(rank)], getattr(torch, dtype))
            for rank, dtype in self.results
        ]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def array_text(values: Sequence[int]) -> str:
    """An attribute of an op of StableHLO, as MLIR writes it."""
    return f"array<i64: {', '.join(map(str, values))}>"


def apply(
    op: str,
    operands: Sequence[Tensor],
    results: Sequence[Result],
    attributes: Mapping[str, Any],
    sized: Sequence[str] = (),
    states: tuple[int, int] | None = None,
) -> list[Tensor]:
    types = [(len(shape), dtype_name(dtype)) for shape, dtype in results]
    call = Call(op, dict(attributes), types, list(sized), states)
    sizes = [size for shape, _ in results for size in shape]
    return list((APPLY if states is None else DRAW)(str(call), list(operands), sizes))


def named_arguments(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument of a call of an ATen op by its name, with the defaults filled in."""
    defaults = {it.name: it.default_value for it in op._schema.arguments}
    return defaults | dict(zip(defaults, args, strict=False)) | dict(kwargs)


def _fake_results(call: str, operands: list[Tensor], sizes: list[Size]) -> list[Tensor]:
    types = Call.parse(call).result_types(sizes)
    return [torch.empty(shape, dtype=dtype, device="cpu") for shape, dtype in types]


for _op in (DRAW, APPLY):
    torch.library.register_fake(_op, _fake_results, lib=library)
