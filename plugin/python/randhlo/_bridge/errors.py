"""Errors that say which op of the model is at fault."""

from typing import Any

from torch_mlir import ir

from randhlo import Error


def error_of(kind: Any, message: str) -> Error:
    error = Error(message)
    error.kind = kind
    return error


def unsupported(message: str) -> Error:
    return error_of("unsupported", message)


def within(origin: str, cause: Error) -> Error:
    return error_of(cause.kind, f"{origin}: {cause}")


def origin_of(location: Any) -> str | None:
    # A diagnostic's location comes without its subclass.
    location = ir.Location.from_attr(location.attr, location.context)
    if isinstance(location, ir.NameLoc):
        return str(location.name_str)
    parts = location.locations if isinstance(location, ir.FusedLoc) else []
    return next(filter(None, map(origin_of, parts)), None)


def cannot_lower(origin: str | None, reason: str) -> Error:
    return unsupported(f"torch-mlir cannot lower {origin or 'the model'}: {reason}")
