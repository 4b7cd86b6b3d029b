import argparse
import zipfile
from pathlib import Path

import torch

from randhlo import Error
from randhlo._bridge.command import convert
from randhlo._op import Target
from randhlo.torch._saved import export_program


def _export(path: Path, target: Target, algorithm: str, check: bool) -> str:
    with path.open("rb") as file:
        try:
            if not zipfile.is_zipfile(file):
                raise Error("it is not a zip archive")
            file.seek(0)
            program = torch.export.load(file)
        except (RuntimeError, ValueError) as error:
            raise Error(f"cannot read {path} as a program from torch.export: {error}") from None
    return export_program(program, target, algorithm, check)


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-check", dest="check", action="store_false", help="do not compare with eager PyTorch"
    )


if __name__ == "__main__":
    convert("randhlo.torch", "a program that torch.export.save wrote", _export, _add_options)
