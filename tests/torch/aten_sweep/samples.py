"""Calls of single ATen ops, recorded while PyTorch's OpInfo samples run forward and backward."""

import contextlib
import functools
import itertools
import random
import warnings
from collections import defaultdict
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from randhlo._bridge.fx.calls import named_arguments
from randhlo._bridge.repairs.aten.dtypes import is_pointwise
from randhlo.torch._proven import CLASSES, Use, name_of

from . import own

# How many samples of each OpInfo run, and how many OpInfos an op takes its samples from.
PER_OPINFO, SOURCES = 24, 3
MOST_ELEMENTS = 5000
# How many of an op's recorded calls run in each class, and how many of a pointwise op's.
COUNTS = dict.fromkeys(CLASSES, (3, 1)) | {"float": (20, 3), "half": (4, 1), "int": (4, 1)}


@dataclass(frozen=True)
class Sample:
    op: object
    arguments: dict
    # For each tensor, whether it holds values of the sample's type, and not indices or flags.
    is_data: tuple

    @classmethod
    def of(cls, op, args, kwargs):
        arguments = pytree.tree_map_only(Tensor, _plain, named_arguments(op, args, kwargs))
        tensors = _tensors(arguments)
        inexact = [it for it in tensors if it.is_floating_point() or it.is_complex()]
        return cls(
            op, arguments, tuple(it.dtype == (inexact or tensors)[0].dtype for it in tensors)
        )

    @property
    def tensors(self):
        return _tensors(self.arguments)

    def with_tensors(self, tensors):
        given = iter(tensors)
        return replace(
            self, arguments=pytree.tree_map_only(Tensor, lambda _: next(given), self.arguments)
        )

    def with_arguments(self, **arguments):
        return Sample.of(self.op, (), self.arguments | arguments)

    def map_data(self, function):
        pairs = zip(self.tensors, self.is_data, strict=True)
        return self.with_tensors(function(it) if is_data else it for it, is_data in pairs)

    def split(self):
        """The positional arguments and the keywords."""
        declared = self.op._schema.arguments
        keywords = (it.name for it in declared if it.kwarg_only)
        return (
            [self.arguments[it.name] for it in declared if not it.kwarg_only],
            {
                it: self.arguments[it]
                for it in keywords
                if self.arguments[it] is not None or it in ("stable", "rounding_mode")
            },
        )

    def run(self):
        args, kwargs = self.split()
        return self.op(*args, **kwargs)

    def __str__(self):
        def text(it):
            return f"{str(it.dtype).removeprefix('torch.')}{list(it.shape)}"

        given = pytree.tree_map_only(Tensor, text, self.arguments).items()
        return f"{name_of(self.op)}({', '.join(f'{k}={v}' for k, v in given if v is not None)})"


def _tensors(arguments):
    return [it for it in pytree.tree_leaves(arguments) if isinstance(it, Tensor)]


def _plain(tensor):
    return tensor.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)


class _Recorder(TorchDispatchMode):
    def __init__(self, most_elements):
        super().__init__()
        self.most_elements, self.samples = most_elements, defaultdict(dict)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        results = op(*args, **kwargs)
        tensors = _tensors((args, kwargs, results))
        is_pure = not op._schema.is_mutable and torch.Tag.nondeterministic_seeded not in op.tags
        is_plain = all(
            it.layout == torch.strided and it.is_cpu and it.numel() <= self.most_elements
            for it in tensors
        )
        if op.namespace == "aten" and is_pure and is_plain and _tensors(results):
            sample = Sample.of(op, args, kwargs)
            self.samples[name_of(op)].setdefault(str(sample), sample)
        return results


def _record(calls, most_elements):
    """The distinct calls of each op. The Python dispatcher picks the ops that a trace would have."""
    recorder = _Recorder(most_elements)
    for call in calls:
        with recorder, enable_python_dispatcher():
            outputs = [it for it in _tensors(call()) if it.requires_grad]
            if outputs:
                torch.autograd.backward(outputs, [torch.randn_like(it) for it in outputs])
    return {name: list(found.values()) for name, found in recorder.samples.items()}


@functools.cache
def opinfos():
    from torch.testing._internal.common_methods_invocations import op_db

    return {it.full_name: it for it in op_db}


@functools.cache
def from_opinfo(name):
    info = opinfos()[name]
    tried = (torch.float32, torch.int64, torch.complex64)
    dtype = next((it for it in tried if it in info.supported_dtypes("cpu")), None)
    if dtype is None:
        return {}

    def call(sample):
        # Some samples are meant for another device, or have no gradient.
        with contextlib.suppress(Exception):
            return info.op(sample.input, *sample.args, **sample.kwargs)

    differentiable = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        made = info.sample_inputs("cpu", dtype, requires_grad=differentiable, set_seed=False)
        samples = list(itertools.islice(made, 20 * PER_OPINFO))
        chosen = random.Random(0).sample(samples, min(len(samples), PER_OPINFO))
        try:
            return _record((functools.partial(call, it) for it in chosen), MOST_ELEMENTS)
        except RuntimeError:
            return {}


