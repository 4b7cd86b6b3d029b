"""The target `portable` on IREE's CPU backend, with one thread, beside the modules of stock JAX."""

from collections.abc import Callable, Iterator
from typing import Any

import iree.compiler
import iree.runtime
import jax
import jax.numpy as jnp
import numpy as np
from harness import Table, ms, race, times
from jax import Array, random

import randhlo

KEY = np.array([[1, 2], [3, 4]], np.int32)
RATE = 0.1
# IREE compiles for `generic` unless it is told otherwise. The last two tensors do not stay in the cache.
SHAPES = [(256, 1024), (1000, 768), (4096, 1024), (4000, 1000)]
SETTINGS = [("generic", (1000, 768)), *(("host", shape) for shape in SHAPES)]
CIPHERS: dict[str, dict[str, Any]] = {
    "default": {},
    "`mask=none`": {"mask": "none"},
    "Philox": {"algorithm": "philox"},
}
HASHES: dict[str, dict[str, Any]] = {
    "`mix32`": {"algorithm": "mix32"},
    "`mix32`, `mask=none`": {"algorithm": "mix32", "mask": "none"},
}
SIZE = 500_000
LOGITS = np.sin(np.arange(32 * 32000, dtype=np.float32)).reshape(32, 32000)
# Each row has our op, its operands and its attributes, and JAX's function of a key and the operands.
SAMPLERS: list[tuple[str, list[Any], dict[str, Any], Callable[..., Array]]] = [
    ("Uniform", [], {}, lambda key: random.uniform(key, (SIZE,))),
    ("Normal", [], {}, lambda key: random.normal(key, (SIZE,))),
    ("Exponential", [], {}, lambda key: random.exponential(key, (SIZE,))),
    ("Gumbel", [], {}, lambda key: random.gumbel(key, (SIZE,))),
    (
        "TruncatedNormal",
        [],
        {"lower": -2, "upper": 2},
        lambda key: random.truncated_normal(key, -2, 2, (SIZE,)),
    ),
    (
        "TruncatedNormal",
        [np.full(SIZE, it, np.float32) for it in (-2, 2)],
        {},
        random.truncated_normal,
    ),
    ("Bernoulli", [], {"p": 0.3}, lambda key: random.bernoulli(key, 0.3, (SIZE,))),
    ("RandInt", [], {"low": 0, "high": 1000}, lambda key: random.randint(key, (SIZE,), 0, 1000)),
    ("Gamma", [], {"alpha": 2.5}, lambda key: random.gamma(key, 2.5, (SIZE,))),
    ("Beta", [], {"alpha": 2, "beta": 3}, lambda key: random.beta(key, 2, 3, (SIZE,))),
    ("Poisson", [], {"lam": 30}, lambda key: random.poisson(key, 30, (SIZE,))),
    ("Binomial", [], {"n": 100, "p": 0.25}, lambda key: random.binomial(key, 100, 0.25, (SIZE,))),
    ("Categorical", [LOGITS], {}, random.categorical),
    ("Permutation", [], {"n": 5000}, lambda key: random.permutation(key, 5000)),
]


def on_iree(text: str, *inputs: Any, cpu: str = "host") -> Callable[[], Any]:
    """Compiles a module under IREE's default flags, for the instructions of `cpu`."""
    binary = iree.compiler.compile_str(
        text, target_backends=["llvm-cpu"], extra_args=[f"--iree-llvmcpu-target-cpu={cpu}"]
    )
    module = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync")
    device = iree.runtime.get_device("local-sync")
    arguments = [iree.runtime.asdevicearray(device, it) for it in inputs]
    return lambda: module.main(*arguments)


def ours(op: str, *inputs: Any, cpu: str = "host", **attributes: Any) -> Callable[[], Any]:
    text = randhlo.lower(op, *inputs, target="portable", **attributes)
    return on_iree(text, *inputs, KEY, cpu=cpu)


def stock(function: Callable[..., Any], *inputs: Any, cpu: str = "host") -> Callable[[], Any]:
    """The faster of JAX's two forms of ThreeFry: a loop for a CPU, and unrolled for a TPU."""
    arguments = np.array([1, 2], np.uint32), *inputs
    traced = jax.jit(function, keep_unused=True).trace(*arguments)
    forms = {}
    for platform in "cpu", "tpu":
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        # For a CPU, some of JAX's samplers call a kernel of jaxlib's, which IREE lacks.
        if "_ffi(" not in text:
            forms[platform] = on_iree(text, *arguments, cpu=cpu)
    seconds = race(forms, rounds=3)
    return forms[min(seconds, key=seconds.__getitem__)]


def stock_dropout(key: Array, x: Array) -> tuple[Array, Array]:
    keep = random.bernoulli(key, 1 - RATE, x.shape)
    return jnp.where(keep, x / (1 - RATE), 0), keep


def dropout() -> Table:
    rows = []
    for cpu, (height, width) in SETTINGS:
        x = np.ones((height, width), np.float32)
        field = {
            "floor": stock(lambda key, x: x * 1.25, x, cpu=cpu),
            "JAX": stock(stock_dropout, x, cpu=cpu),
            **{
                name: ours("Dropout", x, cpu=cpu, drop_prob=RATE, **it)
                for name, it in (CIPHERS | HASHES).items()
            },
        }
        seconds = race(field)
        rows.append(
            [
                f"[{height},{width}] for `{cpu}`",
                ms(seconds["JAX"]),
                *(times(seconds["JAX"] / seconds[it]) for it in CIPHERS),
                ms(seconds["floor"]),
                *(times(seconds[it] / seconds["floor"]) for it in HASHES),
            ]
        )
    header = [
        "f32",
        "JAX, ms",
        *(f"{it}: speed vs JAX" for it in CIPHERS),
        "`x * c`, ms",
        *(f"{it}: time vs `x * c`" for it in HASHES),
    ]
    return Table("iree-dropout", header, rows)


def samplers() -> Table:
    rows = []
    for op, inputs, attributes, theirs in SAMPLERS:
        shape: dict[str, Any] = {} if inputs or op == "Permutation" else {"shape": SIZE}
        field = {
            "JAX": stock(theirs, *inputs),
            **{
                it: ours(op, *inputs, algorithm=it, **attributes, **shape)
                for it in ("three_fry", "mix32")
            },
        }
        if op not in ("Categorical", "Permutation"):
            direct = {"algorithm": "mix32", "method": "direct"}
            field["direct"] = ours(op, *inputs, **direct, **attributes, **shape)
        seconds = race(field, rounds=5)
        rows.append(
            [
                f"{op}, bounds per element" if len(inputs) == 2 else op,
                ms(theirs_seconds := seconds.pop("JAX")),
                *(
                    times(theirs_seconds / seconds[it]) if it in seconds else ""
                    for it in ("three_fry", "mix32", "direct")
                ),
            ]
        )
    header = ["Speed vs JAX", "JAX, ms", "default", "`mix32`", "`mix32`, `method=direct`"]
    return Table("iree-samplers", header, rows)


def tables() -> Iterator[Table]:
    yield dropout()
    yield samplers()
