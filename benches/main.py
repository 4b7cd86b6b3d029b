"""Runs groups of benchmarks and prints their tables. A group is a module in benches/groups with a
function `tables()`."""

import argparse
import importlib
import multiprocessing
import re
from pathlib import Path

from harness import Table

BENCHES = Path(__file__).resolve().parent
GROUPS = sorted(path.stem for path in (BENCHES / "groups").glob("*.py"))


def record(table: Table) -> None:
    """Replaces the table's old figures in the docs."""
    start, end = f"<!-- bench: {table.name} -->\n", "<!-- end -->\n"
    pages = [page for page in (BENCHES.parent / "docs").glob("*.md") if start in page.read_text()]
    if not pages:
        raise SystemExit(f"no page in docs has the marker {start.strip()}")
    between = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    for page in pages:
        page.write_text(between.sub(lambda _: start + table.markdown() + end, page.read_text()))
    if table.chart:
        (BENCHES.parent / "docs" / f"{table.name}.svg").write_text(table.chart)


def run(group: str, records: bool) -> None:
    for table in importlib.import_module(f"groups.{group}").tables():
        print(f"## {table.name}\n\n{table.markdown()}", flush=True)
        if records:
            record(table)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Runs the benchmarks.")
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--record", action="store_true", help="write the figures into the docs")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no group is named {', '.join(sorted(unknown))}")
    for group in arguments.groups or GROUPS:
        # A process each, so that no group runs on the heap that another has left in pieces.
        process = multiprocessing.get_context("spawn").Process(
            target=run, args=(group, arguments.record)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"the group {group} failed")


if __name__ == "__main__":
    main()
