"""What a backend's engineer does with randhlo, with IREE as the backend."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from backends import assert_same_bits, on_iree, on_vulkan, on_xla
from jax._src.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

import randhlo

ROOT = Path(__file__).parents[2]
KEY = np.array([[1, 2], [-3, 4]], np.int32)
GUIDE = (ROOT / "docs/backends.md").read_text()
# Each block of shell commands in the guide.
BLOCKS = re.findall(r"```sh\n(randhlo .*?)```", GUIDE, re.DOTALL)


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "randhlo", *arguments], capture_output=True, check=False
    )


def is_slow(block):
    """These run every probe or every known answer on IREE."""
    return "--runner" in block and not re.search(r"check [A-Z]", block)


@pytest.mark.parametrize(
    "block",
    [pytest.param(it, marks=[pytest.mark.exhaustive] if is_slow(it) else []) for it in BLOCKS],
    ids=lambda block: block[:40],
)
def test_the_guides_commands_run(block, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "step.mlir").symlink_to(ROOT / "tests/data/modules/mlp-step-custom-call.mlir")
    script = f'randhlo() {{ python -m randhlo "$@"; }}\n{block}'
    environment = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    # A probe that finds something has failed cases.
    assert done.returncode == 0 or "--probe" in block and "\n--without " in done.stdout, (
        done.stdout + done.stderr
    )


def test_the_guide_has_commands():
    assert len(BLOCKS) >= 5


@pytest.mark.parametrize("platform", ["cpu", "tpu", "cuda"])
def test_a_stock_module_gains_our_threefry(platform):
    def program(key):
        first, second = jax.random.split(key)
        return jax.random.bits(first, (5, 7)), jax.vmap(jax.random.bits)(
            jax.random.split(second, 3)
        )

    key = np.array([1, 2], np.uint32)
    source = jax.jit(program).trace(key).lower(lowering_platforms=(platform,)).as_text()
    kept = randhlo.legalize(source, target="portable", keep=["ThreeFry2x32"])
    assert kept.count('name = "randhlo.ThreeFry2x32"') >= 3
    assert "@threefry2x32" not in kept and "stablehlo.while" not in kept
    assert_same_bits(on_xla(kept, [key]), jax.jit(program)(key))


def test_a_kept_op_runs_on_iree_by_its_decomposition():
    inputs = [np.ones((4, 8), np.float32), KEY]
    kept = randhlo.lower("Dropout", *inputs, drop_prob=0.5, target="portable", keep=["all"])
    assert_same_bits(
        on_iree(kept, inputs), on_xla(randhlo.lower("Dropout", *inputs, drop_prob=0.5), inputs)
    )


@pytest.mark.parametrize("run", [on_iree, on_vulkan])
def test_torch_mlirs_dropout_in_f64_runs_on_iree(run):
    source = (ROOT / "tests/data/modules/torch-mlir-f64-dropout.mlir").read_text()
    text, inputs = randhlo.legalize(source, target="portable"), [np.ones((4, 8), np.float32), KEY]
    for found, expected in zip(run(text, inputs), on_xla(text, inputs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_runner_tries_again_if_the_device_is_lost(tmp_path, monkeypatch):
    tool = tmp_path / "iree-run-module"
    tool.write_text(f"""#!/bin/sh
        [ -e "$0.tried" ] && exec "{shutil.which(tool.name)}" "$@"
        touch "$0.tried"; echo VK_ERROR_DEVICE_LOST >&2; exit 1""")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    text = randhlo.lower("RngBitGenerator", shape=4, target="portable")
    assert_same_bits(on_vulkan(text, [KEY]), on_xla(text, [KEY]))
    assert (tmp_path / "iree-run-module.tried").exists()


def test_a_count_that_needs_f64_is_invalid_where_that_is_demoted():
    text = randhlo.lower("Poisson", shape=4, lam=1e9, dtype="i64", target="portable")
    assert on_iree(text, [KEY])[0].tolist() == [-1] * 4 and (on_xla(text, [KEY])[0] > 9e8).all()


def test_a_batch_of_paged_writes_runs_on_iree():
    new, pool = np.ones((3, 2, 1, 2), np.float32), np.zeros((3, 5, 1, 2, 2), np.float32)
    pages = np.resize(np.int32([3, 1, 4, 0, 2, 9, 9]), (3, 2, 3))
    inputs = [new, 2 * new, pool, pool, np.resize(np.int32([1, 2, 0, 9]), (3, 2)), pages]
    ours, xlas = (
        randhlo.lower("PagedCacheWrite", *inputs, batch_dims=1, target=it)
        for it in ("portable", "xla-cpu")
    )
    assert_same_bits(on_iree(ours, inputs), on_xla(xlas, inputs))


def test_an_artifact_is_for_the_version_that_is_asked_for():
    lower = "lower", "Gumbel", "--attr", "shape=4", "--keep", "all", "--format", "artifact"
    artifact = command(*lower, "--stablehlo-version", "1.5.0").stdout
    assert b"StableHLO_v1.5.0" in artifact[:32]
    with mlir.make_ir_context() as context:
        text = str(stablehlo.deserialize_portable_artifact(context, artifact))
    assert 'stablehlo.composite "randhlo.Gumbel"' in text
    assert_same_bits(on_xla(text, [KEY]), on_xla(randhlo.lower("Gumbel", shape=4), [KEY]))
    for version, cause in (
        ("9.0.0", "must be from"),
        ("new", "must be from"),
        ("0.9.0", "cannot express"),
    ):
        refused = command(*lower, "--stablehlo-version", version)
        assert refused.returncode == 1 and cause in refused.stderr.decode(), refused.stderr


def test_native_bits_are_not_ignored_without_a_word():
    with pytest.warns(UserWarning, match="rng_bit_generator"):
        randhlo.lower("Gumbel", shape=4, target="portable", emit="native")
    assert (
        b"--keep rng_bit_generator"
        in command("lower", "Gumbel", "--attr=shape=4", "--target=portable", "--emit=native").stderr
    )
