"""Checks the large draws that we time. The known answers are too small to reach all of that code."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from randhlo.check.contests import Contest, Moments

# A float's last bit may differ between devices. Where that bit decides a rejection or a count, the
# element differs altogether. We allow this share of such elements.
_SHARE_OF_OUTLIERS = 1e-4
# The reference covers every element, so the moments need only enough to show a wrong law.
_MOST_FOR_MOMENTS = 1 << 22


def problems(contest: Contest, outputs: Any) -> Iterator[str]:
    """Says what is wrong with `outputs`, which our program gave on the device."""
    found = [np.asarray(leaf) for leaf in jax.tree.leaves(outputs)]
    if contest.moments:
        yield from _wrong_moments(found[0].ravel()[-_MOST_FOR_MOMENTS:], contest.moments)
    for place, (output, expected) in enumerate(zip(found, _reference(contest), strict=True)):
        tolerance = contest.tolerance if output.dtype.kind == "f" else 0
        differs = output != expected
        is_close = np.isclose(output[differs], expected[differs], tolerance, tolerance)
        wrong = np.count_nonzero(~is_close)
        if wrong > (_SHARE_OF_OUTLIERS * output.size if contest.rejects else 0):
            yield f"{wrong} of {output.size} elements of output {place} differ from the reference"


def _reference(contest: Contest) -> list[NDArray[Any]]:
    """Runs the same draw from other IR, that of the target `generic`, and on the CPU if JAX has
    that backend."""
    try:
        device = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        device = jax.local_devices()[0]
    program = jax.jit(functools.partial(contest.ours, target="generic"))
    outputs = program(*jax.device_put(contest.arguments, device))
    return [np.asarray(leaf) for leaf in jax.tree.leaves(outputs)]


def _wrong_moments(sample: NDArray[Any], law: Moments) -> Iterator[str]:
    """Each estimate must lie within six standard errors of its true value."""
    deviations = sample.astype(np.float64) - law.mean
    for name, terms, expected in ("mean", deviations, 0), ("variance", deviations**2, law.variance):
        error = terms.mean() - expected
        # A NaN fails this comparison too.
        if not abs(error) <= 6 * terms.std() / math.sqrt(terms.size):
            yield f"the {name} is off by {error:.3g}"
