"""The example and the lines in the docs run."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_example_learns_alike_by_each_route():
    command = [sys.executable, ROOT / "examples/gpt2.py", "--steps", "20"]
    output = subprocess.check_output(command, text=True)
    rows = re.findall(r"(\w+) +loss ([\d.]+) -> ([\d.]+) +[\d.]+ ms per step", output)
    assert [route for route, *_ in rows] == ["eager", "compiled", "exported"]
    for _, first, last in rows:
        assert float(last) < float(first) - 1.5
        assert abs(float(last) - float(rows[0][2])) < 0.1


def test_the_lines_of_the_pytorch_page():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.DOTALL)
    names = {}
    exec("".join(blocks), names)
    assert all(it.grad.any() for it in names["model"].parameters())
    assert "tensor<?x" in names["exported"].text
