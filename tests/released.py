"""Builds the Rust that each release showed its users, and that on today's pages, and runs it."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

RELEASES = ["5647c82"]
ROOT = Path(__file__).resolve().parents[1]
# The guide quotes only the examples.
QUOTES_EXAMPLES = "adding-a-rule.md"
# What the code on a page takes for granted.
PROGRAM = """
use randhlo::*;
fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let bytes = include_bytes!("examples/classifier/step.mlir");
    BLOCKS
    Ok(())
}
"""


def link_flags():
    """Builds the library, and returns what rustc needs to link a program with it."""
    command = ["cargo", "build", "--workspace", "--all-targets", "--message-format=json"]
    flags = set()
    for line in subprocess.check_output(command, cwd=ROOT, text=True).splitlines():
        message = json.loads(line)
        flags |= {f"-L{path}" for path in message.get("linked_paths", [])}
        for path in map(Path, message.get("filenames", [])):
            if path.suffix == ".rlib" and message["target"]["name"] == "randhlo":
                flags.add(f"--extern=randhlo={path}")
            if path.parent.name == "deps":
                flags.add(f"-Ldependency={path.parent}")
    return sorted(flags)


def programs(commit, folder):
    """Unpacks the release into `folder`. Its pages' code becomes one more program."""
    archive = ["git", "archive", commit, "examples", "docs", "README.md"]
    subprocess.run(
        ["tar", "x"], input=subprocess.check_output(archive, cwd=ROOT), cwd=folder, check=True
    )
    pages = [page for page in folder.glob("**/*.md") if page.name != QUOTES_EXAMPLES]
    blocks = [it for page in pages for it in re.findall(r"(?s)```rust\n(.*?)```", page.read_text())]
    # The group `xla-rs` runs the code for that crate.
    blocks = [f"{{\n{block}}}" for block in blocks if "randhlo_xla_rs" not in block]
    assert blocks
    (folder / "pages.rs").write_text(PROGRAM.replace("BLOCKS", "\n".join(blocks)))
    # Cargo builds today's examples.
    return sorted(folder.glob("pages.rs" if commit == "HEAD" else "**/*.rs"))


if __name__ == "__main__":
    flags = link_flags()
    for commit in *RELEASES, "HEAD":
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for source in programs(commit, folder):
                rustc = ["rustc", "--edition=2024", "--cap-lints=allow", "-Cstrip=symbols"]
                subprocess.run([*rustc, *flags, "-o", folder / "main", source], check=True)
                subprocess.run(folder / "main", cwd=folder, check=True, stdout=subprocess.DEVNULL)
                print(f"{commit}: {source.relative_to(folder)} builds and runs")
