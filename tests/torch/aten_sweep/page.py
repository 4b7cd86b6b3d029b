"""The table as a page of the docs."""

from pathlib import Path

from randhlo.torch._proven import CLASSES

PATH = Path(__file__).resolve().parents[3] / "docs/aten-ops.md"

INTRODUCTION = """\
# The ATen ops that are lowered

An op of a [PyTorch model](pytorch.md) goes through torch-mlir only if this table has it, for that class of types.
`torch.compile` runs any other op eagerly, and `export` refuses it. A composite op such as `linear` or `cross_entropy` is
not listed, since PyTorch breaks it into these. The [random ops](op-names.md#aten) go through our own rules.

The table has {ops} ops, and {samples:,} samples were run for it. A cell says how many samples gave eager PyTorch's
result with static sizes, and how many with dynamic ones. One wrong result empties the cell. A sample that the lowering
refuses with an error is not counted. `torch.compile` needs only the first number.

The samples are calls that PyTorch's OpInfo samples make, forward and backward, and sums of 3,000 terms. Each also runs with
infinities, NaN, integers at their limits and indices out of range. `half` is bf16 and f16, and `int` is the signed integers.
`tests/torch/aten_sweep` writes this page.

"""


def text(table):
    def cell(entry, type_class):
        return (
            "{} + {}".format(*entry[type_class]).removesuffix(" + 0") if type_class in entry else ""
        )

    rows = [["Op", *CLASSES], ["---", *["--:"] * len(CLASSES)]]
    rows += [[f"`{name}`", *(cell(entry, it) for it in CLASSES)] for name, entry in table.items()]
    samples = sum(sum(entry.get(it, ())) for entry in table.values() for it in CLASSES)
    introduction = INTRODUCTION.format(ops=len(table), samples=samples)
    return introduction + "".join(f"| {' | '.join(row)} |\n" for row in rows)
