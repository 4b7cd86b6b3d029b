"""Runs torch-mlir's passes, and then ours."""

from collections.abc import Callable
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.passmanager import PassManager

import randhlo
from randhlo._bridge.editing import Operation, Value, operations
from randhlo._bridge.errors import cannot_lower, origin_of
from randhlo._bridge.repairs import booleans, ordering, scalars
from randhlo._op import Target

# The ops that torch-mlir would draw by itself, in f64 and without a key.
_DRAWS = {"stablehlo.rng", "stablehlo.rng_bit_generator"}


def check_options(target: Target, algorithm: str) -> None:
    """Fails before the long part of an export."""
    randhlo.lower("Split", count=1, algorithm=algorithm, target=target)


def new_context() -> Any:
    context = ir.Context()
    context.enable_multithreading(False)
    torch_dialect.register_dialect(context)
    # Only a pass that needs them loads the dialects torch_c and stablehlo.
    run(
        ir.Module.parse("func.func @f() { return }", context),
        "func.func(convert-torch-to-stablehlo)",
    )
    return context


def run(module: Any, pipeline: str) -> None:
    try:
        PassManager.parse(f"builtin.module({pipeline})", module.context).run(module.operation)
    except ir.MLIRError as error:
        fault = error.error_diagnostics[0]
        # What follows the op's name is its IR, of no use to the model's author.
        reason = fault.message.partition(" that was explicitly marked")[0].partition("\n")[0]
        raise cannot_lower(origin_of(fault.location), reason) from None


def to_stablehlo(module: Any) -> None:
    """Takes a module from the backend contract of the Torch dialect to StableHLO alone."""
    # StableHLO cannot check sizes at run time. Refinement does, from the ops that use them.
    for op in operations(module):
        if op.name == "torch.runtime.assert":
            if _is_false(op.operands[0]):
                raise cannot_lower(origin_of(op.location), op.attributes["message"].value)
            op.erase()
    run(module, "func.func(canonicalize)")
    # The stock pipeline starts alike, but blames a constant for an op that is left.
    run(module, "func.func(convert-torch-to-stablehlo,convert-torch-to-arith)")
    _refuse(module, lambda op: op.name.startswith("torch.") and _gives_tensor(op))
    run(module, "torch-backend-to-stablehlo-backend-pipeline")
    run(module, "func.func(remove-shape-constraints,canonicalize)")
    scalars.to_tensors(module)
    _refuse(module, lambda op: op.name in _DRAWS or not op.name.startswith(("stablehlo.", "func.")))
    scalars.round_constants(module)
    ordering.mend(module)
    run(module, "func.func(canonicalize,cse)")


def _is_false(flag: Value) -> bool:
    is_constant = getattr(flag.owner, "name", None) == "torch.constant.bool"
    return is_constant and not flag.owner.attributes["value"].value


def _gives_tensor(op: Operation) -> bool:
    return any(str(result.type).startswith("!torch.vtensor") for result in op.results)


def _refuse(module: Any, is_refused: Callable[[Operation], bool]) -> None:
    for op in operations(module):
        if is_refused(op):
            raise cannot_lower(origin_of(op.location), f"it leaves `{op.name}`")


def legalized(module: Any, target: Target) -> str:
    booleans.store_as_bytes(module)
    return randhlo.legalize(module.operation.get_asm(print_generic_op_form=True), target=target)
