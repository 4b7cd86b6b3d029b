"""The ops that stand in a traced graph for what torch-mlir is not to lower. They never run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self, TypeAlias

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from randhlo._bridge.errors import unsupported
from randhlo.torch._lines import current_line

Size: TypeAlias = int | torch.SymInt
# A result's shape and element type.
Result: TypeAlias = tuple[Sequence[Size], torch.dtype]

# What PyTorch's generator is seeded with while a model is traced.
TRACING_SEED = 0x7261_6E64_686C_6F

_library = torch.library.Library("randhlo", "DEF")
_SCHEMA = "(str call, Tensor[] operands, SymInt[] sizes) -> Tensor[]"
_library.define(f"draw{_SCHEMA}", tags=[torch.Tag.nondeterministic_seeded])
_library.define(f"apply{_SCHEMA}")
# A rule that still lacks its key.
DRAW = torch.ops.randhlo.draw.default
# A rule with all its operands, or one op of StableHLO.
APPLY = torch.ops.randhlo.apply.default
_library.define("fresh_key() -> Tensor")
# The key of a graph whose inputs are not ours to choose.
FRESH_KEY = torch.ops.randhlo.fresh_key.default


@dataclass(frozen=True)
class Call:
    """The first argument of DRAW and APPLY. The last one has the sizes of all the results in a row."""

    op: str
    attributes: dict[str, Any]
    # The rank and the element type of each result.
    results: list[tuple[int, str]]
    # Attributes that repeat the first result's sizes, and so wait until those are known: `shape`
    # has all of them, and any other the last. An op of StableHLO takes its `shape` as an operand.
    sized: list[str] = field(default_factory=list)
    # Equal for draws that PyTorch would make from the same state of its generator.
    ticket: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def __str__(self) -> str:
        return json.dumps(asdict(self))


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def apply(
    op: str,
    operands: Sequence[Tensor],
    results: Sequence[Result],
    attributes: Mapping[str, Any],
    sized: Sequence[str] = (),
    ticket: int | None = None,
) -> list[Tensor]:
    types = [(len(shape), dtype_name(dtype)) for shape, dtype in results]
    call = Call(op, dict(attributes), types, list(sized), ticket)
    sizes = [size for shape, _ in results for size in shape]
    return list((APPLY if ticket is None else DRAW)(str(call), list(operands), sizes))


def draw(
    op: str,
    operands: Sequence[Tensor],
    results: Sequence[Result],
    attributes: Mapping[str, Any],
    sized: Sequence[str] = (),
) -> list[Tensor]:
    """`torch.utils.checkpoint` rewinds PyTorch's generator to repeat a draw. A number from that
    generator therefore tells a repeated draw from a new one."""
    if torch.initial_seed() != TRACING_SEED:
        raise unsupported(
            f"the model seeds PyTorch's generator before it draws at {current_line()}, "
            "but every draw must come from the key"
        )
    with _disable_current_modes():
        ticket = int(torch.randint(2**62, (), device="cpu"))
    return apply(op, operands, results, attributes, sized, ticket)


def _results(call: str, operands: list[Tensor], sizes: list[Size]) -> list[Tensor]:
    remaining = iter(sizes)
    return [
        torch.empty(
            [next(remaining) for _ in range(rank)], dtype=getattr(torch, dtype), device="cpu"
        )
        for rank, dtype in Call.parse(call).results
    ]


for _op in (DRAW, APPLY):
    torch.library.register_fake(_op, _results, lib=_library)
