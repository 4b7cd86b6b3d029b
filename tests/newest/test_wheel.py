"""The wheel, in a clean environment outside the checkout, on the JAX that runs this."""

import os
import re
import shutil
import site
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# The build must find LLVM through what ./dev recorded, and Python the package only in the wheel.
HIDDEN = {"MLIR_SYS_220_PREFIX", "TABLEGEN_220_PREFIX", "PYTHONPATH"}
# What the README's lines take as given.
GIVEN = """
import jax
key, alpha, top_p = jax.random.key(0), jax.numpy.ones(3), jax.numpy.linspace(0.5, 1, 4)
x = logits = jax.numpy.ones((4, 8))
"""


TOOLS = Path(sys.executable).parent
HOST = ROOT / "plugin/c/tests/hosts/host.c"
SAMPLE = ROOT / "tests/data/modules/mlp-step-custom-call.generic.mlir"
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.15)
project(host C)
find_package(randhlo {version} EXACT REQUIRED)
find_package(Threads REQUIRED)
add_executable(host host.c)
target_link_libraries(host randhlo::randhlo Threads::Threads)
"""
AROUND_THE_PAGES_C = """#include <stdio.h>
#include <string.h>
%s
int main(int count, char **arguments) {
  const char *source = arguments[1];
  size_t size = strlen(source);
%s}
"""


def runner(folder):
    def run(*command, **variables):
        environment = {name: value for name, value in os.environ.items() if name not in HIDDEN}
        return subprocess.check_output(command, cwd=folder, env=environment | variables, text=True)

    return run


def test_the_wheel(tmp_path):
    """One test, since building and installing take most of its time."""
    run = runner(tmp_path)
    run(ROOT / "dev", "wheel", "--out-dir", tmp_path)
    (wheel,) = tmp_path.glob("randhlo-*-py3-none-manylinux_2_35_*.whl")
    check_contents(run, wheel)

    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/randhlo"
    run("uv", "venv", "--quiet", "--seed", "--python", sys.executable, "env")
    run("uv", "pip", "install", "--quiet", "--python", python, wheel, f"jax=={version('jax')}")
    assert "No broken requirements" in run(python, "-m", "pip", "check")

    for page in "README.md", "plugin/python/README.md":
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        lines = "".join(block for block in blocks if "randhlo.jax" in block)
        assert "dropout(" in lines
        run(python, "-c", GIVEN + lines)

    # The pretty form takes jaxlib, and here only the wheel's own environment has one.
    dropout = ["lower", "Dropout", "4x8xf32", "--attr", "drop_prob=0.25", "--pretty"]
    assert "= stablehlo.xor" in run(command, *dropout, PATH="", XDG_DATA_HOME=str(tmp_path))
    mistake = subprocess.run(
        [command, "lower", "Dropuot"], check=False, capture_output=True, text=True
    )
    assert mistake.returncode == 1 and "`Dropuot`" in mistake.stderr
    check_known_answers(run, tmp_path, command)
    run("uv", "pip", "install", "--dry-run", "--quiet", "--python", python, f"{wheel}[torch,onnx]")
    check_c_hosts(run, tmp_path, command)

    # The example borrows Flax from this environment.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    output = run(python, shutil.copy(ROOT / "examples/digits.py", tmp_path))
    stock, installed, *others = map(float, re.findall(r"accuracy ([\d.]+)% +[\d.]+ ms", output))
    assert stock == installed
    assert len(others) == 2 and min(stock, *others) > 95


def check_contents(run, wheel):
    assert "PASSED" in run(TOOLS / "twine", "check", "--strict", wheel)
    platform = re.search(
        r'platform tag:\s+"manylinux_2_(\d+)_', run(TOOLS / "auditwheel", "show", wheel)
    )
    assert int(platform[1]) <= 35
    archive = zipfile.ZipFile(wheel)
    names = archive.namelist()
    assert "randhlo/py.typed" in names
    assert [it for it in names if ".so" in it] == ["randhlo/lib/librandhlo_c.so"]
    licences = {Path(it).name: archive.read(it).decode() for it in names if "/licenses/" in it}
    assert (
        licences["LICENSE-MIT"] == (ROOT / "LICENSE-MIT").read_text()
        and "LICENSE-APACHE" in licences
    )
    notices = licences["THIRD-PARTY-NOTICES"]
    assert all(
        it in notices for it in ("LLVM Exceptions", "\nmelior 0.", "\nclap_lex ", "Henry Spencer")
    )


def check_known_answers(run, folder, command):
    """A user has no plugin at first, and gets it with the line that `check` prints."""
    own = {"XDG_DATA_HOME": str(folder), "PATH": f"{command.parent}:{os.environ['PATH']}"}
    refusal = run("bash", "-c", "! randhlo check 2>&1", **own)
    run("bash", "-c", refusal.splitlines()[-1], **own)
    ops = [] if os.environ.get("RANDHLO_TEST_ALL") else ["Gumbel", "StochasticRound"]
    assert run(command, "check", *ops, **own).endswith(" passed, 0 failed\n")


def check_c_hosts(run, folder, command):
    """Each way of finding the library builds a host that legalizes a module as the command does."""
    release = run(command, "--version").split()[1]
    shutil.copy(HOST, folder)
    (folder / "CMakeLists.txt").write_text(CMAKE_LISTS.format(version=release))
    run(
        TOOLS / "cmake",
        "-B",
        "build",
        f"-Drandhlo_DIR={run(command, 'config', '--cmake-dir').strip()}",
    )
    run(TOOLS / "cmake", "--build", "build")
    search = run(command, "config", "--pkgconfig-dir").strip()
    by_pkg_config = run(
        "pkg-config", "--cflags", "--libs", f"randhlo = {release}", PKG_CONFIG_PATH=search
    )
    for name, flags in (
        ("first", by_pkg_config),
        ("second", run(command, "config", "--cflags", "--libs")),
    ):
        run("cc", "host.c", "-pthread", *flags.split(), "-o", name)
    outputs = {run(folder / it, SAMPLE) for it in ("build/host", "first", "second")}
    (output,) = outputs
    assert output.startswith(f"// {release}\n") and "stablehlo.xor" in output

    (block,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    (folder / "page.c").write_text(AROUND_THE_PAGES_C % tuple(block.split("\n\n", 1)))
    run("cc", "page.c", *by_pkg_config.split(), "-o", "page")
    assert "stablehlo.xor" in run(folder / "page", SAMPLE.read_text())


def test_the_source_distribution_holds_the_workspace(tmp_path):
    sources = source_distribution(tmp_path)
    assert "PASSED" in runner(tmp_path)(TOOLS / "twine", "check", "--strict", sources)
    shutil.unpack_archive(sources, tmp_path, filter="data")
    (workspace,) = tmp_path.glob("randhlo-*/workspace")
    runner(workspace)("cargo", "tree", "--locked", "--package", "randhlo-c")
    release = tomllib.loads((workspace / "Cargo.toml").read_text())["workspace"]["package"][
        "version"
    ]
    assert sources.name == f"randhlo-{release}.tar.gz"


@pytest.mark.exhaustive
def test_the_source_distribution_builds(tmp_path):
    llvm = {name: os.environ[name] for name in HIDDEN - {"PYTHONPATH"}}
    sources = source_distribution(tmp_path)
    runner(tmp_path)(
        "uv",
        "build",
        "--wheel",
        sources,
        "--out-dir",
        tmp_path,
        **llvm,
        CARGO_TARGET_DIR=str(ROOT / "target"),
    )
    check_contents(runner(tmp_path), *tmp_path.glob("*.whl"))


def source_distribution(folder):
    runner(folder)("uv", "build", "--quiet", "--sdist", ROOT / "plugin/python", "--out-dir", folder)
    (sources,) = folder.glob("*.tar.gz")
    return sources
