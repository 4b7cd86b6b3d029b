"""Every use of an op that the table admits gives onnxruntime's results, or is refused."""

import collections
import random
from dataclasses import replace

import pytest
from onnx_support import KEY
from onnx_sweep.sources import by_op
from onnx_sweep.table import TABLE
from onnx_sweep.variations import samples_of
from onnx_sweep.verdicts import Trial

from randhlo.onnx._reference import NoResult, Reference
from randhlo.onnx._reference_pools import POOLS
from randhlo.onnx._table import objection

# For these, the check does not rely on ONNX's reference evaluator alone.
MENDED = ("AveragePool", "ConvTranspose", "MaxPool")
RIGHT = collections.Counter()
for line in TABLE.read_text().splitlines():
    if not line.startswith("#"):
        op, _, _, count, *_ = line.split("\t")
        RIGHT[op] += int(count)


def right_trials(samples):
    for trial in map(Trial, samples):
        is_folded = trial.model and not trial.use
        if is_folded or trial.use and not objection(trial.use):
            verdict, details = trial.verdict()
            assert verdict != "wrong", f"{trial.sample.name}: {details}"
            if verdict == "right" and not is_folded:
                yield trial


@pytest.mark.parametrize("op", RIGHT)
def test_a_seeded_sample(op):
    samples = samples_of(op)
    random.Random(op).shuffle(samples)
    assert next(right_trials(samples))


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", RIGHT)
def test_every_sample(op):
    assert sum(1 for _ in right_trials(samples_of(op))) == RIGHT[op]


@pytest.mark.parametrize(
    "op", [pytest.param(it, marks=[] if it in MENDED else pytest.mark.exhaustive) for it in RIGHT]
)
def test_the_reference_of_the_check_raises_no_false_alarm(op):
    for sample in by_op()[op]:
        trial = Trial(replace(sample, constants=frozenset(sample.shape_places)))
        if trial.use and not objection(trial.use) and sum(it.size for it in trial.wanted) < 10_000:
            try:
                results = Reference(trial.model, "three_fry", KEY).run([*trial.arguments.values()])
            except NoResult:
                # `export` then warns that the module is unchecked. Our own pools always answer.
                assert op not in POOLS, sample.name
                continue
            assert trial.judged([*results, KEY]) == ("right", ""), sample.name
