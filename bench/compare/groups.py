"""The table of benchmark groups.

To add one, write a module whose cases() gives its problems, as svm.py does, and enter it here. The
search, the timing, --against and a section of the page all follow from that entry.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from . import (
    kernel_classes,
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
    softmax,
    sparse,
    streaming,
    svm,
    sweep,
)
from .search import Case
from .section import Section, table_of_times
from .timing import Result

ALL, NONE = slice(None), slice(0)


@dataclass
class Group:
    cases: Callable[[], list[Case]]
    report: Callable[[list[Result]], Section] = table_of_times
    compared: slice = field(default_factory=lambda: ALL)  # the cases that --against times


GROUPS = {
    "machine": Group(lambda: [machine.rates_case()], machine.report, NONE),
    "risk": Group(risk.cases, risk.report, NONE),
    "ridge": Group(ridge.cases, ridge.report),
    "hinge": Group(partial(linear.cases, "hinge"), partial(linear.report, "hinge")),
    "logistic": Group(partial(linear.cases, "logistic"), partial(linear.report, "logistic")),
    "softmax": Group(softmax.cases, softmax.report, slice(len(softmax.RACES))),
    "sparse": Group(sparse.cases, sparse.report),
    "selection": Group(selection.cases, selection.report, slice(2)),
    "kernel-ridge": Group(kernel_ridge.cases, kernel_ridge.report),
    "nystrom": Group(nystrom.cases, nystrom.report, slice(2)),
    "svm": Group(svm.cases, svm.report),
    "kernel-classes": Group(kernel_classes.cases, kernel_classes.report),
    "sweep": Group(sweep.cases, sweep.report, NONE),
    "scaling": Group(scaling.cases, scaling.report, NONE),
    "streaming": Group(streaming.cases, streaming.report, slice(1)),
    "reading": Group(reading.cases, reading.report, NONE),
    "ranks": Group(ranks.cases, ranks.report, NONE),
    "sharing": Group(sharing.cases, sharing.report, NONE),
    "ledger": Group(ledger.cases, ledger.report, NONE),
}
