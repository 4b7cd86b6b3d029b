"""What each mask form costs in the training step of a small transformer."""

import functools
from collections.abc import Iterator
from typing import Any

from harness import Table, compiled, ms, race, times

import randhlo.jax
from randhlo.check.transformer import Dropout, Transformer, jax_dropout, no_dropout


def ours(**attrs: Any) -> tuple[str, Dropout]:
    name = " ".join(f"{attribute}={value}" for attribute, value in attrs.items())
    return f"`{name}`", functools.partial(randhlo.jax.dropout, **attrs)


def tables() -> Iterator[Table]:
    model = Transformer()
    arguments = model.arguments()
    contestants: list[tuple[str, Dropout]] = [
        ("no dropout", no_dropout),
        ("stock JAX", jax_dropout),
        *(ours(mask=form) for form in ("bytes", "bool", "packed", "none")),
        *(ours(mask=form, random_bits=16) for form in ("packed", "none")),
        *(ours(mask=form, algorithm="mix32") for form in ("bool", "none")),
    ]
    steps = {name: compiled(model.step(dropout), *arguments) for name, dropout in contestants}
    seconds = race(steps, rounds=21)
    rows = [
        [
            name,
            ms(seconds[name]),
            times(seconds[name] / seconds["no dropout"]),
            f"{step.scratch_bytes / 2**20:.1f}",
            f"{step.scratch_bytes / steps['no dropout'].scratch_bytes - 1:+.1%}",
            f"{step.compile_seconds:.2f}",
        ]
        for name, step in steps.items()
    ]
    header = ["Dropout", "Step, ms", "Time over no dropout", "Scratch, MiB", "Extra scratch"]
    yield Table("mask-forms", [*header, "Compile, s"], rows)
