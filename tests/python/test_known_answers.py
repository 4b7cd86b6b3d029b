"""Every op gives what the releases gave: for every target, on XLA's CPU backend and on IREE."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from backends import assert_same_bits, for_iree, on_xla, run_on_iree

import randhlo
from randhlo.check import answers

ROOT = Path(__file__).parents[2]
CASES = list(answers.cases())
NARROW_CASES = [case for case in CASES if not case.has_64_bit_types]


def lowered(case, target):
    return randhlo.lower(case.op, *case.inputs, target=target, **case.attrs)


def each(function, cases):
    """The compilers take most of the time, and let other threads run."""
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(function, cases))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.text)
def test_every_target_gives_them_on_xla_to_the_same_last_bit(case):
    texts = [lowered(case, target) for target in ("xla-cpu", "xla-gpu", "portable")]
    first, *others = each(lambda text: on_xla(text, case.inputs), texts)
    assert case.mismatches(first) == []
    for results in others:
        assert_same_bits(results, first)


@pytest.mark.parametrize("op", sorted({case.op for case in NARROW_CASES}))
def test_portable_gives_them_on_iree_and_compiles_for_vulkan(op):
    def compile_both(case):
        text = lowered(case, "portable")
        assert not re.search(r"tensor<[^>]*64>|mhlo\.|tf\.|rng_bit_generator", text), case.text
        assert for_iree(text, "vulkan-spirv")
        return for_iree(text, "llvm-cpu", "--iree-input-demote-i64-to-i32")

    cases = [case for case in NARROW_CASES if case.op == op]
    for case, flatbuffer in zip(cases, each(compile_both, cases), strict=True):
        assert case.mismatches(run_on_iree(flatbuffer, case.inputs)) == [], case.text


def test_every_op_has_some():
    assert {case.op for case in CASES} >= {op["name"] for op in randhlo.signatures()}


def test_no_line_was_ever_changed():
    path = "plugin/python/randhlo/check/known_answers.txt"
    for command in ["log", "--format="], ["diff", "HEAD"]:
        changes = subprocess.check_output(["git", *command, "--numstat", "--", path], cwd=ROOT)
        assert {line.split()[1] for line in changes.splitlines() if line} <= {b"0"}


@pytest.mark.parametrize("line", ["Normal 2x2xi32=1,2,-3,4 shape=[1000]", "Permutation "])
def test_one_wrong_element_is_noticed(line):
    case = next(case for case in CASES if case.text.startswith(line) and "#" in case.answers[0])
    sample, key = on_xla(lowered(case, "xla-cpu"), case.inputs)
    sample = sample.copy()
    sample[7] += 1
    assert len(case.mismatches([sample, key])) == 1


def test_the_command_for_a_device():
    command = [sys.executable, "-m", "randhlo.check", "--small", "Gumbel", "CacheRead"]
    output = subprocess.check_output(command, text=True)
    assert re.search(r"known answers: [1-9]\d* passed, 0 failed", output)
    assert all(f"| {name} " in output for name in ("dropout", "gamma", "transformer"))
