"""A bar chart of times, as SVG."""

import io
from collections.abc import Collection, Mapping

import matplotlib
from harness import ms
from matplotlib.figure import Figure


def bars(title: str, seconds: Mapping[str, float], peers: Collection[str]) -> str:
    """A bar per name. Those of `peers` are grey."""
    figure = Figure(figsize=(8, 0.8 + 0.35 * len(seconds)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(
        [name.replace("`", "") for name in seconds],
        list(seconds.values()),
        color=["#9aa0a6" if name in peers else "#1a73e8" for name in seconds],
    )
    axes.bar_label(drawn, [f"{ms(value)} ms" for value in seconds.values()], padding=4)
    axes.set(title=title, xticks=[], xmargin=0.12)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": title}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
