"""Gives each draw its key.

A draw takes the key that the draw before it returned. But a model may rewind PyTorch's generator,
as `checkpoint` and `fork_rng` do, and the key must then go back with it. So while we trace or
replay, the generator's seed serves as the name of the current key. Each draw sets a new seed.
"""

import contextlib
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.utils.checkpoint import CheckpointPolicy

from randhlo import Error
from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.calls import APPLY, DRAW, Call, Result, apply
from randhlo._bridge.fx.lines import current_line

KEY_SHAPE, KEY_DTYPE = (2, 2), torch.int32
# Each word of the key that a failed step returns.
INVALID = -1

# Our seeds count up from a number that no model would choose.
_SEEDS = range(0x7261_6E64 << 32, 0x7261_6E65 << 32)
_unused_seeds = itertools.count(_SEEDS.start)


def as_key(key: Any) -> Tensor:
    """The key for an integer seed, or a copy of a `2x2xi32` array."""
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        if not 0 <= key < 2**64:
            raise Error(f"a seed must be in [0, 2^64), got {key}")
        words = np.array([key, 0], "<u8").view("<i4").reshape(KEY_SHAPE)
    else:
        words = np.array(key.numpy(force=True) if isinstance(key, Tensor) else key)
    if words.shape != KEY_SHAPE or words.dtype != np.int32:
        raise Error(
            f"a key is an integer seed or a 2x2 array of int32, got {words.dtype}{list(words.shape)}"
        )
    return torch.from_numpy(words)


def _reseed() -> int:
    seed = next(_unused_seeds)
    torch.default_generator.manual_seed(seed)
    return seed


def _current_seed() -> int:
    if torch.initial_seed() not in _SEEDS:
        raise unsupported(
            f"the model seeds PyTorch's generator before it draws at {current_line()}, "
            "but every draw must come from the key"
        )
    return torch.initial_seed()


class Draws:
    """The draws of one run of a model. `key` is the key that the next draw takes."""

    def __init__(self, key: Tensor, algorithm: str) -> None:
        self.algorithm = algorithm
        self._latest = key
        self._keys: dict[int, Tensor] = {}

    @property
    def key(self) -> Tensor:
        return self._keys.get(torch.initial_seed(), self._latest)

    @key.setter
    def key(self, key: Tensor) -> None:
        self._keys[_reseed()] = self._latest = key


_draws: ContextVar[Draws | None] = ContextVar("draws", default=None)


def current_draws() -> Draws | None:
    return _draws.get()


@contextlib.contextmanager
def drawing(draws: Draws | None) -> Iterator[None]:
    """Within this, `draw` takes its keys from `draws`. With None it leaves them to `thread_key`."""
    with torch.random.fork_rng(devices=[]):
        token = _draws.set(draws)
        _reseed()
        if draws:
            draws.key = draws.key
        try:
            yield
        finally:
            if draws:
                # The model may have rewound the generator since its last draw.
                draws.key = draws.key
            _draws.reset(token)


def draw(
    op: str,
    operands: Sequence[Tensor],
    results: Sequence[Result],
    attributes: Mapping[str, Any],
    sized: Sequence[str] = (),
) -> list[Tensor]:
    """Applies a rule that takes a key. The arguments are those of `apply`, without the key."""
    before, draws = _current_seed(), _draws.get()
    if draws is None:
        return apply(op, operands, results, attributes, sized, (before, _reseed()))
    *values, draws.key = apply(
        op,
        [*operands, draws.key],
        [*results, (KEY_SHAPE, KEY_DTYPE)],
        {**attributes, "algorithm": draws.algorithm},
        sized,
    )
    return values


def thread_key(graph: fx.Graph, key: fx.Node, algorithm: str) -> None:
    """Passes `key` through the DRAW nodes of a graph, which makes each a pure function."""
    keys: dict[int, fx.Node] = {}
    for node in graph.find_nodes(op="call_function", target=DRAW):
        text, operands, sizes = node.args
        call = Call.parse(text)
        assert call.states, "a DRAW has the generator's states"
        before, after = call.states
        keyed = replace(
            call,
            attributes=call.attributes | {"algorithm": algorithm},
            results=[*call.results, (len(KEY_SHAPE), "int32")],
            states=None,
        )
        with key.meta["val"].fake_mode:
            value = torch.empty_like(key.meta["val"])
        arguments = str(keyed), [*operands, keys.setdefault(before, key)], [*sizes, *KEY_SHAPE]
        with graph.inserting_before(node):
            applied = graph.call_function(APPLY, arguments)
            key = keys[after] = graph.call_function(operator.getitem, (applied, len(call.results)))
        applied.meta = node.meta | {"val": [*node.meta["val"], value]}
        # The backward pass keeps this key. Otherwise a checkpointed draw would repeat all before it.
        key.meta = node.meta | {"val": value, "recompute": CheckpointPolicy.MUST_SAVE}
        key.meta.pop("tensor_meta", None)
        node.replace_all_uses_with(applied)
        graph.erase_node(node)
