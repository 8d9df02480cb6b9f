"""Choosing on five folds: a grid of C and gamma, and the lasso's path of 100 penalties."""

from functools import partial

import numpy as np
from joblib import parallel_backend
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.svm import SVC

from . import library
from .data import Data, Source, generate, published
from .fit import Fit
from .search import Case
from .section import Section, percent
from .sparse import wide
from .timing import Result
from .worker import Record, Run, Side
from .workspace import CORES, Array, size

FOLDS = 5
COSTS, GAMMAS = 4.0 ** np.arange(-1, 6), np.array([0.5, 2, 8])
SVM_GAP = 1e-4  # a little under what LIBSVM's default tolerance leaves
MOST_EXCESS_ERROR = 0.01  # SVC fits each pair of classes, and phirisk each against the rest
PATH_LENGTH = 100
LASSO_GAP = 1e-6  # of the constant's objective, which is how the peers measure it


def folds_of(data: Data) -> Array:
    return np.arange(data.rows, dtype=np.int32) % FOLDS


def fitter(data: Data, arrays: dict[str, Array], **choices: object) -> Run:
    """On the folds, with options that point to these arrays."""
    arrays = arrays | {"fold_of_row": folds_of(data)}
    for name, values in arrays.items():
        choices[name] = values.ctypes.data
        if name != "fold_of_row":
            choices[f"{name}_count"] = len(values)
    run = library.fitter(data.x(), data.y, **choices)
    return partial(lambda _, tolerance: run(tolerance), arrays)  # which keeps them alive


def letter() -> Data:
    source, rows = Source("letter/letter.scale.gz", 15000, 16, 1), size(3000, 500)

    def make() -> tuple[Array, Array]:
        if source.path:
            x, y = load_svmlight_file(source.path)
            return x[:rows], y[:rows]
        x, scores = generate("regression", rows, source.columns, 1, 26)
        return x / 3, scores.argmax(axis=1).astype(float)

    return Data("letter, all classes" if source.path else "generated classes", rows, 16, 1, make)


def our_grid(data: Data) -> Run:
    problem = {"loss": "hinge", "kernel": "rbf", "tolerance": SVM_GAP}
    search = {"penalty_kind": library.AUTO, "grid_kind": library.C, "select_gamma": 1}
    return fitter(data, {"grid": COSTS, "gamma_grid": GAMMAS}, **problem, **search)


def grid_search(data: Data) -> Run:
    x, y, grid = data.dense, data.y, {"C": COSTS, "gamma": GAMMAS}
    search = GridSearchCV(SVC(), grid, cv=PredefinedSplit(folds_of(data)), n_jobs=CORES)

    def run(_: float) -> Fit:
        with parallel_backend("threading"):  # LIBSVM releases the GIL
            search.fit(x, y)
        return Fit(facts={"score": 1 - search.best_score_})

    return run


def grid_case() -> Case:
    data = letter()
    own = Side("phirisk", "", partial(our_grid, data))
    peer = Side("scikit-learn", "GridSearchCV", partial(grid_search, data), named=True)
    title = f"{data.name}, {data.rows:,} rows, {len(COSTS)} C by {len(GAMMAS)} gamma"
    return Case(title, None, [own], [peer], cap=size(240, 10))


def alphas_of(data: Data) -> Array:
    """In the peers' units, which are half of l1. Wide rows stop a decade sooner, as in glmnet."""
    largest = np.abs(data.x().T @ (data.y - data.y.mean())).max() / data.rows
    return largest * np.geomspace(1, 1e-3 if data.rows > data.columns else 1e-2, PATH_LENGTH)


def our_path(data: Data) -> Run:
    return fitter(data, {"l1_grid": 2 * alphas_of(data)}, select_l1=1, penalty=0)


class CelerCV(LassoCV):
    """celer's LassoCV, whose own constructor passes an argument that scikit-learn has dropped."""

    max_epochs, p0, prune = 50_000, 10, True

    def path(self, *arguments: Array, **choices: object) -> tuple[Array, ...]:
        from celer import LassoCV as Celer

        return Celer.path(self, *arguments, **choices)

    def _get_estimator(self) -> object:
        from celer import Lasso

        return Lasso()


def peer_path(data: Data, celer: bool) -> Run:
    x, y = data.x().tocsc() if data.layout == "csr" else np.asfortranarray(data.dense), data.y
    search = {"alphas": alphas_of(data), "cv": PredefinedSplit(folds_of(data)), "n_jobs": CORES}

    def run(tolerance: float) -> Fit:
        estimator = (CelerCV if celer else LassoCV)(tol=tolerance, max_iter=100_000, **search)
        estimator.fit(x, y)
        facts = {"l1": 2 * estimator.alpha_, "score": estimator.mse_path_.mean(axis=1).min()}
        return Fit(estimator.coef_, estimator.intercept_, facts=facts)

    return run


def check_lasso(data: Data, fit: Fit) -> Record:
    """The last fit's duality gap, at the residuals scaled to be feasible."""
    x, y, l1 = data.x(), data.y - data.y.mean(), fit.facts["l1"]
    residuals = data.y - x @ fit.coefficients
    residuals -= residuals.mean()
    duals = residuals * min(1, l1 * data.rows / 2 / np.abs(x.T @ residuals).max())
    primal = np.mean(residuals**2) + l1 * np.abs(fit.coefficients).sum()
    return {"error": (primal - np.mean(duals * (2 * y - duals))) / y.var()}


def path_case(data: Data) -> Case:
    peers = [
        Side(name, "LassoCV", partial(peer_path, data, name == "celer"), CORES, LASSO_GAP / 2, True)
        for name in ("scikit-learn", "celer")
    ]
    own = Side("phirisk", "", partial(our_path, data))
    title = f"{data.name}, {data.shape}, {PATH_LENGTH} values of l1"
    return Case(title, partial(check_lasso, data), [own], peers, LASSO_GAP, size(240, 10))


def cases() -> list[Case]:
    sets = published("reuters"), published("a9a"), published("Fashion-MNIST", size(12_000, 1000))
    return [grid_case(), *map(path_case, (*sets, wide(*size((1000, 10_000), (100, 500)))))]


def report(results: list[Result], section: Section) -> None:
    grid, *paths = results
    section.at_least("C and gamma: lead over `GridSearchCV`", grid.lead(), 5)
    most = grid.fastest()["score"] + MOST_EXCESS_ERROR
    section.at_most("C and gamma: held-out error", grid.ours["score"], most, percent)
    for path in paths:
        section.at_least(f"{path.case.title}: lead over the faster `LassoCV`", path.lead(), 3)
