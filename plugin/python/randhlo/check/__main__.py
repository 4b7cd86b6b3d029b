import argparse
import sys

import jax

import randhlo.jax
from randhlo import _native
from randhlo.check import answers, timing


def wrong_answers(cases: list[answers.Case]) -> int:
    wrong = 0
    for case in cases:
        try:
            with jax.enable_x64(case.has_64_bit_types):
                results = randhlo.jax.call(case.op, *case.inputs, **case.attrs)
                problems = case.mismatches(jax.tree.leaves(results))
        except jax.errors.JaxRuntimeError as error:
            problems = [str(error).splitlines()[0]]
        wrong += bool(problems)
        for problem in problems:
            print(f"WRONG {case.text}: {problem}", flush=True)
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m randhlo.check",
        description="Checks every op against the known answers on JAX's default device, then times "
        "dropout, the samplers and a transformer's step beside JAX, PyTorch and `x * c`.",
    )
    parser.add_argument("ops", nargs="*", metavar="OP", help="check only these ops")
    parser.add_argument("--small", action="store_true", help="time tiny inputs, to try the command")
    arguments = parser.parse_args()
    cases = [case for case in answers.cases() if case.op in (arguments.ops or [case.op])]
    if unknown := set(arguments.ops) - {case.op for case in cases}:
        parser.error(f"no op is named {', '.join(sorted(unknown))}")

    device = jax.devices()[0]
    target = _native.target_for(device.platform)
    print(f"randhlo {randhlo.__version__}, JAX {jax.__version__}, {device.device_kind}, {target}")
    wrong = wrong_answers(cases)
    print(f"known answers: {len(cases) - wrong} passed, {wrong} failed\n", flush=True)
    for line in timing.table(arguments.small):
        print(line, flush=True)
    return int(wrong > 0)


sys.exit(main())
