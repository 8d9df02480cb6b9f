"""The table of benchmark groups, in the order of the page."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import (
    kernel_ridge,
    ledger,
    linear,
    machine,
    nystrom,
    ranks,
    reading,
    ridge,
    risk,
    scaling,
    selection,
    sharing,
    streaming,
    svm,
)
from .search import Case
from .section import Section
from .timing import Result


@dataclass
class Group:
    cases: Callable[[], list[Case]]
    report: Callable[[list[Result]], Section]
    compared: slice | None = None  # the cases that --against times


ALL = slice(None)
GROUPS = {
    "machine": Group(lambda: [machine.rates_case()], machine.report),
    "risk": Group(risk.cases, risk.report),
    "ridge": Group(ridge.cases, ridge.report, ALL),
    "hinge": Group(partial(linear.cases, "hinge"), partial(linear.report, "hinge"), ALL),
    "logistic": Group(partial(linear.cases, "logistic"), partial(linear.report, "logistic"), ALL),
    "selection": Group(selection.cases, selection.report, ALL),
    "kernel-ridge": Group(kernel_ridge.cases, kernel_ridge.report, ALL),
    "nystrom": Group(nystrom.cases, nystrom.report, ALL),
    "svm": Group(svm.cases, svm.report, ALL),
    "scaling": Group(scaling.cases, scaling.report),
    "streaming": Group(streaming.cases, streaming.report, slice(1)),
    "reading": Group(reading.cases, reading.report),
    "ranks": Group(ranks.cases, ranks.report),
    "sharing": Group(sharing.cases, sharing.report),
    "ledger": Group(ledger.cases, ledger.report),
}
