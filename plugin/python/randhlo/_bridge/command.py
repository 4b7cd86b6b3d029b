"""What the commands `python -m randhlo.onnx` and `python -m randhlo.torch` share."""

import argparse
import sys
import typing
from collections.abc import Callable
from pathlib import Path

from randhlo import Error
from randhlo._op import Target


def convert(
    package: str,
    model: str,
    export: Callable[..., str],
    add_options: Callable[[argparse.ArgumentParser], None] = lambda _: None,
) -> None:
    """`export` takes the file, the target and the generator, and any added options as keywords."""
    parser = argparse.ArgumentParser(
        prog=f"python -m {package}", description=f"Converts {model} to StableHLO."
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="the file to write (default: stdout)")
    parser.add_argument("--target", choices=typing.get_args(Target), default="xla-cpu")
    parser.add_argument("--algorithm", default="three_fry", help="the generator, such as mix32")
    add_options(parser)
    arguments = parser.parse_args()
    shared = ("model", "output", "target", "algorithm")
    added = {name: value for name, value in vars(arguments).items() if name not in shared}
    try:
        if arguments.output and arguments.output.resolve() == arguments.model.resolve():
            raise Error(f"the output would replace the model {arguments.model}")
        text = export(arguments.model, arguments.target, arguments.algorithm, **added)
        if arguments.output:
            arguments.output.write_text(text)
        else:
            sys.stdout.write(text)
    except (Error, OSError) as error:
        raise SystemExit(f"error: {error}") from None
