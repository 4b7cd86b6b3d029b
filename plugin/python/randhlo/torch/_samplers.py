"""ATen's samplers, as decompositions into our rules. The registry's aliases give the rule and the
arguments; this file holds what their notes say. ATen's own formulas give the gradients."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from randhlo import Error
from randhlo._aliases import Alias, aliases
from randhlo._bridge.errors import unsupported
from randhlo._bridge.fx.calls import apply, dtype_name, named_arguments
from randhlo._bridge.fx.layouts import laid_out_like
from randhlo._bridge.fx.lines import current_line
from randhlo._registry import signature
from randhlo.torch._checks import require
from randhlo.torch._keys import KEY_DTYPE, KEY_SHAPE, draw

aten = torch.ops.aten


@dataclass(frozen=True)
class _Sampler:
    """One call of an ATen sampler."""

    alias: Alias
    theirs: dict[str, Any]
    # What ATen would give.
    like: Tensor

    @property
    def real(self) -> torch.dtype:
        """The float type to compute in."""
        return torch.float64 if self.like.dtype == torch.float64 else torch.float32

    def __getitem__(self, name: str) -> Any:
        return self.theirs[name]

    def require(self, holds: bool, expectation: str) -> None:
        if not holds:
            raise Error(f"{self.alias.op} at {current_line()}: {expectation}")

    def draw(self, dtype: torch.dtype | None = None, shape: Any = None, **ours: Any) -> Tensor:
        dtype, shape = dtype or self.like.dtype, self.like.shape if shape is None else shape
        if self.alias.takes("dtype"):
            ours["dtype"] = dtype_name(dtype)
        operands, attributes = self.alias.translate(self.theirs, _is_known_late, **ours)
        parameters = {
            it["name"] for it in signature(self.alias.op)["attributes"] if it["parameter"]
        }
        sized: list[str] = [
            name for name in ("n", "num_samples") if name in attributes.keys() - parameters
        ]
        attributes = {name: value for name, value in attributes.items() if name not in sized}
        sized += ["shape"] * self.alias.takes("shape")
        tensors = [_as_tensor(operand) for operand in operands]
        return draw(self.alias.op, tensors, [(shape, dtype)], attributes, sized)[0]


def _is_known_late(value: Any) -> bool:
    return isinstance(value, Tensor | torch.SymInt)


def _as_tensor(value: Tensor | torch.SymInt) -> Tensor:
    return value if isinstance(value, Tensor) else torch.scalar_tensor(value, dtype=torch.int64)


def _bernoulli(call: _Sampler) -> Tensor:
    p = call.theirs.get("p", call["self"])
    if isinstance(p, Tensor):
        require((p >= 0) & (p <= 1), "bernoulli: a probability lies outside [0, 1]")
    return call.draw(torch.bool, p=p)


def _binomial(call: _Sampler) -> Tensor:
    """ATen takes a parameter past its range for the end of that range. Above a p of 1/2 it counts
    the failures, so a fraction of `count` stays in the result."""
    count, p = call["count"].clamp_min(0), call["prob"].clamp(0, 1)
    return call.draw(n=count.floor(), p=p) + count.frac().where(p > 0.5, 0)


def _poisson(call: _Sampler) -> Tensor:
    require(call["self"] >= 0, "poisson: a rate is negative or NaN")
    return call.draw()


def _uniform(call: _Sampler) -> Tensor:
    return _complex(_parts(call)) if call.like.is_complex() else call.draw()


def _normal(call: _Sampler) -> Tensor:
    mean, std = call.theirs.get("mean", 0.0), call.theirs.get("std", 1.0)
    if isinstance(std, Tensor):
        require(std >= 0, "normal: a standard deviation is negative or NaN")
    if call.like.is_complex():
        # Each of the two parts has half of the variance. ATen adds a plain number to both.
        scale = std[..., None] if isinstance(std, Tensor) else std
        shift = torch.view_as_real(mean) if isinstance(mean, Tensor) else mean
        return _complex(_parts(call, mean=0.0, std=math.sqrt(0.5)) * scale + shift)
    tensors: dict[str, Any] = {
        name: it for name, it in (("mean", mean), ("std", std)) if isinstance(it, Tensor)
    }
    if not tensors:
        return call.draw()
    # The rule gives NaN for an infinite parameter, where ATen computes mean + std * z.
    is_finite = functools.reduce(torch.logical_and, (it.isfinite() for it in tensors.values()))
    standard = {"mean": 0.0, "std": 1.0}
    sample = call.draw(
        **{name: it.where(is_finite, standard[name]) for name, it in tensors.items()}
    )
    return sample.where(is_finite, mean + std * (sample if "mean" in tensors else sample - mean))


def _parts(call: _Sampler, **ours: Any) -> Tensor:
    """The real and the imaginary part of each sample, along a last axis."""
    real = torch.promote_types(call.like.dtype.to_real(), torch.float32)
    return call.draw(real, (*call.like.shape, 2), **ours)


def _complex(parts: Tensor) -> Tensor:
    return torch.complex(parts[..., 0], parts[..., 1])


def _cauchy(call: _Sampler) -> Tensor:
    return call["median"] + call["sigma"] * torch.tan(math.pi * (call.draw(call.real) - 0.5))


def _geometric(call: _Sampler) -> Tensor:
    p = call["p"]
    # Below this the counts outgrow the whole numbers of f32.
    real = torch.float64 if p < 1e-5 and call.like.dtype != torch.float32 else call.real
    return call.draw(real, rate=-math.log1p(-p)).ceil().clamp_min(1)


def _whole_numbers(dtype: torch.dtype) -> range:
    """Those that the type holds with no gap."""
    if dtype == torch.bool:
        return range(2)
    if dtype.is_floating_point:
        top = round(2 / torch.finfo(dtype).eps)
        return range(-top, top + 1)
    return range(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)


def _integer_type(dtype: torch.dtype) -> torch.dtype:
    if dtype == torch.float64:
        return torch.int64
    return torch.int32 if dtype.is_floating_point or dtype == torch.bool else dtype


def _integers(call: _Sampler) -> Tensor:
    dtype, whole = call.like.dtype, _whole_numbers(call.like.dtype)
    bounds = {name: call.theirs.get(name) for name in ("low", "from", "high", "to")}
    for name, bound in bounds.items():
        fits = not isinstance(bound, int) or whole.start <= bound <= whole.stop
        call.require(fits, f"`{name}` is {bound}, past the whole numbers of {dtype}")
    high: Any = next((bounds[it] for it in ("high", "to") if bounds[it] is not None), whole.stop)
    low = call.theirs.get("low", 0)
    if _is_known_late(low) or _is_known_late(high):
        high = _as_tensor(high).long()
        require(high > low, "randint: `high` must be greater than `low`")
    return call.draw(_integer_type(dtype), high=high)


def _multinomial(call: _Sampler) -> Tensor:
    weights, count = torch.atleast_2d(call["self"]), call["num_samples"]
    classes = call.draw(shape=(weights.shape[0], count), weights=weights)
    require(
        classes[:, 0] >= 0, "multinomial: the weights must be finite, at least 0, and not all 0"
    )
    if not call["replacement"] and count > 1:
        classes = _filled_up(classes, weights.shape[1])
    return classes.reshape(call.like.shape)


def _filled_up(classes: Tensor, total: int) -> Tensor:
    """The rule gives -1 once only classes of weight 0 are left. ATen goes on with those."""
    (rows, count), is_drawn = classes.shape, classes >= 0
    was_drawn = classes.new_zeros(rows, total).scatter_add(1, classes.clamp_min(0), is_drawn.long())
    # The classes that are left take the next places in turn. All others go to a spare last place.
    places = is_drawn.sum(1, keepdim=True) + (1 - was_drawn).cumsum(1) - 1
    places = places.clamp(max=count).where(was_drawn == 0, count)
    filled = F.pad(classes, (0, 1)).scatter(1, places, torch.arange(total).expand(rows, total))
    return filled[:, :count]


def _dirichlet(call: _Sampler) -> Tensor:
    limits = torch.finfo(call.like.dtype)
    return call.draw().clamp(limits.tiny, 1 - limits.eps / 2)


_ADAPTED: dict[str, Callable[[_Sampler], Tensor]] = {
    "bernoulli": _bernoulli,
    "binomial": _binomial,
    "cauchy": _cauchy,
    "geometric": _geometric,
    "log_normal": lambda call: call.draw(call.real).exp(),
    "multinomial": _multinomial,
    **dict.fromkeys(("normal", "randn", "randn_like"), _normal),
    "poisson": _poisson,
    **dict.fromkeys(("rand", "rand_like", "uniform"), _uniform),
    "randint": _integers,
    "randint_like": _integers,
    "random": _integers,
    "randperm": lambda call: call.draw(_integer_type(call.like.dtype)),
    "_sample_dirichlet": _dirichlet,
    "_standard_gamma": lambda call: call.draw().clamp_min(torch.finfo(call.like.dtype).tiny),
}


def _arguments(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    theirs = named_arguments(op, args, kwargs)
    if theirs.get("generator") is not None:
        raise unsupported(
            f"{op} at {current_line()} has its own torch.Generator, but every draw must come "
            "from the key; leave `generator` out"
        )
    return theirs


def _sample(name: str, alias: Alias, op: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    theirs = _arguments(op, args, kwargs)
    with disable_proxy_modes_tracing():
        like = op(*args, **kwargs)
    sample = _ADAPTED.get(name, _Sampler.draw)(_Sampler(alias, theirs, like)).to(like.dtype)
    if not op._schema.is_mutable:
        return laid_out_like(sample, like)
    written: Tensor = theirs["out" if "out" in theirs else "self"]
    return written.copy_(sample)


def _rrelu(alias: Alias, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    theirs = _arguments(op, args, kwargs)
    x, noise = theirs["self"], theirs["noise"]
    if theirs["training"]:
        signs = 1 - 2 * (x <= 0).to(x.dtype)
        operands, attributes = alias.translate(theirs, torch.is_tensor, x=signs)
        slope = draw(alias.op, operands, [(x.shape, x.dtype)] * 2, attributes)[1]
        y = x * slope
        noise = noise.copy_(slope) if op._schema.is_mutable else laid_out_like(slope, noise)
    else:
        y = aten.leaky_relu(x, (theirs["lower"] + theirs["upper"]) / 2)
    if not op._schema.is_mutable:
        return y, noise
    written = x if op is aten.rrelu_with_noise_.default else theirs.get("out")
    return y if written is None else written.copy_(y)


def _rrelu_backward(alias: Alias, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    theirs = _arguments(op, args, kwargs)
    dy = theirs["grad_output"]
    if not theirs["training"]:
        return torch.where(theirs["self"] > 0, dy, dy * ((theirs["lower"] + theirs["upper"]) / 2))
    operands, attributes = alias.translate(theirs, torch.is_tensor)
    return apply(alias.op, operands, [(dy.shape, dy.dtype)], attributes)[0]


def _slope(op: str, sample: Tensor, **parameters: Tensor) -> Tensor:
    """In `alpha`. From 32 bits on, the slope needs only the sample, and any key will do."""
    real = torch.promote_types(sample.dtype, torch.float32)
    operands = [it.to(real) for it in (sample, *parameters.values())]
    key = torch.zeros(KEY_SHAPE, dtype=KEY_DTYPE)
    attributes = dict.fromkeys(parameters, "operand") | {"of": "alpha", "dtype": dtype_name(real)}
    slope, _ = apply(
        op, [*operands, key], [(sample.shape, real), (KEY_SHAPE, KEY_DTYPE)], attributes
    )
    return slope.to(sample.dtype)


def _gamma_gradient(alpha: Tensor, sample: Tensor) -> Tensor:
    return _slope("GammaSlope", sample, alpha=alpha)


def _dirichlet_gradient(x: Tensor, alpha: Tensor, total: Tensor) -> Tensor:
    """Each share alone is a Beta, and ATen wants its slope over 1 - x."""
    return _slope("BetaSlope", x, alpha=alpha, beta=total - alpha) / (1 - x)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """One for each overload of each name, in place or not."""
    table: dict[Any, Callable[..., Any]] = {
        aten._standard_gamma_grad.default: _gamma_gradient,
        aten._dirichlet_grad.default: _dirichlet_gradient,
    }
    for listed, (alias,) in aliases("ATen").items():
        name = listed.removesuffix("_")
        if "dropout" in name or name == "rrelu":
            continue
        own = {"RRelu": _rrelu, "RReluBackward": _rrelu_backward}.get(alias.op)
        lower = own or functools.partial(_sample, name)
        for packet in (getattr(aten, name + it, None) for it in ("", "_", "_functional")):
            for overload in packet.overloads() if packet else ():
                op = getattr(packet, overload)
                table[op] = functools.partial(lower, alias, op)
    return table
