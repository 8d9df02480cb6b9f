"""Fits with an L1 penalty: the time to come within 1e-6 of the optimum.

The lasso and the quantile have an intercept. The logistic loss has none, as in linear.py, since
some peers would penalise it.
"""

import math
from dataclasses import dataclass
from functools import cache, partial
from statistics import geometric_mean

import numpy as np
from scipy.sparse import csc_matrix
from scipy.special import xlogy
from sklearn.linear_model import Lasso, LogisticRegression, QuantileRegressor

from . import library
from .data import NOISE, Data, generate, published
from .fit import Fit
from .linear import PROVEN
from .linear_peers import ENDLESS, estimator_run, liblinear, thread_counts
from .plots import plot_times
from .search import Case
from .section import Section, ratio
from .timing import Result
from .worker import Record, Run, Side
from .workspace import CORES, Array, cached_arrays, size

GOAL, QUANTILE_GOAL = 4, 300
CAP, QUANTILE_CAP = 12, 60  # seconds, after which a peer is stopped
QUANTILE = 0.9
TRUE_TERMS = 100  # of the generated rows


@dataclass
class Problem:
    data: Data
    loss: str
    share: float  # of the l1 at which every coefficient is 0

    @property
    def title(self) -> str:
        name = {"square": "lasso", "quantile": f"quantile {QUANTILE}"}.get(self.loss, self.loss)
        return f"{self.data.name}, {name}, λ = {self.share:g} λmax"

    @property
    def intercept(self) -> bool:
        return self.loss != "logistic"

    def l1(self) -> float:
        y = self.data.y
        if self.loss == "quantile":
            duals = QUANTILE - (y < np.quantile(y, QUANTILE))
        else:
            duals = 2 * y if self.loss == "square" else y / 2
        return self.share * float(np.abs(self.correlations(duals)).max())

    def correlations(self, duals: Array) -> Array:
        return self.data.x().T @ (duals - self.intercept * duals.mean()) / self.data.rows

    def objective(self, fit: Fit) -> float:
        y, scores = self.data.y, self.data.x() @ fit.coefficients + fit.intercept
        if self.loss == "quantile":
            losses = np.maximum(QUANTILE * (y - scores), (QUANTILE - 1) * (y - scores))
        else:
            losses = (y - scores) ** 2 if self.loss == "square" else np.logaddexp(0, -y * scores)
        return float(losses.mean() + self.l1() * np.abs(fit.coefficients).sum())

    def dual_objective(self, duals: Array) -> float:
        """The duals are first made feasible, to within the rounding of their sum."""
        y = self.data.y
        if self.loss == "quantile":
            duals = np.clip(duals, QUANTILE - 1, QUANTILE)
        if self.intercept and abs(duals.sum()) > 1e-12 * np.abs(duals).sum():
            return -math.inf
        a = duals * min(1, self.l1() / np.abs(self.correlations(duals)).max())
        if self.loss == "logistic":
            return float(-np.mean(xlogy(y * a, y * a) + xlogy(1 - y * a, 1 - y * a)))
        return float(np.mean(y * a - (a * a / 4 if self.loss == "square" else 0)))


def ours(problem: Problem, tolerance: float = 1e-6, keep_duals: bool = False) -> Run:
    return library.fitter(
        problem.data.x(),
        problem.data.y,
        loss=problem.loss,
        loss_parameter=QUANTILE,
        penalty=0,
        l1=problem.l1(),
        intercept=problem.intercept,
        tolerance=tolerance,
        keep_duals=keep_duals,
    )


def check(problem: Problem, fit: Fit) -> Record:
    """phirisk proposes the dual variables, and NumPy proves what they bound."""

    def prove() -> dict[str, Array]:
        best = ours(problem, PROVEN / 10, keep_duals=True)(0)
        bound = problem.dual_objective(best.duals[0])
        if not (gap := 1 - bound / problem.objective(best)) <= PROVEN:
            raise RuntimeError(f"the optimum of {problem.title} is known only to {gap:.1e}")
        return {"bound": bound}

    title = f"optimum {problem.data.rows} {problem.title}"
    return {"error": 1 - float(cached_arrays(title, prove)["bound"]) / problem.objective(fit)}


def by_columns(data: Data) -> Array:
    """The layout that coordinate descent works in, made before the clock starts."""
    return data.csr.tocsc() if data.layout == "csr" else np.asfortranarray(data.dense)


def skglm_run(loss: str, l1: float, x: Array, y: Array) -> Run:
    import skglm

    if loss == "square":
        return estimator_run(skglm.Lasso(l1 / 2, max_iter=10**4), x, y)
    estimator = skglm.SparseLogisticRegression(l1, fit_intercept=False, max_iter=10**4)
    return estimator_run(estimator, x, y)


def skglm(problem: Problem) -> Run:
    return skglm_run(problem.loss, problem.l1(), by_columns(problem.data), problem.data.y)


@cache
def compile_skglm(loss: str, layout: str) -> None:
    x, y = generate("classes", 50, 20, 1, 1)
    skglm_run(loss, 0.01, csc_matrix(x) if layout == "csr" else np.asfortranarray(x), y)(1e-6)


