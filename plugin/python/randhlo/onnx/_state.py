"""What a module carries from node to node, beside the model's own values."""

import math
from dataclasses import dataclass

from torch_mlir import ir

from randhlo._bridge import arrays, editing
from randhlo._bridge.editing import Type, Value


@dataclass
class State:
    key: Value
    # StableHLO cannot raise an error. This scalar becomes false where onnxruntime would.
    is_valid: Value

    @staticmethod
    def types() -> list[Type]:
        flag = editing.tensor([], ir.IntegerType.get_signless(1))
        return [editing.tensor([2, 2], arrays.i32()), flag]

    @classmethod
    def starting_with(cls, key: Value) -> "State":
        """A run that takes the key of a failed run fails too."""
        return cls(key, arrays.apply("not", arrays.every(arrays.compare(key, "EQ", -1))))

    @property
    def values(self) -> list[Value]:
        return [self.key, self.is_valid]

    def resume(self, values: list[Value]) -> list[Value]:
        """Takes the state from the end of the values, and returns the others."""
        *others, self.key, self.is_valid = values
        return others

    def require(self, flags: Value) -> None:
        self.is_valid = arrays.apply("and", self.is_valid, arrays.every(flags))

    def results(self, outputs: list[Value]) -> list[Value]:
        """The outputs and the key. If the run failed, floats are NaN and the key is all ones."""

        def marked(value: Value, marker: float) -> Value:
            flags = arrays.broadcast(self.is_valid, [], arrays.sizes(value))
            return arrays.select(flags, value, marker)

        floats = [marked(it, math.nan) if arrays.is_float(it) else it for it in outputs]
        return [*floats, marked(self.key, -1)]
