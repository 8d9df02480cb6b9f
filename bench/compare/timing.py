"""Time the sides of a case in turn, and keep the records."""

import math
import statistics
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from .search import STEP, Case, best_settings, searched
from .settings import Tolerances
from .worker import Record, Side, Worker
from .workspace import commit, file_name, folder, load, save, size

WARM_UP = 1  # seconds: a shorter first run is not counted
MOST_PATIENCE = 60  # seconds
RETRIES = 3  # at tighter tolerances, as a peer's random order may miss the accuracy


@dataclass
class Timing:
    """A side that finished and met the accuracy. With no record, every figure is NaN."""

    label: str = "none"
    record: Record = field(default_factory=dict)

    def __getitem__(self, key: str) -> float:
        return self.record.get(key, math.nan)

    @property
    def median(self) -> float:
        return statistics.median(self.record.get("times", [math.nan]))

    @property
    def memory(self) -> float:
        return self["memory"]


@dataclass
class Result:
    case: Case
    found: dict[str, Record]  # by the search, if one ran here
    timed: dict[str, Record]

    def fastest_of(self, sides: list[Side]) -> Timing:
        timings = [Timing(side.label, self.timed.get(side.label, {})) for side in sides]
        passing = [timing for timing in timings if self.case.passes(timing.record)]
        return min(passing, key=lambda timing: timing.median, default=Timing())

    def fastest(self, library: str = "") -> Timing:
        """Of one library's settings, or of all the peers."""
        sides = [side for side in self.case.ours + self.case.peers if side.library == library]
        return self.fastest_of(sides if library else self.case.peers)

    @property
    def ours(self) -> Timing:
        return self.fastest("phirisk")

    def lead(self, library: str = "") -> float:
        return self.fastest(library).median / self.ours.median


def wants_another(case: Case, record: Record) -> bool:
    """Up to 9 runs in 2 seconds, and up to 3 in 12."""
    if not (case.repeated and case.passes(record)):
        return False
    times = record["times"]
    total = sum(times) + max(times, default=0)
    return (len(times) < size(9, 2) and total < 2) or (len(times) < size(3, 1) and total < 12)


def first_run(case: Case, worker: Worker, tolerance: float) -> Record:
    """The one that is checked. It also gives the memory, as later ones reuse its pages."""
    cap = cap_of(case, worker.side)
    record = worker.run(tolerance, cap)
    for _ in range(RETRIES if tolerance else 0):
        if not case.passes(record):
            tolerance /= STEP
            record = worker.run(tolerance, cap)
    counts = record.get("seconds", 0) > WARM_UP or (case.passes(record) and not case.repeated)
    stamp = {"commit": commit(), "date": str(date.today()), "library": worker.side.library}
    return record | stamp | {"tolerance": tolerance, "times": [record["seconds"]] if counts else []}


def cap_of(case: Case, side: Side) -> float:
    """A peer that finished in the search is given room to do so again."""
    if side in case.ours:
        return size(600, 30)
    return case.cap if side.named else 2 * case.cap


def time_sides(case: Case, sides: list[Side], tolerances: Tolerances) -> dict[str, Record]:
    with ExitStack() as stack:
        turns = []
        for side in sides:
            worker = stack.enter_context(closing(Worker(side, case.check)))
            tolerance = tolerances.get(side.label, side.tolerance)
            turns.append((worker, first_run(case, worker, tolerance)))
        while due := [(worker, record) for worker, record in turns if wants_another(case, record)]:
            for worker, record in due:
                again = worker.run(record["tolerance"], cap_of(case, worker.side), checked=False)
                if worker.ended:
                    record |= again
                    del record["seconds"]
                else:
                    record["times"].append(again["seconds"])
    return {worker.side.label: record for worker, record in turns}


def path_of(group: str, case: Case) -> Path:
    return folder("timed", group) / file_name(case.title, ".json")


def with_patience(case: Case) -> Case:
    with closing(Worker(case.ours[0], None)) as worker:
        seconds = worker.run(0, cap_of(case, worker.side)).get("compute", 0)
    return replace(case, cap=max(case.cap, min(case.patience * seconds, MOST_PATIENCE)))


def measure(group: str, case: Case) -> Result:
    """Do only what has no record yet. A side that failed is tried again; a capped one is not."""
    if case.patience and not stored(group, case):
        case = with_patience(case)
    tolerances, path = best_settings(group, case), path_of(group, case)
    timed = {label: record for label, record in load(path).items() if "failed" not in record}
    peers = [side for side in case.peers if side.named or side.label in tolerances]
    missing = [side for side in case.ours + peers if side.label not in timed]
    timed |= time_sides(case, missing, tolerances)
    save(path, timed)
    return Result(case, searched(group, case), timed)


def forget(group: str, case: Case, peers_too: bool) -> None:
    path, ours = path_of(group, case), {side.label for side in case.ours}
    timed = load(path)
    stale = ours | {label for label in timed if peers_too and "capped" not in timed[label]}
    save(path, {label: record for label, record in timed.items() if label not in stale})


def stored(group: str, case: Case) -> Result | None:
    timed = load(path_of(group, case))
    complete = all(side.label in timed for side in case.ours)
    return Result(case, searched(group, case), timed) if complete else None
