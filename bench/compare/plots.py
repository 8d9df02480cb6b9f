"""The figures of the page."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .timing import Result
from .worker import Record

OURS, THEIRS, GUIDE = "#0072b2", "#d55e00", "#999999"
LEGEND: dict[str, Any] = {"loc": "outside upper center", "ncols": 3, "frameon": False}


def save(figure: Figure, path: Path) -> None:
    """Text stays text, and the same figures give the same file."""
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "phirisk"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def plot_times(results: list[Result], path: Path) -> None:
    figure = Figure((8, 1.3 + 0.26 * len(results)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(results))
    ours = [result.ours.median for result in results]
    peers = [result.fastest().median for result in results]
    axes.hlines(rows, ours, peers, color=GUIDE, zorder=1)
    axes.scatter(ours, rows, color=OURS, label="phirisk")
    axes.scatter(peers, rows, color=THEIRS, marker="s", label="fastest peer")
    stopped = [row for row in rows if not results[row].fastest().record]
    if stopped:
        caps = [results[row].case.cap for row in stopped]
        axes.scatter(caps, stopped, color=THEIRS, marker=">", label="no peer finishes")
    axes.set_yticks(rows, [result.case.title for result in results])
    axes.set(xscale="log", xlabel="seconds", ylim=(len(results) - 0.5, -0.5))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(axis="x", alpha=0.3)
    figure.legend(**LEGEND)
    save(figure, path)


def plot_bandwidth(cases_by_isa: dict[str, list[Record]], path: Path) -> None:
    figure = Figure((8, 3.5), layout="constrained")
    panels = figure.subplots(1, len(cases_by_isa), sharey=True, squeeze=False)[0]
    for axes, (isa, cases) in zip(panels, cases_by_isa.items(), strict=True):
        for kind, colour, shift in (("32", OURS, 0.96), ("64", THEIRS, 1.04)):
            chosen = [case for case in cases if case["type"] == f"f{kind}"]
            widths = [shift * case["columns"] for case in chosen]
            shares = [case["of_bandwidth"] for case in chosen]
            axes.scatter(
                widths, shares, 12, colour, alpha=0.6, label=f"float{kind}, a dot for each loss"
            )
        axes.axhline(1, color=GUIDE, zorder=0)
        axes.set(xscale="log", xlabel="columns", xlim=(12, 5500), title=isa)
        ticks = 16, 64, 256, 1024, 4096
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
    panels[0].set(ylabel="share of the read bandwidth", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), **LEGEND)
    save(figure, path)


def plot_leads(points: list[tuple[float, float, bool]], path: Path) -> None:
    """A point is phirisk's time, the fastest peer's, and whether that peer finished."""
    figure = Figure((6, 5), layout="constrained")
    axes = figure.subplots()
    for finished, colour, marker, label in (
        (True, OURS, "o", "a peer finishes"),
        (False, THEIRS, "^", "the peers are stopped"),
    ):
        chosen = [point for point in points if point[2] == finished]
        ours, theirs = [point[0] for point in chosen], [point[1] for point in chosen]
        axes.scatter(ours, theirs, 14, colour, marker=marker, label=label)
    axes.set(xscale="log", yscale="log", xlabel="phirisk, s", ylabel="fastest peer, s")
    axes.axline((0.01, 0.01), (1, 1), color=GUIDE, zorder=0, label="equal times")
    figure.legend(**LEGEND)
    save(figure, path)
