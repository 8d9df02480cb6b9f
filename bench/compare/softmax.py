"""Many classes at once: the softmax against its peers, and classes against the rest as a block."""

import gzip
import math
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, xlogy
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

from . import ledger, library
from .data import SOURCES, Data, Source, generate, read_fashion
from .fit import Fit
from .linear_peers import ENDLESS, estimator_run, thread_counts
from .search import Case
from .section import Section, megabytes, number, ratio
from .timing import Result
from .worker import Record, Run, Side
from .workspace import CORES, Array, cached_arrays, size

PROVEN = 5e-8  # how near the optimum its lower bound must be
LETTER = Source("letter/letter.scale.gz", 15000, 16, 1)
CLASSES = {"Fashion-MNIST": 10, "sector": 105, "letter": 26}
# Each problem's C, and the lead that is aimed at
RACES = ("Fashion-MNIST", 0.1, 5), ("Fashion-MNIST", 1, 5), ("sector", 1, 3), ("letter", 1, 3)
PRODUCTS = "risk", "scores", "adjoint", "gram"


def read_classes(name: str, path: Path) -> tuple[Array, Array]:
    if name != "Fashion-MNIST":
        return load_svmlight_file(path)
    labels = gzip.decompress(path.with_name("train-labels-idx1-ubyte.gz").read_bytes())
    return read_fashion(path)[0], np.frombuffer(labels, np.uint8, offset=8)


def with_classes(name: str, rows: int = 0) -> Data:
    """A published set with all its classes, numbered from 0; or a generated one of its shape."""
    source = SOURCES.get(name, LETTER)
    rows = rows or size(source.rows, 1000)

    def make() -> tuple[Array, Array]:
        if source.path:
            x, y = read_classes(name, source.path)
        else:
            x, scores = generate("linear", rows, source.columns, source.density, CLASSES[name])
            y = (scores / scores.std(axis=0)).argmax(axis=1)
        return x[:rows], np.unique(y[:rows], return_inverse=True)[1].astype(float)

    title = f"{name if source.path else f'generated like {name}'} by class"
    return Data(title, rows, source.columns, source.density, make)


def objective(data: Data, c: float, fit: Fit) -> float:
    scores = data.x() @ fit.coefficients.T + fit.intercept
    own = scores[np.arange(data.rows), data.y.astype(int)]
    penalty = np.sum(fit.coefficients**2) / (2 * c * data.rows)
    return float(np.mean(logsumexp(scores, axis=1) - own) + penalty)


def dual_objective(data: Data, c: float, duals: Array) -> float:
    """A true bound, as the duals are held to the simplex and to the classes' shares."""
    chances = (data.y[:, None] == np.arange(len(duals))) - duals.T
    errors = -chances.min(), np.abs(duals.sum(axis=0)).max(), np.abs(duals.mean(axis=1)).max()
    if not max(errors) <= 1e-12:
        return -math.inf
    pull = data.x().T @ duals.T
    return float((-xlogy(chances, chances).sum() - c * np.sum(pull**2) / 2) / data.rows)


def ours(data: Data, loss: str, c: float, **choices: float) -> Run:
    settings = {"loss": loss, "penalty_kind": library.C, "penalty": c} | choices
    return library.fitter(data.x(), data.y, **settings)


def check(data: Data, c: float, fit: Fit) -> Record:
    """phirisk proposes the dual variables, and NumPy proves what they bound."""

    def prove() -> dict[str, Array]:
        best = ours(data, "softmax", c, tolerance=1e-9, keep_duals=1)(0)
        bound = dual_objective(data, c, best.duals)
        if not 1 - bound / objective(data, c, best) <= PROVEN:
            raise RuntimeError(f"the optimum of {data.name} is not known well enough")
        return {"bound": bound}

    bound = cached_arrays(f"optimum {data.title} softmax {c}", prove)["bound"]
    return {"error": 1 - float(bound) / objective(data, c, fit)}


def scikit(data: Data, c: float, solver: str) -> Run:
    estimator = LogisticRegression(C=c, solver=solver, max_iter=ENDLESS, random_state=0)
    return estimator_run(estimator, data.x(), data.y)


def cyanure(data: Data, c: float, solver: str, threads: int) -> Run:
    from cyanure.estimators import Classifier

    choices = {"solver": solver, "max_iter": 10**5, "verbose": False, "n_threads": threads}
    estimator = Classifier("multiclass-logistic", lambda_1=1 / (c * data.rows), **choices)
    fit = estimator_run(estimator, data.x(), data.y.astype(int))

    def run(tolerance: float) -> Fit:
        found = fit(tolerance)
        return Fit(found.coefficients.T, found.intercept)

    return run


