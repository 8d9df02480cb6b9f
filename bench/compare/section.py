"""What one group of benchmarks gives: tables and figures for the page, and missed targets."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .search import Case
from .timing import Result, Timing
from .worker import AVX2, Record

FIGURES = "performance"  # the folder beside the page
Form = Callable[[float], str]


def number(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def power(value: float) -> str:
    text = f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").removesuffix("e0")
    return "–" if math.isnan(value) else text


def with_unit(unit: str, scale: float = 1) -> Form:
    return lambda value: number(value / scale) + ("" if math.isnan(value) else unit)


ratio, seconds, percent = with_unit("×"), with_unit(" s"), with_unit("%", 0.01)


def megabytes(value: float) -> str:
    return "–" if math.isnan(value) else f"{value / 1e6:,.{int(value < 1e7)}f} MB"


def seconds_of(timing: Timing) -> str:
    """The median, and half the range as a share of it."""
    times = timing.record.get("times", [])
    if len(times) < 2:
        return number(timing.median)
    return f"{number(timing.median)} ±{(max(times) - min(times)) / 2 / timing.median:.0%}"


def outcome(case: Case, record: Record) -> str:
    """Why a side has no time."""
    if "failed" in record:
        return f"fails ({record['failed']})"
    if record.get("capped", 0) >= case.cap:
        return f"is stopped at {record['capped']:g} s"
    if "capped" in record or case.passes(record):
        return "is slower"
    return f"ends at an error of {power(record['error'])}"


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
        for row in [headings, *rows]
    ]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


@dataclass
class Section:
    missed: list[str] = field(default_factory=list)  # for the console
    parts: list[str] = field(default_factory=list)
    figures: dict[str, Callable[[Path], None]] = field(default_factory=dict)

    def at_least(self, work: str, value: float, goal: float, form: Form = ratio) -> None:
        if not value >= goal:
            self.missed.append(f"{work}: {form(value)}, where the target is at least {form(goal)}")

    def at_most(self, work: str, value: float, goal: float, form: Form = ratio) -> None:
        if not value <= goal:
            self.missed.append(f"{work}: {form(value)}, where the target is at most {form(goal)}")

    def text(self, paragraph: str) -> None:
        self.parts.append(paragraph)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.parts.append(markdown_table(headings, rows))

    def figure(self, name: str, description: str, draw: Callable[[Path], None]) -> None:
        self.figures[f"{FIGURES}/{name}.svg"] = draw
        self.parts.append(f"![{description}]({FIGURES}/{name}.svg)")

    def times(self, results: Sequence[Result]) -> None:
        """A row for each problem: phirisk, and its fastest peer if the problems have peers."""
        narrower = any(AVX2 in result.timed for result in results)
        raced = any(result.case.peers for result in results)
        rows = [
            [result.case.title, seconds_of(result.ours)]
            + [seconds_of(result.fastest(AVX2))] * narrower
            + [megabytes(result.ours.memory)]
            + peer_cells(result) * raced
            for result in results
        ]
        headings = ["Problem", "phirisk, s"] + ["With AVX2, s"] * narrower + ["Memory"]
        self.table(headings + ["Fastest peer", "Peer, s", "Peer's memory", "Lead"] * raced, rows)
        if raced:
            self.text(f"Peers: {', '.join(peer_names(results))}.")

    def markdown(self) -> str:
        return "\n\n".join(self.parts)


def peer_cells(result: Result) -> list[str]:
    peer = result.fastest()
    if not peer.record:
        return ["none finishes" if result.case.peers else "–", "–", "–", "–"]
    return [peer.label, seconds_of(peer), megabytes(peer.memory), ratio(result.lead())]


def peer_names(results: Sequence[Result]) -> list[str]:
    records = [each for result in results for each in (result.found | result.timed).values()]
    failed = {record["library"] for record in records if "failed" in record}
    libraries = {side.library for result in results for side in result.case.peers}
    return [
        name + " (fails on some problems)" * (name in failed)
        for name in sorted(libraries, key=str.lower)
    ]


def table_of_times(results: list[Result]) -> Section:
    """The report of a group that needs no other."""
    section = Section()
    section.times(results)
    return section
