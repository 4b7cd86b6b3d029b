"""The example and the lines in the docs run."""

import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
from reference import KEY, assert_close, call, rule

ROOT = Path(__file__).resolve().parents[2]


def test_the_example_learns_alike_by_each_route():
    command = [sys.executable, ROOT / "examples/gpt2.py", "--steps", "20"]
    output = subprocess.check_output(command, text=True)
    rows = re.findall(r"(\w+) +loss ([\d.]+) -> ([\d.]+) +[\d.]+ ms per step", output)
    assert [route for route, *_ in rows] == ["eager", "compiled", "exported"]
    for _, first, last in rows:
        assert float(last) < float(first) - 1.5
        # Each route has other masks, and eager mode alone differs by 0.12 between seeds.
        assert abs(float(last) - float(rows[0][2])) < 0.25


def run_lines(page, **names):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    exec("".join(it for it in blocks if "randhlo.jax" not in it), names)  # noqa: S102
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/onnx.md"])
def test_the_lines_that_convert_a_file(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = "g (float[4] x) => (float[4] y) { y = RandomNormalLike(x) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 22]> {graph}'), "net.onnx"
    )
    names = run_lines(page, model=torch.nn.Linear(4, 4), x=torch.ones(4))
    found, _ = call(names["text"], torch.ones(4), KEY)
    assert_close([found], rule("Normal", KEY, shape=[4])[:1])


def test_the_lines_of_the_pytorch_page():
    names = run_lines("docs/pytorch.md")
    assert all(it.grad.any() for it in names["model"].parameters())
    assert "tensor<?x" in names["exported"].text
