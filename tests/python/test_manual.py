"""The manual's code runs, and its commands print what it shows.

Other tests run what needs more than this: backends.md's checks, the lines for PyTorch and ONNX, the
README's Python from the wheel, and the Rust.
"""

import re
import runpy
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import randhlo.jax

ROOT = Path(__file__).parents[2]
# In a checkout, `./dev` is the command.
COMMAND = r"(?:randhlo|\./dev) ((?:lower|legalize|run|list|describe)\b.*)"
PAGES_WITH_COMMANDS = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.name != "backends.md"
    and re.search(rf"^(\$ )?{COMMAND}", page.read_text(), re.MULTILINE)
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run_python(name, folder, **given):
    script = folder / "manual.py"
    script.write_text("".join(blocks(ROOT / "docs" / name, "python")))
    try:
        return runpy.run_path(str(script), given)
    finally:
        randhlo.jax.uninstall()


def printed(arguments, folder):
    command = ["bash", "-c", f"python -m randhlo {arguments}"]
    return subprocess.check_output(command, cwd=folder, text=True)


def test_the_jax_page_runs_and_names_every_function(tmp_path):
    names, page = run_python("jax.md", tmp_path), (ROOT / "docs/jax.md").read_text()
    assert names["ok"] and names["size"] == 256
    assert [name for name in randhlo.jax.__all__ if f"`{name}(" not in page] == []


def test_the_serving_page_runs(tmp_path):
    names = run_python("serving.md", tmp_path)
    assert names["log_probs"][2] == 0 and names["tokens"][0, 2] == -1


def test_the_page_on_parts_runs(tmp_path):
    assert len(set(run_python("parts.md", tmp_path)["batch"].tolist())) == 1024


def test_the_slope_of_a_gammas_mean_is_about_1(tmp_path):
    assert run_python("samplers.md", tmp_path)["slope"] == pytest.approx(1, abs=0.05)


def test_the_line_that_packs_a_mask_gives_the_ops(tmp_path):
    def mask(form):
        x, key = np.ones((3, 20), np.float32), np.uint32([1, 2, 3, 4])
        attrs = {"pack_axis": 1} if form == "packed" else {}
        return randhlo.jax.call("Dropout", x, key, drop_prob=0.5, mask=form, **attrs)[1]

    packed = run_python("dropout.md", tmp_path, np=np, keep=mask("bool"), a=1)["packed"]
    assert packed.ravel().tolist() == mask("packed").ravel().tolist()


def test_the_lines_that_export_placeholders_run():
    first, *others = blocks(ROOT / "docs/plugins.md", "python")
    names = {"jax": jax}
    exec(first, names)  # noqa: S102
    assert "custom_call" not in randhlo.legalize(names["text"])
    for block in others:
        jax.eval_shape(lambda x, block=block: exec(block, names | {"x": x}), names["x"])  # noqa: S102


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS, ids=lambda page: page.name)
def test_the_commands_run(page, tmp_path):
    (tmp_path / "step.mlir").symlink_to(ROOT / "tests/data/modules/mlp-step-custom-call.mlir")
    np.save(tmp_path / "weights.npy", np.ones((8, 16), np.float32))
    for block in blocks(page, "sh"):
        for arguments in re.findall(f"^{COMMAND}", block.replace("\\\n", ""), re.MULTILINE):
            # The tests have no plugin for CUDA.
            if "--plugin" not in arguments:
                assert printed(arguments, tmp_path) or "-o" in arguments.split()
    for block in blocks(page, "console"):
        for arguments, shown in re.findall(rf"\$ {COMMAND}\n([^$]*)", block):
            assert printed(arguments, tmp_path) == shown
