"""A small `stablehlo-opt` on jaxlib: a module from stdin to stdout, with the same flags."""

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
    if "--stablehlo-deserialize" in sys.argv:
        return stablehlo.deserialize_portable_artifact(context, source)
    return module


def main():
    try:
        module = read(sys.stdin.buffer.read())
    except ir.MLIRError as error:
        first = error.error_diagnostics[0] if error.error_diagnostics else None
        place = first and re.search(r'"([^"]*)":(\d+):(\d+)', str(first.location))
        prefix = ":".join(place.groups()) + ": " if place else ""
        sys.exit(prefix + "error: " + (first.message if first else error.message))
    module.operation.print(
        file=sys.stdout.buffer,
        binary=True,
        enable_debug_info="--mlir-print-debuginfo" in sys.argv,
        print_generic_op_form="--mlir-print-op-generic" in sys.argv,
    )


main()
