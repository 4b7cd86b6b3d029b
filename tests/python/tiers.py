"""`./dev test` runs a sample of each large matrix of cases, and `./dev test all` runs the whole."""

import pytest


def by_default(cases, *chosen):
    """Marks every case as exhaustive but the chosen ones."""
    return [it if it in chosen else _exhaustive(it) for it in cases]


def every(step, cases, start=0):
    """Marks every case as exhaustive but one in each `step`."""
    return [it if place % step == start else _exhaustive(it) for place, it in enumerate(cases)]


def _exhaustive(case):
    return pytest.param(case, marks=pytest.mark.exhaustive)
