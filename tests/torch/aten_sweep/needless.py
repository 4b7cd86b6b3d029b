"""`python -m aten_sweep.needless` prints each repair without which its op still passes as many samples."""

import gc

import torch
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from randhlo._bridge.repairs import ordering, scalars
from randhlo._bridge.repairs.aten import REPAIRS, decompositions, dtypes
from randhlo.torch._proven import CLASSES, name_of, table

from . import running, samples


def without_decomposition(op):
    def remove():
        del decompositions()[op]
        if theirs := get_decomposition_table().get(op):
            decompositions()[op] = theirs

    return remove


def without_step(step):
    return lambda: dtypes.STEPS.remove(step)


def without_pass(module, name):
    return lambda: setattr(module, name, lambda _: None)


# How to remove each repair, and an op that needs it.
REMOVALS = {
    **{name_of(op): (without_decomposition(op), name_of(op)) for op in REPAIRS},
    "promotion": (without_step(dtypes._promote), "lt.Tensor"),
    "conversion before a sum": (without_step(dtypes._convert_first), "sum"),
    "widening of 16-bit floats": (without_step(dtypes._widen), "scatter_add"),
    "widening of bytes": (without_step(dtypes._widen_bytes), "amax"),
    "an axis for a scalar": (without_step(dtypes._give_scalar_an_axis), "sum.dim_IntList"),
    "the order of NaN": (without_pass(ordering, "mend"), "sort"),
    "sizes as tensors": (without_pass(scalars, "to_tensors"), "add.Tensor"),
}


def passes_without(remove, name):
    remove()
    entry = table().get(name, {})
    return all(
        outcome.proven >= count
        for type_class in CLASSES
        if type_class in entry
        for outcome, count in zip(
            running.table_outcomes(name, type_class), entry[type_class], strict=False
        )
    )


torch.set_num_threads(1)
samples.opinfos()
samples.own_ops()
gc.freeze()
for repair, removal in REMOVALS.items():
    if running.holds_in_a_child(lambda removal=removal: passes_without(*removal)):
        print(repair, flush=True)
