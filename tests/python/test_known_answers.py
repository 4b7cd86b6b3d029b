"""Every op gives what the releases gave: for every target, on XLA's CPU backend and on IREE."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import iree.runtime
import numpy as np
import pytest
from backends import (
    EQUAL_TARGETS,
    assert_same_bits,
    for_iree,
    on_interpreter,
    on_vulkan,
    on_xla,
    run_on_iree,
)
from tiers import by_default, every

import randhlo
from randhlo.check import answers

ROOT = Path(__file__).parents[2]
CASES = list(answers.cases())
NARROW_CASES = [case for case in CASES if not case.has_64_bit_types]
# A backend vectorises these, if no others.
LARGE_CASES = [case for case in NARROW_CASES if "16x64" in "".join([case.text, *case.answers])]
SMALL_CASES = [case for case in NARROW_CASES if case.text not in {it.text for it in LARGE_CASES}]
FLAGLESS_CASES = [case for case in NARROW_CASES if "i1=" not in "".join([case.text, *case.answers])]
COUNTS_WITH_OPERANDS = [
    it for it in NARROW_CASES if re.match("Binomial 16x64|Poisson 4x264", it.text)
]
(SERVERS_DRAW,) = [case for case in CASES if "log_prob=true batch_dims=1" in case.text]
# XLA rounds a few of these gamma variates differently for `portable`.
ROUNDED_OTHERWISE = "Dirichlet 64x16xf32=0.5,1,2,30,0 2x2xi32=1,2,-3,4"

# Each case, and the first element of its result.
SUBNORMAL = {
    "Multinomial 1x3xf32=1e-40,1,0 KEY num_samples=3 dtype=i32": 1,
    "Multinomial 4x2xf32=1e-40,-1e-40 KEY": -1,
    "Multinomial 4x2xf32=-1e-40,1 KEY": 1,
    "Uniform 4xf32=0 4xf32=1e-40 KEY": 0,
    "Uniform KEY shape=4 low=0 high=1e-40": 0,
    "TruncatedNormal 4xf32=-1e-40 4xf32=1e-40 KEY": 0,
    "Normal 4xf32=1e-40 4xf32=-1e-40 KEY": 0,
    "Exponential 4xf32=1e-40 KEY": np.nan,
    "Gamma 4xf32=1e38 4xf32=1e-40 KEY": np.nan,
    "Gamma 4xf32=-1e-40 4xf32=1 KEY": 0,
    "Beta 4xf32=1e-40 4xf32=1e-40 KEY": np.nan,
    "Poisson 4xf32=-1e-40,1e-40 KEY": 0,
    "Binomial 4xf32=1e-40 4xf32=0.5 KEY": 0,
    "Categorical 4x2xf32=0,1e-40 KEY temperature=0": 0,
    "Categorical 4x3xf32=-1e-40,0,1e-40 KEY top_p=0.1": 0,
    "Categorical 4x3xf32=-1e-40,0,1e-40 KEY top_k=2 top_p=0.1": 0,
    "Categorical 4x2xf32=1,0 4xf32=-1e-40 KEY temperature=operand": 0,
    "ArgMaxZeroCost 1x3xf32=0,1e-40,-1 1x3xf32=1e-40,0,0": 0,
}


def lowered(case, target):
    return randhlo.lower(case.op, *case.inputs, target=target, **case.attrs)


def on_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.text)


@on_cases(CASES)
def test_xla_gives_them(case):
    assert case.mismatches(on_xla(lowered(case, "xla-cpu"), case.inputs)) == []


@on_cases(every(6, CASES))
def test_every_target_gives_the_same_last_bit_on_xla(case):
    equal = [it for it in EQUAL_TARGETS if it != "portable" or case.text != ROUNDED_OTHERWISE]
    first, *others = (on_xla(lowered(case, target), case.inputs) for target in equal)
    for results in others:
        assert_same_bits(results, first)
    if "portable" not in equal:
        assert case.mismatches(on_xla(lowered(case, "portable"), case.inputs)) == []


@on_cases(NARROW_CASES)
def test_portable_asks_for_nothing_special(case):
    assert not re.search(
        r"tensor<[^>]*64>|mhlo\.|tf\.|rng_bit_generator", lowered(case, "portable")
    )


# The server's draw has the most loops, so it strains IREE's scheduler.
@on_cases(by_default(NARROW_CASES, *NARROW_CASES[::8], SERVERS_DRAW))
def test_portable_gives_them_on_irees_cpu_backend(case):
    binary = for_iree(lowered(case, "portable"), "llvm-cpu", "--iree-input-demote-i64-to-i32")
    device = iree.runtime.get_device("local-sync")
    operands = [iree.runtime.asdevicearray(device, x) for x in case.inputs]
    results = run_on_iree(binary, operands)
    assert case.mismatches(results) == []
    # IREE may update an argument in place, so no op may write to its operands or return their buffers.
    buffers = [x.to_host() for x in operands]
    assert_same_bits(buffers, case.inputs)
    assert not any(np.shares_memory(x, y) for x in buffers for y in results)


@on_cases(every(20, SMALL_CASES, start=9) + every(4, LARGE_CASES))
def test_portable_gives_them_on_vulkan(case):
    assert case.mismatches(on_vulkan(lowered(case, "portable"), case.inputs)) == []


# A stored flag may spoil only a few elements, or only at some sizes, so the answers alone could miss it.
@on_cases(by_default(FLAGLESS_CASES, *COUNTS_WITH_OPERANDS))
def test_iree_stores_no_flags_between_the_kernels_of_an_op(case):
    flow = for_iree(lowered(case, "portable"), "vulkan-spirv", "--compile-to=flow").decode()
    kernels = re.findall("flow.dispatch @.*", flow)
    assert kernels or "flow.executable" not in flow
    assert not any("xi1>" in it for it in kernels)


# The interpreter takes minutes for a long row or a large table.
@on_cases(every(2, [it for it in CASES if not re.search("x5003x|n=1000000000", it.text)]))
def test_the_reference_interpreter_gives_them(case):
    assert case.mismatches(on_interpreter(lowered(case, "portable"), case.inputs)) == []


@pytest.mark.parametrize("text", SUBNORMAL)
def test_a_subnormal_decides_nothing_on_a_backend_that_keeps_it(text):
    """XLA's CPU backend flushes subnormals, and the interpreter does not."""
    case = answers.Case.parse(text.replace("KEY", "2x2xi32=1,2,-3,4"))
    module = lowered(case, "portable")
    flushing, keeping = on_xla(module, case.inputs), on_interpreter(module, case.inputs)
    np.testing.assert_allclose(keeping[0], flushing[0], rtol=1e-5)
    np.testing.assert_allclose(keeping[0].ravel()[0], SUBNORMAL[text])


