"""A model, or its whole training step, as one StableHLO function."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx, nn
from torch._export import non_strict_utils
from torch._functorch._aot_autograd.logging_utils import setup_stacktrace_preservation_hooks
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
from randhlo._op import Target
from randhlo.torch._keys import KEY_DTYPE, KEY_SHAPE, thread_key
from randhlo.torch._lines import RecordLines, current_line
from randhlo.torch._lowering import decomposed, to_stablehlo
from randhlo.torch._state import (
    StandIns,
    changed_parameter,
    is_size,
    left_as_it_was,
    no_draws_on_the_host,
    require_no_frozen_state,
    require_no_lost_write,
)
from randhlo.torch._tracing import random_decompositions, tracing


@dataclass(frozen=True)
class Exported:
    """`text` is the module. `state` has the first arguments of its `@main`, by name: the
    parameters, then the buffers. They share their memory with the model's."""

    text: str = field(repr=False)
    state: dict[str, Tensor] = field(repr=False)


def export(
    model: nn.Module,
    args: tuple[Any, ...],
    loss: Callable[[Any], Tensor] | None = None,
    dynamic_shapes: Any = None,
    target: Target = "xla-cpu",
    *,
    kwargs: Mapping[str, Any] | None = None,
    algorithm: str = "three_fry",
) -> Exported:
    """`model(*args, **kwargs)` as StableHLO, in the mode that the model is in. Its `@main` is

        (*state, *args, key) -> (*outputs, *buffers, key)                    without `loss`
        (*state, *args, key) -> (loss(outputs), *gradients, *buffers, key)   with it

    Only the tensors among `args` and `kwargs` are arguments. `dynamic_shapes` is as for
    `torch.export.export`. Raises `randhlo.Error`, with the op and its line, for what it cannot lower.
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
    # A tensor that is given twice is still two arguments.
    args, named = pytree.tree_map_only(Tensor, _example, given)
    # The choice among the kernels of a convolution would constrain a dynamic batch.
    with torch.inference_mode(False), _ignore_backend_decomps(), _explained():
        mode, *inputs, equalities, signature, dynamic_shapes = non_strict_utils.make_fake_inputs(
            model, args, named, dynamic_shapes
        )
        step = _Step(model, pytree.tree_map(_as_given, given, tuple(inputs), is_leaf=is_size), loss)
        with mode:
            key = torch.empty(KEY_SHAPE, dtype=KEY_DTYPE)
            state = [torch.empty(it.shape, dtype=it.dtype) for it in step.state.values()]
        fakes = [*state, *step.tensors, key]
        with left_as_it_was(model), mode, tracing(), _plain_modules(), _lines_kept():
            traced = make_fx(step, random_decompositions())(*fakes)
        require_no_frozen_state(traced, step.state)
        require_no_lost_write(traced, step.parameters)
        output = traced.graph.output_node()
        last = thread_key(traced.graph, traced.graph.find_nodes(op="placeholder")[-1], algorithm)
        output.args = ([*pytree.tree_leaves(output.args), last],)
        pure = decomposed(torch.func.functionalize(_runner(traced)), fakes)
        # Only now, since a decomposition may depend on a size too.
        non_strict_utils.produce_guards_and_solve_constraints(
            mode, pure, dynamic_shapes, equalities, signature
        )
    _warn_of_assumptions(mode.shape_env)
    return Exported(to_stablehlo(pure, target), step.state)


def _warn_of_assumptions(sizes: Any) -> None:
    """`Dim.AUTO` and `Dim.DYNAMIC` let PyTorch narrow a size's range, and check it at run time."""
    conditions = {sizes.replace(guard.expr) for guard in sizes.guards}
    if assumed := sorted(str(it) for it in conditions if it.free_symbols):
        symbols = {symbol for it in conditions for symbol in it.free_symbols}
        legend = ", ".join(sorted(f"{it} is {sizes.var_to_sources[it][0].name}" for it in symbols))
        warnings.warn(
            f"the module is right only if {' and '.join(assumed)}, where {legend}; it cannot check that",
            stacklevel=3,
        )


