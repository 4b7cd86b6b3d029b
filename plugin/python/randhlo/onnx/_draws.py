"""ONNX's random ops as placeholders. The registry's aliases give the rule and the arguments."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from randhlo._aliases import Alias, aliases
from randhlo._bridge import arrays, editing
from randhlo._bridge.editing import Type, Value, reshape, tensor
from randhlo._bridge.onnx.nodes import Node
from randhlo.onnx._state import State

# The rules let a probability lie this far outside [0, 1], as a rounded sum may.
_SLACK = {"f16": 2**-9, "bf16": 2**-6, "f32": 1e-4, "f64": 1e-4}


@dataclass(frozen=True)
class Draw:
    node: Node
    algorithm: str

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.node.proto.input if name]

    def build(self, operands: Sequence[Value], types: Sequence[Type], state: State) -> list[Value]:
        """A rule marks an invalid parameter with false or -1, which a later node would take for a
        sample. So such a parameter fails the run."""
        given = dict(zip(self.inputs, operands, strict=True))
        special = {
            "Bernoulli": self._bernoulli,
            "Dropout": self._dropout,
            "Multinomial": self._multinomial,
        }
        return special.get(self.node.op, self._sample)(given, types[0], state)[: len(types)]

    def _call(
        self,
        state: State,
        results: list[Type],
        theirs: dict[str, Any],
        alias: Alias | None = None,
        sizes: Sequence[Value] = (),
        **ours: Any,
    ) -> list[Value]:
        alias = alias or aliases("ONNX")[self.node.op][0]
        if alias.takes("dtype"):
            ours["dtype"] = str(results[0].element_type)
        theirs = self.node.attributes | theirs
        operands, attributes = alias.translate(theirs, _is_value, **ours, algorithm=self.algorithm)
        key = self._seeded_key(theirs["seed"], state) if "seed" in theirs else state.key
        *values, next_key = editing.placeholder(
            alias.op, [*operands, *sizes, key], [*results, key.type], attributes
        )
        if "seed" not in theirs:
            state.key = next_key
        return values

    def _seeded_key(self, seed: float, state: State) -> Value:
        """The seed picks a stream, and the model's key still makes each run another."""
        options, key_type = {"algorithm": self.algorithm}, state.key.type
        results = [tensor([1, 2, 2], arrays.i32()), key_type]
        keys, state.key = editing.placeholder(
            "Split", [state.key], results, {"count": 1, **options}
        )
        # Dropout's seed has 64 bits, and the others' is an f32.
        bits = seed if isinstance(seed, int) else struct.unpack("<i", struct.pack("<f", seed))[0]
        data = arrays.scalar(bits, arrays.i32() if -(2**31) <= bits < 2**31 else arrays.i64())
        return editing.placeholder("FoldIn", [data, reshape(keys, [2, 2])], [key_type], options)[0]

    def _sample(self, given: dict[str, Value], result: Type, state: State) -> list[Value]:
        sizes = []
        if not result.has_static_shape:
            (like,) = given.values()
            sizes = [editing.stack([editing.size_of(like, axis) for axis in range(result.rank)])]
        return self._call(state, [result], {}, sizes=sizes, shape=editing.shape_attribute(result))

    def _bernoulli(self, given: dict[str, Value], result: Type, state: State) -> list[Value]:
        (p,) = given.values()
        state.require(_is_probability(p))
        (flags,) = self._call(state, [_flags(p.type)], {"input": p})
        return [arrays.convert(flags, result.element_type)]

    def _multinomial(self, given: dict[str, Value], result: Type, state: State) -> list[Value]:
        (logits,) = given.values()
        one, many = aliases("ONNX")["Multinomial"]
        rows, count = logits.type.shape[0], self.node.get("sample_size", 1)
        if count == 1:
            ty = tensor([rows], result.element_type)
            (index,) = self._call(state, [ty], {"input": logits}, one)
            samples = arrays.broadcast(index, [0], [*arrays.sizes(index), 1])
        else:
            ty = tensor([rows, count], result.element_type)
            (samples,) = self._call(state, [ty], {"input": _weights(logits)}, many)
        state.require(arrays.compare(samples, "GE", 0))
        return [samples]

    def _dropout(self, given: dict[str, Value], _: Type, state: State) -> list[Value]:
        def argument(place: int) -> Any:
            name = self.node.input(place)
            known = self.node.scope.number(name)
            return reshape(given[name], []) if name and known is None else known

        x, ratio, training = given[self.node.input(0)], argument(1), argument(2)
        if _is_value(training):
            # At a ratio of 0 Dropout is the identity, and its mask is all true.
            if not _is_value(ratio):
                default = aliases("ONNX")["Dropout"][0].default("ratio")
                ratio = arrays.scalar(default if ratio is None else ratio, ir.F32Type.get())
            ratio, training = arrays.select(training, ratio, 0), True
        elif not training:
            ratio = 0.0
        if _is_value(ratio):
            state.require(_is_probability(ratio))
        theirs = {"data": x, "ratio": ratio, "training_mode": training}
        return self._call(state, [x.type, _flags(x.type)], theirs)


def _is_value(value: Any) -> bool:
    return isinstance(value, ir.Value)


def _flags(like: Type) -> Type:
    return tensor(like.shape, ir.IntegerType.get_signless(1))


def _is_probability(p: Value) -> Value:
    slack = _SLACK[str(p.type.element_type)]
    return arrays.apply("and", arrays.compare(p, "GE", -slack), arrays.compare(p, "LE", 1 + slack))


def _weights(logits: Value) -> Value:
    """Each class's probability relative to the likeliest, in f32 at least."""
    real = ir.F64Type.get() if logits.type.element_type.width == 64 else ir.F32Type.get()
    logits = arrays.convert(logits, real)
    top = arrays.reduce("maximum", logits, -math.inf, [1])
    spread = arrays.broadcast(top, [0], arrays.sizes(logits))
    return arrays.apply("exponential", arrays.apply("subtract", logits, spread))
