"""Serves distilgpt2 from a paged cache. Requests join and leave, each with its own seed and settings.

pip install ./plugin/python huggingface_hub safetensors tokenizers
python examples/serve.py
"""

import collections
import functools
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax import Array
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import randhlo.jax as rj

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS, HEAD_SIZE, END_OF_TEXT = 6, 12, 64, 50256
# The requests that decode together, and the tokens of a prompt that are read at once.
SLOTS, CHUNK = 4, 16
PAGES, PAGE_SIZE, MOST_PAGES_EACH = 24, 16, 8


@dataclass(frozen=True)
class Request:
    prompt: str
    seed: int = 0
    new_tokens: int = 24
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


@dataclass
class Sequence:
    request: Request
    tokens: list[int]
    # It ends at this many tokens.
    limit: int
    pages: list[int] = field(default_factory=list)
    # How many of its tokens are in the cache.
    cached: int = 0


@functools.partial(jax.jit, donate_argnames="caches")
def step(weights: dict[str, Array], caches: Any, batch: dict[str, Array], settings: Any) -> Any:
    """Caches each row's `count` new tokens, which end at its `length`, and draws the next one."""

    def linear(x: Array, name: str) -> Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x: Array, name: str) -> Array:
        standard = jax.nn.standardize(x, variance=x.var(-1, keepdims=True))
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    tokens, count, pages = batch["tokens"], batch["count"], (batch["length"], batch["table"])
    positions = (batch["length"] - count)[:, None] + jnp.arange(tokens.shape[1])
    is_seen = jnp.arange(MOST_PAGES_EACH * PAGE_SIZE) <= positions[:, None, :, None]
    x, written = weights["wte.weight"][tokens] + weights["wpe.weight"][positions], []
    for layer, cache in enumerate(caches):
        qkv = linear(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        q, k, v = qkv.reshape(*tokens.shape, 3, HEADS, HEAD_SIZE).transpose(2, 0, 3, 1, 4)
        *cache, _ = rj.call("PagedCacheWrite", k, v, *cache, *pages, count=count)
        written.append(cache)
        k, v = (rj.call("PagedCacheRead", it, *pages) for it in cache)
        mixed = jax.nn.softmax(q @ k.mT / HEAD_SIZE**0.5, where=is_seen) @ v
        x += linear(mixed.swapaxes(1, 2).reshape(x.shape), f"h.{layer}.attn.c_proj")
        hidden = linear(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
        x += linear(jax.nn.gelu(hidden), f"h.{layer}.mlp.c_proj")
    logits = norm(x[jnp.arange(len(x)), count - 1], "ln_f") @ weights["wte.weight"].T
    # A token's key follows from its request's seed and its position, so no other request affects it.
    keys = jax.vmap(jax.random.fold_in)(jax.vmap(jax.random.key)(batch["seed"]), batch["length"])
    return rj.categorical(keys, logits, **settings), written


class Server:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
        self.weights = {it.removeprefix("transformer."): jnp.asarray(stored[it]) for it in stored}
        shape = PAGES, HEADS, PAGE_SIZE, HEAD_SIZE
        self.caches = [[jnp.zeros(shape), jnp.zeros(shape)] for _ in range(LAYERS)]

    def serve(self, requests: Iterable[Request]) -> Iterator[tuple[Request, list[int]]]:
        """Yields each request with its new tokens, as it finishes."""
        waiting, free_pages = collections.deque(map(self.sequence, requests)), list(range(PAGES))
        running: list[Sequence] = []
        while waiting or running:
            needed = math.ceil(waiting[0].limit / PAGE_SIZE) if waiting else math.inf
            if len(running) < SLOTS and needed <= len(free_pages):
                running.append(new := waiting.popleft())
                new.pages = [free_pages.pop() for _ in range(int(needed))]
                while not self.advance([new], rows=1, width=CHUNK):
                    pass
            else:
                self.advance(running, rows=SLOTS, width=1)
            for done in [
                it for it in running if len(it.tokens) == it.limit or it.tokens[-1] == END_OF_TEXT
            ]:
                running = [it for it in running if it is not done]
                free_pages += done.pages
                yield done.request, done.tokens[done.limit - done.request.new_tokens :]

    def sequence(self, request: Request) -> Sequence:
        tokens = self.tokenizer.encode(request.prompt).ids or [END_OF_TEXT]
        limit, most = len(tokens) + request.new_tokens, MOST_PAGES_EACH * PAGE_SIZE
        if not len(tokens) < limit <= most:
            raise ValueError(f"{request} must ask for a token, and have at most {most} in all")
        return Sequence(request, tokens, limit)

    def advance(self, sequences: list[Sequence], rows: int, width: int) -> bool:
        """Reads up to `width` more tokens of each. Once all are read, it adds one and returns True."""
        batch = {name: np.zeros(rows, np.int32) for name in ("count", "length", "seed")}
        batch["tokens"] = np.zeros((rows, width), np.int32)
        batch["table"] = np.full((rows, MOST_PAGES_EACH), -1, np.int32)
        # An empty slot is greedy, which costs the least.
        settings = {name: np.zeros(rows, np.float32) for name in ("temperature", "top_p", "min_p")}
        settings["top_k"] = np.zeros(rows, np.int32)
        for row, it in enumerate(sequences):
            chunk = it.tokens[it.cached : it.cached + width]
            it.cached += len(chunk)
            batch["tokens"][row, : len(chunk)], batch["table"][row, : len(it.pages)] = (
                chunk,
                it.pages,
            )
            batch["count"][row], batch["length"][row], batch["seed"][row] = (
                len(chunk),
                it.cached,
                it.request.seed,
            )
            for name, values in settings.items():
                values[row] = getattr(it.request, name)
        drawn, self.caches = step(self.weights, self.caches, batch, settings)
        if any(it.cached < len(it.tokens) for it in sequences):
            return False
        for it, token in zip(sequences, drawn.tolist(), strict=False):
            if token < 0:
                raise ValueError(f"{it.request} has an invalid setting")
            it.tokens.append(token)
        return True


REQUESTS = [
    Request("The best way to learn a language is", temperature=0),
    Request("Once upon a time", seed=1, new_tokens=40, top_p=0.9),
    Request("Once upon a time", seed=2, new_tokens=12, top_p=0.9),
    Request("A compiler is a program that", seed=3, temperature=0.7, top_k=40),
    Request(
        "The weather had been bad for a week, and nobody in the village had seen the ferry, so",
        seed=4,
        min_p=0.05,
    ),
    Request("My favourite food is", seed=5, new_tokens=32, temperature=1.2, top_k=200, top_p=0.8),
]

if __name__ == "__main__":
    server = Server()
    # The first request compiles both shapes of the step.
    list(server.serve([Request("Hello", new_tokens=2)]))
    start, total = time.perf_counter(), 0
    for request, tokens in server.serve(REQUESTS):
        total += len(tokens)
        print(f"{request.prompt} | {server.tokenizer.decode(tokens)!r}")
    print(f"{total} tokens, {total / (time.perf_counter() - start):.0f} tokens per second")
