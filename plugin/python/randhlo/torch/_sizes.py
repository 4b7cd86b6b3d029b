"""What a trace assumed of its dynamic sizes, so that the module can check it."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import sympy
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.calls import apply

# A size of the module's arguments: the argument's place, and the axis.
Place = tuple[int, int]


def symbol_for(place: Place) -> sympy.Symbol:
    return sympy.Symbol("argument{}.shape[{}]".format(*place), integer=True)


@dataclass(frozen=True)
class Assumptions:
    """Each of `conditions` is a formula in the symbols of `places`."""

    places: list[Place]
    conditions: list[Any]

    @classmethod
    def of(cls, sizes: Any, inputs: Sequence[Tensor]) -> Self:
        """`sizes` is the ShapeEnv in which the fake `inputs` were traced."""
        traced = {
            (place, axis): size.node.expr
            for place, tensor in enumerate(inputs)
            for axis, size in enumerate[Any](tensor.shape)
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols
        }
        solved: dict[Any, Any] = {}
        # A `Dim` may be derived, such as 2 * n + 1, with no size that is n itself.
        for place, size in sorted(traced.items(), key=lambda it: not it[1].is_Symbol):
            for unknown in size.free_symbols - solved.keys():
                slope, rest = size.coeff(unknown), size.subs(unknown, 0).xreplace(solved)
                solved[unknown] = sympy.floor((symbol_for(place) - rest) / slope)
        conditions = [sympy.Eq(symbol_for(place), size) for place, size in traced.items()]
        conditions += [sizes.replace(guard.expr) for guard in sizes.guards]
        for symbol in solved:
            bounds = sizes.var_to_range[symbol]
            # PyTorch traces as if each size were at least 2, and holds the trace valid for 0 and 1.
            if bounds.lower > 2:
                conditions.append(sympy.Ge(symbol, bounds.lower, evaluate=False))
            if isinstance(bounds.upper, sympy.Integer):
                conditions.append(sympy.Le(symbol, bounds.upper, evaluate=False))
        known = (it.xreplace(solved) for it in conditions)
        return cls(list(traced), list(dict.fromkeys(it for it in known if it is not sympy.true)))

    def flags(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Traces whether each condition holds for the sizes of `inputs`."""
        values = {symbol_for(it): _size_of(inputs[it[0]], it[1]) for it in self.places}
        return [_evaluate(it, values) for it in self.conditions]

    def broken_by(self, inputs: Sequence[Tensor]) -> Any:
        """The first condition that these real tensors break, or None."""
        values = {symbol_for(it): sympy.Integer(inputs[it[0]].shape[it[1]]) for it in self.places}
        return next((it for it in self.conditions if not it.xreplace(values)), None)


def _size_of(tensor: Tensor, axis: int) -> Tensor:
    """`tensor.shape` would not do: for a size that two tensors share, it reads the first."""
    attributes = {"dimension": f"{axis} : i64"}
    (size,) = apply("stablehlo.get_dimension_size", [tensor], [((), torch.int32)], attributes)
    return size.long()


def as_tensor(flag: torch.SymBool) -> Tensor:
    """A condition on sizes, as a tensor that the trace computes."""
    proxies = get_proxy_mode()
    assert proxies, "only a trace has symbolic sizes"
    values = {
        size.node.expr: torch.scalar_tensor(size, dtype=torch.int64)
        for node in proxies.tracer.graph.find_nodes(op="placeholder")
        for size in node.meta["val"].shape
        if isinstance(size, torch.SymInt)
    }
    return _evaluate(flag.node.expr, values)


def _evaluate(formula: Any, values: Mapping[Any, Tensor]) -> Tensor:
    if formula in values:
        return values[formula]
    if formula.is_Integer:
        return torch.scalar_tensor(int(formula), dtype=torch.int64)
    if formula in (sympy.true, sympy.false):
        return torch.scalar_tensor(bool(formula), dtype=torch.bool)
    if isinstance(formula, sympy.floor):
        top, bottom = (_evaluate(it, values) for it in formula.args[0].as_numer_denom())
        return top // bottom
    name = type(formula).__name__
    if name not in _OPERATORS:
        raise unsupported(f"the trace assumed `{formula}` of a dynamic size, which it cannot check")
    operands = [_evaluate(it, values) for it in formula.args]
    return ~operands[0] if name == "Not" else functools.reduce(_OPERATORS[name], operands)


# By the names of SymPy's classes, and of those that PyTorch adds.
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    **dict.fromkeys(("Pow", "PowByNatural"), operator.pow),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.invert,
}
