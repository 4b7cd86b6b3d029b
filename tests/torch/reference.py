"""Runs a module on XLA, and eager PyTorch under the masks that a key stands for."""

import functools
import random

import pytest
import torch

import randhlo
from randhlo._bridge.xla import refined
from randhlo.torch._xla import Executable

KEY = torch.tensor([[42, 0], [0, 0]], dtype=torch.int32)


@functools.lru_cache(maxsize=256)
def on_xla(text):
    return Executable(text)


def type_of(tensor):
    name = str(tensor.dtype).removeprefix("torch.")
    element = "i1" if name == "bool" else name.replace("float", "f").replace("int", "i")
    return "x".join([*map(str, tensor.shape), element])


def call(text, *tensors):
    return on_xla(refined(text, [it.shape for it in tensors]))(tensors)


def run(exported, *inputs, key=KEY):
    return exported(*inputs, key=key)


def seeded(cases, count):
    """The cases as parameters, of which the default run takes `count`."""
    chosen = random.Random(0).sample(range(len(cases)), count)
    return [
        pytest.param(it, marks=() if place in chosen else pytest.mark.exhaustive)
        for place, it in enumerate(cases)
    ]


def rule(op, *operands, **attributes):
    return on_xla(randhlo.lower(op, *map(type_of, operands), **attributes))(operands)


def next_key():
    """The key that the next call of a compiled graph will take."""
    with torch.random.fork_rng():
        return torch.randint(-(2**31), 2**31, (2, 2), dtype=torch.int32)


class SameMasks(torch.utils._python_dispatch.TorchDispatchMode):
    """Every dropout of eager PyTorch on the CPU fills its noise by `bernoulli_`."""

    def __init__(self, key, **attributes):
        super().__init__()
        self.key, self.attributes, self.masks = key, attributes, []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is not torch.ops.aten.bernoulli_.float:
            return op(*args, **(kwargs or {}))
        noise, kept = (*args, 0.5)[:2]
        attributes = {"drop_prob": 1 - kept, "mask": "bool", **self.attributes}
        _, mask, self.key = rule("Dropout", torch.ones(noise.shape), self.key, **attributes)
        self.masks.append(mask)
        return noise.copy_(mask)


def step(model, inputs, loss):
    """The loss, the gradients and the buffers."""
    model.zero_grad()
    value = loss(model(*inputs))
    value.backward()
    gradients = (torch.zeros_like(it) if it.grad is None else it.grad for it in model.parameters())
    return [value.detach(), *gradients, *model.buffers()]


def assert_close(found, expected, tolerance=1e-5):
    torch.testing.assert_close(
        list(found), list(expected), rtol=10 * tolerance, atol=tolerance / 10
    )
