"""phirisk-mpi on one machine: two ranks of one thread against one rank of two."""

from functools import partial

from . import library, linear, nystrom, ridge
from .command import fit_command, model_path, program
from .data import Data, generated
from .search import Case
from .section import Section, megabytes, number, seconds_of
from .timing import Result
from .worker import Check, Run, Side
from .workspace import size

FITS = "ridge", "hinge", "Nyström"
ONE, TWO = "1 rank of 2 threads", "2 ranks of 1 thread"
# This machine only. Unless told otherwise, mpirun pins a lone rank to one core.
MPIRUN = """mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1
    --mca btl self,vader --mca plm isolated --mca oob_tcp_if_include lo"""


def on_ranks(ranks: int, data: Data, flags: list[object]) -> Run:
    files = data.stored("dense") / "x.npy", "--target", data.stored("y") / "y.npy"
    command = fit_command(*files, *flags, "--threads", 2 // ranks, name="phirisk-mpi")
    return program(*MPIRUN.split(), "-n", ranks, *command, clock="fit")


def problem_of(fit: str, rows: int) -> tuple[Data, list[object], Check]:
    if fit == "ridge":
        data = generated("regression", rows, 128)
        return data, ["--alpha", ridge.ALPHA], partial(ridge.check, data)
    if fit == "hinge":
        data = generated("classes", rows, 128)
        return (
            data,
            ["--loss", fit, "--C", 1, "--no-intercept"],
            partial(linear.check, data, fit, 1),
        )
    kernel = nystrom.gaussian(rows, size(1000, 100), "float64")
    flags: list[object] = ["--kernel", "rbf", "--gamma", kernel.gamma, "--alpha", kernel.alpha]
    return kernel.data, [*flags, "--landmarks", kernel.landmarks], kernel.check


def case_of(fit: str, rows: int, raced: bool) -> Case:
    data, flags, check = problem_of(fit, rows)
    one, two = (
        Side(name, "", partial(on_ranks, n, data, flags)) for n, name in ((1, ONE), (2, TWO))
    )
    sides = [one, two] if raced else [two]
    return Case(
        f"{fit}, {data.shape}",
        lambda _: check(library.load_model(model_path())),
        sides,
        repeated=raced,
    )


def cases() -> list[Case]:
    few, many = size((10**5, 10**6), (2000, 20_000))
    return [case_of(fit, rows, rows == many) for fit in FITS for rows in (few, many)]


def bytes_an_iteration(result: Result) -> float:
    return result.fastest(TWO)["bytes_exchanged"] / max(result.fastest(TWO)["iterations"], 1)


def row_of(result: Result, side: Side) -> list[str]:
    timing = result.fastest(side.library)
    counts = (number(timing[key]) for key in ("iterations", "bytes_exchanged"))
    return [result.case.title, side.label, seconds_of(timing), megabytes(timing.memory), *counts]


def report(results: list[Result]) -> Section:
    section = Section()
    for fit, small, large in zip(FITS, results[::2], results[1::2], strict=True):
        speed = large.fastest(ONE).median / large.fastest(TWO).median
        section.at_least(f"{fit}: the speed of two ranks, against one", speed, 0.85)
        growth = bytes_an_iteration(large) / bytes_an_iteration(small)
        section.at_most(f"{fit}: bytes sent an iteration, at ten times the rows", growth, 2)
    section.table(
        ["Problem", "Ranks", "Seconds", "Memory", "Iterations", "Bytes sent by a rank"],
        [row_of(result, side) for result in results for side in result.case.ours],
    )
    return section
