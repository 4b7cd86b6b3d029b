"""The dropouts that the benchmarks compare, each a function of a key, an input and a rate."""

import functools
from typing import Any

import randhlo.jax
from randhlo.check.transformer import Dropout, jax_dropout

NATIVE = "`--emit native` (MegEngine's sequence)"
JAX = "JAX's dropout"
DEFAULT = "default"
PACKED_16 = "`mask=packed random_bits=16`"
MIX32 = "`mix32`, `mask=none`"
MIX32_BOOL = "`mix32`, `mask=bool`"
MIX32_PACKED = "`mix32`, `mask=packed`"

# Attributes, by the name that they have in the tables.
VARIANTS: dict[str, dict[str, Any]] = {
    NATIVE: {"emit": "native", "mask": "bytes"},
    DEFAULT: {"mask": "bytes"},
    "`mask=packed`": {"mask": "packed"},
    PACKED_16: {"mask": "packed", "random_bits": 16},
    "`mask=packed random_bits=8`": {"mask": "packed", "random_bits": 8},
    MIX32_BOOL: {"algorithm": "mix32", "mask": "bool"},
    MIX32_PACKED: {"algorithm": "mix32", "mask": "packed"},
    MIX32: {"algorithm": "mix32", "mask": "none"},
}


def in_a_model() -> dict[str, Dropout]:
    ours = {name: functools.partial(randhlo.jax.dropout, **v) for name, v in VARIANTS.items()}
    return {JAX: jax_dropout, **ours}
