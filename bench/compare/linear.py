"""The hinge and logistic losses: the time to come within 1e-6 of the optimum."""

import math
from functools import partial
from statistics import geometric_mean
from typing import Any

from . import accuracy, library
from .data import Data, generated, published
from .fit import Fit
from .linear_peers import hinge_peers, layouts, logistic_peers
from .plots import plot_times
from .search import Case
from .section import Section, ratio
from .timing import Result
from .worker import Record, Run, Side
from .workspace import Array, cached_arrays, size

GOALS = {"hinge": 5, "logistic": 7}
TEXT = "reuters", "sector"
PROVEN = 5e-8  # how near the optimum its lower bound must be


def ours(data: Data, loss: str, c: float, layout: str = "", **choices: Any) -> Run:
    settings = {"loss": loss, "penalty_kind": library.C, "penalty": c, "intercept": 0} | choices
    return library.fitter(data.x(layout), data.y, **settings)


def lower_bound(data: Data, loss: str, c: float) -> float:
    """phirisk proposes the dual variables, and NumPy proves what they bound."""

    def prove() -> dict[str, Array]:
        fit = ours(data, loss, c, tolerance=1e-9, keep_duals=1)(0)
        problem = loss, data.x(), data.y, 1 / (2 * c * data.rows)
        bound = accuracy.margin_lower_bound(*problem, fit.duals[0])
        gap = 1 - bound / accuracy.margin_objective(*problem, fit.coefficients)
        if not gap <= PROVEN:
            raise RuntimeError(f"the optimum of {data.name} is known only to {gap:.1e}")
        return {"bound": bound}

    return float(cached_arrays(f"optimum {data.name} {data.shape} {loss} {c}", prove)["bound"])


def check(data: Data, loss: str, c: float, fit: Fit) -> Record:
    mu = 1 / (2 * c * data.rows)
    objective = accuracy.margin_objective(loss, data.x(), data.y, mu, fit.coefficients)
    return {"error": 1 - lower_bound(data, loss, c) / objective}


def cases(loss: str) -> list[Case]:
    names = ["a9a", "w8a", "ijcnn1", "higgs_sample", "svmguide1", "reuters", "sector"]
    sets = [published(name) for name in size([*names, "Fashion-MNIST"], ["a9a", "reuters"])]
    sets.append(generated("classes", size(10**6, 4000), 128))
    return [
        Case(
            f"{data.name}, C = {c}",
            partial(check, data, loss, c),
            [Side("phirisk", each, partial(ours, data, loss, c, each)) for each in layouts(data)],
            hinge_peers(data, c) if loss == "hinge" else logistic_peers(data, c),
        )
        for c in size((1, 100), (1,))
        for data in sets
    ]


def report(loss: str, results: list[Result]) -> Section:
    finished = [result for result in results if result.fastest().record]
    behind = [
        each for each in finished if not each.ours.median <= 1.2 * each.fastest().median + 0.005
    ]
    leads = [result.lead() for result in finished]
    mean = geometric_mean(leads) if leads and all(lead > 0 for lead in leads) else math.nan

    section = Section()
    section.at_least(
        f"Lead over the fastest peer, geometric mean of {len(leads)}", mean, GOALS[loss]
    )
    section.at_most("Problems slower than a peer by over 20% plus 5 ms", len(behind), 0, str)
    if loss == "logistic":
        section.at_least("The least lead", min(leads, default=math.nan), 2)
    else:
        on_text = [each.lead() for each in finished if any(map(each.case.title.count, TEXT))]
        section.at_least("The least lead on text", min(on_text, default=math.nan), 3)
    unsolved = sum(not result.ours.record for result in results)
    section.at_most("Problems that phirisk does not finish", unsolved, 0, str)
    section.text(
        f"The lead is {ratio(mean)} in the geometric mean of the {len(leads)} problems that a peer "
        "finishes."
    )
    section.times(results)
    section.figure(loss, "Time to come within 1e-6 of the optimum", partial(plot_times, results))
    return section
