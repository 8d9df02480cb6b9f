"""Find each peer's loosest tolerance that meets the accuracy, and which peers are worth timing.

Every decision rests on processor time, so the search may run on a busy machine.
"""

import math
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from . import settings
from .worker import Check, Record, Side, Worker
from .workspace import file_name, folder, load, save, size

STEP = math.sqrt(10)  # between the tolerances tried
LOOSEST, TIGHTEST = 1e4, 1e-14
# As multiples of the best peer's time: where a peer is given up, and up to where it is timed.
OUTRUN, CONTENDING = 1.6, 2.5
MOST_BEHIND = 5  # seconds, for both
MOST_CONTENDERS = 4
FIRST_CALL = 0.2  # seconds that a library may need once, to start its threads and fault in its code


@dataclass
class Case:
    title: str
    check: Check | None  # gives `error`, and any other figures; None where nothing is fitted
    ours: list[Side]
    peers: list[Side] = field(default_factory=list)  # the likely winners first
    accuracy: float = 1e-6
    cap: float = field(default_factory=lambda: size(30.0, 1.0))
    patience: float = 0  # the cap is raised to this many times phirisk's time
    repeated: bool = True
    recorded: bool = True  # whether settings.json keeps its peers' best settings

    def passes(self, record: Record) -> bool:
        return "seconds" in record and (not self.check or record["error"] <= self.accuracy)


def attempt(worker: Worker, tolerance: float, cap: float) -> Record:
    record = worker.run(tolerance, cap)
    if record.get("compute", math.inf) < FIRST_CALL:
        record |= worker.run(tolerance, cap, checked=False)
    return record | {"tolerance": tolerance}


def stalls(failures: list[Record]) -> bool:
    """A thousandth of the tolerance has not halved the error."""
    last = failures[-1]
    earlier = [each for each in failures if each["tolerance"] > 999 * last["tolerance"]]
    return bool(earlier) and not last["error"] < earlier[-1]["error"] / 2


def worth_loosening(case: Case, record: Record) -> bool:
    """A long run is repeated only if its error leaves room for a step."""
    return record["compute"] < MOST_BEHIND or record["error"] * STEP <= case.accuracy


def search_tolerance(case: Case, worker: Worker, to_beat: float) -> Record:
    """Tighten until the side passes, then loosen while it still does."""
    cap = min(case.cap, OUTRUN * to_beat + FIRST_CALL, to_beat + MOST_BEHIND)
    tolerance, failures = worker.side.tolerance, list[Record]()
    while not case.passes(best := attempt(worker, tolerance, cap)):
        if worker.ended:
            return best
        failures.append(best)
        if tolerance <= TIGHTEST or stalls(failures):
            return best
        if best["compute"] > to_beat + FIRST_CALL:  # and a tighter run takes longer still
            return {"capped": best["compute"]}
        # The error falls at best as the square of the tolerance, so this seldom overshoots.
        steps = math.log10(min(1, best["error"]) / case.accuracy)
        tolerance /= STEP ** max(1, math.ceil(steps))
    loosest = failures[-1]["tolerance"] / 2 if failures else LOOSEST
    while 0 < best["tolerance"] * STEP < loosest and worth_loosening(case, best):
        if not case.passes(looser := attempt(worker, best["tolerance"] * STEP, cap)):
            break
        best = looser
    return best


def best_time(case: Case, found: dict[str, Record]) -> float:
    return min((each["compute"] for each in found.values() if case.passes(each)), default=math.inf)


def path_of(group: str, case: Case) -> Path:
    return folder("search", group) / file_name(case.title, ".json")


def searched(group: str, case: Case) -> dict[str, Record]:
    """The record of each peer's best run, by label."""
    found = load(path_of(group, case))
    return {side.label: found[side.label] for side in case.peers if side.label in found}


def search(group: str, case: Case) -> dict[str, Record]:
    """Each record is saved as soon as it is known. A peer that failed is tried again."""
    found = {label: each for label, each in searched(group, case).items() if "failed" not in each}
    for side in case.peers:
        if side.label in found or side.named:
            continue
        with closing(Worker(side, case.check)) as worker:
            record = search_tolerance(case, worker, best_time(case, found))
        found[side.label] = record | {"library": side.library}
        save(path_of(group, case), found)
    return found


def contenders(case: Case, found: dict[str, Record]) -> settings.Tolerances:
    best = best_time(case, found)
    limit = min(CONTENDING * best, best + MOST_BEHIND)
    passing = sorted(
        (label for label in found if case.passes(found[label])),
        key=lambda label: found[label]["compute"],
    )
    near = [label for label in passing[:MOST_CONTENDERS] if found[label]["compute"] <= limit]
    return {label: found[label]["tolerance"] for label in near}


def best_settings(group: str, case: Case, anew: bool = False) -> settings.Tolerances:
    """The recorded ones, or else those of a search. It is recorded unless a peer failed in it."""
    problem = f"{group}: {case.title}"
    libraries = {side.library for side in case.peers if not side.named}
    if not libraries:
        return {}
    known = None if anew else settings.recorded(problem, libraries)
    if known is not None and known.keys() <= {side.label for side in case.peers}:
        return known
    found = search(group, case)
    tolerances = contenders(case, found)
    if case.recorded and not any("failed" in each for each in found.values()):
        settings.record(problem, libraries, tolerances)
    return tolerances
