"""Runs a module's text on XLA's CPU backend, on IREE and on StableHLO's reference interpreter."""

import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import iree.compiler
import iree.runtime
import jax
import jax.extend
import numpy as np
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from randhlo._op import DTYPES

RUNNER = Path(__file__).parents[2] / "examples/iree_runner.py"
# These agree to the last bit on XLA's CPU backend. In JAX 0.12 it rounds `portable` differently.
EQUAL_TARGETS = ["xla-cpu", "xla-gpu", "generic"] + ["portable"] * (jax.__version_info__ < (0, 12))


def for_xla(text):
    backend = jax.extend.backend.get_backend()
    executable = backend.compile_and_load(text, backend.devices()[:1])

    def run(operands):
        with jax.enable_x64():
            return list(map(np.asarray, executable.execute([jax.device_put(x) for x in operands])))

    return run


def on_xla(text, operands):
    return for_xla(text)(operands)


def refined(text, inputs):
    """A wrapper with static types. A vector of integers may hold sizes, so it is a constant."""
    types = [f"tensor<{_type_of(x)}>" for x in inputs]
    with mlir.make_ir_context():
        module = ir.Module.parse(text.replace("public @main", "private @inner"))
        inner = ir.SymbolTable(module.operation)["inner"].type
        lines = []
        for i, (x, ty, declared) in enumerate(zip(inputs, types, inner.inputs, strict=True)):
            is_sizes = x.ndim == 1 and x.dtype == np.int32 and x.size and "?" not in str(declared)
            source = (
                f"stablehlo.constant dense<{x.tolist()}> : {ty}"
                if is_sizes
                else f"stablehlo.convert %x{i} : ({ty}) -> {declared}"
            )
            lines.append(f"%y{i} = {source}")
        results = ", ".join(map(str, inner.results))
        arguments = ", ".join(f"%x{i}: {ty}" for i, ty in enumerate(types))
        main = f"""func.func public @main({arguments}) -> ({results}) {{ {" ".join(lines)}
            %r:{len(inner.results)} = call @inner({", ".join(f"%y{i}" for i in range(len(types)))}) : {inner}
            return {", ".join(f"%r#{i}" for i in range(len(inner.results)))} : {results} }}"""
        whole = text.replace("public @main", "private @inner").replace(
            "func.func", f"{main} func.func", 1
        )
        return str(mlir.refine_polymorphic_shapes(ir.Module.parse(whole)))


def for_iree(text, backend="llvm-cpu", *flags):
    return iree.compiler.compile_str(
        text,
        input_type="stablehlo",
        target_backends=[backend],
        extra_args=["--iree-llvmcpu-target-cpu=generic", *flags],
    )


def iree_stage(text, stage):
    """The text of a module as IREE has it at one stage, for a processor with AVX-512."""
    flags = ["--iree-llvmcpu-target-cpu=x86-64-v4", f"--compile-to={stage}"]
    return iree.compiler.compile_str(
        text, target_backends=["llvm-cpu"], extra_args=flags, output_format="mlir-text"
    ).decode()


def run_on_iree(flatbuffer, operands):
    results = iree.runtime.load_vm_flatbuffer(flatbuffer, driver="local-sync").main(*operands)
    return [result.to_host() for result in (results if isinstance(results, tuple) else [results])]


def on_iree(text, operands):
    return run_on_iree(for_iree(text), operands)


def on_vulkan(text, operands):
    """Under IREE's default flags, through the example's runner."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("module.mlir", "in.npz", "out.npz")]
        files[0].write_text(text)
        np.savez(files[1], **{str(place): x for place, x in enumerate(operands)})
        environment = {"XDG_RUNTIME_DIR": folder} | os.environ
        command = [sys.executable, RUNNER, "--device", "vulkan", *files]
        subprocess.run(command, env=environment, check=True)
        results = np.load(files[2]).values()
        return [x.view(DTYPES["bf16"]) if x.dtype == "V2" else x for x in results]


def run_on_vulkan(flatbuffer, operands, like):
    """For a module of dynamic sizes. Its results have the types of the arrays `like`."""
    with tempfile.TemporaryDirectory() as folder:
        (binary := Path(folder, "module")).write_bytes(flatbuffer)
        command = ["iree-run-module", f"--module={binary}", "--device=vulkan", "--function=main"]
        for place, x in enumerate(operands):
            (path := Path(folder, f"in{place}.bin")).write_bytes(x.tobytes())
            command.append(f"--input={_type_of(x)}=@{path}")
        outputs = [Path(folder, f"out{place}.bin") for place in range(len(like))]
        command += [f"--output=@{path}" for path in outputs]
        with mock.patch.dict(os.environ, {"XDG_RUNTIME_DIR": folder} | os.environ):
            runpy.run_path(RUNNER)["execute"](command)
        return [
            np.fromfile(path, x.dtype).reshape(x.shape)
            for path, x in zip(outputs, like, strict=True)
        ]


def _type_of(x):
    return "x".join([*map(str, x.shape), next(name for name in DTYPES if DTYPES[name] == x.dtype)])


def on_interpreter(text, operands):
    """Unlike XLA's CPU backend, it keeps subnormals, as a GPU does."""

    def attribute(x, ty):
        data = str(x.tolist()).lower() if x.dtype == bool else f'"0x{x.tobytes().hex()}"'
        return ir.Attribute.parse(f"dense<{data if x.size else ''}> : {ty}")

    def array(result):
        dtype = DTYPES[str(result.type.element_type)]
        # NumPy cannot view bf16 elements, so they are read from their text.
        if dtype == DTYPES["bf16"]:
            text = str(result).removeprefix("dense<").partition(">")[0]
            if text.startswith('"'):
                return np.frombuffer(bytes.fromhex(text[3:-1]), dtype).reshape(result.type.shape)
            words = re.findall(r"[^][, ]+", text)
            data = [np.uint16(int(w, 16)).view(dtype) if "x" in w else float(w) for w in words]
            return np.resize(np.array(data, dtype), result.type.shape)
        return np.array(ir.DenseElementsAttr(result)).astype(dtype).reshape(result.type.shape)

    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        types = ir.SymbolTable(module.operation)["main"].type.inputs
        arguments = [attribute(np.asarray(x), ty) for x, ty in zip(operands, types, strict=True)]
        return [array(result) for result in stablehlo.eval_module(module, arguments)]


def assert_same_bits(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert np.asarray(ours).tobytes() == np.asarray(theirs).tobytes()
