"""Compares a module with ONNX's reference evaluator."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from randhlo import Error
from randhlo._bridge.errors import error_of
from randhlo._bridge.onnx.graphs import Scope
from randhlo._bridge.onnx.nodes import Node
from randhlo._op import Target
from randhlo.onnx._examples import made_up_inputs
from randhlo.onnx._lowering import lowered
from randhlo.onnx._reference import NoResult, Reference
from randhlo.onnx._xla import Array, compiled

_KEY = np.array([[42, 0], [0, 0]], np.int32)
# An element may be off by this share of its own size, plus this share of its tensor's typical size.
_TOLERANCES = {"bfloat16": 3e-2, "float16": 5e-3, "float32": 1e-3, "float64": 1e-5}


@dataclass(frozen=True)
class Check:
    model: ModelProto
    target: Target
    algorithm: str

    def run(self, text: str, examples: list[Array] | None) -> None:
        try:
            guesses = made_up_inputs(self.model) if examples is None else [examples]
            inputs, wanted = self._reference_run(guesses)
        except NoResult as reason:
            if examples is not None:
                raise Error(f"the model does not run on `examples`: {reason}") from None
            advice = "Give `examples=` to check it, or `check=False`"
            message = f"the module is unchecked: on the inputs that we made up, {reason}. {advice}"
            warnings.warn(message, stacklevel=3)
            return
        found = compiled(text, [*inputs, _KEY])(*inputs, _KEY)
        names = [*(f"the output {it.name!r}" for it in self.model.graph.output), "the key"]
        difference = _first_difference(names, found, wanted)
        if difference and (fault := self._fault(inputs, found, difference)):
            raise error_of(
                "bug",
                f"the module differs from ONNX's reference evaluator: {fault}. "
                "`check=False` skips this comparison",
            )

    def _reference_run(self, guesses: Iterable[list[Array]]) -> tuple[list[Array], list[Array]]:
        """Inputs, and the results for them. We prefer results that are neither empty nor NaN."""
        runs, reasons = [], []
        for inputs in guesses:
            reference = Reference(self.model, self.algorithm, _KEY)
            try:
                results = reference.run(inputs)
            except NoResult as reason:
                reasons.append(reason)
                continue
            runs.append((inputs, [*results, reference.key]))
            if all(it.size and not np.isnan(it).any() for it in results):
                return runs[-1]
            if len(runs) == 2:
                break
        if not runs:
            raise reasons[0]
        return runs[0]

    def _fault(self, inputs: list[Array], found: list[Array], difference: str) -> str | None:
        """Names the node that is at fault, or gives None if the difference comes from rounding.

        Many layers, or a step such as Floor or ArgMax, can make much of a last bit. So we let the
        module return every value, and judge each node on the inputs that it really had.
        """
        graph, scope = self.model.graph, Scope().within(self.model.graph)
        nodes = [Node(it, scope) for it in graph.node if it.op_type != "Constant"]
        inner = [name for node in nodes for name in node.proto.output if name]
        probe = ModelProto()
        probe.CopyFrom(self.model)
        probe.graph.output.extend(scope.values[name] for name in inner)
        try:
            text = lowered(probe, self.target, self.algorithm)
            *results, _ = compiled(text, [*inputs, _KEY])(*inputs, _KEY)
            names = (it.name for it in (*graph.input, *probe.graph.output))
            values = dict(zip(names, [*inputs, *results], strict=True))
            reference = Reference(self.model, self.algorithm, _KEY)
            for node in nodes:
                wanted = reference.evaluate(node, values)
                own = [values[name] for name in wanted]
                subjects = [f"the result of {node.proto.name}"] * len(own)
                if fault := _first_difference(subjects, own, list(wanted.values())):
                    return fault
        except (Error, NoResult):
            return difference
        # The verdict holds only if the module that returns every value acts like the real one.
        probed = [*results[: len(graph.output)], reference.key]
        return difference if any(map(_difference, found, probed)) else None


def _first_difference(
    subjects: Sequence[str], found: Sequence[Array], wanted: Sequence[Array]
) -> str | None:
    pairs = zip(subjects, map(_difference, found, wanted), strict=True)
    return next((f"{subject} {it}" for subject, it in pairs if it), None)


def _difference(found: Array, wanted: Array) -> str | None:
    if found.shape != wanted.shape:
        return f"has the shape {found.shape}, not {wanted.shape}"
    if (tolerance := _TOLERANCES.get(wanted.dtype.name)) is None:
        agrees = found == wanted
    else:
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
        # A median, unlike a mean, ignores the huge numbers that mask attention.
        sizes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
        typical = np.median(sizes) if sizes.size else 1
        agrees = np.isclose(found, wanted, tolerance, tolerance * typical, equal_nan=True)
    if agrees.all():
        return None
    place = tuple(np.argwhere(~agrees)[0].tolist())
    return f"is {found[place]} at {list(place)}, not {wanted[place]}"
