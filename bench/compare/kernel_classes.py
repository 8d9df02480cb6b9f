"""Kernel fits of many classes. LIBSVM fits each pair of classes, and phirisk each against the rest.

The objectives differ, so each side is taken at its own tolerance.
"""

from functools import partial

from . import library, svm
from .data import Data
from .fit import Fit
from .kernel_ridge import IMAGE_GAMMA, signs_of
from .search import Case
from .section import Section
from .softmax import with_classes
from .timing import Result
from .worker import Run, Side
from .workspace import CORES, size

# Each problem's rows, gamma and C, and the lead that is aimed at
LETTER_RACES = (2000, 10, 100, 1), (15_000, 2, 16, 5)


def on_images(data: Data, loss: str, landmarks: int) -> Run:
    """The square loss gets a target of +1 or -1 for each class."""
    y = signs_of(data) if loss == "square" else data.y
    penalty = {"penalty_kind": library.C, "penalty": 10} if loss == "hinge" else {}
    kernel = {"kernel": "rbf", "gamma": IMAGE_GAMMA, "landmarks": landmarks}
    return library.fitter(data.dense, y, loss=loss, **kernel, **penalty)


def image_cases() -> list[Case]:
    data = with_classes("Fashion-MNIST", size(10_000, 500))

    def case(loss: str, landmarks: int) -> Case:
        side = Side("phirisk", "", partial(on_images, data, loss, landmarks))
        kind = f"{landmarks:,} landmarks" if landmarks else "exact"
        return Case(f"{data.name}, {data.rows:,} rows, {loss}, {kind}", None, [side])

    losses = "square", "square-margin", "hinge"
    return [case(loss, landmarks) for loss in losses for landmarks in (0, size(1000, 50))]


def libsvm(data: Data, gamma: float, cost: float) -> Run:
    from libsvm.svmutil import svm_problem, svm_train

    rows = svm_problem(data.y, data.csr)

    def run(_: float) -> Fit:
        svm_train(rows, f"-q -c {cost} -g {gamma} -m {svm.CACHE_MEGABYTES}")
        return Fit()

    return run


def letter_case(rows: int, gamma: float, cost: float) -> Case:
    data = with_classes("letter", size(rows, rows // 10))
    peers = [
        Side("LIBSVM", "", partial(libsvm, data, gamma, cost), threads, named=True)
        for threads in sorted({1, CORES})
    ]
    own = Side("phirisk", "", partial(svm.ours, data, gamma, cost))
    return Case(f"{data.name}, {data.rows:,} rows, γ = {gamma}, C = {cost}", None, [own], peers)


def cases() -> list[Case]:
    return [*image_cases(), *(letter_case(*race[:3]) for race in LETTER_RACES)]


def report(results: list[Result]) -> Section:
    section = Section()
    images, letters = results[: -len(LETTER_RACES)], results[-len(LETTER_RACES) :]
    exact, nystrom, *margins, exact_hinge, nystrom_hinge = images
    for margin, square in zip(margins, (exact, nystrom), strict=True):
        slowdown = margin.ours.median / square.ours.median
        section.at_most(f"{margin.case.title}: time over that of the square loss", slowdown, 1.1)
    slowdown = nystrom_hinge.ours.median / exact_hinge.ours.median
    section.at_most(f"{nystrom_hinge.case.title}: time over that of the exact fit", slowdown, 1)
    for (*_, goal), result in zip(LETTER_RACES, letters, strict=True):
        section.at_least(f"{result.case.title}: lead over LIBSVM", result.lead(), goal)
    section.times(images)
    section.times(letters)
    return section
