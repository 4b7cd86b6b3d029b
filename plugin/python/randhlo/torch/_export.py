"""A model, or its whole training step, as one StableHLO function."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx, nn
from torch._export import non_strict_utils
from torch.export._trace import _ignore_backend_decomps
from torch.fx import traceback as fx_traceback
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import (
    ConstraintViolationError,
    GuardOnDataDependentSymNode,
)
from torch.utils import _pytree as pytree

import randhlo
from randhlo._bridge import pipeline
from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.lines import RecordLines, current_line
from randhlo._op import Target
from randhlo.torch import _branches
from randhlo.torch._checks import Checks, require
from randhlo.torch._comparison import require_same_as_eager
from randhlo.torch._exported import Exported
from randhlo.torch._host_draws import no_draws_on_the_host
from randhlo.torch._keys import INVALID, KEY_DTYPE, KEY_SHAPE, Draws
from randhlo.torch._lowering import Lowering, decomposed, interpreted
from randhlo.torch._sizes import Assumptions
from randhlo.torch._state import (
    is_size,
    left_as_it_was,
    require_no_frozen_state,
    require_no_lost_write,
)
from randhlo.torch._step import Step
from randhlo.torch._tracing import first_decompositions, tracing


def export(
    model: nn.Module,
    args: tuple[Any, ...],
    loss: Callable[[Any], Tensor] | None = None,
    dynamic_shapes: Any = None,
    target: Target = "xla-cpu",
    *,
    kwargs: Mapping[str, Any] | None = None,
    algorithm: str = "three_fry",
    wrt: Iterable[str] | None = None,
    check: bool = True,
) -> Exported:
    """`model(*args, **kwargs)` as StableHLO, in the mode that the model is in. Its `@main` is

        (*state, *args, key) -> (*outputs, *buffers, key)                    without `loss`
        (*state, *args, key) -> (loss(outputs), *gradients, *buffers, key)   with it

    Only the tensors among `args` and `kwargs` are arguments. `dynamic_shapes` is as for
    `torch.export.export`. `wrt` names the parameters that get a gradient; the default is all.
    With `check`, the module runs once on these inputs, and must agree with eager PyTorch.

    Raises `randhlo.Error` with every op that it cannot lower, and the line of each.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"`model` must be a torch.nn.Module, got {type(model).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(
            f"`args` must be a tuple of the model's arguments, got {type(args).__name__}"
        )
    pipeline.check_options(target, algorithm)
    if isinstance(dynamic_shapes, torch.export.ShapesCollection | torch.export.AdditionalInputs):
        dynamic_shapes = dynamic_shapes.dynamic_shapes(model, args, kwargs)  # type: ignore[no-untyped-call]
    given = tuple(args), dict(kwargs or {})
    step = Step(model, given, loss, wrt)
    # A tensor that is given twice is still two arguments.
    args, named = pytree.tree_map_only(Tensor, _example, given)

    # The choice among the kernels of a convolution would constrain a dynamic batch.
    with torch.inference_mode(False), _ignore_backend_decomps(), _explained():
        mode, *inputs, equalities, signature, dynamic_shapes = non_strict_utils.make_fake_inputs(
            model, args, named, dynamic_shapes
        )
        with mode:
            state = list(map(_example, step.state.values()))
            key = torch.empty(KEY_SHAPE, dtype=KEY_DTYPE, device="cpu")
        fakes = [*state, *_tensors(inputs), key]
        with left_as_it_was(model), mode:
            traced = _traced(step, fakes, algorithm)
        lowering = Lowering()
        pure, assumptions = _guarded(lowering, traced, mode, fakes)
        # This comes last, since a decomposition may depend on a size too.
        non_strict_utils.produce_guards_and_solve_constraints(
            mode, pure, dynamic_shapes, equalities, signature
        )
    if target == "portable" and assumptions.places:
        # IREE 3.14 lacks torch-mlir's dynamic reshapes. With gathers in their place, it compiled an
        # encoder's step to wrong gradients.
        raise unsupported(
            'the target "portable" takes only static sizes from PyTorch; export once for each '
            'size, or choose "xla-cpu" or "xla-gpu"'
        )
    text = lowering.to_stablehlo_or_every_error(pure, target)
    exported = Exported(text, step.state, given, traced, assumptions)
    if check:
        with torch.inference_mode(False):
            require_same_as_eager(exported, step, _tensors(given), algorithm, _precision(traced))
    return exported


