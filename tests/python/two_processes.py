"""One of the two processes of test_sharding.py. It holds half of x, and saves its half of y."""

import sys
from pathlib import Path

import jax
import numpy as np

import randhlo.jax

address, folder, rank = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 1)
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)


@jax.jit
def there_and_back(x):
    y, pull_back = jax.vjp(lambda x: randhlo.jax.dropout(jax.random.key(5), x, 0.25), x)
    return {"y": y, "dx": pull_back(x)[0]}


rows = jax.NamedSharding(jax.make_mesh((2,), ("rows",)), jax.P("rows"))
x = jax.make_array_from_process_local_data(rows, np.split(np.load(folder / "x.npy"), 2)[rank])
halves = {name: result.addressable_data(0) for name, result in there_and_back(x).items()}
np.savez(folder / f"{rank}.npz", **halves)
jax.distributed.shutdown()
