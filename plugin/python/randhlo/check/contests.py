"""The programs that the check times: ours, and peers that write the same outputs."""

import functools
import importlib
import importlib.util
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, random

import randhlo.jax as rj
from randhlo.check.transformer import Transformer, jax_dropout, no_dropout

RATE = 0.1
Program = Callable[..., Any]


@dataclass(frozen=True)
class Moments:
    """The mean and the variance that each element of a draw should have."""

    mean: float
    variance: float


@dataclass(frozen=True)
class Contest:
    name: str
    arguments: tuple[Any, ...]
    # This takes `arguments`, and an optional `target`.
    ours: Program
    # These are JAX functions of `arguments`, by the name of their column.
    peers: dict[str, Program]
    # This takes no arguments. It is None where PyTorch is missing, or has no equal program.
    pytorch: Program | None = None
    # This is JAX's approximate method, where it has one.
    approximate: Program | None = None
    # These describe the first output, if that is a plain draw.
    moments: Moments | None = None
    # A sampler that rejects candidates may give a few other elements on another device.
    rejects: bool = False
    # Matrix products round differently on each device, so a model needs a looser tolerance.
    tolerance: float = 1e-4


def contests(is_small: bool) -> Iterator[Contest]:
    # A GPU needs more work than a CPU to hide the cost of a launch.
    rows = 16 if is_small else 4096 if jax.default_backend() == "cpu" else 65536
    shape = rows, 1024
    in_pytorch = _pytorch_programs(shape)
    yield from _dropouts(shape, in_pytorch)
    yield from _samplers(shape, in_pytorch)
    small = Transformer(layers=1, batch=2, tokens=16)
    yield _training_step(small if is_small else Transformer(batch=rows // 512))


def _dropouts(shape: tuple[int, int], in_pytorch: dict[str, Program]) -> Iterator[Contest]:
    arguments = random.key(0), jnp.ones(shape, jnp.float32)
    variants: list[dict[str, Any]] = [
        {"mask": "bool"},
        {"mask": "none"},
        {"mask": "packed", "random_bits": 16},
        {"mask": "bool", "algorithm": "philox"},
        {"mask": "bool", "algorithm": "mix32"},
        {"mask": "none", "algorithm": "mix32"},
    ]
    for attrs in variants:
        settings = " ".join(f"{attribute}={value}" for attribute, value in attrs.items())
        yield Contest(
            f"dropout f32[{shape[0]},{shape[1]}] {settings}",
            arguments,
            functools.partial(_our_dropout, **attrs),
            {"JAX": functools.partial(_stock_dropout, mask=attrs["mask"]), "floor": _scaled},
            # PyTorch's kernel always writes a byte of mask for each element.
            in_pytorch.get("dropout") if attrs["mask"] == "bool" else None,
            moments=Moments(1, RATE / (1 - RATE)),
        )


def _our_dropout(key: Array, x: Array, **attrs: Any) -> tuple[Array, ...]:
    """Returns y, and the mask if there is one."""
    return tuple(rj.call("Dropout", x, key, drop_prob=RATE, **attrs)[:-1])


def _stock_dropout(key: Array, x: Array, mask: str) -> tuple[Array, ...]:
    keep = random.bernoulli(key, 1 - RATE, x.shape)
    y = jnp.where(keep, x / (1 - RATE), 0)
    if mask == "none":
        return (y,)
    # For this shape, Dropout packs its mask along the first axis too.
    return y, jnp.packbits(keep, 0, bitorder="little") if mask == "packed" else keep


def _scaled(key: Array, x: Array) -> Array:
    return x * (1 / (1 - RATE))


def _samplers(shape: tuple[int, int], in_pytorch: dict[str, Program]) -> Iterator[Contest]:
    # Each has the same name and arguments in randhlo.jax as in jax.random.
    samplers: list[tuple[str, dict[str, Any], Moments]] = [
        ("uniform", {}, Moments(1 / 2, 1 / 12)),
        ("normal", {}, Moments(0, 1)),
        ("randint", {"minval": 0, "maxval": 1000}, Moments(999 / 2, (1000**2 - 1) / 12)),
        ("gamma", {"a": 2.5}, Moments(2.5, 2.5)),
        ("poisson", {"lam": 30.0}, Moments(30, 30)),
    ]
    for name, parameters, moments in samplers:
        ours, stock = (
            functools.partial(getattr(library, name), shape=shape, **parameters)
            for library in (rj, random)
        )
        has_methods = "method" in inspect.signature(stock).parameters
        for attrs in {}, {"algorithm": "mix32", "method": "direct"}:
            yield Contest(
                f"{name} [{shape[0]},{shape[1]}]{' mix32, direct' * bool(attrs)}",
                (random.key(0),),
                functools.partial(ours, **attrs),
                {"JAX": stock},
                in_pytorch.get(name),
                functools.partial(stock, method="approximate") if has_methods else None,
                moments,
                rejects=name in ("gamma", "poisson"),
            )


def _training_step(model: Transformer) -> Contest:
    def ours(*arguments: Any, **attrs: Any) -> Any:
        return model.step(functools.partial(rj.dropout, **attrs))(*arguments)

    peers: dict[str, Program] = {"JAX": model.step(jax_dropout), "floor": model.step(no_dropout)}
    return Contest("transformer step", model.arguments(), ours, peers, tolerance=1e-2)


def pytorch_device() -> Any:
    """PyTorch's module for the device that JAX uses, such as `torch.cuda`, or None without one."""
    name = {"cpu": "cpu", "gpu": "cuda"}.get(jax.default_backend())
    if not (name and importlib.util.find_spec("torch")):
        return None
    device = getattr(importlib.import_module("torch"), name)
    return device if device.is_available() else None


def _pytorch_programs(shape: tuple[int, int]) -> dict[str, Program]:
    if not (device := pytorch_device()):
        return {}
    torch: Any = importlib.import_module("torch")
    name = device.__name__.removeprefix("torch.")
    x, alpha, lam = (torch.full(shape, value, device=name) for value in (1.0, 2.5, 30.0))
    return {
        "dropout": lambda: torch.native_dropout(x, RATE, True),
        "uniform": lambda: torch.rand_like(x),
        "normal": lambda: torch.randn_like(x),
        "randint": lambda: torch.randint_like(x, 1000, dtype=torch.int32),
        "gamma": lambda: torch._standard_gamma(alpha),
        "poisson": lambda: torch.poisson(lam),
    }
