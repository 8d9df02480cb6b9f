"""Kernel ridge on landmarks, with the rbf kernel and an intercept."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from . import accuracy, library
from .command import fit_command, program
from .data import Data, generated, published
from .fit import Fit
from .ledger import generated_files
from .search import Case
from .section import Section, megabytes, number, seconds, with_unit
from .timing import Result
from .worker import Record, Run, Side
from .workspace import Array, size


@dataclass
class Problem:
    data: Data
    landmarks: int
    gamma: float
    alpha: float
    held_out: int = 0  # the last rows
    kind: str = "float64"

    @property
    def rows(self) -> int:
        return self.data.rows - self.held_out

    def training(self) -> tuple[Array, Array]:
        return self.data.dense[: self.rows].astype(self.kind), self.data.y[: self.rows]

    def ours(self, **choices: Any) -> Run:
        choices |= {"gamma": self.gamma, "penalty": self.alpha, "landmarks": self.landmarks}
        return library.fitter(*self.training(), kernel="rbf", **choices)

    def scikit(self, accelerated: bool) -> Run:
        """On phirisk's landmarks, so that both solve one problem."""
        from sklearnex.linear_model import Ridge as Accelerated

        (x, y), chosen = self.training(), self.ours(max_passes=1)(0).support
        ridge = (Accelerated if accelerated else Ridge)(self.alpha, copy_X=accelerated)

        def run(_: float) -> Fit:
            features = Nystroem(gamma=self.gamma, n_components=len(chosen)).fit(x[chosen])
            ridge.fit(features.transform(x), y)
            support = chosen[features.component_indices_]
            return Fit(ridge.coef_ @ features.normalization_, ridge.intercept_, support)

        return run

    def check(self, fit: Fit) -> Record:
        x, y = self.training()
        x = x.astype(float)
        record = {"error": accuracy.nystrom_excess(x, y, self.gamma, self.alpha, fit)}
        if self.held_out:
            scores = accuracy.kernel_scores(self.data.dense[self.rows :], x, self.gamma, fit)
            record["rmse"] = float(np.sqrt(np.mean((scores - self.data.y[self.rows :]) ** 2)))
        return record

    def case(self, *peers: Side) -> Case:
        title = f"{self.data.name}, {self.rows:,} {self.kind} rows, {self.landmarks:,} landmarks"
        return Case(
            title, self.check, [Side("phirisk", "", self.ours)], list(peers), cap=size(60, 10)
        )


def gaussian(rows: int, landmarks: int, kind: str = "float32") -> Problem:
    return Problem(generated("smooth", rows, 9), landmarks, 1 / 9, 1, kind=kind)


def large() -> Problem:
    return gaussian(*size((10**6, 5000), (20_000, 300)))


def streamed(rows: int, landmarks: int) -> Run:
    files = generated_files("regression", rows, 9, "f32", "")
    kernel = "--kernel", "rbf", "--landmarks", landmarks
    return program(*fit_command(*files, *kernel, "--memory", size("256M", "32M")))


def streamed_case() -> Case:
    """The command fails unless the fit proves its gap. NumPy's check would take minutes."""
    rows, landmarks = size((10**7, 2000), (50_000, 100))
    title = f"generated regression, {rows:,} streamed float32 rows, {landmarks:,} landmarks"
    return Case(title, None, [Side("phirisk", "", partial(streamed, rows, landmarks))])


def cases() -> list[Case]:
    kin40k = Problem(published("kin40k"), size(3000, 300), 0.25, 0.01, held_out=size(4000, 400))
    peers = [
        Side(name, "Nystroem and Ridge", partial(kin40k.scikit, accelerated), named=True)
        for name, accelerated in (("scikit-learn", False), ("scikit-learn-intelex", True))
    ]
    return [kin40k.case(*peers), large().case(), streamed_case()]


def report(results: list[Result]) -> Section:
    section, (small, big, long), problem = Section(), results, large()
    section.at_least(f"{small.case.title}: lead over scikit-learn", small.lead("scikit-learn"), 15)
    section.at_least("The same: lead over the fastest peer", small.lead(), 10)
    errors = (round(timing["rmse"], 4) for timing in (small.ours, small.fastest("scikit-learn")))
    section.at_most(
        "The same: test RMSE, against scikit-learn's", next(errors), next(errors), "{:.4f}".format
    )
    section.at_most(f"{big.case.title}: time", big.ours.median, 120, seconds)
    memory = big.ours.memory + 4 * problem.rows * problem.data.columns
    section.at_most("The same: memory, with the rows", memory, 1e9, megabytes)
    rate = big.ours["passes"] * problem.rows * problem.landmarks / big.ours.median
    section.at_least(
        "The same: kernel values a second, set-up included", rate, 2e9, with_unit("·10⁹", 1e9)
    )
    section.at_most(f"{long.case.title}: passes", long.ours["passes"], 6, number)
    section.times(results)
    section.text(f"The streamed fit takes {number(long.ours['passes'])} passes.")
    return section
