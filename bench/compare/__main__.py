"""Run the benchmarks and write docs/performance.md. A run resumes where the last one stopped."""

import argparse
import time
from pathlib import Path

from . import against, ledger, machine, page, timing
from .data import SOURCES
from .groups import GROUPS
from .search import Case, best_settings
from .section import number, outcome
from .timing import Result, Timing
from .workspace import ROOT, folder, options, replace, size

PAGE = ROOT / "docs" / "performance.md"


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
    parser.add_argument(
        "--skip", metavar="TEXT", action="append", default=[], help="leave out such problems"
    )
    parser.add_argument("--seed", type=int, default=options.seed, help="that draws the sweep")
    mode = parser.add_mutually_exclusive_group()
    for flag, meaning in (
        ("--search", "only search for the peers' best settings; the machine may be busy"),
        ("--again", "time phirisk and its peers anew"),
        ("--again-ours", "time phirisk anew, and keep the peers' times"),
        ("--write", "only write the page, from the stored results"),
    ):
        mode.add_argument(flag, action="store_true", help=meaning)
    mode.add_argument(
        "--against",
        metavar="LIBRARY",
        type=Path,
        help="time the fits against another build's libphirisk.so, with no peers",
    )
    parser.add_argument(
        "--cpu-time", action="store_true", help="with --against: one thread, for a busy machine"
    )
    arguments = parser.parse_args()
    if arguments.cpu_time and not arguments.against:
        parser.error("--cpu-time needs --against")
    if unknown := [group for group in arguments.groups if group not in GROUPS]:
        parser.error(f"no such group: {', '.join(unknown)}. The groups are {', '.join(GROUPS)}")
    arguments.groups = list(dict.fromkeys(["machine", *(arguments.groups or GROUPS)]))
    return arguments


def name_missing_data() -> None:
    if missing := {name: source for name, source in SOURCES.items() if not source.path}:
        print(
            "Generated data stands in for these sets. To use them, put them under PHIRISK_DATA_DIR:"
        )
        for name, source in missing.items():
            print(f"  {name}, as {source.file}, from {source.published}")


def show_search(group: str, case: Case) -> None:
    for label, tolerance in best_settings(group, case, anew=True).items():
        print(f"    {label}: tolerance {tolerance:.3g}")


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


def stamp_of(results: list[Result]) -> str:
    commits = {each.timed[side.label]["commit"] for each in results for side in each.case.ours}
    dates = {record["date"] for each in results for record in each.timed.values()}
    return page.stamp_of(commits, dates, machine.processor())


def write_page(groups: list[str]) -> None:
    """Of those groups whose results are complete. A quick run writes to a copy of the page."""
    path, sections = size(PAGE, folder() / PAGE.name), {}
    for name in groups:
        stored = [timing.stored(name, case) for case in GROUPS[name].cases()]
        results = [result for result in stored if result]
        if len(results) < len(stored):
            continue
        section = GROUPS[name].report(results)
        sections[name] = section.markdown(), stamp_of(results)
        for line in section.missed:
            print(f"Missed in {name}. {line}")
        for figure, draw in section.figures.items():
            (path.parent / figure).parent.mkdir(exist_ok=True)
            draw(path.parent / figure)
    text = page.update(PAGE.read_text(), sections)
    replace(path, lambda partial: partial.write_text(text))
    print(f"Wrote {path}, with these groups anew: {', '.join(sections) or 'none'}.")


def chosen_work(arguments: argparse.Namespace) -> list[tuple[str, Case]]:
    work = []
    for name in arguments.groups:
        group = GROUPS[name]
        cases = group.cases()[group.compared] if arguments.against else group.cases()
        work += [
            (name, case)
            for case in cases
            if arguments.only in case.title and not any(t in case.title for t in arguments.skip)
        ]
    if not work:
        raise SystemExit("the groups, --only and --skip leave no problem to run")
    return work


def main() -> None:
    arguments = parse_arguments()
    options.quick, options.seed = arguments.quick, arguments.seed
    name_missing_data()
    work = [] if arguments.write else chosen_work(arguments)
    if arguments.against:
        against.run(work, arguments.against.resolve(), arguments.cpu_time)
        return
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

    write_page(arguments.groups)
    if faults:
        raise SystemExit("phirisk failed or missed the accuracy on:\n  " + "\n  ".join(faults))


if __name__ == "__main__":
    main()