def _example(tensor: Tensor) -> Tensor:
    if tensor.is_nested or tensor.layout != torch.strided:
        raise unsupported(f"StableHLO has only dense tensors, got a {tensor.layout} one; pad it")
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def _tensors(inputs: Any) -> list[Tensor]:
    return [it for it in pytree.tree_leaves(inputs, is_leaf=is_size) if isinstance(it, Tensor)]


def _precision(traced: fx.GraphModule) -> float:
    """The epsilon of the narrowest float in the graph."""
    values = _tensors([node.meta.get("val") for node in traced.graph.nodes])
    inexact = {it.dtype for it in values if it.is_floating_point() or it.is_complex()}
    return max((torch.finfo(it).eps for it in inexact), default=0.0)


def _traced(step: Step, fakes: Sequence[Tensor], algorithm: str) -> fx.GraphModule:
    """The step as ATen ops, keyed rules and assertions. It still writes to tensors."""

    @contextlib.contextmanager
    def forward() -> Iterator[None]:
        with RecordLines(), Checks():  # type: ignore[no-untyped-call]
            yield

    def run(*tensors: Tensor) -> list[Tensor]:
        draws = Draws(tensors[-1], algorithm)
        with tracing(draws), no_draws_on_the_host():
            results = step(tensors[:-1], forward())
        return [*results, draws.key]

    with _plain_modules(), _lines_kept():
        traced: fx.GraphModule = make_fx(run, first_decompositions())(*fakes)
    require_no_frozen_state(traced, step.state)
    require_no_lost_write(traced, step.parameters)
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


def _guarded(
    lowering: Lowering, traced: fx.GraphModule, mode: Any, fakes: Sequence[Tensor]
) -> tuple[fx.GraphModule, Assumptions]:
    """The step as a pure function, which marks its results if an assertion or an assumption fails."""
    found = []

    def run(*tensors: Tensor) -> list[Tensor]:
        with lowering:
            *results, key = torch.func.functionalize(interpreted(traced))(*tensors)
        found.append(Assumptions.of(mode.shape_env, tensors))
        all_held = lowering.all_held(*found[0].flags(tensors))
        if all_held is None:
            return [*results, key]
        # A loop that passes on the key of a failed step keeps failing.
        all_held = all_held & (tensors[-1] != INVALID).reshape(-1).any(0)
        return [*(_nan_unless(all_held, it) for it in results), key.where(all_held, INVALID)]

    return decomposed(run, mode, fakes), found[0]


def _nan_unless(all_held: Tensor, result: Tensor) -> Tensor:
    if result.is_complex():
        return torch.complex(*(it.where(all_held, torch.nan) for it in (result.real, result.imag)))
    return result.where(all_held, torch.nan) if result.is_floating_point() else result


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ConstraintViolationError as error:
        raise randhlo.Error(f"the model does not allow these `dynamic_shapes`: {error}") from None


@contextlib.contextmanager
def _lines_kept() -> Iterator[None]:
    """Anomaly detection is what hands a line on from an op to its gradient."""
    with warnings.catch_warnings(), fx_traceback.preserve_node_meta():
        warnings.filterwarnings("ignore", "Anomaly Detection has been enabled")
        warnings.filterwarnings("ignore", "Error detected in")
        with torch.autograd.detect_anomaly(check_nan=False):
            try:
                yield
            except GuardOnDataDependentSymNode as error:
                raise unsupported(
                    f"the model needs a tensor's value in Python at {current_line()}, "
                    "which is not known until the module runs"
                ) from error


@contextlib.contextmanager
def _plain_modules() -> Iterator[None]:
    """Replaces the parts of PyTorch that read values, and switches off its kernels for inference."""
    fuses = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            _compiling(),
            _branches.replaced_by(_branches.both_branches),
            mock.patch.object(nn.modules.transformer, "_detect_is_causal_mask", _is_said_causal),
            mock.patch.object(torch, "_is_all_true", _required),
        ):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fuses)


def _compiling() -> contextlib.AbstractContextManager[Any]:
    """Makes `torch.compiler.is_compiling()` true, which many models ask before they read a value."""
    if hasattr(torch.compiler, "_compile_session_context"):
        return torch.compiler._compile_session_context()
    return mock.patch.object(torch.compiler, "_is_compiling_flag", True)


def _is_said_causal(mask: Any, is_causal: bool | None = None, size: Any = None) -> bool:
    return bool(is_causal)


def _required(valid: Tensor) -> bool:
    """`torch.distributions` validates its arguments through `_is_all_true`."""
    require(valid, "an argument of a distribution lies outside its support")
    return True
