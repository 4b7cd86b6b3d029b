"""The loops of attention, over blocks of queries and then blocks of keys, as in FlashAttention.

The forward pass keeps a running softmax. The backward pass computes each block's weights again, and
each block draws its own part of the dropout mask. The last block along an axis overlaps the one before
it, so no length needs padding.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from randhlo.jax._dropout import dropout

State = TypeVar("State")


class Inputs(NamedTuple):
    # In the loops, the query is [B, K, G, T, H] for G heads in each group, and the others [B, K, S, H].
    query: Array
    key: Array
    value: Array
    scale: Array
    bias: Array | None
    mask: Array | None
    # This is None without dropout.
    rng: Array | None
    # This is None if the rate is a number.
    rate: Array | None


@dataclass(frozen=True)
class Plan:
    # The shape [B, N, T, S].
    weights: tuple[int, ...]
    is_causal: bool
    rate: float | None
    algorithm: str
    shares_mask: bool
    precision: Any

    def blocks(self, axis: int) -> tuple[int, int]:
        """The number of blocks along the axis -2 or -1 of the weights, and their size."""
        # A CPU wants blocks that stay in its cache, and an accelerator wants few steps.
        most = 512 if jax.default_backend() == "cpu" else 1024
        count = math.ceil(self.weights[axis] / most)
        return count, math.ceil(self.weights[axis] / count)

    def einsum(self, formula: str, a: Array, b: Array) -> Array:
        """A product in the type of `b`, which accumulates in f32 or wider."""
        real = jnp.promote_types(b.dtype, np.float32)
        return jnp.einsum(
            formula, a.astype(b.dtype), b, precision=self.precision, preferred_element_type=real
        )


class Span(NamedTuple):
    """The tokens of one block along an axis."""

    start: Array
    size: int
    # Whether each token is one that no earlier block has.
    is_new: Array

    @classmethod
    def of(cls, plan: Plan, axis: int, number: Array) -> "Span":
        size = plan.blocks(axis)[1]
        start = jnp.minimum(number * size, plan.weights[axis] - size)
        return cls(start, size, start + jnp.arange(size) >= number * size)

    def read(self, x: Array, axis: int = -2) -> Array:
        """An axis of size 1 serves every token."""
        return (
            x
            if x.shape[axis] == 1
            else lax.dynamic_slice_in_dim(x, self.start, self.size, axis % x.ndim)
        )

    def write(self, x: Array, block: Array, axis: int = -2) -> Array:
        return lax.dynamic_update_slice_in_dim(x, block, self.start, axis % x.ndim)

    def add(self, x: Array, block: Array) -> Array:
        """Adds to these tokens of an array that has them along its last axis."""
        return self.write(x, self.read(x, -1) + block, -1)


@dataclass(frozen=True)
class Block:
    """A block of the weights. Its arrays are [B, K, G, t, s]."""

    plan: Plan
    inputs: Inputs
    queries: Span
    keys: Span

    def logits(self) -> tuple[Array, Array]:
        """The logits, and where they are not masked."""
        query, key, _, scale, bias, mask, *_ = self.inputs
        # Scaling the queries spares a pass over the logits, but it would round a narrow type.
        before, after = (scale, 1) if query.dtype == scale.dtype else (1, scale)
        queries, keys = self.queries.read(query) * before, self.keys.read(key)
        logits = self.plan.einsum("...gth,...sh->...gts", queries, keys) * after
        if bias is not None:
            logits += self.read(bias, logits).astype(logits.dtype)
        is_open = jnp.bool_(True) if mask is None else self.read(mask, logits)
        if self.plan.is_causal:
            t, s = (lax.broadcasted_iota(np.int32, logits.shape, logits.ndim - it) for it in (2, 1))
            is_open &= self.keys.start + s <= self.queries.start + t
        logits = jnp.where(is_open, logits, _masked(logits))
        if self.plan.weights[-1] % self.keys.size:
            logits = jnp.where(
                lax.broadcast_to_rank(self.keys.is_new, logits.ndim), logits, -np.inf
            )
        return logits, is_open

    def read(self, x: Array, like: Array) -> Array:
        """This block of an array that broadcasts to the weights."""
        block = self.keys.read(self.queries.read(x), -1)
        return jnp.broadcast_to(block, self.by_head(like).shape).reshape(like.shape)

    def add(self, x: Array, block: Array) -> Array:
        """The transpose of `read`."""
        shared = tuple(axis for axis, size in enumerate(x.shape) if size == 1)
        update = self.by_head(block).sum(shared, keepdims=True)
        origin = self.origin()
        return lax.dynamic_update_slice(
            x, lax.dynamic_slice(x, origin, update.shape) + update, origin
        )

    def dropped(self, x: Array) -> Array:
        """`x`, with 0 where the weight is dropped. The caller of `attend` scales what is kept."""
        plan, rng = self.plan, self.inputs.rng
        rate = self.inputs.rate if plan.rate is None else plan.rate
        if rng is None or rate is None:
            return x
        factors = dropout(
            rng,
            jnp.ones_like(self.by_head(x)),
            rate,
            algorithm=plan.algorithm,
            mask="none",
            broadcast_dims=range(len(plan.weights) - 2) if plan.shares_mask else (),
            whole=plan.weights,
            origin=self.origin(),
        )
        return jnp.where(factors.reshape(x.shape) == 0, 0, x)

    def by_head(self, block: Array) -> Array:
        return block.reshape(*self.plan.weights[:-2], *block.shape[-2:])

    def origin(self) -> tuple[Array, ...]:
        zeros = [jnp.zeros_like(self.keys.start)] * (len(self.plan.weights) - 2)
        return (*zeros, self.queries.start, self.keys.start)


def _masked(like: Array) -> Any:
    """The logit of a masked weight, as in jax.nn. A row that is masked throughout is uniform."""
    return -0.7 * jnp.finfo(like.dtype).max


def _over_keys(
    plan: Plan,
    inputs: Inputs,
    queries: Span,
    step: Callable[[Block, State], State],
    state: State,
    peaks: Callable[[State], Array],
) -> State:
    """Runs `step` on each block of keys that has any weight for these queries."""
    count, size = plan.blocks(-1)

    def goes_on(loop: tuple[Array, State]) -> Array:
        number, state = loop
        is_needed = (number * size < queries.start + queries.size) | (not plan.is_causal)
        # A row that is masked throughout is uniform over every key, the later ones too.
        if plan.is_causal and not (inputs.mask is None and inputs.bias is None):
            is_needed |= (peaks(state) <= _masked(peaks(state))).any()
        return is_needed & (number < count)

    def advance(loop: tuple[Array, State]) -> tuple[Array, State]:
        number, state = loop
        return number + 1, step(Block(plan, inputs, queries, Span.of(plan, -1, number)), state)

    return lax.while_loop(goes_on, advance, (jnp.int32(0), state))[1]


def _over_queries(plan: Plan, step: Callable[[Span, State], State], state: State) -> State:
    def advance(state: State, number: Array) -> tuple[State, None]:
        return step(Span.of(plan, -2, number), state), None

    return lax.scan(advance, state, jnp.arange(plan.blocks(-2)[0], dtype=np.int32))[0]


class Softmax(NamedTuple):
    """For each query: the weighted sum of the values, the greatest logit, and the weights' sum."""

    mixed: Array
    peak: Array
    total: Array


