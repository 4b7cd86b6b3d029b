"""Calls the C library that the wheel holds. Only text crosses, so its MLIR never meets jaxlib's."""

import ctypes
import json
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

PACKAGE = Path(__file__).resolve().parent

Attributes: TypeAlias = Sequence[tuple[str, str]]
# The emit mode, the target, what the backend lacks, and the ops that it keeps.
Mode: TypeAlias = tuple[str, str, list[str], list[str]]

_library = ctypes.CDLL(
    PACKAGE / f"lib/librandhlo_c.{'dylib' if sys.platform == 'darwin' else 'so'}"
)
_library.randhlo_version.restype = ctypes.c_char_p
VERSION: str = _library.randhlo_version().decode()


class Error(ValueError):
    """An op or a module cannot be lowered. `kind` says whose fault that is: "input", "unsupported",
    "limit" or "bug"."""

    __module__ = "randhlo"
    kind = "input"


def lower(name: str, types: Sequence[str], attributes: Attributes, mode: Mode) -> str:
    return _module(_answer("lower", [[name, types, attributes], mode]))


def legalize(source: bytes, prefix: str, pretty: bool, mode: Mode, expand_rng: bool) -> str:
    options = {"prefix": prefix, "pretty": pretty, "mode": mode, "expand_rng": expand_rng}
    return _module(_answer("legalize", options | {"python": sys.executable or "python3"}, source))


def ports(name: str, types: Sequence[str], attributes: Attributes) -> Any:
    return _request("ports", [name, types, attributes])


def plan(
    name: str, types: Sequence[str], attributes: Attributes, place: int, transposed: bool
) -> Any:
    return _request("plan", [[name, types, attributes], place, transposed])


def signatures(name: str | None) -> Any:
    return _request("signatures", name)


def target_for(platform: str) -> Any:
    return _request("target_for", platform)


def command(itself: list[str], arguments: list[str]) -> int:
    """Runs the `randhlo` command, and gives its exit status. `itself` is how to start it again."""
    lists = ((ctypes.c_char_p * (len(it) + 1))(*map(os.fsencode, it)) for it in (itself, arguments))
    return int(_library.randhlo_private_command(os.fsencode(PACKAGE), *lists))


def _request(kind: str, arguments: Any) -> Any:
    return json.loads(_answer(kind, arguments))


def _answer(kind: str, arguments: Any, source: bytes = b"") -> str:
    request, out = json.dumps({kind: arguments}).encode(), ctypes.c_char_p()
    status = _library.randhlo_private_request(
        request, source, ctypes.c_size_t(len(source)), ctypes.byref(out)
    )
    answer = (out.value or b"").decode()
    _library.randhlo_free(out)
    if status:
        error = Error(answer)
        error.kind = {1: "input", 2: "unsupported", 3: "limit"}.get(status, "bug")
        raise error
    return answer


def _module(answer: str) -> str:
    ignores_emit, text = answer[0] == "1", answer[1:]
    if ignores_emit:
        warnings.warn(
            'emit="native" has no effect, since rng_bit_generator is being removed; '
            'if your backend has that op, add keep=["rng_bit_generator"]',
            stacklevel=4,
        )
    return text
