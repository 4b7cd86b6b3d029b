"""The tables that the benchmarks fill, and the timing that they share with `randhlo.check`."""

from collections.abc import Sequence
from dataclasses import dataclass

from randhlo.check.race import Compiled, compiled, ms, race, times

__all__ = ["Compiled", "Table", "compiled", "ms", "race", "times"]


@dataclass(frozen=True)
class Table:
    """One table of the docs. `./dev bench --record` puts it between the markers with its name."""

    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    # An SVG of the same figures, recorded as docs/NAME.svg.
    chart: str | None = None

    def markdown(self) -> str:
        rule = ["---"] + ["--:"] * (len(self.header) - 1)
        return "".join(f"| {' | '.join(row)} |\n" for row in [self.header, rule, *self.rows])
