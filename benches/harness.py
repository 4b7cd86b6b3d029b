"""The tables that the benchmarks fill, and the timing that they share with `randhlo.check`."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from randhlo.check.race import Compiled, compiled, ms, race, times

__all__ = ["Compiled", "Table", "close_ratio", "compiled", "ms", "race", "times"]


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


def close_ratio(contestant: Callable[[], Any], peer: Callable[[], Any], rounds: int = 60) -> float:
    """The time of `contestant` over that of `peer`, where they differ by less than one round does from
    the next. It is the median of each round's own ratio, and they take turns at going first."""
    pair = [("contestant", contestant), ("peer", peer)]
    results = (race(dict(pair[:: (-1) ** it]), rounds=1) for it in range(rounds))
    return statistics.median(it["contestant"] / it["peer"] for it in results)
