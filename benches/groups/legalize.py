"""How the time and the memory of `legalize` grow with the number of placeholders."""

import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator

from harness import Table, ms, times

SMALL, LARGE, ROUNDS = 2_000, 20_000, 3
X, MASK, KEY = "tensor<64xf32>", "tensor<64xui8>", "tensor<2x2xi32>"

# Each measurement has a process of its own, because a peak of memory never goes down.
MEASURE = """
import pathlib, re, sys, time, randhlo
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
randhlo.legalize("module {}")
before, source = peak(), sys.stdin.buffer.read()
start = time.process_time()
legal = randhlo.legalize(source)
print(time.process_time() - start, (peak() - before) / 1024)
assert "randhlo.Dropout" not in legal
"""


def custom_calls(count: int) -> str:
    """One in a hundred is unlike those before it."""
    lines = [f"func.func @main(%x0: {X}, %k0: {KEY}) -> ({X}, {KEY}) {{"]
    lines += [
        f'%x{i + 1}, %m{i}, %k{i + 1} = "stablehlo.custom_call"(%x{i}, %k{i}) '
        f'<{{call_target_name = "randhlo.Dropout"}}> '
        f"{{mhlo.backend_config = {{drop_prob = {0.1 + i // 100 / 1000}}}}} "
        f": ({X}, {KEY}) -> ({X}, {MASK}, {KEY})"
        for i in range(count)
    ]
    return "\n".join([*lines, f"return %x{count}, %k{count} : {X}, {KEY}", "}"])


def keyless_functions(count: int) -> str:
    """Each function draws, then calls the next."""
    names = ["main", *(f"f{i}" for i in range(1, count + 1))]
    functions = [
        f"func.func @{name}(%x: {X}) -> {X} {{\n"
        f'%y, %m = "randhlo.Dropout"(%x) {{drop_prob = 0.1}} : ({X}) -> ({X}, {MASK})\n'
        f"%z = call @{callee}(%y) : ({X}) -> {X}\nreturn %z : {X}\n}}"
        for name, callee in itertools.pairwise(names)
    ]
    return "\n".join([*functions, f"func.func @{names[-1]}(%x: {X}) -> {X} {{ return %x : {X} }}"])


def composites(count: int) -> str:
    """Each has a decomposition of its own, as JAX writes them."""
    signature = f"({X}, {KEY}) -> ({X}, {MASK}, {KEY})"
    lines = [f"func.func @main(%x0: {X}, %k0: {KEY}) -> {X} {{"]
    lines += [
        f'%x{i + 1}, %m{i}, %k{i + 1} = "stablehlo.composite"(%x{i}, %k{i}) '
        f'<{{name = "randhlo.Dropout", decomposition = @stub{i}, '
        f"composite_attributes = {{drop_prob = 0.1}}}}> : {signature}"
        for i in range(count)
    ]
    stubs = [f"func.func private @stub{i}{signature}" for i in range(count)]
    return "\n".join([*lines, f"return %x{count} : {X}", "}", *stubs])


MODULES: dict[str, Callable[[int], str]] = {
    "custom calls, 1% of them distinct": custom_calls,
    "composites, each with a decomposition": composites,
    "no keys, each draw in a function of its own": keyless_functions,
}


def measure(module: str) -> tuple[float, float]:
    """Seconds of CPU, and the MiB that the process grew by."""
    command = [sys.executable, "-c", MEASURE]
    done = subprocess.run(command, input=module, text=True, stdout=subprocess.PIPE, check=True)
    seconds, mebibytes = map(float, done.stdout.split())
    return seconds, mebibytes


def tables() -> Iterator[Table]:
    rows = []
    for name, build in MODULES.items():
        modules = [build(SMALL), build(LARGE)]
        rounds = [[measure(module) for module in modules] for _ in range(ROUNDS)]
        (time, memory), (long_time, much_memory) = map(min, zip(*rounds, strict=True))
        rows.append(
            [name, ms(time), ms(long_time), times(long_time / time)]
            + [f"{memory:.1f}", f"{much_memory:.1f}", times(much_memory / memory)]
        )
    header = [f"{SMALL:,}", f"{LARGE:,}"]
    yield Table(
        "legalize",
        ["Placeholders", *(f"{n}, ms" for n in header), "Growth"]
        + [*(f"{n}, MiB" for n in header), "Growth"],
        rows,
    )
