from collections.abc import Sequence
from typing import TypeAlias

from randhlo._op import Target

_Ports: TypeAlias = list[tuple[str, list[int], str]]

VERSION: str

class Error(ValueError): ...

def lower(
    name: str, types: Sequence[str], attributes: Sequence[tuple[str, str]], emit: str, target: str
) -> tuple[str, _Ports, _Ports]: ...
def legalize(
    source: bytes, prefix: str, emit: str, pretty: bool, target: str, expand_rng: bool, python: str
) -> str: ...
def target_for(platform: str) -> Target: ...
def takes_key(name: str) -> bool: ...
