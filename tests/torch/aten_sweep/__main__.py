"""Runs the sweep, and writes the table and its page. From tests/torch:

    python -m aten_sweep [REGEX]

Outcomes are kept in target/aten_sweep, so a run that was stopped goes on where it was. After a change
of PyTorch or torch-mlir, delete that folder. With REGEX, only the ops that match run, whatever is
kept, and the table keeps its other entries.
"""

import dataclasses
import gc
import json
import logging
import re
import sys
from pathlib import Path

import torch

from randhlo.torch._proven import CLASSES, TABLE, table

from . import page, running, samples

CACHE = Path(__file__).resolve().parents[3] / "target/aten_sweep"
LOG = CACHE / "log"


def file_of(name):
    return CACHE / f"{name}.json"


def run_op(name, sources):
    """Each class is noted as a crash before it runs, so that a new process goes on with the next."""
    partial = CACHE / f"{name}.partial"
    found = json.loads(partial.read_text()) if partial.exists() else {}
    crash = dataclasses.asdict(running.Outcome(wrong=["the process ended"]))
    for type_class in (it for it in CLASSES if it not in found):
        partial.write_text(json.dumps(found | {type_class: [crash, crash]}))
        chosen = samples.samples_for(name, sources, type_class)
        static = running.static(chosen)
        partial.write_text(json.dumps(found | {type_class: [dataclasses.asdict(static), crash]}))
        count = running.dynamic_count(chosen, type_class) if static.proven else 0
        found[type_class] = list(map(dataclasses.asdict, (static, running.dynamic(chosen, count))))
        if type_class == "float" and static.is_mostly_refused:
            break
    file_of(name).write_text(json.dumps(found))
    partial.unlink()


def run_missing(sources):
    def run_all():
        for name in missing:
            print(name, file=sys.stderr, flush=True)
            run_op(name, sources[name])
        return True

    while missing := [name for name in sources if not file_of(name).exists()]:
        if not running.holds_in_a_child(run_all):
            print("the process ended at", LOG.read_text().splitlines()[-1], file=sys.stderr)


def entry(name, sources):
    """A fault that does not come from the types may hide in another class, whose samples are fewer.
    So a wrong float strikes out the op, and a wrong dynamic result strikes out all dynamic sizes."""
    cached = json.loads(file_of(name).read_text()).items()
    found = {key: [running.Outcome(**it) for it in both] for key, both in cached}
    if found["float"][0].wrong:
        return {}
    trusts_dynamic = not any(
        dynamic.wrong and not static.wrong for static, dynamic in found.values()
    )
    proven = {
        type_class: [static.proven, dynamic.proven * trusts_dynamic]
        for type_class, (static, dynamic) in found.items()
        if static.proven
    }
    return proven and proven | {"opinfos": sources}


def main(again=None):
    torch.set_num_threads(1)
    CACHE.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(filename=LOG, filemode="w")
    logging.getLogger(running.__name__).setLevel(logging.DEBUG)
    if not (CACHE / "sources").exists():
        (CACHE / "sources").write_text(json.dumps(samples.sources()))
    sources = json.loads((CACHE / "sources").read_text())
    sources |= {name: [] for name in samples.own_ops() if name not in sources}
    if again:
        sources = {name: it for name, it in sources.items() if re.fullmatch(again, name)}
        for name in sources:
            file_of(name).unlink(missing_ok=True)
    samples.opinfos()
    # The collector would otherwise scan all of PyTorch again and again.
    gc.freeze()
    run_missing(sources)

    found = (table() if again else {}) | {name: entry(name, it) for name, it in sources.items()}
    entries = {name: found[name] for name in sorted(found) if found[name]}
    lines = (f"{json.dumps(name)}: {json.dumps(it)}" for name, it in entries.items())
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    page.PATH.write_text(page.text(entries))


main(*sys.argv[1:])
