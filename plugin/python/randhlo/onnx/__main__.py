import argparse
from pathlib import Path

from randhlo._bridge.command import convert
from randhlo._op import Target
from randhlo.onnx import export


def _shape(text: str) -> tuple[str, list[int | None]]:
    name, _, sizes = text.rpartition("=")
    words = sizes.strip("[]()").replace("x", " ").replace(",", " ").split()
    if not name or not all(it == "?" or it.isdecimal() for it in words):
        raise argparse.ArgumentTypeError(f"expected a form such as input_ids=1x128, got {text!r}")
    return name, [None if it == "?" else int(it) for it in words]


def _options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        dest="shapes",
        action="append",
        default=[],
        type=_shape,
        metavar="INPUT=SIZES",
        help="pin an input's sizes, as in input_ids=1x128; a ? leaves a size symbolic",
    )
    parser.add_argument(
        "--no-check",
        dest="check",
        action="store_false",
        help="do not compare the module with ONNX's reference evaluator",
    )


def _export(
    path: Path,
    target: Target,
    algorithm: str,
    shapes: list[tuple[str, list[int | None]]],
    check: bool,
) -> str:
    return export(path, target, algorithm=algorithm, shapes=dict(shapes), check=check)


if __name__ == "__main__":
    convert("randhlo.onnx", "an ONNX model", _export, _options)
