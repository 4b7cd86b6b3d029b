"""Trains a small GPT-2 on the text of Python's own help, byte by byte, three times: eagerly, through
`torch.compile`, and as an exported step.

    pip install './plugin/python[torch]' transformers
    python examples/gpt2.py [--steps 200]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GPT2Config, GPT2LMHeadModel

import randhlo.torch

BATCH, LENGTH = 8, 128
TEXT = torch.tensor(list("\n".join(topics.values()).encode()))

# Gives the loss of a batch, and leaves the gradients in the model.
Step = Callable[[Tensor], Tensor]


def eager(model: Any) -> Step:
    def step(tokens: Tensor) -> Tensor:
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        return torch.as_tensor(loss)

    return step


def compiled(model: nn.Module) -> Step:
    return eager(torch.compile(model, backend="randhlo"))


def exported(model: nn.Module) -> Step:
    example = torch.zeros(BATCH, LENGTH, dtype=torch.int64)
    module = randhlo.torch.export(
        model, (example,), loss=lambda outputs: outputs.loss, kwargs={"labels": example}
    )
    key: Tensor | int = 42

    def step(tokens: Tensor) -> Tensor:
        nonlocal key
        # This runs `module.text` on XLA. Its state shares its memory with the model, which the
        # optimizer updates.
        loss, *gradients, key = module(tokens, labels=tokens, key=key)
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter.grad = gradient
        return loss

    return step


def train(route: Callable[[nn.Module], Step], steps: int) -> None:
    torch.manual_seed(0)
    sizes: dict[str, Any] = {"n_layer": 2, "n_head": 4, "n_embd": 128, "n_positions": LENGTH}
    config = GPT2Config(**sizes, vocab_size=256, bos_token_id=0, eos_token_id=0, use_cache=False)
    model = GPT2LMHeadModel(config).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
    batches = torch.randint(len(TEXT) - LENGTH, (steps, BATCH, 1)) + torch.arange(LENGTH)

    step, losses, seconds = route(model), [], []
    for places in batches:
        start = time.perf_counter()
        optimizer.zero_grad()
        losses.append(step(TEXT[places]).item())
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    last, milliseconds = statistics.mean(losses[-10:]), statistics.median(seconds) * 1e3
    print(
        f"{route.__name__:<9} loss {losses[0]:.2f} -> {last:.2f}   {milliseconds:.1f} ms per step"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Trains a small GPT-2 in three ways.")
    parser.add_argument("--steps", type=int, default=200)
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")
    for route in (eager, compiled, exported):
        train(route, steps)