def test_every_op_has_some():
    assert {case.op for case in CASES} >= {op["name"] for op in randhlo.signatures()}


def test_no_released_line_has_changed_unless_it_was_wrong():
    """CHANGELOG.md tells users of each case that is listed here."""
    corrected = {"top_k=operand top_p=operand min_p=0.1"}
    path = "plugin/python/randhlo/check/known_answers.txt"
    files = [f"{it}:{path}" for it in runpy.run_path(str(ROOT / "tests/released.py"))["RELEASES"]]
    released = subprocess.check_output(["git", "show", *files], cwd=ROOT, text=True)
    gone = set(released.splitlines()) - set((ROOT / path).read_text().splitlines())
    cases = [line.partition(" -> ")[0] for line in gone if not line.startswith("#")]
    assert {case.partition("2x2xi32=1,2,-3,4 ")[2] for case in cases} == corrected


@pytest.mark.parametrize("line", ["Normal 2x2xi32=1,2,-3,4 shape=[1000]", "Permutation "])
def test_one_wrong_element_is_noticed(line):
    case = next(case for case in CASES if case.text.startswith(line) and "#" in case.answers[0])
    sample, key = on_xla(lowered(case, "xla-cpu"), case.inputs)
    sample = sample.copy()
    sample[7] += 1
    assert len(case.mismatches([sample, key])) == 1


@pytest.mark.exhaustive
def test_the_command_for_a_device():
    command = [sys.executable, "-m", "randhlo.check", "--small", "Gumbel", "CacheRead"]
    output = subprocess.check_output(command, text=True)
    assert re.search(r"known answers: [1-9]\d* passed, 0 failed", output)
    assert all(f"| {name} " in output for name in ("dropout", "gamma", "transformer"))
