from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from randhlo._op import Target

_Attributes: TypeAlias = Sequence[tuple[str, str]]

_Mode: TypeAlias = tuple[str, str, Sequence[str], Sequence[str]]

VERSION: str

class Error(ValueError):
    kind: Literal["input", "unsupported", "limit", "bug"]

def lower(name: str, types: Sequence[str], attributes: _Attributes, mode: _Mode) -> str: ...
def ports(
    name: str, types: Sequence[str], attributes: _Attributes
) -> tuple[list[str], list[tuple[str, list[Any], str]]]: ...
def plan(
    name: str, types: Sequence[str], attributes: _Attributes, place: int, transposed: bool
) -> tuple[str, _Attributes, list[tuple[str, int]], int] | None: ...
def legalize(
    source: bytes, prefix: str, pretty: bool, mode: _Mode, expand_rng: bool, python: str
) -> str: ...
def signatures(name: str | None) -> str: ...
def target_for(platform: str) -> Target: ...
def command(itself: Sequence[str], arguments: Sequence[str]) -> int: ...