def _softmax(plan: Plan, inputs: Inputs) -> Softmax:
    """The weights are relative to the peak, and so is `total`. `mixed` is normalised."""

    def over_keys(block: Block, old: Softmax) -> Softmax:
        logits, _ = block.logits()
        peak = jnp.maximum(old.peak, logits.max(-1, keepdims=True))
        weights, fading = jnp.exp(logits - peak), jnp.exp(old.peak - peak)
        values = block.keys.read(inputs.value)
        mixed = plan.einsum("...gts,...sh->...gth", block.dropped(weights), values)
        return Softmax(
            old.mixed * fading + mixed, peak, old.total * fading + weights.sum(-1, keepdims=True)
        )

    def over_queries(queries: Span, whole: Softmax) -> Softmax:
        start = _empty(inputs, queries.read(inputs.query))
        own = _over_keys(plan, inputs, queries, over_keys, start, lambda it: it.peak)
        return Softmax(*map(queries.write, whole, own._replace(mixed=own.mixed / own.total)))

    return _over_queries(plan, over_queries, _empty(inputs, inputs.query))


def _empty(inputs: Inputs, query: Array) -> Softmax:
    real = inputs.scale.dtype

    def full(value: Any, width: int) -> Array:
        return jnp.full_like(query, value, real, (*query.shape[:-1], width))

    return Softmax(full(0, inputs.value.shape[-1]), full(jnp.finfo(real).min, 1), full(0, 1))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def attend(plan: Plan, inputs: Inputs) -> Array:
    return _softmax(plan, inputs).mixed


