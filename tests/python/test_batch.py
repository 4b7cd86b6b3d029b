"""`batch_dims` gives what a loop over the batch gives, and `vmap` is built on it."""

import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from backends import assert_same_bits, for_xla, on_xla
from numpy.testing import assert_allclose
from tiers import every

import randhlo
import randhlo.jax as rj
from randhlo.check import answers

BY_OP = {op["name"]: [] for op in randhlo.signatures()}
for known in answers.cases():
    BY_OP.setdefault(known.op, []).append(known)
CASES = [
    case
    for op, cases in BY_OP.items()
    for case in random.Random(op).sample(cases, 1 + len(cases) // 4)
]


def varied(x, batch, rng):
    """Each element of the batch has `x`'s values in another order."""
    elements = [rng.permutation(x.ravel()) for _ in np.ndindex(*batch)]
    return np.array(elements, x.dtype).reshape(*batch, *x.shape)


@pytest.mark.parametrize("case", every(2, CASES), ids=lambda case: case.text[:60])
def test_a_batch_equals_a_loop(case):
    seeded = random.Random(case.text)
    batch = seeded.choice([(3,), (4,), (2, 3), (1, 2)])
    target = seeded.choice(["xla-cpu", "xla-cpu", "xla-gpu", "portable"])
    if case.has_64_bit_types:
        target = "xla-cpu"
    rng = np.random.default_rng(seeded.getrandbits(32))
    inputs = [varied(x, batch, rng) for x in case.inputs]
    single = randhlo.lower(case.op, *case.inputs, target=target, **case.attrs)
    whole = randhlo.lower(case.op, *inputs, target=target, batch_dims=len(batch), **case.attrs)
    assert whole.count("stablehlo.while") <= single.count("stablehlo.while")

    one, results = for_xla(single), on_xla(whole, inputs)
    for index in np.ndindex(*batch):
        assert_same_bits([x[index] for x in results], one([x[index] for x in inputs]))


@pytest.mark.parametrize(
    "axes",
    [axes for axes in itertools.product([0, None], [1, None], [0, None]) if axes != (None,) * 3],
    ids=str,
)
def test_vmap_and_its_gradient_with_any_operands_mapped(axes):
    def loss(key, mean, std):
        return (rj.normal(key, (2, 4), mean=mean, std=std) ** 2).sum()

    step = jax.jit(jax.value_and_grad(loss, (1, 2)))
    batches = (
        jax.random.split(jax.random.key(3), 3),
        jnp.arange(12.0).reshape(3, 4),
        jnp.arange(1.0, 4),
    )
    pairs = list(zip(batches, axes, strict=True))
    mapped = jax.vmap(step, axes)(
        *(x[0] if axis is None else x.T if axis else x for x, axis in pairs)
    )
    for i in range(3):
        one = step(*(x[0 if axis is None else i] for x, axis in pairs))
        for ours, theirs in zip(jax.tree.leaves(mapped), jax.tree.leaves(one), strict=True):
            assert_allclose(ours[i], theirs, rtol=1e-5)


def test_the_gradient_of_nested_vmaps_has_no_loop():
    keys, x = jax.random.split(jax.random.key(0), (2, 3)), jnp.ones((2, 3, 5))
    mapped = jax.vmap(jax.vmap(lambda key, x: rj.dropout(key, x, 0.5)))
    gradient = jax.jit(jax.grad(lambda x: mapped(keys, x).sum()))
    assert "stablehlo.while" not in gradient.lower(x).as_text()
    loop = [[rj.dropout(key, x[0, 0], 0.5) for key in row] for row in keys]
    assert_same_bits([gradient(x)], [np.array(loop)])
