"""Runs a module's text on XLA's CPU backend and on IREE."""

import iree.compiler
import iree.runtime
import jax
import jax.extend
import numpy as np


def for_xla(text):
    backend = jax.extend.backend.get_backend()
    executable = backend.compile_and_load(text, backend.devices()[:1])

    def run(operands):
        with jax.enable_x64():
            return list(map(np.asarray, executable.execute([jax.device_put(x) for x in operands])))

    return run


def on_xla(text, operands):
    return for_xla(text)(operands)


def for_iree(text, backend="llvm-cpu", *flags):
    return iree.compiler.compile_str(
        text,
        input_type="stablehlo",
        target_backends=[backend],
        extra_args=["--iree-llvmcpu-target-cpu=generic", *flags],
    )


def run_on_iree(flatbuffer, operands):
    results = iree.runtime.load_vm_flatbuffer(flatbuffer, driver="local-sync").main(*operands)
    return [result.to_host() for result in (results if isinstance(results, tuple) else [results])]


def on_iree(text, operands):
    return run_on_iree(for_iree(text), operands)


def assert_same_bits(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert np.asarray(ours).tobytes() == np.asarray(theirs).tobytes()
