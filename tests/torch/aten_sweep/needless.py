"""`python -m aten_sweep.needless [REGEX]` prints each repair that no sample or example needs."""

import collections
import functools
import gc
import re
import sys

import torch
from models import Function
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from randhlo import Error
from randhlo._bridge.repairs import ordering, scalars
from randhlo._bridge.repairs.aten import REPAIRS, decompositions, dtypes
from randhlo.torch import export
from randhlo.torch._proven import CLASSES, name_of, table

from . import running, samples

X = torch.tensor([[1.5, -2.5, torch.nan, 4], [0.5, -1, 3, 2], [7, 8, -9, 1]])
# The table's samples do not show the faults of these ops. Each function takes X.
EXAMPLES = {
    "_to_copy": lambda x: torch.full((3,), 200, dtype=torch.uint8),
    "eq.Tensor": lambda x: x.eq(x),
    "slice_scatter": lambda x: x.slice_scatter(x[:, :2], 1, 2),
    "var.correction": lambda x: x.var(1),
    "var_mean.correction": lambda x: torch.var_mean(x, 1),
}


def remove_decompositions(ops):
    for op in ops:
        del decompositions()[op]
        if theirs := get_decomposition_table().get(op):
            decompositions()[op] = theirs


def decomposition_removals():
    """Ops that share a repair go together, since one may decompose into another."""
    sharing = collections.defaultdict(list)
    for op, repair in REPAIRS.items():
        # This one repairs nothing. It refuses what no lowering could express.
        if op is not torch.ops.aten.as_strided.default:
            sharing[getattr(repair, "func", repair)].append(op)
    for ops in sharing.values():
        names = list(map(name_of, ops))
        yield ", ".join(names), (functools.partial(remove_decompositions, ops), names)


def without_step(step):
    return lambda: dtypes.STEPS.remove(step)


def without_pass(module, name):
    return lambda: setattr(module, name, lambda _: None)


# How to remove each repair, and the ops that may need it.
REMOVALS = {
    **dict(decomposition_removals()),
    "promotion": (without_step(dtypes._promote), ["bitwise_and.Scalar_Tensor"]),
    "widening of 16-bit floats": (without_step(dtypes._widen), ["scatter_add"]),
    "widening of bytes": (without_step(dtypes._widen_bytes), ["amax"]),
    "an axis for a scalar": (without_step(dtypes._give_scalar_an_axis), ["cumsum"]),
    "the order of NaN": (without_pass(ordering, "mend"), ["argmax"]),
    "sizes as tensors": (without_pass(scalars, "to_tensors"), ["add.Tensor"]),
}


def passes_its_example(name):
    """A backend may have no f64, so a module must not use it for a model in f32."""
    rows = {"inputs": ({0: torch.export.Dim.AUTO},)}
    model = Function(EXAMPLES[name])
    try:
        return all("f64" not in export(model, (X,), None, it).text for it in (None, rows))
    except Error:
        return False


def passes_its_samples(name):
    entry = table().get(name, {})
    return all(
        outcome.proven >= count
        for type_class in CLASSES
        if type_class in entry
        for outcome, count in zip(
            running.table_outcomes(name, type_class), entry[type_class], strict=False
        )
    )


def passes_without(remove, names):
    remove()
    examples = (it for it in names if it in EXAMPLES)
    return all(map(passes_its_example, examples)) and all(map(passes_its_samples, names))


def main(pattern=""):
    torch.set_num_threads(1)
    samples.opinfos()
    samples.own_ops()
    gc.freeze()
    if not running.holds_in_a_child(lambda: all(map(passes_its_example, EXAMPLES))):
        raise SystemExit("an example fails even with its repair")
    for repair, removal in REMOVALS.items():
        is_chosen = re.search(pattern, repair)
        if is_chosen and running.holds_in_a_child(functools.partial(passes_without, *removal)):
            print(repair, flush=True)


main(*sys.argv[1:])
