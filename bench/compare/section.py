"""What one group of benchmarks writes: targets, tables and figures, in Markdown."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .search import Case
from .timing import Result, Timing
from .worker import Record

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
    targets: list[list[str]] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    figures: dict[str, Callable[[Path], None]] = field(default_factory=dict)

    def target(self, work: str, measured: str, goal: str, met: bool) -> None:
        self.targets.append([work, measured, goal, "yes" if met else "**no**"])

    def at_least(self, work: str, value: float, goal: float, form: Form = ratio) -> None:
        self.target(work, form(value), f"at least {form(goal)}", value >= goal)

    def at_most(self, work: str, value: float, goal: float, form: Form = ratio) -> None:
        self.target(work, form(value), f"at most {form(goal)}" if goal else "none", value <= goal)

    def text(self, paragraph: str) -> None:
        self.parts.append(paragraph)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.parts.append(markdown_table(headings, rows))

    def figure(self, name: str, description: str, draw: Callable[[Path], None]) -> None:
        self.figures[f"{FIGURES}/{name}.svg"] = draw
        self.parts.append(f"![{description}]({FIGURES}/{name}.svg)")

    def sides(self, results: Iterable[Result], **columns: tuple[str, Form]) -> None:
        """A row for each side that was timed. `columns` adds figures of the record, by key."""
        rows = []
        for result in results:
            for index, (label, record) in enumerate(result.timed.items()):
                timing, passes = Timing(label, record), result.case.passes(record)
                time = seconds_of(timing) if passes else outcome(result.case, record)
                error = power(timing["error"])
                figures = [form(timing[key]) for key, (_, form) in columns.items()]
                title = "" if index else result.case.title
                rows.append([title, label, time, megabytes(timing.memory), error, *figures])
        more = [heading for heading, _ in columns.values()]
        self.table(["Problem", "Side", "Seconds", "Memory", "Error", *more], rows)

    def tally(self, results: Iterable[Result]) -> None:
        """How each peer did at its best setting, counted over the problems."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for result in results:
            for library in dict.fromkeys(side.library for side in result.case.peers):
                counts[library][standing(result, library)] += 1
        rows = [
            [library, "; ".join(f"{end} ({count})" for end, count in ends.most_common())]
            for library, ends in counts.items()
        ]
        self.table(["Peer", "Among the peers (on how many problems)"], rows)

    def markdown(self) -> str:
        targets = [markdown_table(["Work", "Measured", "Target", "Met"], self.targets)]
        return "\n\n".join((targets if self.targets else []) + self.parts)


def standing(result: Result, library: str) -> str:
    if result.fastest().record.get("library") == library:
        return "is the fastest"
    records = [
        each for each in (result.found | result.timed).values() if each["library"] == library
    ]
    ends = [outcome(result.case, record) for record in records]
    for kind in ("is slower", "is stopped", "ends at", "fails"):
        for end in ends:
            if end.startswith(kind):
                return "is not accurate enough" if kind == "ends at" else end
    return "is not run"
