"""The peers for the hinge and logistic losses, with no intercept."""

import sys
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from .data import Data
from .fit import Fit
from .worker import Run, Side
from .workspace import CORES, HOME

ENDLESS = 10**9  # iterations
SMALL = 2e7  # cells, below which a second layout or a single thread may be the faster


def layouts(data: Data) -> list[str]:
    small = data.rows * data.columns < SMALL
    return ["csr", "dense"] if small and data.density < 0.9 else [data.layout]


def thread_counts(data: Data) -> list[int]:
    small = data.rows * data.columns * data.density < SMALL
    return sorted({1, CORES}) if small else [CORES]


def estimator_run(estimator: Any, x: Any, y: Any) -> Run:
    """For whatever follows scikit-learn's conventions."""

    def run(tolerance: float) -> Fit:
        if tolerance:
            estimator.tol = tolerance
        estimator.fit(x, y)
        intercept = estimator.intercept_ if estimator.fit_intercept else 0
        return Fit(np.squeeze(estimator.coef_).astype(float), np.squeeze(intercept))

    return run


def liblinear(data: Data, c: float, solver: int, threads: int) -> Run:
    if threads > 1:
        sys.path.insert(0, str(HOME / "multicore"))  # both builds have one module name
    from liblinear.liblinearutil import problem, train

    rows = problem(data.y, data.csr)
    flags = f"-q -s {solver} -c {c}" + (f" -m {threads}" if threads > 1 else "")

    def run(tolerance: float) -> Fit:
        model = train(rows, f"{flags} -e {tolerance}")
        return Fit(np.ctypeslib.as_array(model.w, (data.columns,)) * model.label[0])

    return run


def linear_svc(data: Data, c: float) -> Run:
    choices = {"loss": "hinge", "fit_intercept": False, "max_iter": ENDLESS, "random_state": 0}
    return estimator_run(LinearSVC(C=c, **choices), data.csr, data.y)


def rehline(data: Data, c: float, layout: str) -> Run:
    from rehline import ReHLine_solver

    x, slopes, offsets = data.x(layout), -c * data.y[None], np.full((1, data.rows), float(c))
    solve = partial(ReHLine_solver, x, slopes, offsets, max_iter=ENDLESS, verbose=0)
    return lambda tolerance: Fit(np.array(solve(tol=tolerance).beta))


def snap(data: Data, c: float, name: str, threads: int, **choices: Any) -> Run:
    import snapml

    estimator = getattr(snapml, name)(
        regularizer=1 / c, max_iter=ENDLESS, n_jobs=threads, **choices
    )
    x = data.x().astype(np.float32)  # the only type that it computes in
    if not choices.get("dual", True):
        x = x.tocsc() if data.layout == "csr" else np.asfortranarray(x)
    return estimator_run(estimator, x, data.y.astype(np.float32))


def logistic_regression(data: Data, c: float, solver: str, layout: str) -> Run:
    choices = {"solver": solver, "fit_intercept": False, "max_iter": ENDLESS, "random_state": 0}
    return estimator_run(LogisticRegression(C=c, **choices), data.x(layout), data.y)


def intelex(data: Data, c: float, solver: str, threads: int) -> Run:
    from sklearnex.linear_model import LogisticRegression

    choices = {"solver": solver, "fit_intercept": False, "max_iter": 10**6, "n_jobs": threads}
    return estimator_run(LogisticRegression(C=c, **choices), data.dense, data.y)


def liblinear_sides(data: Data, c: float, solver: int, tolerance: float) -> list[Side]:
    builds = [("LIBLINEAR multi-core", CORES)] if CORES > 1 and solver != 7 else []
    return [
        Side(name, f"-s {solver}", partial(liblinear, data, c, solver, threads), threads, tolerance)
        for name, threads in [*builds, ("LIBLINEAR", 1)]
    ]


def hinge_peers(data: Data, c: float) -> list[Side]:
    layout, threads = layouts(data)[0], thread_counts(data)[0]
    return [
        *liblinear_sides(data, c, 3, 0.1),
        Side("ReHLine", layout, partial(rehline, data, c, layout), 1, 1e-6),
        Side("scikit-learn", "LinearSVC", partial(linear_svc, data, c), 1, 3e-3),
        Side("Snap ML", "", partial(snap, data, c, "SupportVectorMachine", threads), threads, 1e-8),
    ]


def logistic_peers(data: Data, c: float) -> list[Side]:
    def scikit(solver: str, layout: str, threads: int) -> Side:
        prepare = partial(logistic_regression, data, c, solver, layout)
        return Side("scikit-learn", f"{solver}, {layout}", prepare, threads, 1e-4)

    newton = ["newton-cholesky"] if data.columns < 2000 else []
    solvers = ["lbfgs", *newton, "newton-cg"]
    if data.density < 1:
        solvers.reverse()
    sides = []
    for threads in thread_counts(data):
        sides += [scikit(solver, each, threads) for solver in solvers for each in layouts(data)]
        for solver in ("lbfgs", "newton-cg") if "dense" in layouts(data) else ():
            prepare = partial(intelex, data, c, solver, threads)
            start = 1 if solver == "lbfgs" else 1e-4  # its L-BFGS tests a sum over rows, not a mean
            sides.append(Side("scikit-learn-intelex", solver, prepare, threads, start))
        for form in ("primal", "dual"):
            prepare = partial(snap, data, c, "LogisticRegression", threads, dual=form == "dual")
            sides.append(Side("Snap ML", form, prepare, threads, 1e-3))
    sides += liblinear_sides(data, c, 0, 1e-3) + liblinear_sides(data, c, 7, 0.1)
    # On large data LIBLINEAR stands for scikit-learn's copy of it, and SAG for SAGA.
    serial = ("liblinear", "sag", "saga") if 1 in thread_counts(data) else ("sag",)
    return sides + [scikit(solver, data.layout, 1) for solver in serial]
