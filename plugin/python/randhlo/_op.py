"""An op with its attributes, and Python's values and types written as on the command line."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import ml_dtypes
import numpy as np

Emit = Literal["fused", "native"]
Target = Literal["xla-cpu", "xla-gpu", "generic", "portable"]

# The element types, by their names in MLIR.
DTYPES: dict[str, np.dtype[Any]] = {
    "i1": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"complex<f{bits}>": np.dtype(f"complex{2 * bits}") for bits in (32, 64)},
    **{
        f"f8{form}": np.dtype(getattr(ml_dtypes, f"float8_{form.lower()}"))
        for form in ("E3M4", "E4M3", "E4M3FN", "E4M3FNUZ", "E4M3B11FNUZ", "E5M2", "E5M2FNUZ")
    },
}


class Shaped(Protocol):
    """An array, or something like `jax.ShapeDtypeStruct`."""

    @property
    def shape(self) -> tuple[Any, ...]: ...

    @property
    def dtype(self) -> Any: ...


@dataclass(frozen=True)
class Op:
    """The values are text, so that 1, 1.0 and True, or 0.0 and -0.0, never share a cache entry."""

    name: str
    attributes: tuple[tuple[str, str], ...]
    emit: Emit
    # None leaves the choice to the platform that JAX lowers for.
    target: Target | None = None
    # JAX's own `shape`, where that has symbolic sizes.
    sizes: tuple[Any, ...] = ()

    @classmethod
    def of(
        cls, name: str, attributes: Mapping[str, object], emit: Emit, target: Target | None = None
    ) -> Self:
        texts = ((key, _value_text(key, value)) for key, value in attributes.items())
        return cls(name, tuple(sorted(texts)), emit, target)

    @property
    def batch_dims(self) -> int:
        """0 for a value that the rule will refuse."""
        text = dict(self.attributes).get("batch_dims", "0").removesuffix(".0")
        return int(text) if text.isdecimal() else 0

    def place_of_sizes(self, count: int) -> int:
        """The operand `sizes` comes before the key and any `origin`, among `count` operands."""
        return count - 2 - ("whole" in dict(self.attributes))

    def batched(self) -> Self:
        """The op over one more leading axis."""
        attributes = dict(self.attributes) | {"batch_dims": str(self.batch_dims + 1)}
        return replace(self, attributes=tuple(sorted(attributes.items())))

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{key}={value}" for key, value in self.attributes)])


def type_text(ty: str | Shaped) -> str:
    if isinstance(ty, str):
        return ty
    if not (hasattr(ty, "shape") and hasattr(ty, "dtype")):
        raise TypeError(f"a type is text like '4x8xf32', or has a shape and a dtype; got {ty!r}")
    sizes = (str(size) if isinstance(size, int | np.integer) else "?" for size in ty.shape)
    return f"{ty.dtype}[{','.join(sizes)}]"


def _value_text(name: str, value: object) -> str:
    match value:
        case bool() | str():
            return str(value)
        case int():
            return repr(int(value))
        case float():
            return repr(float(value))
        case list() | tuple() | range():
            return f"[{','.join(_value_text(name, item) for item in value)}]"
        case np.dtype() | type():
            return _dtype_name(value)
        case _ if hasattr(value, "__array__"):
            return _value_text(name, np.asarray(value).tolist())
    raise TypeError(f"`{name}` must be a number, a flag, a word, a dtype or a list, got {value!r}")


@functools.cache
def _dtype_name(dtype: Any) -> str:
    """NumPy takes microseconds to find it, which an eager call would feel."""
    return str(np.dtype(dtype).name)
