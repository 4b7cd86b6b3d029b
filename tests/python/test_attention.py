"""Attention in blocks, against the dense form under the same key."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType
from numpy.testing import assert_allclose
from test_sharding import COLLECTIVES

import randhlo
import randhlo.jax as rj

KEY = jax.random.key(24)
attention = functools.partial(rj.dot_product_attention, dropout_rate=0.25, dropout_rng=KEY)


def dense(
    query,
    key,
    value,
    bias=None,
    mask=True,
    *,
    scale=None,
    is_causal=False,
    dropout_rate=0.25,
    **attrs,
):
    key, value = (jnp.repeat(it, query.shape[-2] // key.shape[-2], -2) for it in (key, value))
    logits = jnp.einsum("btnh,bsnh->bnts", query, key, preferred_element_type=float)
    logits = logits * (query.shape[-1] ** -0.5 if scale is None else scale)
    mask = mask & (np.tri(*logits.shape[-2:], dtype=bool) | (not is_causal))
    weights = jax.nn.softmax(jnp.where(mask, logits + (0 if bias is None else bias), -1e38))
    weights = rj.dropout(KEY, weights, dropout_rate, **{"algorithm": "mix32"} | attrs)
    return jnp.einsum("bnts,bsnh->btnh", weights, value).astype(query.dtype)


def arrays(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [jnp.asarray(rng.normal(size=shape), dtype) for shape in shapes]


def with_gradients(function):
    def both(*inputs):
        y, pull_back = jax.vjp(function, *inputs)
        return y, *pull_back(jnp.cos(y))

    return jax.jit(both)


def assert_same(found, expected, tolerance=1e-4):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == theirs.dtype
        ours, theirs = np.float32(ours), np.float32(theirs)
        assert_allclose(ours, theirs, tolerance, tolerance * abs(theirs).max())


# The first 600 queries of row 0 see no key at all.
PADDING = np.arange(1031) >= np.reshape([600, 0], (2, 1, 1, 1))


@pytest.mark.parametrize(
    ("queries", "keys", "bias", "attrs"),
    [
        (1031, 1031, (4, 1031, 1031), {"is_causal": True, "mask": PADDING}),
        (1100, 600, (2, 1, 1, 600), {"is_causal": True, "algorithm": "three_fry", "scale": 0.2}),
        (1, 7, (1, 1), {"algorithm": "philox"}),
    ],
)
def test_it_equals_the_dense_form(queries, keys, bias, attrs):
    inputs = arrays((2, queries, 4, 8), (2, keys, 2, 8), (2, keys, 2, 5), bias)
    found, expected = (
        with_gradients(functools.partial(it, **attrs))(*inputs) for it in (attention, dense)
    )
    # A bias that all the keys share has a gradient of 0, up to rounding.
    count = 4 if bias == (1, 1) else 5
    assert_same(found[:count], expected[:count])


def test_bf16_under_vmap_with_a_traced_scale_and_rate():
    inputs = arrays(*[(2, 1, 700, 2, 8)] * 3, dtype=jnp.bfloat16)

    def mapped(function):
        def one(query, key, value, scale, rate):
            return function(query, key, value, scale=scale, dropout_rate=rate, is_causal=True)

        return with_gradients(jax.vmap(one))(*inputs, jnp.array([0.3, 0.5]), jnp.array([0.1, 0.5]))

    assert_same(mapped(attention), mapped(dense), 3e-2)


def test_a_traced_rate_at_an_end_or_past_it_does_what_dropout_does():
    inputs = arrays(*[(1, 9, 2, 4)] * 3)
    ours, theirs = (
        with_gradients(lambda *its, one=one: one(*its[:3], dropout_rate=its[3]))
        for one in (attention, dense)
    )
    for rate in np.float32([0, 1]):
        assert_same(ours(*inputs, rate), theirs(*inputs, rate))
    for rate in np.float32([-0.5, 1.5, np.nan]):
        assert all(np.isnan(it).all() for it in ours(*inputs, rate)[:4])


def test_without_dropout_it_is_jaxs():
    inputs = arrays((600, 4, 8), (9, 2, 8), (9, 2, 8))
    assert_same([rj.dot_product_attention(*inputs)], [jax.nn.dot_product_attention(*inputs)])


@pytest.mark.parametrize(
    ("spec", "kind"), [(P("a"), AxisType.Explicit), (P(None, None, "a"), AxisType.Auto)]
)
def test_it_shards_by_batch_and_by_head(spec, kind):
    inputs = arrays(*[(4, 600, 4, 4)] * 3)
    step = with_gradients(functools.partial(attention, is_causal=True))
    expected = step(*inputs)
    with jax.set_mesh(jax.make_mesh((4,), ("a",), axis_types=(kind,))):
        shards = jax.device_put(inputs, spec)
        program = step.lower(*shards).compile()
        assert_same(program(*shards), expected)
    assert not COLLECTIVES.search(program.as_text())


def test_it_runs_inside_shard_map():
    inputs, mesh = arrays(*[(4, 9, 2, 4)] * 3), jax.make_mesh((4,), ("a",), (AxisType.Auto,))
    mapped = jax.shard_map(attention, mesh=mesh, in_specs=P("a"), out_specs=P("a"))
    first = with_gradients(attention)(*(it[:1] for it in inputs))
    assert_same([it[:1] for it in with_gradients(mapped)(*inputs)], first)


def test_it_serves_as_flaxs_attention_fn():
    (x,), mask = arrays((2, 9, 8)), nn.make_causal_mask(np.ones((2, 9)))
    layer = functools.partial(nn.MultiHeadAttention, 2, dropout_rate=0.5)
    ours, stock = layer(attention_fn=rj.dot_product_attention), layer()
    weights = stock.init(KEY, x, deterministic=True)
    found, expected = (it.apply(weights, x, mask=mask, deterministic=True) for it in (ours, stock))
    assert_same([found], [expected])
    dropped = ours.apply(weights, x[np.zeros(2, int)], deterministic=False, dropout_rng=KEY)
    # By default Flax shares one mask among the batch.
    assert_same(dropped[:1], dropped[1:])
    assert not np.allclose(dropped[0], ours.apply(weights, x, deterministic=True)[0], atol=0.01)


def test_its_scratch_is_a_small_share_of_the_weights():
    query = jax.ShapeDtypeStruct((1, 4096, 4, 64), np.float32)
    memory = with_gradients(attention).lower(query, query, query).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * 4096**2 * 4 / 3


def test_bad_input_is_named():
    query, key = arrays((1, 3, 4, 8), (1, 5, 3, 8))
    additive = np.where(np.tri(3), 0, -np.inf)
    for call, message in [
        (lambda: attention(query, key, key), "K divides N"),
        (lambda: attention(query, query, query, mask=np.ones((2, 3))), "`mask` must broadcast"),
        (lambda: attention(query, query, query, dropout_rng=None), "needs `dropout_rng`"),
        (lambda: attention(query, query, query, dropout_rate=1.5), "must lie in"),
        (lambda: attention(query, query, query, scale=np.ones(1)), "`scale` must be a scalar"),
        (lambda: attention(query, query, query, mask=additive), "give it as `bias`"),
    ]:
        with pytest.raises(randhlo.Error, match=message):
            call()
    assert np.isnan(jax.jit(attention)(query, query, query, mask=additive)).all()
