"""Lowers samples as `export` would, runs them on XLA, and counts the outcomes."""

import itertools
import logging
import os
import traceback
from dataclasses import dataclass, field, replace

import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.utils import _pytree as pytree

from randhlo import Error
from randhlo._bridge.repairs.aten.dtypes import is_pointwise
from randhlo._bridge.xla import refined
from randhlo.torch._checks import Checks
from randhlo.torch._lowering import Lowering, decomposed
from randhlo.torch._proven import table
from randhlo.torch._sizes import Assumptions
from randhlo.torch._xla import Executable

from .comparing import eager, fault, results_of
from .extremes import variants
from .samples import samples_for

# If this many samples are refused before one is right, the op counts as not lowered.
PATIENCE = 4


@dataclass
class Outcome:
    right: int = 0
    # An error from the lowering is no wrong value: `export` passes it on, and `compile` falls back.
    refused: list = field(default_factory=list)
    wrong: list = field(default_factory=list)

    @property
    def proven(self):
        return 0 if self.wrong or self.is_mostly_refused else self.right

    @property
    def is_mostly_refused(self):
        return len(self.refused) > 2 * self.right

    def judge(self, sample, run):
        """`run` gives a sample's results, and whether its assertions held."""
        for name, variant in variants(sample):
            if problem := fault(variant, *run(variant)):
                self.wrong.append(f"{sample} with {name}: {problem}")
                return
        self.right += 1


def _traced_call(sample, lowerings):
    """The sample's results, and then whether its assertions held."""
    logging.getLogger(__name__).debug("%s", sample)
    lowerings.append(lowering := Lowering(lambda use: None))
    try:
        with lowering, Checks():
            results = results_of(sample.run())
    except (AssertionError, RuntimeError, TypeError) as error:
        raise Error(f"PyTorch cannot trace it: {error}") from error
    return [*results, lowering.all_held(torch.scalar_tensor(True, dtype=torch.bool))]


def _text(traced, lowerings):
    for lowering in lowerings:
        lowering.refuse_all()
    return lowerings[0].to_stablehlo(traced, "xla-cpu")


def _run_together(samples, outcome):
    """One module for many samples is much quicker to compile than a module for each."""
    lowerings, ends = [], [0]

    def function(*fakes):
        given, results = iter(fakes), []
        for sample in samples:
            results += _traced_call(sample.with_tensors(given), lowerings)
            ends.append(len(results))
        return results

    mode = FakeTensorMode(allow_non_fake_inputs=True)
    with mode:
        fakes = [torch.empty(it.shape, dtype=it.dtype) for one in samples for it in one.tensors]
    executable = Executable(_text(decomposed(function, mode, fakes), lowerings))
    for place, sample in enumerate(samples):

        def run(variant, place=place):
            chosen = [*samples[:place], variant, *samples[place + 1 :]]
            results = executable([it for one in chosen for it in one.tensors])
            return results[ends[place] : ends[place + 1] - 1], bool(results[ends[place + 1] - 1])

        outcome.judge(sample, run)


def static(samples):
    outcome = Outcome()
    groups = [samples[it : it + 8] for it in range(0, len(samples), 8)]
    for group in filter(None, groups):
        if len(group) > 1:
            try:
                _run_together(group, outcome)
                continue
            except Error:
                pass
        for sample in group:
            if not outcome.right and len(outcome.refused) >= PATIENCE:
                return outcome
            try:
                _run_together([sample], outcome)
            except Error as error:
                outcome.refused.append(f"{sample}: {error}")
    return outcome


# The arguments that repeat sizes of tensors, or that a model computes from those.
_SIZES = ("size", "shape", "input_sizes", "input_size", "end", "N", "n", "fill_value", "other", "s")


def _with_sizes(sample, size_for):
    def resized(value):
        return size_for(value) if type(value) is int and value > 1 else value

    sizes = {
        it: pytree.tree_map(resized, sample.arguments[it])
        for it in _SIZES
        if it in sample.arguments
    }
    return replace(sample, arguments=sample.arguments | sizes)


def _run_dynamic(sample, every_axis, outcome):
    """Equal sizes share a symbol. The module runs at larger sizes, if the trace allows those."""
    numbers = []
    _with_sizes(sample, lambda it: numbers.append(it) or it)
    numbers = [it for it in numbers if it < 10**4]
    shapes = [it.shape for it in sample.tensors] or [numbers]
    dynamic = {it for it in (itertools.chain(*shapes) if every_axis else shapes[0][:1]) if it > 1}
    order = sorted(dynamic)
    if not order:
        return
    mode, lowerings = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()), []

    def fake(tensor):
        kinds = [DimDynamic.DUCK if it in dynamic else DimDynamic.STATIC for it in tensor.shape]
        context = StatelessSymbolicContext(dynamic_sizes=kinds)
        return mode.from_tensor(tensor.clone(), symbolic_context=context)

    def function(*fakes):
        symbols = {size: it.shape[0] for size, it in zip(order, fakes, strict=False)}
        symbolic = _with_sizes(sample, lambda it: symbols.get(it, it))
        return _traced_call(symbolic.with_tensors(fakes[len(order) :]), lowerings)

    # Each of these tensors carries one dynamic size into the module.
    fakes = [fake(it) for it in (*map(torch.zeros, order), *sample.tensors)]
    text = _text(decomposed(function, mode, fakes), lowerings)
    assumptions = Assumptions.of(mode.shape_env, fakes)
    if not assumptions.places:
        return

    def grown(tensor):
        for axis, size in enumerate(tensor.shape):
            if size in dynamic:
                tensor = torch.cat([tensor, tensor.narrow(axis, 0, 1)], axis)
        return tensor

    free = {order[place] for place, _ in assumptions.places if place < len(order)}
    dynamic &= free
    larger = _with_sizes(sample, lambda it: it + (it in free)).with_tensors(
        map(grown, sample.tensors)
    )
    carriers = [torch.zeros(it + (it in free)) for it in order]
    if assumptions.broken_by([*carriers, *larger.tensors]) is not None or eager(larger) is None:
        larger, carriers = sample, list(map(torch.zeros, order))
    executable = Executable(refined(text, [it.shape for it in (*carriers, *larger.tensors)]))

    def run(variant):
        *results, all_held = executable([*carriers, *variant.tensors])
        return results, bool(all_held)

    outcome.judge(larger, run)


def dynamic(samples, count):
    """Runs up to `count` samples, by turns with a dynamic first axis and with all axes dynamic."""
    outcome = Outcome()
    for sample in samples:
        done = outcome.right + len(outcome.wrong)
        if done >= count or len(outcome.refused) >= PATIENCE:
            break
        try:
            _run_dynamic(sample, (done + len(outcome.refused)) % 2 == 1, outcome)
        except Error as error:
            outcome.refused.append(f"{sample}: {error}")
    return outcome


def dynamic_count(samples, type_class):
    is_simple = all(is_pointwise(it.op) for it in samples)
    return (2 if is_simple else 6) if type_class == "float" else 1


def holds_in_a_child(function):
    """Whether `function` returns true. torch-mlir or an eager kernel may end the process instead.

    XLA's threads do not survive a fork, so the parent must never have run a module."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        os._exit(0 if function() else 1)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        os._exit(1)


def table_outcomes(name, type_class):
    """The static outcome for an entry of the table, and the dynamic one if the table has that."""
    entry = table()[name]
    samples = samples_for(name, entry["opinfos"], type_class)
    yield static(samples)
    if entry[type_class][1]:
        yield dynamic(samples, dynamic_count(samples, type_class))