def _forward(plan: Plan, primals: Any) -> tuple[Array, Any]:
    inputs = Inputs._make(None if it is None else it.value for it in primals)
    softmax = _softmax(plan, inputs)
    # A bias may be as large as the weights, so it gets a gradient only if one is wanted.
    learned_bias = inputs.bias if inputs.bias is not None and primals.bias.perturbed else None
    return softmax.mixed, (inputs, softmax, learned_bias)


def _backward(plan: Plan, saved: tuple[Inputs, Softmax, Any], dmixed: Array) -> tuple[Any]:
    """With P the weights and D those that dropout keeps, the logits' gradient is D dD - P Σ D dD."""
    inputs, softmax, learned_bias = saved
    query, key, value, scale, *_ = inputs
    means = (dmixed * softmax.mixed).sum(-1, keepdims=True)

    def zeros(like: Array) -> Array:
        return jnp.zeros_like(like, scale.dtype)

    # XLA would transpose a whole block for a product [S, H], so the keys' gradients are [H, S].
    def over_rows(columns: Array, block: Array) -> Array:
        return plan.einsum("...hgt,...gts->...hs", columns, block.astype(columns.dtype))

    def over_queries(queries: Span, gradients: Any) -> Any:
        peak, total = queries.read(softmax.peak), queries.read(softmax.total)
        # Dividing these two by the total spares a division of every weight.
        share = lax.broadcast_to_rank(queries.is_new[:, None], total.ndim) / total
        down, mean = (queries.read(dmixed) * share).astype(value.dtype), queries.read(means) * share
        query_columns, down_columns = (
            jnp.moveaxis(it, -1, -3) for it in (queries.read(query), down)
        )

        def over_keys(block: Block, gradients: Any) -> Any:
            (dquery, dkey, dvalue, dbias), keys = gradients, block.keys
            logits, is_open = block.logits()
            weights = jnp.exp(logits - peak)
            dropped = block.dropped(weights)
            ddropped = plan.einsum("...gth,...sh->...gts", down, keys.read(value))
            dlogits = jnp.where(is_open, dropped * ddropped - weights * mean, 0)
            return (
                dquery + plan.einsum("...gts,...sh->...gth", dlogits, keys.read(key)),
                keys.add(dkey, over_rows(query_columns, dlogits)),
                keys.add(dvalue, over_rows(down_columns, dropped)),
                None if dbias is None else block.add(dbias, dlogits),
            )

        start = queries.read(gradients[0]), *gradients[1:]
        dquery, *others = _over_keys(plan, inputs, queries, over_keys, start, lambda _: peak)
        return queries.write(gradients[0], dquery), *others

    start = jax.tree.map(zeros, (query, key.mT, value.mT, learned_bias))
    dquery, dkey, dvalue, dbias = _over_queries(plan, over_queries, start)
    gradients = dquery * scale, dkey.mT * scale, dvalue.mT, (dquery * query).sum(), dbias
    typed = (
        None if it is None else it.astype(like.dtype)
        for it, like in zip(gradients, (query, key, value, scale, learned_bias), strict=True)
    )
    return (Inputs._make([*typed, None, None, None]),)


attend.defvjp(_forward, _backward, symbolic_zeros=True)
