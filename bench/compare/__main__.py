"""Run the benchmarks and write docs/performance.md. A run resumes where the last one stopped."""

import argparse
import time
from collections.abc import Callable
from functools import partial

from . import (
    kernel_ridge,
    ledger,
    linear,
    machine,
    nystrom,
    page,
    ranks,
    reading,
    ridge,
    risk,
    scaling,
    selection,
    sharing,
    streaming,
    svm,
    timing,
)
from .data import SOURCES
from .search import Case, contenders, search
from .section import Section, number, outcome
from .timing import Result, Timing
from .workspace import options

GROUPS: dict[str, tuple[Callable[[], list[Case]], Callable[[list[Result]], Section]]] = {
    "machine": (lambda: [machine.rates_case()], machine.report),
    "risk": (risk.cases, risk.report),
    "ridge": (ridge.cases, ridge.report),
    "hinge": (partial(linear.cases, "hinge"), partial(linear.report, "hinge")),
    "logistic": (partial(linear.cases, "logistic"), partial(linear.report, "logistic")),
    "selection": (selection.cases, selection.report),
    "kernel-ridge": (kernel_ridge.cases, kernel_ridge.report),
    "nystrom": (nystrom.cases, nystrom.report),
    "svm": (svm.cases, svm.report),
    "scaling": (scaling.cases, scaling.report),
    "streaming": (streaming.cases, streaming.report),
    "reading": (reading.cases, reading.report),
    "ranks": (ranks.cases, ranks.report),
    "sharing": (sharing.cases, sharing.report),
    "ledger": (ledger.cases, ledger.report),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; by default all"
    )
    parser.add_argument(
        "--quick", action="store_true", help="small sizes, written to a copy of the page"
    )
    parser.add_argument(
        "--only", metavar="TEXT", default="", help="just the problems with this in their titles"
    )
    mode = parser.add_mutually_exclusive_group()
    for flag, meaning in (
        ("--search", "only find the peers' best settings, which needs no idle machine"),
        ("--again", "time phirisk and its peers anew"),
        ("--again-ours", "time phirisk anew, and keep the peers' times"),
        ("--write", "only write the page, from the stored results"),
    ):
        mode.add_argument(flag, action="store_true", help=meaning)
    arguments = parser.parse_args()
    if unknown := [group for group in arguments.groups if group not in GROUPS]:
        parser.error(f"no such group: {', '.join(unknown)}. The groups are {', '.join(GROUPS)}")
    return arguments


def name_missing_data() -> None:
    if missing := {name: source for name, source in SOURCES.items() if not source.path}:
        print(
            "Generated data stands in for these sets. To use them, put them under PHIRISK_DATA_DIR:"
        )
        for name, source in missing.items():
            print(f"  {name}, as {source.file}, from {source.published}")


def show_search(group: str, case: Case) -> None:
    found = search(group, case)
    for side in contenders(case, found):
        if record := found.get(side.label):
            print(f"    {side.label}: about {number(record['compute'])} s")


def show_timing(group: str, case: Case) -> bool:
    """Whether phirisk ran, and met the accuracy."""
    result = timing.measure(group, case)
    failed = {label: record for label, record in result.found.items() if "failed" in record}
    for label, record in (failed | result.timed).items():
        timed = case.passes(record)
        print(
            f"    {label}:",
            f"{number(Timing(label, record).median)} s" if timed else outcome(case, record),
        )
    return all(case.passes(result.timed[side.label]) for side in case.ours)


def finished_sections() -> dict[str, tuple[Section, list[Result]]]:
    sections = {}
    for group, (cases, report) in GROUPS.items():
        stored = [timing.stored(group, case) for case in cases()]
        results = [result for result in stored if result]
        if len(results) == len(stored):
            sections[group] = report(results), results
    return sections


def main() -> None:
    arguments = parse_arguments()
    options.quick = arguments.quick
    name_missing_data()
    groups = [] if arguments.write else dict.fromkeys(["machine", *(arguments.groups or GROUPS)])
    work = [
        (group, case)
        for group in groups
        for case in GROUPS[group][0]()
        if arguments.only in case.title
    ]
    if not work and not arguments.write:
        raise SystemExit(f"no problem has '{arguments.only}' in its title")
    if not ledger.MODULE.exists() and any(group == "ledger" for group, _ in work):
        print("With no CUDA toolkit the ledger is not built, and its group is left out.")
        work = [(group, case) for group, case in work if group != "ledger"]
    for group, case in work if arguments.again or arguments.again_ours else []:
        timing.forget(group, case, peers_too=arguments.again)

    start, faults = time.monotonic(), []
    for group, case in work:
        print(f"{time.monotonic() - start:4.0f} s  {group}: {case.title}", flush=True)
        if arguments.search:
            show_search(group, case)
        elif not show_timing(group, case):
            faults.append(f"{group}: {case.title}")
    if arguments.search:
        return

    sections = finished_sections()
    for group, (section, _) in sections.items():
        for task, measured, goal, met in section.targets:
            if met != "yes":
                print(f"Missed in {group}. {task}: {measured}, where the target is {goal}")
    print(f"Wrote {page.write(sections)}, with {len(sections)} of {len(GROUPS)} groups.")
    if faults:
        raise SystemExit("phirisk failed or missed the accuracy on:\n  " + "\n  ".join(faults))


if __name__ == "__main__":
    main()