def celer(problem: Problem) -> Run:
    import celer

    if problem.loss == "square":
        estimator = celer.Lasso(problem.l1() / 2, max_iter=10**4, max_epochs=10**6)
    else:
        estimator = celer.LogisticRegression(C=1 / problem.l1() / problem.data.rows, max_iter=10**4)
    return estimator_run(estimator, by_columns(problem.data), problem.data.y)


def scikit_lasso(problem: Problem, gram: bool) -> Run:
    estimator = Lasso(problem.l1() / 2, precompute=gram, max_iter=ENDLESS)
    x = np.asfortranarray(problem.data.dense) if gram else by_columns(problem.data)
    return estimator_run(estimator, x, problem.data.y)


def scikit_logistic(problem: Problem) -> Run:
    choices = {"l1_ratio": 1, "solver": "saga", "fit_intercept": False, "max_iter": ENDLESS}
    estimator = LogisticRegression(C=1 / problem.l1() / problem.data.rows, **choices)
    return estimator_run(estimator, problem.data.x(), problem.data.y)


def scikit_quantile(problem: Problem, solver: str) -> Run:
    estimator = QuantileRegressor(quantile=QUANTILE, alpha=problem.l1(), solver=solver)
    return estimator_run(estimator, problem.data.dense, problem.data.y)


def liblinear_logistic(problem: Problem, threads: int) -> Run:
    return liblinear(problem.data, 1 / problem.l1() / problem.data.rows, 6, threads)


def liblinear_side(problem: Problem, threads: int) -> Side:
    name = "LIBLINEAR multi-core" if threads > 1 else "LIBLINEAR"
    return Side(name, "-s 6", partial(liblinear_logistic, problem, threads), threads, 1e-4)


def peers(problem: Problem) -> list[Side]:
    """On the large dense sets LIBLINEAR stands for scikit-learn, which has a copy of it."""
    data, threads = problem.data, thread_counts(problem.data)[0]
    if problem.loss == "quantile":
        return [
            Side("scikit-learn", each, partial(scikit_quantile, problem, each), 1, named=True)
            for each in ("highs", "highs-ipm")
        ]
    compiler = partial(compile_skglm, problem.loss, data.layout)
    sides = [
        Side("celer", "", partial(celer, problem), threads, 1e-4),
        Side("skglm", "", partial(skglm, problem), threads, 1e-5, compile=compiler),
    ]
    if problem.loss == "square":
        if data.columns < data.rows and data.density > 0.1:
            prepare = partial(scikit_lasso, problem, True)
            sides.insert(0, Side("scikit-learn", "Gram", prepare, CORES, 1e-4))
        return [
            *sides,
            Side("scikit-learn", "", partial(scikit_lasso, problem, False), threads, 1e-4),
        ]
    if data.layout == "dense":
        return [*sides, liblinear_side(problem, CORES)]
    saga = Side("scikit-learn", "saga", partial(scikit_logistic, problem), 1, 1e-3)
    return [*(liblinear_side(problem, count) for count in sorted({1, CORES})), *sides, saga]


def wide(rows: int, columns: int) -> Data:
    def make() -> tuple[Array, Array]:
        random = np.random.default_rng(0)
        x = random.standard_normal((rows, columns))
        scores = x[:, :TRUE_TERMS] @ random.standard_normal(TRUE_TERMS)
        return x, np.sign(scores / scores.std() + NOISE * random.standard_normal(rows))

    return Data("generated wide", rows, columns, 1, make)


def problems() -> list[Problem]:
    names = size(["reuters", "sector", "a9a", "Fashion-MNIST"], ["reuters"])
    sets = [*map(published, names), wide(*size((1000, 100_000), (100, 2000)))]
    return [
        Problem(data, loss, share)
        for data in sets
        for loss in ("square", "logistic")
        for share in size((0.1, 0.01, 0.001), (0.1,))
    ] + [Problem(published("california_housing", size(0, 1000)), "quantile", 0.01)]


def cases() -> list[Case]:
    return [
        Case(
            each.title,
            partial(check, each),
            [Side("phirisk", "", partial(ours, each))],
            peers(each),
            cap=size(QUANTILE_CAP if each.loss == "quantile" else CAP, 1),
            repeated=each.data.layout == "csr" or each.loss == "quantile",
        )
        for each in problems()
    ]


def report(results: list[Result]) -> Section:
    *fits, quantile = results
    # Where no peer finishes, the time at which they were stopped is a floor under theirs.
    leads = [
        each.lead() if each.fastest().record else each.case.cap / each.ours.median for each in fits
    ]
    mean = geometric_mean(leads) if all(lead > 0 for lead in leads) else math.nan

    section = Section()
    section.at_least(f"Lead over the fastest peer, geometric mean of {len(leads)}", mean, GOAL)
    section.at_most("Problems slower than a peer", sum(not lead >= 1 for lead in leads), 0, str)
    section.at_least("Lead over QuantileRegressor", quantile.lead(), QUANTILE_GOAL)
    section.text(
        f"For the lasso and the logistic loss the lead is {ratio(mean)} in the geometric mean. A "
        "peer that does not finish counts at the time when it was stopped."
    )
    section.times(results)
    section.figure(
        "sparse", "Time to come within 1e-6 of the optimum", partial(plot_times, results)
    )
    return section
