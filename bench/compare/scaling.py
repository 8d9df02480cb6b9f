"""Ten times the rows, and for the hinge ten times the columns."""

from functools import partial

from . import linear, nystrom, ridge
from .data import Data, generated
from .search import Case
from .section import Section
from .timing import Result
from .worker import Side
from .workspace import size

COLUMNS = 128
FITS = {
    "ridge": 8 * COLUMNS,
    "hinge": 8 * COLUMNS,
    "logistic": 8 * COLUMNS,
    "Nyström": 4 * 9,
}  # bytes a row


def row_counts() -> tuple[int, int]:
    return size((10**5, 10**6), (2000, 20_000))


def case_of(fit: str, rows: int) -> Case:
    title = f"{fit}, {rows:,} rows"
    if fit == "Nyström":
        problem = nystrom.gaussian(rows, size(1000, 100))
        return Case(title, problem.check, [Side("phirisk", "", problem.ours)])
    if fit == "ridge":
        data = generated("regression", rows, COLUMNS)
        return Case(
            title, partial(ridge.check, data), [Side("phirisk", "", partial(ridge.ours, data))]
        )
    return classifier_case(title, fit, generated("classes", rows, COLUMNS))


def classifier_case(title: str, loss: str, data: Data) -> Case:
    own = Side("phirisk", "", partial(linear.ours, data, loss, 1))
    return Case(title, partial(linear.check, data, loss, 1), [own])


def cases() -> list[Case]:
    by_rows = [case_of(fit, rows) for fit in FITS for rows in row_counts()]
    wide = [generated("classes", size(20_000, 2000), d) for d in size((100, 1000), (20, 200))]
    return by_rows + [classifier_case(f"hinge, {data.shape}", "hinge", data) for data in wide]


def report(results: list[Result]) -> Section:
    section, (few, many) = Section(), row_counts()
    *by_rows, narrow, wide = results
    section.at_most(
        "hinge: time at ten times the columns", wide.ours.median / narrow.ours.median, 25
    )
    for (fit, row_bytes), small, large in zip(
        FITS.items(), by_rows[::2], by_rows[1::2], strict=True
    ):
        section.at_most(f"{fit}: time", large.ours.median / small.ours.median, 12)
        growth = (large.ours.memory + many * row_bytes) / (small.ours.memory + few * row_bytes)
        section.at_most(f"{fit}: memory, with the rows", growth, 11)
    section.times(results)
    return section
