"""The result of `export`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.utils import _pytree as pytree

from randhlo import Error
from randhlo._bridge.xla import refined
from randhlo.torch._keys import INVALID, as_key
from randhlo.torch._sizes import Assumptions
from randhlo.torch._state import is_size
from randhlo.torch._xla import Executable

# How many sets of sizes stay compiled.
_KEPT = 64


class Exported:
    """`text` is the module. `state` has the first arguments of its `@main` by name: the parameters,
    then the buffers. They share their memory with the model's."""

    def __init__(
        self,
        text: str,
        state: dict[str, Tensor],
        examples: tuple[Sequence[Any], Mapping[str, Any]],
        traced: fx.GraphModule,
        assumptions: Assumptions,
    ) -> None:
        self.text, self.state = text, state
        self._keywords = list(examples[1])
        self._fixed = [it for it in _leaves(examples) if not isinstance(it, Tensor)]
        self._traced, self._assumptions = traced, assumptions
        self._types = [_type_of(it.meta["val"]) for it in traced.graph.find_nodes(op="placeholder")]
        self._compiled = functools.lru_cache(_KEPT)(lambda *it: Executable(refined(*it)))

    def __call__(self, /, *args: Any, key: Any, **kwargs: Any) -> list[Tensor]:
        """Runs `@main` on XLA's CPU backend, with `state` before the arguments, and gives all that
        it returns. `key` is a `2x2xi32` array or an integer seed.

        The arguments are the model's, or only the tensors among them. This raises where eager
        PyTorch would. It writes nothing to `state`.
        """
        tensors = [*self.state.values(), *self._tensors_in(args, kwargs), as_key(key)]
        self._require_types(tensors)
        if (tensors[-1] == INVALID).all():
            raise Error("the key is all ones, which marks a step that failed")
        if (broken := self._assumptions.broken_by(tensors)) is not None:
            raise Error(f"the module was exported for sizes with {self._in_words(broken)}")
        results = self._compiled(self.text, tuple(it.shape for it in tensors))(tensors)
        if (results[-1] == INVALID).all():
            # The module knows only that it failed. An eager run raises PyTorch's own error.
            with torch.no_grad():
                self._traced(*tensors)
            raise Error("an assertion of the model failed")
        return results

    def _tensors_in(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        if unknown := [name for name in kwargs if name not in self._keywords]:
            raise TypeError(f"the model was exported without the keyword `{unknown[0]}`")
        leaves = _leaves((args, [kwargs[name] for name in self._keywords if name in kwargs]))
        fixed = [it for it in leaves if not isinstance(it, Tensor)]
        if fixed and fixed != self._fixed:
            raise Error(
                f"the arguments that are no tensors are fixed as {self._fixed}, got {fixed}"
            )
        return [it for it in leaves if isinstance(it, Tensor)]

    def _require_types(self, tensors: list[Tensor]) -> None:
        others = len(self.state) + 1
        if len(tensors) != len(self._types):
            counts = len(self._types) - others, len(tensors) - others
            raise TypeError("the module takes {} tensors, got {}".format(*counts))
        for place, (tensor, (dtype, sizes)) in enumerate(zip(tensors, self._types, strict=True)):
            pairs = zip(sizes, tensor.shape, strict=False)
            fits = len(sizes) == tensor.ndim and all(it in (None, size) for it, size in pairs)
            if tensor.dtype != dtype or not fits or not tensor.is_cpu:
                wanted = f"{dtype}{sizes}".replace("None", "?")
                raise Error(
                    f"{self._name_of(place)} must be a {wanted} on the CPU, "
                    f"got a {tensor.dtype}{list(tensor.shape)} on {tensor.device}"
                )

    def _name_of(self, place: int) -> str:
        names = list(self.state)
        return f"`{names[place]}`" if place < len(names) else f"args[{place - len(names)}]"

    def _in_words(self, condition: Any) -> str:
        text = str(condition)
        for place, _ in self._assumptions.places:
            text = text.replace(f"argument{place}.", f"{self._name_of(place)}.")
        return text


def _leaves(arguments: Any) -> list[Any]:
    return pytree.tree_leaves(arguments, is_leaf=is_size)


def _type_of(fake: Tensor) -> tuple[torch.dtype, list[int | None]]:
    """A dynamic size is None."""
    return fake.dtype, [int(it) if is_concrete_int(it) else None for it in fake.shape]
