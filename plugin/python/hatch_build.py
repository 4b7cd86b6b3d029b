"""Builds the C library into the wheel, with the notices of everything that it links.

`CARGO_BUILD_TARGET` cross-builds, and `RANDHLO_WHEEL_PLATFORM` sets the wheel's platform tag.
"""

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
# A source distribution has the Rust workspace below this file, and a checkout has it above.
WORKSPACE = HERE / "workspace" if (HERE / "PKG-INFO").exists() else HERE.parents[1]
SOURCES = "Cargo.toml Cargo.lock README.md CHANGELOG.md LICENSE-MIT LICENSE-APACHE docs examples src hlo targets lowering-rules plugin/c"
LICENCE_FILES = ("licen", "copy", "notice", "unlicen")
LIBRARY = ["--locked", "--package", "randhlo-c"]


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        files = build_data["force_include"]
        if self.target_name == "sdist":
            # An archive would keep a symbolic link as a link, so each file goes in as a copy.
            self.copies = tempfile.TemporaryDirectory()
            sources = {WORKSPACE / it: f"workspace/{it}" for it in SOURCES.split()}
            sources |= {it: str(it.relative_to(HERE)) for it in HERE.rglob("*") if it.is_symlink()}
            for number, (source, name) in enumerate(sources.items()):
                copy = f"{self.copies.name}/{number}"
                (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
                files.pop(str(source), None)
                files[copy] = name
            return
        library = build_library()
        notices = library.with_name("THIRD-PARTY-NOTICES")
        notices.write_text("\n\n".join(all_notices()), encoding="utf-8")
        files[str(library)] = f"randhlo/lib/{library.name}"
        files[str(notices)] = f"randhlo-{self.metadata.version}.dist-info/licenses/{notices.name}"
        platform = os.environ.get("RANDHLO_WHEEL_PLATFORM", sysconfig.get_platform())
        build_data["tag"] = "py3-none-" + platform.replace("-", "_").replace(".", "_")
        build_data["pure_python"] = False


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments], cwd=WORKSPACE, text=True)


def build_library() -> Path:
    lines = cargo("build", "--release", "--message-format=json-render-diagnostics", *LIBRARY)
    built = (name for line in lines.splitlines() for name in json.loads(line).get("filenames", []))
    return next(it for it in map(Path, built) if it.stem == "librandhlo_c" and it.suffix != ".rlib")


def all_notices() -> Iterator[str]:
    yield "The C library in this wheel links the following statically."
    yield notice("LLVM and MLIR", "Apache-2.0 WITH LLVM-exception", read(HERE / "notices/LLVM.txt"))
    yield notice("The Rust standard library", "MIT OR Apache-2.0", read(HERE / "LICENSE-APACHE"))
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", *LIBRARY)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    for crate in json.loads(cargo("metadata", "--locked", "--format-version=1"))["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            yield notice(
                f"{crate['name']} {crate['version']}", crate["license"], licence_text(crate)
            )


def licence_text(crate: dict[str, Any]) -> str:
    """The crate's own files. A few crates ship none, and get their licence's standard text."""
    files = sorted(Path(crate["manifest_path"]).parent.iterdir())
    own = [it for it in files if it.is_file() and it.name.lower().startswith(LICENCE_FILES)]
    if own:
        return "\n\n".join(map(read, own))
    terms = {
        "MIT": "Permission" + read(HERE / "LICENSE-MIT").partition("Permission")[2],
        "Apache-2.0": read(HERE / "LICENSE-APACHE"),
    }
    return (
        f"Copyright (c) {', '.join(crate['authors']) or 'its authors'}\n\n{terms[crate['license']]}"
    )


def notice(name: str, licence: str, text: str) -> str:
    return f"{'=' * 80}\n{name} ({licence})\n\n{text}"


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8").strip()
