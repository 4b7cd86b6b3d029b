"""A server's draw: a key and mixed settings for each row, beside a sampler that bisects and one that sorts."""

from collections.abc import Callable, Iterator
from pydoc_data.topics import topics
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import transformers
from harness import Table, compiled, ms, race, times
from jax import Array

import randhlo.jax as rj

ROWS, CLASSES = 32, 151936
SETTINGS = {
    "temperature": np.resize(np.float32([1, 0.7, 0.8, 1, 0, 1.2, 0.6]), ROWS),
    "top_k": np.resize(np.int32([0, 50, 0, 20, 0]), ROWS),
    "top_p": np.resize(np.float32([0.9, 0.95, 1, 0.8]), ROWS),
    "min_p": np.resize(np.float32([0, 0, 0, 0, 0, 0.05]), ROWS),
}
Settings = dict[str, Array]


def real_logits() -> Any:
    """distilgpt2's, on Python's help. It has 50,257 classes, so the others repeat them, made rare."""
    name = "distilbert/distilgpt2"
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    text = tokenizer(topics["debugger"][:1000], return_tensors="pt").input_ids[:, : 3 * ROWS]
    logits = (
        transformers.AutoModelForCausalLM.from_pretrained(name)(text)
        .logits[0, ROWS::2]
        .detach()
        .numpy()
    )
    return np.concatenate([logits, *[logits - it for it in (10, 11, 12)]], 1)[:, :CLASSES]


def zipf_logits() -> Any:
    rng = np.random.default_rng(7)
    ranked = np.tile(-1.1 * np.log(np.arange(1, CLASSES + 1)), (ROWS, 1))
    return rng.permuted(ranked, axis=1) + 0.3 * rng.standard_normal(ranked.shape)


def peer(cut: Callable[[Array, Array, Array], Array]) -> Callable[..., Array]:
    """A sampler from a function that gives the least score which `top_k` and `top_p` keep."""

    def draw(keys: Array, logits: Array, settings: Settings) -> Array:
        temperature, top_k, top_p, min_p = (settings[name][:, None] for name in SETTINGS)
        scores = logits.astype(np.float32) / jnp.where(temperature > 0, temperature, 1)
        scores -= scores.max(1, keepdims=True)
        top_k = jnp.where(temperature > 0, jnp.where(top_k > 0, top_k, CLASSES), 1)
        least = jnp.maximum(cut(scores, top_k, top_p), jnp.log(min_p))
        sums = jnp.where(scores >= least, jnp.exp(scores), 0).cumsum(1)
        # One uniform variate for each row is faster than `jax.random.categorical`'s noise for each class.
        level = jax.vmap(jax.random.uniform)(keys)[:, None] * sums[:, -1:]
        return (sums <= level).sum(1)

    return draw


def by_sorting(scores: Array, top_k: Array, top_p: Array) -> Array:
    descending = -jnp.sort(-scores, 1, stable=False)
    sums = jnp.where(jnp.arange(CLASSES) < top_k, jnp.exp(descending), 0).cumsum(1)
    return jnp.take_along_axis(descending, (sums < top_p * sums[:, -1:]).sum(1, keepdims=True), 1)


def by_bisecting(scores: Array, top_k: Array, top_p: Array) -> Array:
    def greatest_reaching(weights: Array | float, quota: Array) -> Array:
        """Finds the bits of the threshold's magnitude, from the highest down."""

        def step(bit: Array, bits: Array) -> Array:
            trial = bits | (1 << (30 - bit))
            ahead = jnp.where(scores > -trial.view(np.float32), weights, 0).sum(1, keepdims=True)
            return jnp.where(ahead < quota, trial, bits)

        bits: Array = jax.lax.fori_loop(0, 31, step, jnp.zeros((ROWS, 1), np.int32))
        return -bits.view(np.float32)

    weights = jnp.where(scores >= greatest_reaching(1.0, top_k), jnp.exp(scores), 0)
    return greatest_reaching(weights, top_p * weights.sum(1, keepdims=True))


def tables() -> Iterator[Table]:
    keys, settings, rows = jax.random.split(jax.random.key(7), ROWS), jax.device_put(SETTINGS), []
    functions: dict[str, Callable[..., Any]] = {
        "argmax": lambda keys, logits, settings: logits.argmax(1),
        "ours": lambda keys, logits, settings: rj.categorical(keys, logits, **settings),
        "log_prob": lambda keys, logits, settings: rj.categorical(
            keys, logits, return_log_prob=True, **settings
        ),
        "bisects": peer(by_bisecting),
        "sorts": peer(by_sorting),
    }
    sources = {"real": real_logits(), "Zipf": zipf_logits()}
    for dtype in "float32", "bfloat16":
        example = jnp.zeros((ROWS, CLASSES), dtype)
        programs = {name: compiled(it, keys, example, settings) for name, it in functions.items()}
        for source, values in sources.items():
            arguments = keys, jnp.asarray(values, dtype), settings
            time = race({name: it.on(*arguments) for name, it in programs.items()}, rounds=5)
            rows.append(
                [
                    f"{source}, {dtype}",
                    ms(time["ours"]),
                    times(time["ours"] / time["argmax"]),
                    *(times(time[it] / time["ours"]) for it in ("bisects", "sorts", "log_prob")),
                    times(programs["ours"].scratch_bytes / example.nbytes),
                    f"{programs['ours'].compile_seconds:.1f}",
                ]
            )
    header = [
        "Logits [32,151936]",
        "ms",
        "Time vs `argmax`",
        "Speed vs bisecting",
        "Speed vs sorting",
    ]
    yield Table(
        "tokens", [*header, "Time with `log_prob`", "Scratch vs logits", "Compile, s"], rows
    )
