"""The fused modules on other compilers, and under XLA's partitioner, against `native` on jaxlib."""

import re

import jax
import numpy as np
import pytest
from backends import assert_same_bits, on_iree, on_vulkan
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from tiers import every

import randhlo

# The counter's low word carries within the first few blocks.
KEY = np.array([[1, 2], [-3, 4]], np.int32)
COLLECTIVE = re.compile("all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter")


def ramp(*shape, dtype=np.float32):
    return np.sin(np.arange(np.prod(shape, dtype=int)) + 0.4).reshape(shape).astype(dtype)


@pytest.mark.parametrize(
    ("op", "operands", "attrs"),
    [
        ("Dropout", [ramp(16, 70)], {"drop_prob": 0.1}),
        ("Dropout", [ramp(3, 5, dtype=np.float16)], {"drop_prob": 0.5, "algorithm": "philox"}),
        ("Dropout", [ramp()], {"drop_prob": 0.25}),
        ("Dropout", [ramp(15, 64)], {"drop_prob": 0.1, "mask": "packed", "random_bits": 16}),
        ("Dropout", [ramp(4, 6, 5), np.array(0.3, np.float32)], {"broadcast_dims": [1]}),
        ("Dropout", [ramp(40)], {"drop_prob": 0.5, "mask": "none", "random_bits": 8}),
        ("RRelu", [ramp(7, 9)], {}),
        ("RngBitGenerator", [], {"shape": [3, 3], "dtype": "ui16"}),
        ("RngBitGenerator", [], {"shape": [2, 0]}),
    ],
)
def test_iree_and_jaxlib_give_the_bits_of_xlas_own_generator(op, operands, attrs):
    expected = randhlo.jax.call(op, *operands, KEY, emit="native", **attrs)
    assert_same_bits(randhlo.jax.call(op, *operands, KEY, **attrs), expected)
    assert_same_bits(on_iree(randhlo.lower(op, *operands, **attrs), [*operands, KEY]), expected)


# Each has enough of ThreeFry's blocks that `portable` computes several side by side.
LARGE = [
    ((256, 320), {}),
    ((256, 257), {"mask": "packed"}),
    ((65544,), {"mask": "bool"}),
    ((3, 40, 555), {"mask": "packed", "pack_axis": 2}),
    ((5, 13112), {"mask": "packed"}),
    ((64, 3, 1024), {"broadcast_dims": [1]}),
]


@pytest.mark.parametrize("run", [on_iree, on_vulkan])
@pytest.mark.parametrize("case", every(len(LARGE), LARGE), ids=str)
def test_a_large_dropout_on_iree_has_the_bits_of_xlas_own_generator(case, run):
    x, attrs = ramp(*case[0]), {"drop_prob": 0.3, **case[1]}
    x.flat[::5], x.flat[::7] = np.nan, -np.inf
    found = run(randhlo.lower("Dropout", x, target="portable", **attrs), [x, KEY])
    assert_same_bits(found, randhlo.jax.call("Dropout", x, KEY, emit="native", **attrs))


def test_iree_runs_the_gradient():
    dy, mask = ramp(4, 6), (np.arange(24) % 3 > 0).astype(np.uint8)
    dx = on_iree(randhlo.lower("DropoutBackward", dy, mask, drop_prob=0.5), [dy, mask])
    assert_same_bits(dx, [np.where(mask.reshape(4, 6), 2 * dy, np.float32(0))])


@pytest.mark.parametrize("split", [P("devices", None), P(None, "devices")], ids=["rows", "columns"])
@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"algorithm": "philox"},
        {"algorithm": "mix32", "mask": "none"},
        {"algorithm": "mix32", "mask": "packed"},
        {"mask": "bool"},
        {"mask": "packed", "random_bits": 16},
        {"mask": "none", "random_bits": 8},
    ],
    ids=str,
)
def test_the_partitioner_needs_no_collective(split, attrs):
    def dropout(x, key, emit="fused"):
        return randhlo.jax.call("Dropout", x, key, drop_prob=0.1, emit=emit, **attrs)

    mesh = jax.make_mesh((4,), ("devices",), (AxisType.Auto,))
    x = jax.device_put(ramp(64, 256), NamedSharding(mesh, split))
    compiled = jax.jit(dropout).lower(x, KEY).compile()
    results = compiled(x, KEY)

    assert not COLLECTIVE.search(compiled.as_text())
    assert results[0].sharding.is_equivalent_to(x.sharding, 2)
    assert_same_bits(results, dropout(np.asarray(x), KEY, emit="native"))


def test_shards_that_split_a_packed_byte_give_the_same_results():
    def dropout(x):
        return randhlo.jax.call("Dropout", x, KEY, drop_prob=0.1, mask="packed", random_bits=16)

    mesh = jax.make_mesh((4,), ("devices",), (AxisType.Auto,))
    x = jax.device_put(ramp(100, 64), NamedSharding(mesh, P("devices")))
    assert_same_bits(jax.jit(dropout)(x), dropout(np.asarray(x)))