def peers(data: Data, c: float, classes: int) -> list[Side]:
    newton = ["newton-cholesky"] if data.columns * classes < 10_000 else []
    sides = []
    for threads in thread_counts(data):
        sides += [
            Side("scikit-learn", solver, partial(scikit, data, c, solver), threads, 1e-5)
            for solver in ("newton-cg", *newton, "lbfgs")
        ]
    sides += [
        Side("Cyanure", solver, partial(cyanure, data, c, solver, CORES), CORES, 1e-4)
        for solver in ("qning-miso", "catalyst-miso", "qning-ista")
    ]
    return sides + [
        Side("scikit-learn", solver, partial(scikit, data, c, solver), 1, 1e-3)
        for solver in ("sag", "saga")
    ]


def race(name: str, c: float) -> Case:
    data = with_classes(name)
    side = Side("phirisk", "", partial(ours, data, "softmax", c))
    title = f"Softmax, {data.name}, C = {c}"
    rivals = peers(data, c, CLASSES[name])
    return Case(title, partial(check, data, c), [side], rivals, cap=size(120.0, 1.0))


def one_by_one(data: Data) -> Run:
    """Each class against the rest, as a fit of its own."""
    settings = {"loss": "logistic", "penalty_kind": library.C}
    fits = [
        library.fitter(data.x(), np.where(data.y == label, 1.0, -1.0), **settings)
        for label in np.unique(data.y)
    ]
    return lambda _: [fit(0) for fit in fits][-1]


def against_the_rest() -> Case:
    data = with_classes("Fashion-MNIST")
    sides = [
        Side("phirisk", "as a block", partial(ours, data, "logistic", 1)),
        Side("phirisk", "one by one", partial(one_by_one, data)),
    ]
    return Case(f"Logistic against the rest, {data.name}", None, sides)


def jobs() -> dict[str, ledger.Job]:
    shape, classes = size(((100_000, 512), 1000), ((5000, 64), 50))
    data = with_classes("Fashion-MNIST")

    def files(labels: str) -> list[object]:
        y = data.stored("y") / "y.npy"
        if labels == "first":
            np.save(y := y.with_name("first.npy"), np.where(data.y == 0, 1.0, -1.0))
        return [data.stored("dense") / "x.npy", "--target", y]

    def logistic(title: str, labels: str) -> ledger.Job:
        flags = "--loss logistic --C 1"
        return ledger.Job(title, partial(files, labels), flags, data.rows, data.columns)

    title, flags = f"Softmax, {classes:,} classes", "--loss softmax --C 1"
    return {
        "softmax": ledger.dense(title, "classes", shape, "f32", flags, f"--classes {classes}"),
        "block": logistic(f"Logistic, {data.name}", "all"),
        "one": logistic(f"Logistic, {data.name}, the first class alone", "first"),
    }


def cases() -> list[Case]:
    counted = [
        Case(job.title, None, [Side("phirisk", "H100", partial(ledger.counted, job, "h100"))])
        for job in jobs().values()
    ]
    for case in counted:
        case.repeated = False
    return [*(race(name, c) for name, c, _ in RACES), against_the_rest(), *counted]


def report_ledger(section: Section, results: list[Result]) -> None:
    many, block, one = (
        ledger.Account(job, result.timed["phirisk, H100"])
        for job, result in zip(jobs().values(), results, strict=True)
    )
    rows = many.job.rows * (4 * many.job.columns + 2 * 8 * size(1000, 50))
    products = many.total("device_seconds", *PRODUCTS)
    slowdown = (many.device_seconds + many.total("host_seconds")) / products
    section.at_most(f"{many.job.title}: memory", many.total("peak_bytes"), rows, megabytes)
    section.at_most(f"{many.job.title}: time over that of the products", slowdown, 3)
    growth = block.total("launches") / one.total("launches")
    section.at_most(f"{block.job.title}: launches over those of one class", growth, 2)
    section.text(
        f"By the ledger of an H100, which is no measurement: {many.job.title} takes "
        f"{megabytes(many.total('peak_bytes'))}, and {ratio(slowdown)} the time of its products. "
        f"Ten classes against the rest take {number(block.total('launches'))} launches, and one "
        f"takes {number(one.total('launches'))}."
    )


def report(results: list[Result]) -> Section:
    races, rest = results[: len(RACES)], results[len(RACES)]
    section = Section()
    for (_, _, goal), result in zip(RACES, races, strict=True):
        section.at_least(f"{result.case.title}: lead over the fastest peer", result.lead(), goal)
    section.times(races)
    block, singles = (rest.fastest_of([side]).median for side in rest.case.ours)
    cost = block / (singles / CLASSES["Fashion-MNIST"])
    section.at_most(f"{rest.case.title}: time over that of one class", cost, 4)
    section.text(
        f"{rest.case.title} takes {number(block)} s: {ratio(cost)} the mean time of one class."
    )
    report_ledger(section, results[len(RACES) + 1 :])
    return section
