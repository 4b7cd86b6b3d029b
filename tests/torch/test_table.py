"""Each entry of the table of proven ops holds, and each repair of torch-mlir is still needed."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from aten_sweep import page, running
from models import Function
from reference import seeded

import randhlo
from randhlo._bridge.repairs import folding, scalars
from randhlo.torch import export
from randhlo.torch._proven import CLASSES, table

ENTRIES = [f"{name} {it}" for name, entry in table().items() for it in CLASSES if it in entry]


@pytest.mark.parametrize("entry", seeded(ENTRIES, 24))
def test_an_op_passes_its_samples(entry):
    name, type_class = entry.split()
    for outcome in running.table_outcomes(name, type_class):
        assert outcome.proven, outcome


@pytest.mark.exhaustive
def test_no_repair_can_go_yet():
    command = [sys.executable, "-m", "aten_sweep.needless"]
    assert subprocess.check_output(command, cwd=Path(__file__).parent, text=True) == ""


def test_constants_still_need_their_rounding(monkeypatch):
    def text():
        return export(Function(lambda x: x.clamp(min=0.1)), (torch.ones(2),), check=False).text

    assert "f64" not in text()
    monkeypatch.setattr(scalars, "round_constants", lambda module: None)
    assert "f64" in text()


def test_constants_still_need_hiding(monkeypatch):
    model = Function(lambda: torch.zeros(3).sinc())
    export(model, ())
    monkeypatch.setattr(folding, "hidden", lambda node, value: value)
    with pytest.raises(randhlo.Error, match="fails its check"):
        export(model, ())


def test_the_page_is_the_tables():
    assert page.PATH.read_text() == page.text(table())
