"""Problems that nobody picked: default options and one layout, against the fastest peer."""

import math
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import SVC, LinearSVC

from . import library
from .drawn import Problem, draw
from .fit import Fit
from .linear_peers import ENDLESS
from .plots import plot_leads
from .search import Case
from .section import Section, number, ratio
from .timing import Result
from .worker import Record, Run, Side
from .workspace import CORES, cached_arrays, options, size

COUNT, WORST_SHOWN = 200, 10
TIMED_FROM = 0.01  # seconds: below this, being slower than a peer is not counted
MOST_NEWTON_UNKNOWNS = 3000


def ours(problem: Problem, **choices: Any) -> Run:
    choices |= {"loss": problem.loss, "intercept": problem.intercept, "l1": problem.l1}
    choices |= {"penalty_kind": library.MU, "penalty": problem.mu}
    if problem.has_kernel:
        choices |= {"kernel": "rbf", "gamma": problem.gamma, "landmarks": problem.landmarks}
    return library.fitter(problem.x, problem.y, **choices)


def check(problem: Problem, fit: Fit) -> Record:
    """Against NumPy's objective of a much tighter fit."""

    def solve() -> dict[str, float]:
        tight = ours(problem, tolerance=1e-9)(0)
        return {"least": problem.objective(tight)}

    reference = cached_arrays(f"optimum {problem.title}", solve)
    return {"error": float(1 - reference["least"] / problem.objective(fit))}


def fit_of(problem: Problem, estimator: Any) -> Fit:
    if isinstance(estimator, KernelRidge):
        return Fit(estimator.dual_coef_, support=np.arange(problem.rows))
    if problem.model == "kernel":
        return Fit(estimator.dual_coef_, estimator.intercept_, estimator.support_)
    w = np.atleast_2d(estimator.coef_).astype(float)
    return Fit(w, np.zeros(len(w)) + estimator.intercept_)


def peer(problem: Problem, make: Callable[[], Any]) -> Run:
    """On landmarks it gets phirisk's, so that both solve one problem."""
    estimator, x, y = make(), problem.x, problem.y
    chosen = ours(problem, max_passes=1)(0).support if problem.landmarks else None

    def run(tolerance: float) -> Fit:
        if tolerance:
            estimator.tol = tolerance
        if chosen is None:
            return fit_of(problem, estimator.fit(x, y))
        features = Nystroem(gamma=problem.gamma, n_components=len(chosen)).fit(x[chosen])
        fit = fit_of(problem, estimator.fit(features.transform(x), y))
        support = chosen[features.component_indices_]
        return Fit(fit.coefficients @ features.normalization_, fit.intercept, support)

    return run


def celer_lasso(problem: Problem) -> Any:
    import celer

    return celer.Lasso(problem.l1 / 2, max_iter=ENDLESS)


def intelex_svc(problem: Problem) -> Any:
    import sklearnex.svm

    return sklearnex.svm.SVC(C=problem.c, gamma=problem.gamma)


def peers(problem: Problem) -> list[Side]:
    def side(
        name: str, make: Callable[[], Any], tolerance: float, of: str = "scikit-learn"
    ) -> Side:
        return Side(of, name, partial(peer, problem, make), CORES, tolerance)

    c, alpha = problem.c, 1 / (2 * problem.c)
    width = problem.landmarks or problem.columns
    if problem.model == "l1":
        return [
            side("Lasso", lambda: Lasso(problem.l1 / 2, max_iter=ENDLESS), 1e-4),
            side("Lasso", partial(celer_lasso, problem), 1e-4, "celer"),
        ]
    if problem.model == "kernel" and problem.loss == "hinge":
        return [
            side("SVC", lambda: SVC(C=c, gamma=problem.gamma, cache_size=1000), 1e-4),
            side("SVC", partial(intelex_svc, problem), 1e-4, "scikit-learn-intelex"),
        ]
    if problem.model == "kernel":
        return [
            side("KernelRidge", lambda: KernelRidge(alpha, kernel="rbf", gamma=problem.gamma), 0)
        ]
    if problem.loss == "square":
        direct = [side("cholesky", partial(Ridge, alpha, solver="cholesky"), 0)]
        iterative = partial(Ridge, alpha, solver="sparse_cg", max_iter=ENDLESS)
        return direct * (problem.density == 1) + [side("sparse_cg", iterative, 1e-5)]
    if problem.loss in ("logistic", "softmax"):
        small = width * (problem.classes - 1) < MOST_NEWTON_UNKNOWNS
        return [
            side(solver, partial(LogisticRegression, C=c, solver=solver, max_iter=ENDLESS), 1e-5)
            for solver in ["newton-cholesky"] * small + ["newton-cg", "lbfgs"]
        ]
    loss = problem.loss.replace("-", "_")
    liblinear = partial(LinearSVC, loss=loss, C=c, fit_intercept=False, max_iter=ENDLESS)
    return [
        side(f"LinearSVC, {form}", partial(liblinear, dual=form == "dual", random_state=0), 1e-4)
        for form in ["primal"] * (loss != "hinge") + ["dual"]
    ]


def cases() -> list[Case]:
    problems = [draw(options.seed, i, size(1, 0.01)) for i in range(size(COUNT, 10))]
    return [
        Case(
            problem.title,
            partial(check, problem),
            [Side("phirisk", "", partial(ours, problem))],
            peers(problem),
            cap=size(2, 1),
            patience=10,
            recorded=False,
        )
        for problem in problems
    ]


def peer_seconds(result: Result) -> float:
    """If the only peers that might have finished were stopped, the time at which they were."""
    if result.fastest().record:
        return result.fastest().median
    caps = [each.get("capped", 0) for each in result.found.values()]
    return min((cap for cap in caps if cap >= result.case.cap), default=math.nan)


def report(results: list[Result]) -> Section:
    section = Section()
    unsolved = [each for each in results if not each.ours.record.get("converged")]
    leads = {each.case.title: peer_seconds(each) / each.ours.median for each in results}
    raced = [each for each in results if leads[each.case.title] > 0]
    raced.sort(key=lambda each: leads[each.case.title])
    mean = geometric_mean(leads[each.case.title] for each in raced)
    stopped = sum(not each.fastest().record for each in raced)
    slower = [
        each for each in raced if leads[each.case.title] < 1 and each.ours.median > TIMED_FROM
    ]
    section.at_least("Lead over the fastest peer, geometric mean", mean, 10)
    section.at_most("Fits over 10 ms that are slower than a peer", len(slower), 0, str)
    section.at_most("Fits that do not converge", len(unsolved), 0, str)
    section.text(
        f"With seed {options.seed}, the lead is {ratio(mean)} in the geometric mean of "
        f"{len(raced)} problems. On {stopped} of those no peer finishes, and the time at which "
        f"the peers were stopped counts as theirs. Of fits over 10 ms, {len(slower)} take longer "
        f"than that time or the peer's. {len(results) - len(unsolved)} of the {len(results)} fits "
        "converge. The least leads among fits over 10 ms:"
    )
    worst = [each for each in raced if each.ours.median > TIMED_FROM][:WORST_SHOWN]
    section.table(
        ["Problem", "phirisk, s", "Fastest peer", "Peer, s", "Lead"],
        (
            [each.case.title, number(each.ours.median), each.fastest().label]
            + [number(peer_seconds(each)), ratio(leads[each.case.title])]
            for each in worst + unsolved
        ),
    )
    points = [(each.ours.median, peer_seconds(each), bool(each.fastest().record)) for each in raced]
    section.figure("sweep", "Each problem's time, and its peer's", partial(plot_leads, points))
    return section
