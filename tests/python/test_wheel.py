"""The wheel, in a fresh environment outside the checkout, runs the example."""

import os
import re
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# pip must find LLVM through what ./dev recorded, and the package only through the wheel.
HIDDEN = {"MLIR_SYS_220_PREFIX", "TABLEGEN_220_PREFIX", "PYTHONPATH"}


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in HIDDEN}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def test_the_wheel_runs_the_example(tmp_path):
    # The dev profile shares most of its build with the other tests.
    options = ["--no-deps", "--no-build-isolation", "--config-settings=build-args=--profile dev"]
    run(sys.executable, "-m", "pip", "wheel", *options, ROOT / "plugin/python", cwd=tmp_path)
    (wheel,) = tmp_path.glob("randhlo-*-cp311-abi3-*.whl")
    assert {"randhlo/py.typed", "randhlo/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())

    # It borrows JAX and Flax from this environment, which saves downloading them again.
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--ignore-installed",
        "--no-deps",
        wheel,
        cwd=tmp_path,
    )
    needed = run("ldd", packages / "randhlo/_native.abi3.so", cwd=tmp_path)
    assert "libc.so" in needed and not re.search("llvm|mlir", needed, re.IGNORECASE)

    output = run(python, shutil.copy(ROOT / "examples/digits.py", tmp_path), cwd=tmp_path)
    stock, installed, ours = map(float, re.findall(r"accuracy ([\d.]+)% +[\d.]+ ms", output))
    assert stock == installed
    assert min(stock, ours) > 95
