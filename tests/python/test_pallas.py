"""mix32's dropout inside a Pallas kernel draws the op's mask."""

import functools
import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu
from numpy.testing import assert_array_equal

import randhlo
import randhlo.jax as rj
from randhlo.check import answers

KEY = np.uint32([1, 2, 2**32 - 3, 4])
dropout = functools.partial(rj.dropout, algorithm="mix32")


def in_blocks(key, x, block, whole, start=(0, 0), key_spec=pl.no_block_spec, call=None, **attrs):
    def kernel(key_ref, x_ref, y_ref):
        origin = [start[axis] + pl.program_id(axis) * block[axis] for axis in (0, 1)]
        y_ref[...] = dropout(key_ref, x_ref[...], 0.3, whole=whole, origin=origin, **attrs)

    spec = pl.BlockSpec(block, lambda row, column: (row, column))
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=tuple(map(pl.cdiv, x.shape, block)),
        in_specs=[key_spec, spec],
        out_specs=spec,
        **{"interpret": True} if call is None else call,
    )(key, x)


@pytest.mark.parametrize(
    ("dtype", "attrs"), [("float32", {}), ("bfloat16", {"broadcast_dims": [0]})]
)
def test_blocks_that_overhang_give_the_dense_result(dtype, attrs):
    x = jnp.asarray(np.random.default_rng(0).normal(size=(20, 300)), dtype)
    assert_array_equal(in_blocks(KEY, x, (8, 128), x.shape, **attrs), dropout(KEY, x, 0.3, **attrs))


def test_a_block_past_2_to_the_32_elements_and_across_runs():
    whole, x = (2**20, 2**24 + 1000), jnp.ones((16, 256))
    start = 2**19, -(2**19) * 1000 % 2**24 - 5100
    expected = dropout(KEY, x, 0.3, whole=whole, origin=start)
    assert_array_equal(in_blocks(KEY, x, (8, 128), whole, start), expected)


def test_it_gives_the_known_answers():
    cases = [it for it in answers.cases() if it.op == "Dropout" and len(it.inputs) == 2]
    plain = {"algorithm", "drop_prob", "mask"}
    cases = [
        it for it in cases if it.attrs.get("algorithm") == "mix32" and it.attrs.keys() <= plain
    ]
    assert len(cases) > 1
    for case in cases:
        x, key = case.inputs

        def kernel(key_ref, x_ref, y_ref, rate=float(case.attrs["drop_prob"])):
            y_ref[...] = dropout(key_ref[...], x_ref[...], rate)

        y = pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True)(key, x)
        assert answers.answer(np.asarray(y)) == case.answers[0], case.text


def lowered(platform, **more):
    draw = functools.partial(in_blocks, block=(64, 128), whole=(2**20, 2**20), **more)
    traced = jax.jit(draw).trace(KEY, jnp.ones((128, 256)))
    return traced.lower(lowering_platforms=(platform,)).as_text()


def test_it_lowers_for_a_tpu():
    device = jax.sharding.AbstractDevice("TPU v5", num_cores=1, platform="tpu")
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device)):
        assert "tpu_custom_call" in lowered(
            "tpu", key_spec=pl.BlockSpec(memory_space=tpu.SMEM), call={}
        )


def test_it_lowers_for_triton_on_a_gpu():
    triton = importlib.import_module("jax.experimental.pallas.triton")
    assert "triton" in lowered("cuda", call={"compiler_params": triton.CompilerParams()})


def test_what_a_kernel_cannot_do_is_named():
    with pytest.raises(randhlo.Error, match="does not take `random_bits`"):
        in_blocks(KEY, jnp.ones((8, 128)), (8, 128), (8, 128), random_bits=16)
    with pytest.raises(randhlo.Error, match=r"at most 2\^31"):
        in_blocks(KEY, jnp.ones((8, 128)), (8, 128), (8, 2**33))
    with pytest.raises(randhlo.Error, match="needs algorithm="):
        in_blocks(KEY, jnp.ones((8, 128)), (8, 128), (8, 128), algorithm="philox")
    row = jax.ShapeDtypeStruct((1, 2**24 + 1), np.float32)
    with pytest.raises(randhlo.Error, match=r"at most 2\^24"):
        jax.eval_shape(lambda x: in_blocks(KEY, x, row.shape, row.shape), row)
