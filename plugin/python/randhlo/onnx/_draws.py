"""ONNX's random ops as placeholders. The registry's aliases give the rule and the arguments."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto
from torch_mlir import ir

from randhlo._aliases import Alias, aliases
from randhlo._bridge import editing
from randhlo._bridge.editing import Type, Value, constant, emit, reshape, tensor
from randhlo.onnx._scope import Scope, attributes_of


@dataclass(frozen=True)
class Draw:
    node: NodeProto
    scope: Scope
    algorithm: str

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.node.input if name]

    def build(self, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        given = dict(zip(self.inputs, operands, strict=True))
        lower = {"Bernoulli": self._bernoulli, "Dropout": self._dropout}
        lower["Multinomial"] = self._multinomial
        return lower.get(self.node.op_type, self._sample)(given, types[0])[: len(types)]

    def _call(
        self, results: list[Type], theirs: dict[str, Any], alias: Alias | None = None, **ours: Any
    ) -> list[Value]:
        alias = alias or aliases("ONNX")[self.node.op_type][0]
        if alias.takes("dtype"):
            ours["dtype"] = str(results[0].element_type)
        sizes = ours.pop("sizes", [])
        theirs = attributes_of(self.node) | theirs
        operands, attributes = alias.translate(theirs, _is_value, **ours, algorithm=self.algorithm)
        if "seed" not in theirs:
            return editing.placeholder(alias.op, [*operands, *sizes], results, attributes)
        key = self._seeded_key(theirs["seed"])
        keyed = [*operands, *sizes, key], [*results, key.type]
        return editing.placeholder(alias.op, *keyed, attributes)[:-1]

    def _seeded_key(self, seed: float) -> Value:
        """The seed picks a stream, and the model's key still makes each run another."""
        i32, options = ir.IntegerType.get_signless(32), {"algorithm": self.algorithm}
        (keys,) = editing.placeholder(
            "Split", [], [tensor([1, 2, 2], i32)], {"count": 1, **options}
        )
        # Dropout's seed has 64 bits, and the others' is an f32.
        bits = seed if isinstance(seed, int) else struct.unpack("<i", struct.pack("<f", seed))[0]
        fits = -(2**31) <= bits < 2**31
        data = constant(ir.IntegerAttr.get(i32, bits) if fits else editing.integer(bits))
        key = reshape(keys, [2, 2])
        return editing.placeholder("FoldIn", [data, key], [key.type], options)[0]

    def _sample(self, given: dict[str, Value], result: Type) -> list[Value]:
        sizes = []
        if not result.has_static_shape:
            (like,) = given.values()
            sizes = [editing.stack([editing.size_of(like, axis) for axis in range(result.rank)])]
        return self._call([result], {}, shape=editing.shape_attribute(result), sizes=sizes)

    def _bernoulli(self, given: dict[str, Value], result: Type) -> list[Value]:
        (p,) = given.values()
        (flags,) = self._call([_flags(p.type)], {"input": p})
        return [emit("stablehlo.convert", result, flags)]

    def _multinomial(self, given: dict[str, Value], result: Type) -> list[Value]:
        (logits,) = given.values()
        one, many = aliases("ONNX")["Multinomial"]
        rows, count = logits.type.shape[0], attributes_of(self.node).get("sample_size", 1)
        if count != 1:
            samples = tensor([rows, count], result.element_type)
            return self._call([samples], {"input": _weights(logits)}, many)
        (index,) = self._call([tensor([rows], result.element_type)], {"input": logits}, one)
        return [editing.broadcast(index, [0], [editing.size_of(index, 0), 1], [rows, 1])]

    def _dropout(self, given: dict[str, Value], _: Type) -> list[Value]:
        def argument(name: str) -> Any:
            known = self.scope.number(name)
            return reshape(given[name], []) if name and known is None else known

        data, *names = [*self.node.input, "", ""][:3]
        x, (ratio, training) = given[data], map(argument, names)
        if _is_value(training):
            # At a ratio of 0 Dropout is the identity, and its mask is all true.
            if not _is_value(ratio):
                default = aliases("ONNX")["Dropout"][0].default("ratio")
                ratio = constant(ir.FloatAttr.get_f32(default if ratio is None else ratio))
            zero = constant(ir.FloatAttr.get(ratio.type.element_type, 0))
            ratio, training = emit("stablehlo.select", ratio.type, training, ratio, zero), True
        elif not training:
            ratio = 0.0
        theirs = {"data": x, "ratio": ratio, "training_mode": training}
        return self._call([x.type, _flags(x.type)], theirs)


def _is_value(value: Any) -> bool:
    return isinstance(value, ir.Value)


def _flags(like: Type) -> Type:
    return tensor(like.shape, ir.IntegerType.get_signless(1))


def _weights(logits: Value) -> Value:
    """Each class's probability relative to the likeliest, in f32 at least."""
    real = ir.F64Type.get() if logits.type.element_type.width == 64 else ir.F32Type.get()
    ty = tensor(logits.type.shape, real)
    logits = emit("stablehlo.convert", ty, logits)
    operands = [logits, constant(ir.FloatAttr.get(real, float("-inf")))]
    axes = {"dimensions": ir.DenseI64ArrayAttr.get([1])}
    top = editing.combining(
        "stablehlo.reduce", "stablehlo.maximum", tensor(ty.shape[:1], real), operands, axes
    )
    spread = editing.broadcast(top, [0], [editing.size_of(logits, it) for it in (0, 1)], ty.shape)
    return emit("stablehlo.exponential", ty, emit("stablehlo.subtract", ty, logits, spread))
