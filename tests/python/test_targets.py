"""Which target each front door takes, and what XLA's GPU compiler makes of ours."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from backends import EQUAL_TARGETS, assert_same_bits, on_iree, on_xla

import randhlo
import randhlo.jax as rj

X = np.ones((16, 64), np.float32)
CPU_TRICK = 'inlineable = "false"'


@pytest.fixture(scope="module")
def h100():
    script = Path(__file__).with_name("h100.py")
    return json.loads(subprocess.check_output([sys.executable, script]))


def test_a_draw_on_a_gpu_takes_few_kernels_and_little_scratch(h100):
    names = [name for name in h100 if name.startswith("Dropout")]
    assert len(names) >= 8
    for name in [*names, "Uniform", "Normal", "RandInt"]:
        ours, stock = h100[name]
        assert ours["kernels"] <= stock["kernels"] + 2, name
        assert ours["scratch"] <= (1 << 22 if name in names else 1 << 20), name


@pytest.mark.parametrize("mask", ["none", "bool", "bytes"])
def test_mix32_dropout_on_a_gpu_is_one_pass(h100, mask):
    ours, _ = h100[f"Dropout mix32 {mask}"]
    assert ours["large kernels"] == 1 and ours["scratch"] <= 1 << 11


@pytest.mark.parametrize(
    "op",
    [
        "Normal",
        "Gamma",
        "Poisson",
        *(f"{it} with operands" for it in ("Beta", "Poisson", "Binomial")),
    ],
)
def test_a_direct_sampler_on_a_gpu_is_one_pass(h100, op):
    ours, _ = h100[f"direct {op}"]
    assert ours["large kernels"] == 1 and ours["scratch"] <= 1 << 12


@pytest.mark.parametrize("name", ["Gamma", "Poisson"])
def test_rejection_on_a_gpu_takes_less_than_jaxs(h100, name):
    ours, stock = h100[name]
    assert ours["kernels"] < stock["kernels"] and ours["scratch"] < stock["scratch"]


@pytest.mark.parametrize("name", ["gradient", "gradient with mix32"])
def test_a_gradient_on_a_gpu_stores_no_more_than_jaxs(h100, name):
    ours, stock = h100[name]
    assert ours["kernels"] <= 10 and ours["scratch"] <= 1.1 * stock["scratch"]


def exported(platforms, **attrs):
    def loss(x, key):
        return rj.alpha_dropout(key, rj.dropout(key, x, 0.5, **attrs), 0.5, mask="none").sum()

    step = jax.jit(jax.value_and_grad(loss))
    return jax.export.export(step, platforms=platforms)(X, jax.random.key(0))


@pytest.mark.parametrize("platform", ["cuda", "rocm", "tpu"])
def test_jax_takes_the_cpu_form_nowhere_else(platform):
    text = exported([platform], algorithm="philox").mlir_module()
    assert CPU_TRICK not in text
    assert ("ui64" in text) == (platform != "tpu")


def test_an_export_for_several_platforms_holds_each_form():
    several, one = exported(["tpu", "cuda", "cpu"]), exported(["cpu"])
    assert CPU_TRICK in several.mlir_module() and "randhlo_Dropout_1" in several.mlir_module()
    assert_same_bits(*(it.call(X, jax.random.key(0)) for it in (several, one)))


def test_a_target_that_is_given_wins():
    text = jax.jit(lambda key: rj.normal(key, (4,), target="portable")).lower(jax.random.key(0))
    assert CPU_TRICK not in text.as_text()
    with pytest.raises(randhlo.Error, match="unknown target `tpu`; expected xla-cpu, xla-gpu, "):
        randhlo.lower("Gumbel", shape=4, target="tpu")


def test_a_program_on_rbg_keys_needs_no_generator():
    def program(data):
        first, second = jax.random.split(jax.random.wrap_key_data(data, impl="rbg"))
        return jax.random.uniform(first, (5, 7)), jax.random.bits(second, (3,), np.uint8)

    data = np.array([1, 2, 2**32 - 2, 2**32 - 1], np.uint32)
    source = jax.jit(program).lower(data).as_text()
    text = randhlo.legalize(source, target="portable")
    assert "rng_bit_generator" in source and "stablehlo.rng_bit_generator" not in text
    for run in on_xla, on_iree:
        assert_same_bits(run(text, [data]), jax.jit(program)(data))


RAMP = np.linspace(0, 1, 1024, dtype=np.float32)
REJECTING = {
    "truncated_normal": (RAMP * 8 - 4, RAMP * 11 - 3.9),
    "gamma": (RAMP * 5,),
    "beta": (RAMP * 5, 6 - RAMP * 5),
    "poisson": (RAMP * 500,),
    "binomial": (np.round(RAMP * 500), RAMP * 0.9),
}


@pytest.mark.parametrize("name", REJECTING)
def test_operands_are_rounded_alike_inside_a_rejection_loop_and_outside(name):
    """XLA hoists what depends on them alone, unless a team picks them anew in each step."""

    def draw(size, target):
        operands = (operand[:size] for operand in REJECTING[name])
        return getattr(rj, name)(jax.random.key(3), *operands, target=target)[:1000]

    for target in "xla-cpu", "portable", "xla-gpu":
        reference = "xla-cpu" if target in EQUAL_TARGETS else target
        assert_same_bits([draw(1000, target)], [draw(1024, reference)])
