"""Exact kernel ridge with the rbf kernel: fitting, with K stored and not, and predicting."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge

from . import accuracy, library
from .data import Data, published
from .fit import Fit
from .machine import rates_case
from .search import Case
from .section import Section, megabytes, percent, seconds
from .softmax import with_classes
from .timing import Result
from .worker import Record, Run, Side
from .workspace import Array, size

IMAGE_GAMMA = 0.0102
ALPHA = 0.1
KIN40K_GAMMA, CASP_GAMMA = 0.25, 0.5
BUDGET = 2 << 30
EXACT = 1e-12
KIN40K: dict[str, Any] = {
    "kernel": "rbf",
    "gamma": KIN40K_GAMMA,
    "penalty": ALPHA,
    "intercept": 0,
    "tolerance": EXACT,
}


def ours(data: Data) -> Run:
    return library.fitter(data.dense, data.y, **KIN40K)


def ours_in_budget(data: Data) -> Run:
    return library.fitter(
        data.dense, data.y, memory_limit=BUDGET, kernel="rbf", gamma=CASP_GAMMA, penalty=ALPHA
    )


def scikit_estimator() -> KernelRidge:
    return KernelRidge(alpha=ALPHA, kernel="rbf", gamma=KIN40K_GAMMA)


def scikit(data: Data) -> Run:
    x, y = data.dense, data.y
    return lambda _: Fit(scikit_estimator().fit(x, y).dual_coef_, support=np.arange(data.rows))


def himalaya(data: Data) -> Run:
    from himalaya.kernel_ridge import KernelRidge

    x, y = data.dense, data.y

    def run(tolerance: float) -> Fit:
        estimator = KernelRidge(
            ALPHA,
            "rbf",
            {"gamma": KIN40K_GAMMA},
            "conjugate_gradient",
            {"tol": tolerance, "max_iter": data.rows},
        )
        return Fit(estimator.fit(x, y).dual_coef_, support=np.arange(data.rows))

    return run


def check(data: Data, gamma: float, fit: Fit) -> Record:
    return {"error": accuracy.kernel_ridge_gap(data.dense, data.y, gamma, ALPHA, fit)}


def signs_of(images: Data) -> Array:
    return np.where(images.y[:, None] == np.unique(images.y), 1.0, -1.0)


def ours_on_images(images: Data) -> Run:
    return library.fitter(
        images.dense, signs_of(images), kernel="rbf", gamma=IMAGE_GAMMA, intercept=0
    )


def scikit_on_images(images: Data) -> Run:
    x, y, estimator = images.dense, signs_of(images), KernelRidge(kernel="rbf", gamma=IMAGE_GAMMA)
    return lambda _: Fit(estimator.fit(x, y).dual_coef_.T)


def check_images(images: Data, fit: Fit) -> Record:
    """The largest gap of a target, with alpha 1."""
    x, y, c = images.dense, signs_of(images), fit.coefficients.T
    scores = np.concatenate([tile @ c for _, tile in accuracy.rbf_tiles(x, x, IMAGE_GAMMA)])
    objectives = np.sum((y - scores) ** 2 + c * scores, axis=0)
    return {"error": float(np.max(np.sum((y - scores - c) ** 2, axis=0) / objectives))}


def images_case() -> Case:
    images = with_classes("Fashion-MNIST", size(10_000, 500))
    return Case(
        f"{images.name}, {images.rows:,} rows, ten targets",
        partial(check_images, images),
        [Side("phirisk", "", partial(ours_on_images, images))],
        [Side("scikit-learn", "KernelRidge", partial(scikit_on_images, images), named=True)],
        EXACT,
        cap=size(40, 5),
    )


def our_predictions(data: Data, terms: int) -> Run:
    x, context = data.dense, library.open_context()
    model = library.fit_model(context, x[:terms], data.y[:terms], library.fit_options(**KIN40K))
    return lambda _: Fit(library.predict(context, model, x[terms:]))


def scikit_predictions(data: Data, terms: int) -> Run:
    estimator = scikit_estimator().fit(data.dense[:terms], data.y[:terms])
    return lambda _: Fit(estimator.predict(data.dense[terms:]))


def check_predictions(data: Data, terms: int, fit: Fit) -> Record:
    x = data.dense
    system = accuracy.rbf(x[:terms], x[:terms], KIN40K_GAMMA) + ALPHA * np.eye(terms)
    exact = Fit(np.linalg.solve(system, data.y[:terms]), support=np.arange(terms))
    scores = accuracy.kernel_scores(x[terms:], x, KIN40K_GAMMA, exact)
    return {"error": float(np.abs(fit.coefficients - scores).max() / data.y.std())}


def cases() -> list[Case]:
    part, whole, casp = (
        published("kin40k", size(12_000, 1500)),
        published("kin40k"),
        published("casp"),
    )
    terms = size(4000, 500)
    stored = Case(
        f"{part.name}, {part.rows:,} rows",
        partial(check, part, KIN40K_GAMMA),
        [Side("phirisk", "", partial(ours, part))],
        [
            Side("scikit-learn", "KernelRidge", partial(scikit, part), named=True),
            Side("himalaya", "conjugate gradients", partial(himalaya, part), tolerance=1e-6),
        ],
        EXACT,
        cap=size(40, 5),
    )
    budgeted = Case(
        f"{casp.name}, {casp.rows:,} rows in 2 GiB",
        partial(check, casp, CASP_GAMMA),
        [Side("phirisk", "", partial(ours_in_budget, casp))],
    )
    predicting = Case(
        f"predicting {whole.rows - terms:,} rows from {terms:,}",
        partial(check_predictions, whole, terms),
        [Side("phirisk", "", partial(our_predictions, whole, terms))],
        [
            Side(
                "scikit-learn", "KernelRidge", partial(scikit_predictions, whole, terms), named=True
            )
        ],
    )
    return [rates_case(), stored, images_case(), budgeted, predicting]


def report(results: list[Result]) -> Section:
    section, (rates, stored, images, budgeted, predicting) = Section(), results
    section.at_least(f"{stored.case.title}: lead over the fastest peer", stored.lead(), 4)
    share = stored.ours.memory / stored.fastest("scikit-learn").memory
    section.at_most("The same: memory, as a share of scikit-learn's", share, 1 / 3, percent)
    section.at_least(f"{images.case.title}: lead over scikit-learn", images.lead(), 3)
    cholesky = published("casp").rows ** 3 / 3 / rates.fastest("NumPy")["cholesky"]
    work = f"{budgeted.case.title}: time, against a tenth of a float64 Cholesky's"
    section.at_most(work, budgeted.ours.median, cholesky / 10, seconds)
    section.at_most("The same: memory", budgeted.ours.memory, BUDGET, megabytes)
    section.at_least("Prediction: lead over scikit-learn", predicting.lead(), 10)
    section.times(results[1:])
    return section
