"""Fails if an item of the released Rust API is gone or has changed, by rustdoc's JSON of both."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

RELEASES = ["49220a2"]
CRATES = ["randhlo", "randhlo-hlo", "randhlo-rules"]
ROOT = Path(__file__).resolve().parents[1]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()


def normalized(tree):
    """Without what only says how the source was written: ids, imports and parameter names."""
    if isinstance(tree, list):
        return [normalized(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    tree = {key: value for key, value in tree.items() if key not in ("id", "const", "has_body")}
    if isinstance(tree.get("path"), str):
        tree["path"] = tree["path"].split("::")[-1]
    if "is_c_variadic" in tree:
        tree["inputs"] = [ty for _, ty in tree["inputs"]]
    return {key: normalized(value) for key, value in tree.items()}


def claims(index, item, path):
    """What a program may rely on, a line for each thing."""
    ((kind, inner),) = item["inner"].items()

    def each(ids, path=path):
        for child in filter(None, (index.get(str(id)) for id in ids)):
            name = child["name"] or child["inner"].get("use", {}).get("name")
            yield from claims(index, child, f"{path}::{name}" if name else path)

    def names(ids):
        return sorted(index[str(id)]["name"] for id in ids)

    is_closed = "non_exhaustive" not in item["attrs"]
    match kind:
        case "module":
            yield from each(inner["items"])
        case "use":
            yield f"{path} is exported"
            if str(inner["id"]) in index:
                yield from claims(index, index[str(inner["id"])], path)
        case "struct":
            plain = inner["kind"].get("plain") if isinstance(inner["kind"], dict) else None
            fields = plain["fields"] if plain else []
            if plain and is_closed and not plain["has_stripped_fields"]:
                yield f"{path} has only the fields {names(fields)}"
            yield from each(fields + inner["impls"])
        case "enum":
            if is_closed:
                yield f"{path} has only the variants {names(inner['variants'])}"
            yield from each(inner["variants"] + inner["impls"])
        case "variant":
            shape = inner["kind"] if isinstance(inner["kind"], dict) else {}
            fields = shape.get("tuple") or shape.get("struct", {}).get("fields", [])
            yield f"{path} has the fields {names(fields)}"
            yield from each(fields)
        case "trait":
            methods = {id: index[str(id)]["inner"].get("function", {}) for id in inner["items"]}
            yield f"{path} requires {names(id for id in methods if not methods[id].get('has_body'))}"
            yield from each(inner["items"])
        case "impl" if inner["trait"] is None:
            yield from each(inner["items"])
        case "impl":
            if not inner["is_negative"] and inner["blanket_impl"] is None:
                yield f"{path} implements {normalized([inner['trait'], inner['for']])}"
        case "macro":
            yield f"{path} is a macro"
        case "assoc_const":
            yield f"{path} is a constant {normalized(inner['type'])}"
        case _:
            yield f"{path} is {kind} {normalized(inner)}"


def api(checkout):
    # Only the JSON's format is unstable, and both sides get it from one compiler. Set for all of
    # cargo, RUSTC_BOOTSTRAP would build every dependency again.
    rustdoc = TARGET / "api/rustdoc"
    rustdoc.write_text(
        '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc -Z unstable-options --output-format json "$@"\n'
    )
    rustdoc.chmod(0o755)
    environment = os.environ | {"CARGO_TARGET_DIR": str(TARGET), "RUSTDOC": str(rustdoc)}
    packages = [f"--manifest-path={checkout}/Cargo.toml", *(f"-p{name}" for name in CRATES)]
    subprocess.run(["cargo", "clean", "--quiet", "--doc"], cwd=ROOT, env=environment, check=True)
    command = ["cargo", "doc", "--quiet", "--no-deps", "--lib", *packages]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
    found = set()
    for crate in (name.replace("-", "_") for name in CRATES):
        docs = json.loads((TARGET / f"doc/{crate}.json").read_text())
        found |= set(claims(docs["index"], docs["index"][str(docs["root"])], crate))
    return found


def released_api(commit):
    checkout = TARGET / "api" / commit
    checkout.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=checkout, check=True)
    # Under the same version, cargo would take these crates' build for today's.
    manifest = checkout / "Cargo.toml"
    manifest.write_text(re.sub(r'(?m)^(version = ".*)"$', rf'\1+{commit}"', manifest.read_text()))
    return api(checkout)


if __name__ == "__main__":
    released = set().union(*map(released_api, RELEASES))
    broken = sorted(released - api(ROOT))
    print(*(f"no longer true: {claim}" for claim in broken), sep="\n")
    print(f"api: {len(released) - len(broken)} passed, {len(broken)} failed")
    sys.exit(bool(broken) or not released)
