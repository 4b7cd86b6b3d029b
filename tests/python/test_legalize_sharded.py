"""Legalized modules keep working under XLA's partitioner, on four devices."""

from pathlib import Path

import jax
import numpy as np
from jax._src import compiler
from jax._src.lib import xla_client
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import randhlo

X = np.arange(1, 33, dtype=np.float32).reshape(4, 8)
KEY = np.array([[3, 0], [0, 0]], np.int32)

KEYLESS = """
sdy.mesh @mesh = <["rows"=4]>
func.func @main(%x: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"rows"}, {}]>})
    -> tensor<4x8xf32> {
  %y:2 = stablehlo.custom_call @randhlo.Dropout(%x) {
    mhlo.backend_config = {drop_prob = 0.25},
    sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"rows"}, {}]>, <@mesh, [{"rows"}]>]>
  } : (tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<32xui8>)
  %out = sdy.sharding_constraint %y#0 <@mesh, [{"rows"}, {}]> : tensor<4x8xf32>
  return %out : tensor<4x8xf32>
}"""


def run_by_rows(module):
    """Each result, as its shard on each device."""
    devices = jax.devices()[:4]
    options = compiler.get_compile_options(1, 4, device_assignment=np.arange(4).reshape(1, 4))
    options.executable_build_options.use_spmd_partitioning = True
    options.executable_build_options.use_shardy_partitioner = True
    options.executable_build_options.allow_spmd_sharding_propagation_to_output = [True]
    executable = devices[0].client.compile_and_load(
        randhlo.legalize(module), xla_client.DeviceList(tuple(devices)), options
    )
    mesh = Mesh(np.array(devices), ("rows",))
    inputs = [
        jax.device_put(X, NamedSharding(mesh, PartitionSpec("rows"))),
        jax.device_put(KEY, NamedSharding(mesh, PartitionSpec())),
    ]
    return executable.execute_sharded(inputs).disassemble_into_single_device_arrays()


def test_a_sharded_draw_without_a_key_equals_the_one_on_a_single_device():
    rows, keys = run_by_rows(KEYLESS)
    y, _, key = randhlo.jax.call("Dropout", X, KEY, drop_prob=0.25)
    np.testing.assert_array_equal(np.concatenate(rows), y)
    np.testing.assert_array_equal(keys, [key] * 4)


def test_each_shard_of_a_shard_map_draws_for_its_own_row():
    module = Path(__file__).parents[1] / "data/modules/jax-shard-map.mlir"
    (rows,) = run_by_rows(module.read_text())
    expected = [randhlo.jax.call("Dropout", row[None], KEY, drop_prob=0.25)[0] for row in X]
    np.testing.assert_array_equal(rows, expected)
