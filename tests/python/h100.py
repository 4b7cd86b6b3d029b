"""XLA's GPU compiler, for an H100 that need not be there. Nothing runs.

As a script, it prints the kernels and the scratch of each contest as JSON. It needs a process to
itself, because it loads JAX's CUDA plugin, from the folder where `./dev test` has put it.
"""

import functools
import json
import os
import re
import sys

os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
sys.path.append(os.environ["RANDHLO_TEST_CUDA"])

import jax
import jax.numpy as jnp
from jax import random
from jax.experimental import topologies

import randhlo.jax as rj

DEVICE = """
platform_name: "CUDA"  device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 13 }  dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 }  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  device_memory_size: 85000000000  memory_bandwidth: 3352000000000  l2_cache_size: 52428800
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
}"""
N = 1 << 20
like = jax.ShapeDtypeStruct
KEY = jax.eval_shape(random.key, 0)


@functools.cache
def device():
    topology = topologies.get_topology_desc("h100", "cuda", target_config=DEVICE, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(topology.devices[0])


def compiled(function, *operands, **options):
    placed = jax.tree.map(lambda x: like(x.shape, x.dtype, sharding=device()), operands)
    return jax.jit(function).lower(*placed).compile({"xla_gpu_autotune_level": "0", **options})


def cost(function, *operands):
    program = compiled(function, *operands)
    kernels = re.findall(r"= (.*) (?:fusion|sort|custom-call)\(", program.as_text())
    return {
        "kernels": len(kernels),
        "large kernels": sum(bool(re.search(r"\d{4}", results)) for results in kernels),
        "scratch": program.memory_analysis().temp_size_in_bytes,
    }


def jax_dropout(key, x, rate):
    keep = random.bernoulli(key, 1 - rate, x.shape)
    return jnp.where(keep, x / (1 - rate), 0), keep


def gradient(dropout):
    def loss(weights, x, key):
        for weight, own in zip(weights, random.split(key, len(weights)), strict=True):
            x += dropout(own, jnp.tanh(x * weight), 0.1)
        return x.sum()

    return jax.grad(loss), [like((256,), "float32")] * 4, like((4096, 256), "float32"), KEY


def contests():
    """By name: ours and JAX's, each a function and its operands."""
    x, state = like((4096, 1024), "float32"), like((2, 2), "int32")

    def ours(op, *operands, **attrs):
        return functools.partial(rj.call, op, **attrs), *operands, state

    stock_dropout = lambda key, x: jax_dropout(key, x, 0.1), KEY, x
    for algorithm in "three_fry", "philox", "mix32":
        for mask in "bytes", "bool", "packed", "none":
            dropout = ours("Dropout", x, drop_prob=0.1, mask=mask, algorithm=algorithm)
            yield f"Dropout {algorithm} {mask}", dropout, stock_dropout
    for op, attrs, stock in [
        ("Uniform", {}, lambda key: random.uniform(key, (N,))),
        ("Normal", {}, lambda key: random.normal(key, (N,))),
        ("RandInt", {"low": 0, "high": 1000}, lambda key: random.randint(key, (N,), 0, 1000)),
        ("Gamma", {"alpha": 2.5}, lambda key: random.gamma(key, 2.5, (N,))),
        ("Poisson", {"lam": 30}, lambda key: random.poisson(key, 30, (N,))),
    ]:
        yield op, ours(op, shape=N, **attrs), (stock, KEY)
        if op in ("Normal", "Gamma", "Poisson"):
            direct = ours(op, shape=N, method="direct", algorithm="mix32", **attrs)
            yield f"direct {op}", direct, (stock, KEY)
    each = like((N,), "float32")
    for op, count, dtype, stock in [
        ("Beta", 2, "f32", random.beta),
        ("Poisson", 1, "i32", random.poisson),
        ("Binomial", 2, "i16", random.binomial),
    ]:
        direct = ours(op, *[each] * count, dtype=dtype, method="direct")
        yield f"direct {op} with operands", direct, (stock, KEY, *[each] * count)
    hashed = functools.partial(rj.dropout, algorithm="mix32")
    stock_gradient = gradient(lambda *given: jax_dropout(*given)[0])
    yield "gradient with mix32", gradient(hashed), stock_gradient
    maskless = functools.partial(rj.dropout, mask="none")
    yield "gradient", gradient(maskless), stock_gradient


if __name__ == "__main__":
    measured = functools.cache(lambda function: cost(function, *operands[function]))
    operands, costs = {}, {}
    for name, *sides in contests():
        operands |= {function: own for function, *own in sides}
        costs[name] = [measured(function) for function, *_ in sides]
    json.dump(costs, sys.stdout)
