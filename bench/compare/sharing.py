"""Fits that share their cores with other work, as bench_sharing times them."""

import json

from .command import BIN, output_of
from .fit import Fit
from .search import Case
from .section import Section, number, ratio
from .timing import Result
from .worker import Run, Side

HEADINGS = {
    "two_processes": "Two processes",
    "two_threads": "Two threads",
    "beside_loops": "Beside busy loops",
}


def ours() -> Run:
    def run(_: float) -> Fit:
        lines = output_of(BIN / "bench_sharing").splitlines()
        return Fit(facts={"fits": [json.loads(line) for line in lines]})

    return run


def cases() -> list[Case]:
    return [Case("shared cores", None, [Side("phirisk", "", ours)], repeated=False)]


def report(results: list[Result]) -> Section:
    section, fits = Section(), results[0].ours.record.get("fits", [])
    for key in "two_processes", "two_threads":
        worst = max((fit[key] for fit in fits), default=float("nan"))
        section.at_most(f"{HEADINGS[key]} at once, over one after the other: the worst", worst, 1.3)
    section.table(
        ["Fit", "Seconds alone", *HEADINGS.values()],
        [
            [fit["fit"], number(fit["alone"]), *(ratio(fit[key]) for key in HEADINGS)]
            for fit in fits
        ],
    )
    return section
