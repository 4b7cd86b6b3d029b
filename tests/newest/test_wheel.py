"""The wheel, in a clean environment outside the checkout, on the JAX that runs this."""

import os
import re
import shutil
import site
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The build must find LLVM through what ./dev recorded, and Python the package only in the wheel.
HIDDEN = {"MLIR_SYS_220_PREFIX", "TABLEGEN_220_PREFIX", "PYTHONPATH"}
# What the README's lines take as given.
GIVEN = """
import jax
key, alpha, top_p = jax.random.key(0), jax.numpy.ones(3), jax.numpy.linspace(0.5, 1, 4)
x = logits = jax.numpy.ones((4, 8))
"""


def test_the_wheel(tmp_path):
    def run(*command, **variables):
        environment = {name: value for name, value in os.environ.items() if name not in HIDDEN}
        return subprocess.check_output(
            command, cwd=tmp_path, env=environment | variables, text=True
        )

    run(ROOT / "dev", "wheel", "--out", tmp_path)
    (wheel,) = tmp_path.glob("randhlo-*-cp311-abi3-manylinux_2_35_*.whl")
    assert {"randhlo/py.typed", "randhlo/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())

    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/randhlo"
    run("uv", "venv", "--quiet", "--seed", "--python", sys.executable, "env")
    run("uv", "pip", "install", "--quiet", "--python", python, wheel, f"jax=={version('jax')}")
    assert "No broken requirements" in run(python, "-m", "pip", "check")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    needed = run("ldd", packages / "randhlo/_native.abi3.so")
    assert "libc.so" in needed and not re.search("llvm|mlir", needed, re.IGNORECASE)

    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    lines = "".join(block for block in blocks if "randhlo.jax" in block)
    assert "install(" in lines
    run(python, "-c", GIVEN + lines)

    # The pretty form takes jaxlib, and here only the wheel's own environment has one.
    dropout = ["lower", "Dropout", "4x8xf32", "--attr", "drop_prob=0.25", "--pretty"]
    assert "= stablehlo.xor" in run(command, *dropout, PATH="", XDG_DATA_HOME=str(tmp_path))
    mistake = subprocess.run(
        [command, "lower", "Dropuot"], check=False, capture_output=True, text=True
    )
    assert mistake.returncode == 1 and "`Dropuot`" in mistake.stderr

    # The example borrows Flax from this environment.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    output = run(python, shutil.copy(ROOT / "examples/digits.py", tmp_path))
    stock, installed, *others = map(float, re.findall(r"accuracy ([\d.]+)% +[\d.]+ ms", output))
    assert stock == installed
    assert len(others) == 2 and min(stock, *others) > 95
