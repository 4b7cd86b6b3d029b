"""A small `stablehlo-opt` on jaxlib: a module from stdin to stdout, with the same flags.

Three are its own. `--hlo` writes a binary HloModuleProto, and `--artifact [VERSION]` a portable
artifact. `--refine TYPE=VALUES...` makes every size static, for a `@main` that gets these types
and, where there are any, these values.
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


def to_artifact(module, version=None):
    oldest, newest = stablehlo.get_minimum_version(), stablehlo.get_current_version()
    if version is None:
        weeks = stablehlo.StablehloCompatibilityRequirement.WEEK_12
        version = stablehlo.get_version_from_compatibility_requirement(weeks)

    def parts(text):
        return [int(part) for part in text.split(".")]

    is_version = re.fullmatch(r"([0-9]{1,6}\.){2}[0-9]{1,6}", version)
    if not (is_version and parts(oldest) <= parts(version) <= parts(newest)):
        sys.exit(f"error: the StableHLO version must be from {oldest} to {newest}, got {version!r}")
    reasons = []
    module.context.attach_diagnostic_handler(lambda it: reasons.append(it.message) or True)
    try:
        return stablehlo.serialize_portable_artifact(module, version)
    except ValueError as error:
        sys.exit(f"error: StableHLO {version} cannot express it: {(reasons or [error])[0]}")


def refined(module, arguments):
    from jaxlib import _jax
    from jaxlib.mlir.dialects import func

    with module.context, ir.Location.unknown():
        symbols = ir.SymbolTable(module.operation)
        inner = symbols["main"]
        ir.SymbolTable.set_symbol_name(inner, "dynamic main")
        inner.attributes["sym_visibility"] = ir.StringAttr.get("private")
        given = [argument.split("=") for argument in arguments]
        types = [ir.Type.parse(ty) for ty, _ in given]
        outer = func.FuncOp("main", (types, inner.type.results), ip=ir.InsertionPoint(module.body))
        if "res_attrs" in inner.attributes:
            outer.attributes["res_attrs"] = inner.attributes["res_attrs"]

        def operand(argument, ty, values, declared):
            if values:
                elements = f"[{values}]" if argument.type.rank else values
                argument = stablehlo.constant(ir.Attribute.parse(f"dense<{elements}> : {ty}"))
            return argument if argument.type == declared else stablehlo.convert(declared, argument)

        with ir.InsertionPoint(outer.add_entry_block()):
            sources = zip(outer.arguments, given, inner.type.inputs, strict=True)
            operands = [operand(argument, *own, declared) for argument, own, declared in sources]
            func.ReturnOp(func.CallOp(inner, operands).results)
    try:
        text = module.operation.get_asm().encode()
        return ir.Module.parse(_jax.mlir.refine_polymorphic_shapes(text), module.context)
    except RuntimeError as error:
        sys.exit(f"error: {str(error).split('error: ')[-1]}")


def main():
    try:
        module = read(sys.stdin.buffer.read())
    except ir.MLIRError as error:
        first = error.error_diagnostics[0] if error.error_diagnostics else None
        place = first and re.search(r'"([^"]*)":(\d+):(\d+)', str(first.location))
        prefix = ":".join(place.groups()) + ": " if place else ""
        sys.exit(prefix + "error: " + (first.message if first else error.message))
    if "--artifact" in sys.argv:
        version = sys.argv[sys.argv.index("--artifact") + 1 :]
        sys.stdout.buffer.write(to_artifact(module, *version))
        return
    if "--refine" in sys.argv:
        module = refined(module, sys.argv[sys.argv.index("--refine") + 1 :])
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
