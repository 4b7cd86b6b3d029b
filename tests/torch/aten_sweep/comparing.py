"""When a lowering's result counts as ATen's."""

import warnings

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from randhlo._bridge.repairs.aten.dtypes import is_pointwise

aten = torch.ops.aten

TOLERANCES = {
    torch.float64: 1e-11,
    torch.float32: 2e-5,
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
}


def _packets(names):
    return {getattr(aten, it) for it in names.split()}


UNINITIALISED = _packets(
    "empty empty_like empty_strided empty_permuted new_empty new_empty_strided"
)
# The formulas of these subtract nearly equal numbers, so their errors are absolute in ATen too.
CANCELLING = _packets(
    """gelu gelu_backward silu_backward mish_backward tanh_backward sigmoid_backward digamma lgamma
    mvlgamma hardswish hardsigmoid hardswish_backward lerp addcmul addcdiv logaddexp logaddexp2
    sinc logit"""
)
BY_A_MEAN = ("layer_norm", "group_norm", "batch_norm", "aten.var", "aten.std")


def results_of(value):
    return [it for it in pytree.tree_leaves(value) if isinstance(it, Tensor)]


def eager(sample):
    """None if ATen raises."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return results_of(sample.run())
    except (ArithmeticError, IndexError, RuntimeError, ValueError):
        return None


def _is_undefined(sample, expected):
    """C++ leaves it open what a float out of an integer's range converts to."""
    integers = [it.dtype for it in expected if not it.is_floating_point() and not it.is_complex()]
    converts = sample.arguments.get("dtype") in integers and torch.bool not in integers
    floats = [it for it in sample.tensors if it.is_floating_point()]
    return converts and any(
        not ((it > -1) & (it < 128)).all() and not (it.abs() < 128).all() for it in floats
    )


def fault(sample, found, all_held):
    """What is wrong with `found`, or None."""
    expected = eager(sample)
    if expected is None:
        return "ATen raises, and the module does not fail" if all_held else None
    if not all_held:
        return "the module fails, and ATen does not raise"
    if "norm" in str(sample.op) and len(found) == len(expected):
        # The statistics that a norm saves for its gradient have a type of the kernel's choosing,
        # and are left empty where the gradient does not need them.
        saved = zip(found[1:], expected[1:], strict=True)
        found = [found[0], *(ours.to(it.dtype) if it.numel() else it for ours, it in saved)]
    if [(it.dtype, it.shape) for it in found] != [(it.dtype, it.shape) for it in expected]:
        return f"the types are {[(it.dtype, it.shape) for it in found]}, not {[(it.dtype, it.shape) for it in expected]}"
    if sample.op.overloadpacket in UNINITIALISED or _is_undefined(sample, expected):
        return None
    if sample.op is aten.topk.default and found[0].ndim:
        # Which of several equal elements it picks is left open.
        found = [found[0], sample.arguments["self"].gather(sample.arguments["dim"], found[1])]
        expected = [expected[0]] * 2
    if sample.op is aten.convolution_backward.default and not sample.tensors[0].isfinite().all():
        # ATen's kernels disagree on whether the padding's zeros multiply an infinite gradient.
        found, expected = found[::2], expected[::2]
    exact = None
    for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        is_right = _is_close(sample, ours, theirs)
        if not is_right.all() and ours.dtype in TOLERANCES:
            # ATen's own result may be the less accurate one.
            exact = (
                exact
                or eager(sample.map_data(lambda it: it.double() if it.is_floating_point() else it))
                or expected
            )
            if exact[place].shape == ours.shape:
                is_right |= _is_close(sample, ours, exact[place].to(ours.dtype))
        if not is_right.all():
            at = tuple((~is_right).nonzero()[0].tolist())
            given = [it[at].item() for it in sample.tensors if it.shape == ours.shape]
            return f"result {place} is {ours[at].item()} at {at}, not {theirs[at].item()}; operands there: {given}"
    return None


def _is_close(sample, ours, theirs):
    if not (ours.is_floating_point() or ours.is_complex()):
        return ours == theirs
    real = ours.dtype.to_real()
    wide = torch.promote_types(ours.dtype, torch.float64)
    ours, theirs = ours.to(wide), theirs.to(wide)
    size = theirs.nan_to_num(0, 0, 0).abs()
    if not is_pointwise(sample.op):
        # The error of a sum follows its largest terms.
        size = size + (size.max() if size.numel() else 0) / 4 + 0.05
    elif sample.op.overloadpacket in CANCELLING:
        size = size + 0.05
    if any(it in str(sample.op) for it in BY_A_MEAN):
        # An infinite operand makes these NaN or infinite, by the order in which a kernel sums.
        ours, theirs = (it.where(it.isfinite(), torch.nan) for it in (ours, theirs))
        # Subtracting the mean may leave a result that is much smaller than the operand.
        operand = sample.tensors[0].to(wide).nan_to_num(0, 0, 0).abs()
        size = size + (operand.max() / 100 if operand.numel() else 0)
    # XLA flushes subnormals to zero.
    limit = TOLERANCES[real] * size + torch.finfo(real).tiny * (
        1 if real != torch.float16 else 2**-10
    )
    return (ours == theirs) | (ours.isnan() & theirs.isnan()) | ((ours - theirs).abs() <= limit)
