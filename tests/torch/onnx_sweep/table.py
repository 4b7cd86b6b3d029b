"""Decides from the verdicts which uses are admitted, and writes the table and its page."""

import collections
from importlib.metadata import version
from pathlib import Path

from randhlo.onnx._table import TYPE_CLASSES

ROOT = Path(__file__).resolve().parents[3]
TABLE = ROOT / "plugin/python/randhlo/onnx/table.tsv"
PAGE = ROOT / "docs/onnx-ops.md"
# A form takes the blame only if at least this share of its samples is wrong.
BLAME = 1 / 3


def admitted(records):
    """The right samples of one cell, less those that share a form with the wrong ones.

    If no form explains a wrong sample, nothing of the cell is admitted.
    """
    records = [it for it in records if it["verdict"] != "refused"]
    while wrong := [it for it in records if it["verdict"] == "wrong"]:
        faults = collections.Counter(form for it in wrong for form in it["forms"])
        uses = collections.Counter(form for it in records for form in it["forms"])
        shares = {form: count / uses[form] for form, count in sorted(faults.items())}
        worst = max(shares, key=lambda form: (shares[form], faults[form]), default=None)
        if worst is None or shares[worst] < BLAME:
            return []
        records = [it for it in records if worst not in it["forms"]]
    return records


def _forms(records):
    return {form for it in records for form in it["forms"]}


def write(records):
    ops = collections.defaultdict(lambda: collections.defaultdict(list))
    for record in records:
        op, types, sizes = record["cell"]
        ops[op][sizes, types].append(record)
    lines, rows, total = [], [], 0
    for op, cells in sorted(ops.items()):
        order = [(sizes, types) for sizes in ("static", "dynamic") for types in TYPE_CLASSES]
        if right := {cell: found for cell in order if (found := admitted(cells.get(cell, [])))}:
            lines += _lines(op, right)
            rows.append(_row(op, cells, right))
            total += sum(map(len, right.values()))
    TABLE.write_text(_TABLE_HEAD + "".join(lines))
    versions = ", ".join(f"{it} {version(it)}" for it in ("onnx", "onnxruntime", "torch-mlir"))
    head = _PAGE_HEAD.format(versions=versions, run=len(records), right=total, ops=len(rows))
    PAGE.write_text(head + "".join(rows))


def _lines(op, right):
    """Classes of types that admit the same forms share a line."""
    groups = collections.defaultdict(dict)
    for (sizes, types), found in right.items():
        groups[sizes, *sorted(_forms(found))][types] = len(found)
    return [
        "\t".join([op, sizes, " ".join(counts), str(sum(counts.values())), *forms]) + "\n"
        for (sizes, *forms), counts in groups.items()
    ]


def _row(op, cells, right):
    columns = [
        ", ".join(it for own, it in right if own == sizes) for sizes in ("static", "dynamic")
    ]
    lacking = {"static": set(), "dynamic": set()}
    for sizes, forms in lacking.items():
        tried = [it for cell in right if cell[0] == sizes for it in cells[cell]]
        forms |= _forms(tried) - _forms(
            it for cell in right if cell[0] == sizes for it in right[cell]
        )
    dynamic = _forms(it for cell in right if cell[0] == "dynamic" for it in right[cell])
    notes = {it: " (static)" * (it in dynamic) for it in lacking["static"]}
    notes |= {it: " (symbolic)" * ("symbolic" not in it) for it in lacking["dynamic"] - {*notes}}
    without = ", ".join(form.removesuffix("=") + note for form, note in sorted(notes.items()))
    counts = sum(map(len, cells.values())), sum(map(len, right.values()))
    return f"| {op} | {' | '.join(columns)} | {without} | {counts[0]} | {counts[1]} |\n"


_TABLE_HEAD = """\
# Written by `python -m onnx_sweep` in tests/torch. Do not edit.
# op, sizes, classes of types, samples that were right, and then each form that they took
"""
_PAGE_HEAD = """\
# ONNX ops

<!-- Written by `python -m onnx_sweep` in tests/torch. Do not edit. -->

[`randhlo.onnx`](onnx.md) lowers these {ops} ops, as well as the random ops, If and Loop. It refuses any other.
Of {run:,} samples, {right:,} are in a use that is admitted, and came out right ({versions}).
No sample of an admitted use came out wrong.

The types are those of the op's data: `half` is f16 and bf16, `short` is i8 and i16, and `int` is i32 and i64.
An option is admitted only for the types that it was shown right on; the column "Not with" has those that no type admits.

| Op | Static sizes | Symbolic sizes | Not with | Run | Right |
|---|---|---|---|--:|--:|
"""
