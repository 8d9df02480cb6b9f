"""Ridge at a fixed penalty, with an intercept."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from . import accuracy, library
from .data import Data, generated
from .fit import Fit
from .linear_peers import estimator_run, snap
from .machine import gemm_rate, isa_of, on_each_isa, rates_case
from .plots import plot_times
from .search import Case
from .section import Section, percent
from .timing import Result
from .worker import Record, Run, Side
from .workspace import CORES, cached_arrays, size

ALPHA = 1.0
HEADLINE = 128  # columns


def ours(data: Data) -> Run:
    return library.fitter(data.dense, data.y, penalty=ALPHA)


def scikit(data: Data, **choices: Any) -> Run:
    """On rows of its own. The first run centres them in place, which moves later intercepts."""
    run = estimator_run(Ridge(ALPHA, **choices), data.dense.copy(), data.y)
    means, target_mean = data.dense.mean(axis=0), data.y.mean()

    def for_the_given_rows(tolerance: float) -> Fit:
        w = run(tolerance).coefficients
        return Fit(w, target_mean - means @ w)

    return for_the_given_rows


def intelex(data: Data) -> Run:
    from sklearnex.linear_model import Ridge

    return estimator_run(Ridge(ALPHA, n_jobs=CORES), data.dense, data.y)


def himalaya(data: Data) -> Run:
    from himalaya.ridge import Ridge

    return estimator_run(Ridge(ALPHA, fit_intercept=True), data.dense, data.y)


def check_moments(moments: dict[str, Any], fit: Fit) -> Record:
    w = fit.coefficients[None]
    return {"error": accuracy.ridge_excess(moments, np.array([ALPHA]), w, fit.intercept)}


def check(data: Data, fit: Fit) -> Record:
    moments = cached_arrays(f"moments {data.title}", lambda: accuracy.moments(data.dense, data.y))
    return check_moments(moments, fit)


def peers(data: Data) -> list[Side]:
    def in_place(solver: str, tolerance: float) -> Side:
        prepare = partial(scikit, data, solver=solver, copy_X=False)
        named = data.columns == HEADLINE and solver == "cholesky"
        return Side("scikit-learn", f"{solver}, in place", prepare, CORES, tolerance, named)

    snap_ridge = partial(
        snap, data, 1 / ALPHA, "LinearRegression", CORES, fit_intercept=True, dual=False
    )
    return [
        Side("scikit-learn-intelex", "", partial(intelex, data)),
        in_place("cholesky", 0),
        in_place("sparse_cg", 1e-3),
        in_place("lsqr", 1e-3),
        Side("Snap ML", "primal", snap_ridge, tolerance=1e-3),
        Side("himalaya", "", partial(himalaya, data)),
    ]


def sets() -> list[Data]:
    cells = size(128_000_000, 2_560_000)
    return [generated("regression", cells // d, d) for d in size((32, 128, 512, 1024), (32, 128))]


def cases() -> list[Case]:
    return [rates_case()] + [
        Case(data.shape, partial(check, data), on_each_isa(partial(ours, data)), peers(data))
        for data in sets()
    ]


def report(results: list[Result]) -> Section:
    section, (rates, *fits) = Section(), results
    for data, result in zip(sets(), fits, strict=True):
        bytes_of_x = 8 * data.rows * data.columns
        if data.columns == HEADLINE:
            section.at_least(
                f"{data.shape}: lead over scikit-learn", result.lead("scikit-learn"), 3
            )
            share = result.ours.memory / bytes_of_x
            section.at_most(f"{data.shape}: memory, as a share of X", share, 0.1, percent)
        section.at_least(f"{data.shape}: lead over the fastest peer", result.lead(), 1.5)
        # The limit is a float64 Gram matrix and three reads. A well-conditioned X can need less.
        for side in result.case.ours:
            limit = data.rows * data.columns**2 / gemm_rate(rates, side.library)
            limit += 3 * bytes_of_x / rates.fastest(side.library)["read_bytes_per_second"]
            over = result.fastest(side.library).median / limit
            section.at_most(f"{data.shape}: time over the limit, {isa_of(side)}", over, 1.4)
    section.times(fits)
    section.figure("ridge", "Time to fit ridge", partial(plot_times, fits))
    return section