@functools.cache
def _own():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        ordinary = _record(own.ORDINARY, MOST_ELEMENTS)
        return ordinary, _record(own.HARD, 10**6), _record(own.BATCHED, MOST_ELEMENTS)


def own_ops():
    return [name for recorded in _own() for name in recorded]


def sources():
    """For each op, the OpInfos to take its samples from: first its namesakes, then the richest."""
    found = defaultdict(list)
    for source in opinfos():
        for name, samples in from_opinfo(source).items():
            is_namesake = name.partition(".")[0].strip("_") in source.split(".")
            found[name].append((not is_namesake, -len(samples), source))
    return {name: [it[-1] for it in sorted(found[name])[:SOURCES]] for name in sorted(found)}


def _converted(sample, dtype):
    def convert(tensor):
        if dtype.is_complex and not tensor.is_complex():
            return torch.complex(tensor.double(), tensor.double().roll(1) / 2).to(dtype)
        if tensor.is_complex() and not dtype.is_complex:
            return tensor
        if dtype == torch.bool:
            return tensor > 0
        return (tensor.abs() if dtype == torch.uint8 and tensor.is_signed() else tensor).to(dtype)

    if name_of(sample.op) in ("complex", "polar", "view_as_complex"):
        # These make a complex tensor from real ones.
        dtype = dtype.to_real()
    if not sample.tensors and "dtype" in sample.arguments:
        return replace(sample, arguments=sample.arguments | {"dtype": dtype})
    # Such an argument repeats the type of a tensor.
    repeats = {it: dtype for it in ("input_dtype",) if it in sample.arguments}
    converted = sample.map_data(convert)
    return replace(converted, arguments=converted.arguments | repeats)


def _is_of_class(sample, type_class):
    try:
        with warnings.catch_warnings(action="ignore"):
            results = sample.run()
    except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError):
        return False
    # A call whose results are all empty never reaches torch-mlir, and so shows nothing.
    is_telling = any(it.numel() for it in _tensors(results))
    return is_telling and Use.of(sample.op, *sample.split(), results).type_class == type_class


NUMBERS = (0.1, -2.5, 3, -3, 300, 2**40 + 1, True, 1e10)
GRID = (20, 20)


def _pointwise_variants(sample, rng):
    """A grid that has room for every pair of extremes, Python numbers, and mixed types."""
    grid = sample.with_tensors(
        it.flatten()[torch.arange(400) % it.numel()].view(GRID)
        if it.ndim or index == 0 or is_pointwise(sample.op)
        else it
        for index, it in enumerate(sample.tensors)
    )
    yield grid
    for name in ("other", "exponent"):
        given = grid.arguments.get(name)
        if given is None or (name == "exponent" and isinstance(given, Tensor)):
            continue
        yield from (grid.with_arguments(**{name: it}) for it in rng.sample(NUMBERS, 2))
        if isinstance(given, Tensor) and not given.is_complex():
            other = rng.choice([torch.bool, torch.uint8, torch.int8])
            yield (
                grid.with_arguments(**{name: given.abs().clamp_min(1).to(other)})
                if given.dtype != torch.bool
                else grid
            )


def samples_for(name, from_sources, type_class):
    """A seeded choice of the op's calls in this class of types, and all the hard ones."""
    rng = random.Random(f"{name} {type_class}")
    ordinary, hard, batched = (it.get(name, []) for it in _own())
    recorded = [it for source in from_sources for it in from_opinfo(source).get(name, [])]
    pool = list({str(it): it for it in (*recorded, *ordinary)}.values())
    rng.shuffle(pool)
    if not pool + hard:
        return []
    dtypes, pointwise = itertools.cycle(CLASSES[type_class]), is_pointwise((pool + hard)[0].op)
    count = COUNTS[type_class][pointwise]

    def usable(samples):
        return (it for it in samples if _is_of_class(it, type_class))

    chosen = list(itertools.islice(usable(_converted(it, next(dtypes)) for it in pool), count))
    hard = (
        hard
        if name == "_to_copy"
        else rng.sample(hard, min(len(hard), 6 if type_class in ("float", "half") else 2))
    )
    chosen += usable(
        _converted(it, dtype)
        for it in hard
        for dtype in CLASSES[type_class][: 2 if type_class in ("half", "int") else 1]
    )
    full = [it for it in pool if it.tensors and all(tensor.numel() for tensor in it.tensors)]
    if pointwise and full:
        for dtype in CLASSES[type_class][: 2 if type_class in ("half", "int") else 1]:
            chosen += usable(_pointwise_variants(_converted(rng.choice(full), dtype), rng))
    chosen[:0] = usable(_converted(it, CLASSES[type_class][0]) for it in batched)
    return list({str(it): it for it in chosen}.values())
