from pathlib import Path

from randhlo._bridge.command import convert
from randhlo._op import Target
from randhlo.onnx import export


def _export(path: Path, target: Target, algorithm: str) -> str:
    return export(path, target, algorithm=algorithm)


if __name__ == "__main__":
    convert("randhlo.onnx", "an ONNX model", _export)
