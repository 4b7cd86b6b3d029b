from collections.abc import Sequence
from typing import TypeAlias

_Ports: TypeAlias = list[tuple[str, list[int], str]]

VERSION: str

class Error(ValueError): ...

def lower(
    name: str, types: Sequence[str], attributes: Sequence[tuple[str, str]], emit: str
) -> tuple[str, _Ports, _Ports]: ...
def legalize(source: bytes, prefix: str, emit: str, pretty: bool, python: str) -> str: ...
def takes_key(name: str) -> bool: ...