def _example(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def _as_given(given: Any, fake: Any) -> Any:
    return torch.Size(fake) if is_size(given) else fake


def _runner(traced: fx.GraphModule) -> Callable[..., Any]:
    return lambda *inputs: fx.Interpreter(traced).run(*inputs)


class _Step:
    """The function to trace. It takes the state, the tensors among the inputs, and a key."""

    def __init__(self, model: nn.Module, inputs: Any, loss: Callable[[Any], Tensor] | None) -> None:
        self.model, self.loss = model, loss
        self.leaves, self.structure = pytree.tree_flatten(inputs, is_leaf=is_size)
        self.tensors = [leaf for leaf in self.leaves if isinstance(leaf, Tensor)]
        self.parameters, self.buffers = dict(model.named_parameters()), dict(model.named_buffers())
        self.state = {name: it.detach() for name, it in (self.parameters | self.buffers).items()}

    def __call__(self, *flat: Tensor) -> list[Tensor]:
        given = iter(flat)
        state = {
            name: next(given).detach().requires_grad_(it.requires_grad and self.loss is not None)
            for name, it in self.parameters.items()
        }
        parameters = dict(state)
        # The model may write to these.
        state |= {name: next(given).clone() for name in self.buffers}
        leaves = [next(given).clone() if isinstance(it, Tensor) else it for it in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)

        # The state stays in place through the backward pass, where a checkpoint runs layers again.
        with (
            torch.nn.utils.stateless._reparametrize_module(self.model, state, tie_weights=True),
            torch.enable_grad(),
            no_draws_on_the_host(),
        ):
            with StandIns(self.parameters | self.buffers, state), RecordLines():
                outputs = self.model(*args, **kwargs)
                value = self.loss(outputs) if self.loss else None
            if self.loss:
                results = _with_gradients(value, list(parameters.values()))
            else:
                results = _tensors_in(outputs)
        for name, parameter in parameters.items():
            if state[name] is not parameter:
                raise changed_parameter(name)
        return [result.detach() for result in (*results, *(state[it] for it in self.buffers))]


def _with_gradients(loss: Any, parameters: list[Tensor]) -> list[Tensor]:
    if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.is_floating_point()):
        got = f"{loss.dtype}{list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise randhlo.Error(f"`loss` must return a tensor with one float, got {got}")
    if loss.requires_grad:
        setup_stacktrace_preservation_hooks([loss.grad_fn] if loss.grad_fn else [])
        # Not `autograd.grad`, which a reentrant checkpoint refuses.
        with torch._C._DisableAutocast():
            loss.backward()
    elif any(parameter.requires_grad for parameter in parameters):
        raise randhlo.Error("the loss does not depend on any parameter that requires a gradient")
    return [loss, *(torch.zeros_like(it) if it.grad is None else it.grad for it in parameters)]


def _tensors_in(outputs: Any) -> list[Tensor]:
    leaves = [leaf for leaf in pytree.tree_leaves(outputs) if leaf is not None]
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise unsupported(f"the model returns a {type(leaf).__name__}, which is no tensor")
    return leaves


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
    """Switches off the checks that read values, and the fused kernels for inference."""
    validates = torch.distributions.Distribution._validate_args
    fuses = torch.backends.mha.get_fastpath_enabled()
    torch.distributions.Distribution.set_default_validate_args(False)
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            torch.compiler._compile_session_context(),
            mock.patch.object(nn.modules.transformer, "_detect_is_causal_mask", _is_said_causal),
        ):
            yield
    finally:
        torch.distributions.Distribution.set_default_validate_args(validates)
        torch.backends.mha.set_fastpath_enabled(fuses)


def _is_said_causal(mask: Any, is_causal: bool | None = None, size: Any = None) -> bool:
    return bool(is_causal)
