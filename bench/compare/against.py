"""Time this build of phirisk against another build, on the same problems and in one run."""

import math
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean, median

from .search import Case
from .section import number
from .timing import WARM_UP, cap_of
from .worker import Record, Run, Side, Worker
from .workspace import CORES, options

MOST_MEAN, MOST_WORST = 1.05, 1.2  # this build's time over the other's
# More rounds steady a ratio and lengthen the run: (rounds, seconds that they may take together).
BY_WALL_CLOCK = (25, 0.6), (3, 6)
BY_CPU_TIME = ((5, 0.2),)
SECOND_LOOK = (25, 3), (3, 15)  # for a problem that seems over MOST_WORST, which may be noise
HEADING = f"{'ratio':>6} {'this, s':>8} {'other, s':>8} {'passes':>13} {'iterations':>13}  problem"


@dataclass
class Comparison:
    title: str
    clock: str  # the key of a record's time
    rounds: list[list[Record]]  # in each, this build's record and the other's

    @property
    def counted(self) -> list[list[Record]]:
        """A short first round is a warm-up."""
        short = all(record[self.clock] < WARM_UP for record in self.rounds[0])
        return self.rounds[1:] if short and len(self.rounds) > 1 else self.rounds

    @property
    def ratio(self) -> float:
        """Within each round, so that a drift in the machine's speed cancels."""
        return median(this[self.clock] / other[self.clock] for this, other in self.counted)

    @property
    def fault(self) -> str:
        this, other = self.rounds[-1]
        for name, record in ("this build", this), ("the other build", other):
            if "capped" in record:
                return f"{name} is stopped at {record['capped']:g} s"
            if "failed" in record:
                return f"{name} fails: {record['failed']}"
            if not record.get("converged", True):
                return f"{name} does not converge"
        if "objective" not in this:
            return ""
        # Each objective lies within its gap of the optimum. The last term is for rounding.
        low, high = sorted((this["objective"], other["objective"]))
        if high - low <= (this["gap"] + other["gap"] + 1e-9) * high:
            return ""
        return f"the objectives {this['objective']} and {other['objective']} contradict their gaps"

    def wants_another(self) -> bool:
        if self.fault:
            return False
        times = [this[self.clock] + other[self.clock] for this, other in self.rounds]
        budgets = BY_CPU_TIME if self.clock == "compute" else BY_WALL_CLOCK
        return any(
            len(times) < rounds and sum(times) + times[-1] < seconds
            for rounds, seconds in (budgets if self.ratio <= MOST_WORST else SECOND_LOOK)
        )

    def line(self) -> str:
        if self.fault:
            return f"{'FAULT':>6} {self.title}: {self.fault}"
        times = (median(each[build][self.clock] for each in self.counted) for build in (0, 1))
        counts = (
            " / ".join(number(record.get(key, math.nan)) for record in self.rounds[-1])
            for key in ("passes", "iterations")
        )
        cells = [f"{number(time):>8}" for time in times] + [f"{each:>13}" for each in counts]
        return f"{self.ratio:6.3f} {' '.join(cells)}  {self.title}"


def with_library(side: Side, library: Path, threads: int) -> Side:
    def prepare() -> Run:
        options.library, options.threads = library, threads  # in the worker's process alone
        return side.prepare()

    return replace(side, prepare=prepare, threads=threads)


def compare(title: str, case: Case, side: Side, other: Path, cpu_time: bool) -> Comparison:
    comparison = Comparison(title, "compute" if cpu_time else "seconds", [])
    threads = 1 if cpu_time else CORES
    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(with_library(side, library, threads), None)))
            for library in (options.library, other)
        ]
        while not comparison.rounds or comparison.wants_another():
            order = -1 if len(comparison.rounds) % 2 else 1  # each build goes first in turn
            records = [worker.run(0, cap_of(case, side)) for worker in workers[::order]]
            comparison.rounds.append(records[::order])
    return comparison


def problems(work: list[tuple[str, Case]]) -> list[tuple[str, Case, Side]]:
    """Each layout of the rows is a problem of its own."""
    return [
        (", ".join(filter(None, (f"{group}: {case.title}", side.setting))), case, side)
        for group, case in work
        for side in case.ours
        if case.check and side.library == "phirisk"
    ]


def run(work: list[tuple[str, Case]], other: Path, cpu_time: bool) -> None:
    """Exits with an error on a fault, or if this build is the slower by more than the limits."""
    for library in options.library, other:
        if not library.is_file():
            raise SystemExit(f"{library} is not a file")
    print(f"This build is {options.library}, and the other is {other}.\n{HEADING}", flush=True)
    comparisons = []
    for problem in problems(work):
        comparisons.append(compare(*problem, other, cpu_time))
        print(comparisons[-1].line(), flush=True)
    if not comparisons:
        raise SystemExit("none of these problems is a fit")
    timed = [each for each in comparisons if not each.fault]
    complaints = [each.line().strip() for each in comparisons if each.fault]
    if timed:
        mean = geometric_mean(each.ratio for each in timed)
        worst = max(timed, key=lambda each: each.ratio)
        print(f"Geometric mean of {len(timed)}: {mean:.3f}")
        print(f"Worst: {worst.ratio:.3f}, {worst.title}")
        if not (mean <= MOST_MEAN and worst.ratio <= MOST_WORST):
            complaints.append(f"Slower than {MOST_MEAN} in the mean or {MOST_WORST} at worst.")
    if complaints:
        raise SystemExit("\n".join(complaints))
