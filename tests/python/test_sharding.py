"""A sharded draw equals the draw on one device."""

import functools
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType
from numpy.testing import assert_allclose, assert_array_equal

import randhlo.jax as rj

KEY = jax.random.key(5)
X = np.random.default_rng(2).normal(size=(64, 256)).astype(np.float32)
SPECS = [P(("a", "b")), P(None, ("a", "b")), P("a", "b")]
COLLECTIVES = re.compile(r"all-gather|all-reduce|all-to-all|collective-permute")


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def mesh(request):
    return jax.make_mesh((2, 2), ("a", "b"), axis_types=(request.param,) * 2)


def there_and_back(function, key, x):
    y, pull_back = jax.vjp(functools.partial(function, key), x)
    return y, pull_back(x)[0]


def check(function, mesh, spec, x=X):
    """Returns the partitioned program."""
    step = jax.jit(functools.partial(there_and_back, function))
    whole = step(KEY, x)
    with jax.set_mesh(mesh):
        x = jax.device_put(x, spec)
        program = step.lower(KEY, x).compile()
        parts = program(KEY, x)
    for part, reference in zip(parts, whole, strict=True):
        assert_array_equal(part, reference)
        assert part.sharding.is_equivalent_to(x.sharding, x.ndim)
    return program.as_text()


@pytest.mark.parametrize(("spec", "is_x64"), list(zip(SPECS, [False, False, True], strict=True)))
def test_dropout_needs_no_communication(mesh, spec, is_x64):
    with jax.enable_x64(is_x64):
        program = check(functools.partial(rj.dropout, rate=0.25), mesh, spec)
    assert not COLLECTIVES.search(program)


@pytest.mark.parametrize(
    "attrs",
    [{"mask": "none"}, {"mask": "packed", "random_bits": 16}, {"broadcast_dims": [1]}],
    ids=str,
)
def test_other_forms_need_none_either(mesh, attrs):
    program = check(functools.partial(rj.dropout, rate=0.25, **attrs), mesh, P("a", "b"))
    assert not COLLECTIVES.search(program)


@pytest.mark.parametrize(
    ("shape", "spec"), [((64, 256), P("a", "b")), ((8, 64, 32), P(None, "a", "b"))], ids=str
)
def test_mix32_needs_none_on_any_axis(mesh, shape, spec):
    dropout = functools.partial(rj.dropout, rate=0.25, algorithm="mix32")
    assert not COLLECTIVES.search(check(dropout, mesh, spec, X.reshape(shape)))


def test_alpha_dropout_and_rrelu(mesh):
    check(functools.partial(rj.alpha_dropout, rate=0.25, mask="none"), mesh, P("a", "b"))
    check(rj.rrelu, mesh, P("a", "b"))


def test_samplers(mesh):
    check(lambda key, x: rj.normal(key, (2, *x.shape), mean=x)[1], mesh, P("a", "b"))
    check(lambda key, x: rj.shuffle(key, x, axis=1), mesh, P("a"))


@pytest.mark.parametrize("is_mapped", [False, True])
def test_short_rows_are_one_loop_that_still_shards(mesh, is_mapped):
    def rows(keys, x):
        return rj.normal(keys[0], mean=x) if keys.size == 1 else jax.vmap(row)(keys, x)

    def row(key, x):
        return rj.normal(key, mean=x)

    keys, x = jax.random.split(KEY, len(X) if is_mapped else 1), X[:, :6]
    assert "-> tensor<384xf32>" in jax.jit(rows).lower(keys, x).as_text()
    expected = np.stack(list(map(row, keys, x.reshape(keys.size, -1)))).reshape(x.shape)
    with jax.set_mesh(mesh):
        inputs = jax.device_put((keys, x), (P("a") if is_mapped else P(), P("a")))
        program = jax.jit(rows).lower(*inputs).compile()
        assert_array_equal(program(*inputs), expected)
    assert not COLLECTIVES.search(program.as_text())


