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


def add_targets(section: Section, side: Side, results: list[Result]) -> list[Record]:
    isa, timings = isa_of(side), [result.fastest(side.library) for result in results]
    rows, columns, shuffled = (timing.record.get("cases", []) for timing in timings[: len(TABLES)])
    wide = [case for case in rows if case["columns"] >= 32]
    core = [
        case
        for case in rows
        if case["columns"] in (32, 128, 1024) and case["loss"] in ("hinge", "logistic")
    ]
    for work, value, goal in (
        ("row-major, every loss and width, geometric mean", mean(rows), 0.9),
        ("the least of those from 32 columns", least(wide), 0.7),
        ("hinge and logistic at 32, 128 and 1,024 columns, least", least(core), 0.8),
        ("column-major, geometric mean", mean(columns), 0.45),
        ("shuffled batches of 256 rows, geometric mean", mean(shuffled), 0.5),
    ):
        section.at_least(f"{isa}: {work}", value, goal, number)
    work = "hinge and logistic, least lead over two `gemv` calls"
    section.at_least(f"{isa}: {work}", least(core, "times_gemv"), 2)
    pairs = list(zip(results, timings, strict=True))[len(TABLES) :]
    leads = [result.fastest().median / timing.median for result, timing in pairs]
    section.at_least(f"{isa}: CSR, least lead over SciPy's two products", float(np.min(leads)), 2.5)
    return rows


def report(results: list[Result]) -> Section:
    section = Section()
    by_isa = {isa_of(side): add_targets(section, side, results) for side in results[0].case.ours}
    section.figure("risk", "Share of the read bandwidth by width", partial(plot_bandwidth, by_isa))
    section.sides(results[len(TABLES) :])
    return section
