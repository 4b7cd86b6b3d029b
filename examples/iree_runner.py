"""A runner for `randhlo check`: compiles a module with IREE under its default flags, and runs it.

    randhlo check --runner 'python examples/iree_runner.py'
    randhlo check --runner 'python examples/iree_runner.py --device vulkan'

It needs `pip install iree-base-compiler iree-base-runtime numpy`.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

COMPILER_FLAGS = {
    "local-sync": [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ],
    "vulkan": ["--iree-hal-target-device=vulkan"],
}
# NumPy has no bf16, so an .npz holds one as two opaque bytes.
DTYPES = {
    "i1": "bool",
    "bf16": "V2",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def signature(module: str) -> list[list[str]]:
    """The types of the arguments of @main and those of its results, each like `4x8xf32`."""
    header = next(line for line in module.splitlines() if "@main(" in line)
    return [re.findall(r"tensor<(\w+)>", side) for side in header.split("->")]


def read(path: Path, ty: str) -> NDArray[Any]:
    *sizes, element = ty.split("x")
    return np.fromfile(path, DTYPES[element]).reshape([int(size) for size in sizes])


def execute(command: list[str]) -> None:
    """On a busy machine, IREE now and then loses Mesa's device, and the same binary then runs."""
    done = subprocess.run(command, stderr=subprocess.PIPE, check=False)
    if b"VK_ERROR_DEVICE_LOST" in done.stderr:
        done = subprocess.run(command, stderr=subprocess.PIPE, check=False)
    sys.stderr.buffer.write(done.stderr)
    done.check_returncode()


def run(module: Path, inputs: list[NDArray[Any]], device: str, folder: Path) -> list[NDArray[Any]]:
    binary = folder / "module.vmfb"
    subprocess.run(["iree-compile", module, "-o", binary, *COMPILER_FLAGS[device]], check=True)

    # The arrays travel as raw files, because IREE's Python binding cannot feed a Vulkan device.
    arguments, results = signature(module.read_text())
    command = ["iree-run-module", f"--module={binary}", f"--device={device}", "--function=main"]
    for place, (array, ty) in enumerate(zip(inputs, arguments, strict=True)):
        (path := folder / f"input{place}.bin").write_bytes(array.tobytes())
        command.append(f"--input={ty}=@{path}")
    outputs = [folder / f"output{place}.bin" for place in range(len(results))]
    execute([*command, *(f"--output=@{path}" for path in outputs)])
    return [read(path, ty) for path, ty in zip(outputs, results, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a StableHLO module on IREE.")
    parser.add_argument("--device", choices=COMPILER_FLAGS, default="local-sync")
    for name in "module", "inputs", "outputs":
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    with np.load(arguments.inputs) as archive:
        inputs = [archive[str(place)] for place in range(len(archive))]
    with tempfile.TemporaryDirectory() as folder:
        try:
            results = run(arguments.module, inputs, arguments.device, Path(folder))
        except subprocess.CalledProcessError as failure:
            # The tool has already printed its own message.
            raise SystemExit(failure.returncode) from None
    named: dict[str, Any] = {str(place): array for place, array in enumerate(results)}
    np.savez(arguments.outputs, **named)


if __name__ == "__main__":
    main()
