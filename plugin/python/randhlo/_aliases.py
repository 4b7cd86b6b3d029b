"""Translates another framework's call into one of ours, by the aliases in the registry."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import randhlo
from randhlo._registry import signature, with_keyword_operands

Framework = Literal["ATen", "ONNX"]


@dataclass(frozen=True)
class Alias:
    op: str
    # Each has `theirs`, `ours` and `default`.
    arguments: list[dict[str, Any]]
    fixed: dict[str, Any]

    def default(self, theirs: str) -> Any:
        return next(it["default"] for it in self.arguments if it["theirs"] == theirs)

    def takes(self, attribute: str) -> bool:
        return any(it["name"] == attribute for it in signature(self.op)["attributes"])

    def translate(
        self, theirs: Mapping[str, Any], is_operand: Callable[[Any], bool], **ours: Any
    ) -> tuple[list[Any], dict[str, Any]]:
        """Our operands, without the key, and our attributes. `ours` overrides `theirs`."""
        named = {}
        for argument in self.arguments:
            given = theirs.get(argument["theirs"])
            named[argument["ours"]] = argument["default"] if given is None else given
        named = {name: value for name, value in (named | ours).items() if value is not None}
        ports = (port["name"] for port in signature(self.op)["operands"])
        operands = [named.pop(name) for name in ports if name != "key"]
        return with_keyword_operands(self.op, operands, self.fixed | named, is_operand)


@functools.cache
def aliases(framework: Framework) -> dict[str, list[Alias]]:
    """Our ops for each of the framework's names, in the registry's order."""
    found: dict[str, list[Alias]] = {}
    for op in randhlo.signatures():
        for alias in op["aliases"]:
            for name in alias["names"] if alias["framework"] == framework else ():
                translation = Alias(op["name"], alias["arguments"], alias["fixed"])
                found.setdefault(name, []).append(translation)
    return found
