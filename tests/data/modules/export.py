"""Writes the samples named jax-*, as JAX exports them. Run it in this folder."""

from pathlib import Path

import jax
import numpy as np
from jax.sharding import AxisType, PartitionSpec

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")

X = jax.ShapeDtypeStruct((4, 8), np.float32)
KEY = jax.ShapeDtypeStruct((2, 2), np.int32)


def dropout(x, key, rate=0.25):
    results = (x, jax.ShapeDtypeStruct((x.size,), np.uint8), key)
    return jax.ffi.ffi_call("randhlo.Dropout", results)(x, key, drop_prob=np.float32(rate))


def artifact(function):
    allowed = [jax.export.DisabledSafetyCheck.custom_call("randhlo.Dropout")]
    exported = jax.export.export(jax.jit(function), disabled_checks=allowed)(X, KEY)
    return exported.mlir_module_serialized


lowered = jax.jit(dropout).lower(X, KEY)
Path("jax-locations.mlir").write_text(lowered.as_text(debug_info=True))
Path("jax-portable.mlirbc").write_bytes(artifact(dropout))
Path("jax-bad-rate.mlirbc").write_bytes(artifact(lambda x, key: dropout(x, key, 1.5)))
with open("jax-bytecode.mlirbc", "wb") as file:
    lowered.compiler_ir().operation.write_bytecode(file)

sharded = jax.shard_map(
    lambda x, key: jax.nn.relu(dropout(x, key)[0]),
    mesh=jax.make_mesh((4,), ("rows",), axis_types=(AxisType.Auto,)),
    in_specs=(PartitionSpec("rows"), PartitionSpec()),
    out_specs=PartitionSpec("rows"),
    check_vma=False,
)
Path("jax-shard-map.mlir").write_text(jax.jit(sharded).lower(X, KEY).as_text())
