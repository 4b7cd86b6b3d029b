"""A small `stablehlo-opt` on jaxlib: a module from stdin to stdout, with the same flags.

`--hlo` is its own, and writes a binary HloModuleProto.
"""

import sys

# `python -c` would import from the working directory, where the user's files are.
sys.path[:] = [entry for entry in sys.path if entry]

try:
    import contextlib
    import importlib
    import re

    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import stablehlo
except ImportError:
    sys.exit(69)


def stock_context():
    context = ir.Context()
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    context.allow_unregistered_dialects = True
    return context


def stablehlo_context():
    context = stock_context()
    stablehlo.register_dialect(context)
    for name, register in [
        ("chlo", "register_dialect"),
        ("mhlo", "register_mhlo_dialect"),
        ("sdy", "register_dialect"),
    ]:
        try:
            getattr(importlib.import_module("jaxlib.mlir.dialects." + name), register)(context)
        except (ImportError, AttributeError):
            continue
    return context


def read(source):
    context = stablehlo_context()
    try:
        module = ir.Module.parse(source, context)
    except ir.MLIRError:
        # Bytecode from an MLIR without StableHLO can be read only by another such MLIR.
        if source.startswith(b"ML\xefR"):
            with contextlib.suppress(ir.MLIRError):
                return ir.Module.parse(source, stock_context())
        raise
    is_artifact = any(op.operation.name.startswith("vhlo.") for op in module.body)
    if is_artifact and "--stablehlo-deserialize" in sys.argv:
        return stablehlo.deserialize_portable_artifact(context, source)
    return module


def to_hlo(module):
    from jaxlib import _jax

    text = module.operation.get_asm(enable_debug_info=True)
    try:
        computation = _jax.mlir.mlir_module_to_xla_computation(text, return_tuple=False)
    except RuntimeError as error:
        sys.exit(f"error: {error}")
    return computation.as_serialized_hlo_module_proto()


def main():
    try:
        module = read(sys.stdin.buffer.read())
    except ir.MLIRError as error:
        first = error.error_diagnostics[0] if error.error_diagnostics else None
        place = first and re.search(r'"([^"]*)":(\d+):(\d+)', str(first.location))
        prefix = ":".join(place.groups()) + ": " if place else ""
        sys.exit(prefix + "error: " + (first.message if first else error.message))
    if "--hlo" in sys.argv:
        sys.stdout.buffer.write(to_hlo(module))
        return
    module.operation.print(
        file=sys.stdout.buffer,
        binary=True,
        enable_debug_info="--mlir-print-debuginfo" in sys.argv,
        print_generic_op_form="--mlir-print-op-generic" in sys.argv,
    )


main()
