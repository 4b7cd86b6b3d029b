"""Runs samples, and keeps their verdicts on disk, so that a sweep can be resumed."""

import json
import multiprocessing
import signal
import sys

from onnx_sweep.table import ROOT
from onnx_sweep.variations import samples_of
from onnx_sweep.verdicts import Trial

CACHE = ROOT / "target/onnx-sweep"
# The record that holds if the worker dies now.
LAST_WORDS = CACHE / "last-words.json"
# torch-mlir may hang, so a worker is ended if one sample takes this much processor time.
SECONDS_PER_SAMPLE = 6
# If this many of an op's node tests are all refused, its other samples are not run.
SCREENING = 12


def records(op):
    path = CACHE / f"{op}.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return {it["name"]: it for it in map(json.loads, lines)}


def verdicts(op):
    """The records of the op's samples that ONNX takes as valid."""
    known = records(op)
    return [known[it.name] for it in samples_of(op) if "cell" in known.get(it.name, {})]


def forget(op):
    for path in CACHE.glob(f"{op}.*"):
        path.unlink()


def complete(ops):
    """torch-mlir may crash. A new worker then goes on after the sample that the last one died in."""
    CACHE.mkdir(parents=True, exist_ok=True)
    while pending := [op for op in ops if not (CACHE / f"{op}.done").exists()]:
        worker = multiprocessing.get_context("fork").Process(target=_work, args=[pending])
        worker.start()
        worker.join()
        if worker.exitcode > 0:
            raise SystemExit("the sweep itself has failed")
        if worker.exitcode < 0:
            _append(*json.loads(LAST_WORDS.read_text()))


def _append(op, record):
    with open(CACHE / f"{op}.jsonl", "a") as file:
        print(json.dumps(record), file=file)


def _work(ops):
    for op in ops:
        samples = samples_of(op)
        screening = [it for it in samples if it.expected and not it.symbolic][:SCREENING]
        _run_new(op, screening)
        if {it["verdict"] for it in records(op).values()} - {"invalid"} != {"refused"}:
            _run_new(op, samples)
        (CACHE / f"{op}.done").touch()
        print(op, end=" ", file=sys.stderr, flush=True)


def _run_new(op, samples):
    known = records(op)
    for sample in (it for it in samples if it.name not in known):
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_SAMPLE)
        record = {"name": sample.name, "verdict": "invalid"}
        LAST_WORDS.write_text(json.dumps([op, record]))
        trial = Trial(sample)
        if use := trial.use:
            record |= {"cell": use.cell, "forms": sorted(use.forms)}
            died = {"verdict": "wrong", "details": "the process died"}
            LAST_WORDS.write_text(json.dumps([op, record | died]))
            record["verdict"], record["details"] = trial.verdict()
        signal.setitimer(signal.ITIMER_PROF, 0)
        _append(op, record)
