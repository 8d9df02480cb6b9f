"""Ridge with the penalty chosen from a grid: for one target, and for each of many."""

import math
from functools import partial

import numpy as np
from sklearn.linear_model import RidgeCV

from . import accuracy, held_out, library
from .data import Data, generated
from .fit import Fit
from .search import Case
from .section import Section
from .timing import Result
from .worker import Record, Run, Side
from .workspace import Array, cached_arrays, size

CHECKED_TARGETS = 64
MOST_REGRET = 0.01  # himalaya scores on five folds, so its choices differ a little


def ours(data: Data, alphas: Array) -> Run:
    grid = {"grid": alphas.ctypes.data, "grid_count": len(alphas), "grid_kind": library.ALPHA}
    return library.fitter(data.dense, data.y, penalty_kind=library.AUTO, **grid)


def scikit(data: Data, alphas: Array) -> Run:
    x, y, estimator = data.dense, data.y, RidgeCV(alphas, alpha_per_target=data.y.ndim > 1)

    def run(_: float) -> Fit:
        estimator.fit(x, y)
        return Fit(estimator.coef_, estimator.intercept_, alpha=estimator.alpha_)

    return run


def himalaya(data: Data, alphas: Array) -> Run:
    from himalaya.ridge import RidgeCV

    x, y = data.dense, data.y
    estimator = RidgeCV(alphas, fit_intercept=True, solver_params={"n_targets_batch": 2000})

    def run(_: float) -> Fit:
        estimator.fit(x, y)
        return Fit(estimator.coef_.T, estimator.intercept_, alpha=estimator.best_alphas_)

    return run


def check(data: Data, alphas: Array, fit: Fit) -> Record:
    """`regret` is how far the chosen alphas' leave-one-out error is above the grid's least."""
    y = data.y.reshape(data.rows, -1)
    some = slice(0, None, math.ceil(y.shape[1] / CHECKED_TARGETS))

    def reference() -> dict[str, Array]:
        curves = accuracy.leave_one_out(data.dense, y[:, some], alphas)
        return accuracy.moments(data.dense, y[:, some]) | {"curves": curves}

    known = cached_arrays(f"selection {data.title}", reference)
    chosen, intercepts = np.ravel(fit.alpha)[some], np.ravel(fit.intercept)[some]
    places = np.abs(np.log(alphas[:, None] / chosen)).argmin(axis=0)
    curves = known["curves"]
    regret = float(np.mean(curves[places, np.arange(len(places))] / curves.min(axis=0)) - 1)
    w = np.atleast_2d(fit.coefficients)[some]
    excess = accuracy.ridge_excess(known, alphas[places], w, intercepts)
    return {"error": excess if regret <= MOST_REGRET else math.inf, "regret": regret}


def case_of(title: str, data: Data, alphas: Array, many: bool) -> Case:
    peers = [Side("scikit-learn", "RidgeCV", partial(scikit, data, alphas), named=True)]
    if many:
        peers.append(Side("himalaya", "RidgeCV", partial(himalaya, data, alphas), named=True))
    own = Side("phirisk", "", partial(ours, data, alphas))
    title = f"{data.shape}, {title}, {len(alphas)} penalties"
    return Case(title, partial(check, data, alphas), [own], peers, cap=size(240, 10))


def cases() -> list[Case]:
    tall = generated("regression", size(200_000, 10_000), 128)
    rows, columns, targets = size((5000, 2000, 10_000), (1000, 100, 200))
    return [
        case_of("one target", tall, np.logspace(-2, 5, 50), False),
        case_of(
            f"{targets:,} targets",
            generated("regression", rows, columns, targets),
            np.logspace(0, 6, 20),
            True,
        ),
        *held_out.cases(),
    ]


def report(results: list[Result]) -> Section:
    section, (one, many, *searches) = Section(), results
    section.at_least("One target: lead over `RidgeCV`", one.lead(), 15)
    section.at_least("Many targets: lead over the faster of himalaya and `RidgeCV`", many.lead(), 2)
    held_out.report(searches, section)
    section.times(results)
    return section
