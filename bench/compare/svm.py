"""The support vector machine with the rbf kernel and an intercept."""

from functools import partial

import numpy as np
from sklearn.svm import SVC

from . import accuracy, library
from .data import Data, published
from .fit import Fit
from .search import Case
from .section import Section
from .timing import Result
from .worker import Record, Run, Side
from .workspace import CORES, size

COST, GAMMA = 32, 2
CACHE_MEGABYTES = 4096
PEER_TOLERANCE = 1e-3  # their default, which leaves a gap a little over 1e-4
GAP, ACCURACY = 1e-4, 2e-4


def ours(data: Data, gamma: float = GAMMA, cost: float = COST) -> Run:
    problem = {"loss": "hinge", "kernel": "rbf", "gamma": gamma, "penalty": cost, "tolerance": GAP}
    return library.fitter(data.dense, data.y, penalty_kind=library.C, **problem)


def libsvm(data: Data) -> Run:
    from libsvm.svmutil import svm_problem, svm_train

    rows = svm_problem(data.y, data.csr)

    def run(tolerance: float) -> Fit:
        model = svm_train(rows, f"-q -c {COST} -g {GAMMA} -m {CACHE_MEGABYTES} -e {tolerance}")
        sign, terms = model.label[0], model.l
        coefficients, support = (
            np.array(model.sv_coef[0][:terms]),
            np.array(model.sv_indices[:terms]),
        )
        return Fit(sign * coefficients, -sign * model.rho[0], support - 1)

    return run


def scikit(data: Data, accelerated: bool) -> Run:
    from sklearnex.svm import SVC as Accelerated

    x, y = data.dense, data.y

    def run(tolerance: float) -> Fit:
        choices = {"C": COST, "gamma": GAMMA, "cache_size": CACHE_MEGABYTES, "tol": tolerance}
        estimator = (Accelerated if accelerated else SVC)(**choices).fit(x, y)
        return Fit(estimator.dual_coef_[0], estimator.intercept_[0], estimator.support_)

    return run


def check(data: Data, fit: Fit) -> Record:
    objective, gap = accuracy.svm_objective_and_gap(data.dense, data.y, GAMMA, COST, fit)
    return {"error": gap, "objective": objective}


def cases() -> list[Case]:
    data = published("ijcnn1")
    peers = [
        Side("LIBSVM", "", partial(libsvm, data), threads, PEER_TOLERANCE, named=True)
        for threads in sorted({1, CORES})
    ]
    peers += [
        Side("scikit-learn-intelex", "SVC", partial(scikit, data, True), CORES, PEER_TOLERANCE),
        Side("scikit-learn", "SVC", partial(scikit, data, False), 1, PEER_TOLERANCE),
    ]
    own = Side("phirisk", "", partial(ours, data))
    return [Case(data.name, partial(check, data), [own], peers, ACCURACY, size(120, 10))]


def report(results: list[Result]) -> Section:
    section, (result,) = Section(), results
    section.at_least("Lead over LIBSVM", result.lead("LIBSVM"), 4)
    objectives = result.ours["objective"], result.fastest("LIBSVM")["objective"]
    section.at_most("Objective, against LIBSVM's", *objectives, "{:.7g}".format)
    section.times(results)
    return section
