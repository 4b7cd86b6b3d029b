import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import jax

import randhlo.jax
from randhlo import _native
from randhlo.check import answers, contests, timing, verify
from randhlo.check.race import compiled

NO_ACCELERATOR = """\
********************************************************************************
WARNING: JAX SEES NO ACCELERATOR. These results are for the CPU only.
If this machine has a GPU or a TPU, install JAX's plugin for it, such as
`pip install 'jax[cuda13]'`, and check that JAX_PLATFORMS does not hide it.
********************************************************************************"""


def check_known_answers(cases: list[answers.Case]) -> int:
    """Prints each wrong answer, and returns how many there are."""
    wrong = 0
    # Nearly all the time goes to XLA's compiler, which runs beside other threads.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for case, problems in zip(cases, pool.map(_problems, cases), strict=True):
            wrong += bool(problems)
            for problem in problems:
                print(f"WRONG {case.text}: {problem}", flush=True)
    print(f"known answers: {len(cases) - wrong} passed, {wrong} failed\n", flush=True)
    return wrong


def _problems(case: answers.Case) -> list[str]:
    try:
        with jax.enable_x64(case.has_64_bit_types):
            results = randhlo.jax.call(case.op, *case.inputs, **case.attrs)
            return case.mismatches(jax.tree.leaves(results))
    except jax.errors.JaxRuntimeError as error:
        return [str(error).splitlines()[0]]


def check_and_time_large_draws(is_small: bool) -> int:
    """Prints the table of times, and returns how many of its programs gave wrong values."""
    print(timing.HEADER, flush=True)
    problems = {}
    for contest in contests.contests(is_small):
        ours = compiled(contest.ours, *contest.arguments)
        problems[contest.name] = list(verify.problems(contest, ours()))
        if not problems[contest.name]:
            print(timing.row(contest, ours, rounds=2 if is_small else 7), flush=True)
    print()
    for name, found in problems.items():
        for problem in found:
            print(f"WRONG {name}: {problem}")
    wrong = sum(map(bool, problems.values()))
    print(f"timed draws: {len(problems) - wrong} passed, {wrong} failed", flush=True)
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m randhlo.check",
        description="Checks every op against the known answers on JAX's default device. Then it "
        "checks dropout, the samplers and a transformer's step at a large size, and times them "
        "beside JAX, PyTorch and `x * c`.",
    )
    parser.add_argument("ops", nargs="*", metavar="OP", help="check only these ops")
    parser.add_argument("--small", action="store_true", help="time tiny inputs, to try the command")
    parser.add_argument("--no-timing", action="store_true", help="check only the known answers")
    arguments = parser.parse_args()
    cases = [case for case in answers.cases() if case.op in (arguments.ops or [case.op])]
    if unknown := set(arguments.ops) - {case.op for case in cases}:
        parser.error(f"no op is named {', '.join(sorted(unknown))}")

    device = jax.devices()[0]
    target = _native.target_for(device.platform)
    print(f"randhlo {randhlo.__version__}, JAX {jax.__version__}, {device.device_kind}, {target}")
    # The warning comes first and last, so that a reader sees it in any part of a long log.
    if device.platform == "cpu":
        print(NO_ACCELERATOR, flush=True)
    wrong = check_known_answers(cases)
    if not arguments.no_timing:
        wrong += check_and_time_large_draws(arguments.small)
    if device.platform == "cpu":
        print(NO_ACCELERATOR)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