def test_parameters_that_are_sharded_differently(mesh):
    def total(mean, std):
        return jnp.sum(rj.normal(KEY, mean=mean, std=std) ** 2)

    gradient, std = jax.jit(jax.grad(total, (0, 1))), np.abs(X[0])
    whole = gradient(X, std)
    with jax.set_mesh(mesh):
        parts = gradient(jax.device_put(X, P("a")), jax.device_put(std, P("b")))
    for part, reference in zip(parts, whole, strict=True):
        assert_allclose(part, reference, rtol=1e-4, atol=1e-4)


def test_a_reduced_axis_is_refused():
    with jax.set_mesh(jax.make_mesh((4,), ("a",))):
        x = jax.device_put(X, P(reduced={"a"}))
        with pytest.raises(ValueError, match="Dropout: `x` must have no reduced or unreduced"):
            rj.dropout(KEY, x, 0.25)


def test_a_flat_mask(mesh):
    flat = functools.partial(rj.dropout, rate=0.25, mask="bytes")
    assert not COLLECTIVES.search(check(flat, mesh, P(("a", "b"))))
    check(flat, mesh, P("a", "b"))


def test_shards_that_cut_through_a_block_or_a_byte(mesh):
    packed = functools.partial(rj.dropout, rate=0.25, mask="packed")
    check(packed, mesh, P(("a", "b")), X[:12, :5])


def test_eagerly(mesh):
    y = rj.dropout(KEY, jax.device_put(X, jax.NamedSharding(mesh, P("a", "b"))), 0.25)
    assert_array_equal(y, rj.dropout(KEY, X, 0.25))
    assert y.addressable_shards[0].data.shape == (32, 128)


def test_vmap_over_a_sharded_axis(mesh):
    def rows(key, x):
        keys = jax.random.split(key, len(x))
        if mesh.explicit_axes and not jax.sharding.get_abstract_mesh().empty:
            keys = jax.reshard(keys, P("a"))
        return jax.vmap(rj.dropout, (0, 0, None))(keys, x, 0.25)

    step = jax.jit(functools.partial(there_and_back, rows))
    whole = step(KEY, X)
    with jax.set_mesh(mesh):
        assert_array_equal(step(KEY, jax.device_put(X, P("a", "b"))), whole)


def test_vmap_over_a_sharded_batch_needs_no_communication(mesh):
    def step(key, x):
        dropped = there_and_back(functools.partial(rj.dropout, rate=0.25), key, x)
        return *dropped, rj.normal(key, x.shape), rj.categorical(key, x)

    inputs, mapped = (jax.random.split(KEY, len(X)), X), jax.jit(jax.vmap(step))
    whole = mapped(*inputs)
    with jax.set_mesh(mesh):
        inputs = jax.device_put(inputs, P(("a", "b")))
        program = mapped.lower(*inputs).compile()
        for part, reference in zip(program(*inputs), whole, strict=True):
            assert_array_equal(part, reference)
    assert not COLLECTIVES.search(program.as_text())


@pytest.mark.parametrize("mask", ["bytes", "none"])
def test_shard_map(mesh, mask):
    def local(x):
        key = jax.random.fold_in(KEY, jax.lax.axis_index("a"))
        return rj.dropout(key, x, 0.25, mask=mask)

    # x is the same on every device and the key is not, so the gradient is a sum over devices.
    halves = [rj.dropout(jax.random.fold_in(KEY, i), X, 0.25) for i in range(2)]
    with jax.set_mesh(mesh):
        sharded = jax.shard_map(local, in_specs=P(), out_specs=P("a"))
        y = jax.jit(sharded)(X)
        dx = jax.jit(jax.grad(lambda x: jnp.sum(sharded(x))))(X)
    assert_array_equal(y, np.concatenate(halves))
    assert_allclose(dx, sum(np.asarray(half) / X for half in halves), rtol=1e-6)


def test_two_processes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    np.save(tmp_path / "x.npy", X)
    command = [sys.executable, Path(__file__).with_name("two_processes.py"), address, tmp_path]
    workers = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()

    y, dx = there_and_back(functools.partial(rj.dropout, rate=0.25), KEY, X)
    halves = [np.load(tmp_path / f"{rank}.npz") for rank in range(2)]
    assert_array_equal(np.concatenate([half["y"] for half in halves]), y)
    assert_array_equal(np.concatenate([half["dx"] for half in halves]), dx)
