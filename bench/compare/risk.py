"""The risk and its gradient: bench_risk's tables, and CSR rows against SciPy."""

import json
import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import expit

from . import library
from .command import BIN, output_of
from .fit import Fit
from .machine import isa_of, on_each_isa
from .plots import plot_bandwidth
from .search import Case
from .section import Section, number
from .timing import Result
from .worker import Record, Run, Side
from .workspace import Array, size

TABLES = "row-major", "column-major", "shuffled"
SPARSITY = 100  # columns for each stored cell


def table_run(name: str) -> Run:
    def run(_: float) -> Fit:
        lines = output_of(BIN / "bench_risk", *size([], ["--quick"]), name).splitlines()
        return Fit(facts={"cases": [each for each in map(json.loads, lines) if "table" in each]})

    return run


@dataclass
class SparseRisk:
    """The logistic risk on random CSR rows."""

    cells: int  # in a row
    kind: str

    @cached_property
    def arrays(self) -> tuple[Array, Array, Array]:
        random, stored = np.random.default_rng(0), size(32_000_000, 800_000)
        rows = stored // self.cells
        indices = random.integers(SPARSITY, size=(rows, self.cells), dtype=np.int32)
        indices += SPARSITY * np.arange(self.cells, dtype=np.int32)
        starts = np.arange(0, stored + 1, self.cells, dtype=np.int32)
        x = sparse.csr_matrix((random.random(stored).astype(self.kind), indices.ravel(), starts))
        w = (random.standard_normal(x.shape[1]) / math.sqrt(self.cells)).astype(self.kind)
        return x, random.choice([-1.0, 1.0], rows), w

    def slopes(self) -> Array:
        x, y, w = self.arrays
        return -y * expit(-y * (x @ w)) / len(y)

    def ours(self) -> Run:
        x, y, w = self.arrays
        return library.gradient_taker(x, y, "logistic", np.append(w, 0)[None].astype(self.kind))

    def scipy(self) -> Run:
        """The two products alone: the loss between them is given free."""
        (x, _, w), slopes = self.arrays, self.slopes().astype(self.kind)
        return lambda _: Fit(slopes @ x, duals=x @ w)

    def check(self, fit: Fit) -> Record:
        gradient = self.slopes() @ self.arrays[0]
        return {"error": float(np.abs(fit.coefficients - gradient).max() / np.abs(gradient).max())}

    def case(self) -> Case:
        title = f"CSR, {self.cells} cells a row, {self.kind}"
        peer = Side("SciPy", "", self.scipy, 1, named=True)
        accuracy = 1e-4 if self.kind == "float32" else 1e-10
        return Case(title, self.check, on_each_isa(partial(self.ours)), [peer], accuracy)


def cases() -> list[Case]:
    tables = [
        Case(name, None, on_each_isa(partial(table_run, name)), repeated=False) for name in TABLES
    ]
    return tables + [
        SparseRisk(n, kind).case() for n in (16, 100) for kind in ("float32", "float64")
    ]


def mean(cases: list[Record], key: str = "of_bandwidth") -> float:
    return float(np.exp(np.mean(np.log([case[key] for case in cases] or math.nan))))


def least(cases: list[Record], key: str = "of_bandwidth") -> float:
    return min((case[key] for case in cases), default=math.nan)


def tables_of(side: Side, results: list[Result]) -> list[list[Record]]:
    return [each.fastest(side.library).record.get("cases", []) for each in results[: len(TABLES)]]


def summary(side: Side, results: list[Result]) -> dict[str, tuple[float, float]]:
    """Each figure of the dense tables, with its target."""
    rows, columns, shuffled = tables_of(side, results)
    wide = [case for case in rows if case["columns"] >= 32]
    core = [
        case
        for case in rows
        if case["columns"] in (32, 128, 1024) and case["loss"] in ("hinge", "logistic")
    ]
    return {
        "Row-major, every loss and width: geometric mean": (mean(rows), 0.9),
        "Row-major, from 32 columns: least": (least(wide), 0.7),
        "Hinge and logistic at 32, 128 and 1,024 columns: least": (least(core), 0.8),
        # Two gemv calls read the rows twice, so this target needs nearly the whole bandwidth.
        "The same: least lead over two `gemv` calls": (least(core, "times_gemv"), 2),
        "Column-major: geometric mean": (mean(columns), 0.45),
        # At 32 float32 columns this target allows about 2 µs a call. Waking a second thread takes
        # much of that, and each row and each label is a cache and TLB miss of its own.
        "Shuffled batches of 256 rows: geometric mean": (mean(shuffled), 0.5),
    }


def report(results: list[Result]) -> Section:
    section, csr = Section(), results[len(TABLES) :]
    sides = {isa_of(side): side for side in results[0].case.ours}
    summaries = [summary(side, results) for side in sides.values()]
    for (isa, side), figures in zip(sides.items(), summaries, strict=True):
        for work, (value, goal) in figures.items():
            section.at_least(f"{isa}: {work}", value, goal, number)
        # Loads bound both sides here, so reading the cells once and not twice saves little.
        lead = np.min([each.fastest().median / each.fastest(side.library).median for each in csr])
        section.at_least(f"{isa}: CSR, least lead over SciPy's two products", float(lead), 2.5)
    section.table(
        ["Dense rows", *sides],
        [[work, *(number(each[work][0]) for each in summaries)] for work in summaries[0]],
    )
    by_isa = {isa: tables_of(side, results)[0] for isa, side in sides.items()}
    section.figure("risk", "Share of the read bandwidth by width", partial(plot_bandwidth, by_isa))
    section.times(csr)
    return section
