"""Ridge by the command, from a .npy file far larger than its memory budget."""

from functools import partial
from pathlib import Path

import numpy as np

from . import accuracy, library, ridge
from .command import BIN, fit_command, model_path, output_of, program
from .fit import Fit
from .search import Case
from .section import Section, megabytes
from .timing import Result
from .worker import Record, Run, Side
from .workspace import cached_arrays, folder, make_once, size

COLUMNS = 128


def row_counts() -> tuple[int, int]:
    return size((2_000_000, 8_000_000), (40_000, 160_000))


def files(rows: int) -> tuple[Path, Path]:
    x, y = (folder("data") / f"streamed-{rows}-{name}.npy" for name in "xy")
    generate = BIN / "phirisk", "generate", "regression", "--rows", rows, "--columns", COLUMNS
    return make_once(x, lambda path: output_of(*generate, "--out", path, "--target", y)), y


def ours(rows: int) -> Run:
    x, y = files(rows)
    run = program(*fit_command(x, "--target", y, "--memory", size("512M", "32M")))
    run(0)  # so that the file is in the page cache, if it fits
    return run


def check(rows: int, _: Fit) -> Record:
    x, y = (np.load(path, mmap_mode="r") for path in files(rows))
    moments = cached_arrays(f"moments streamed {rows}", lambda: accuracy.moments(x, y))
    return ridge.check_moments(moments, library.load_model(model_path()))


def cases() -> list[Case]:
    return [
        Case(
            f"{rows:,}×{COLUMNS}", partial(check, rows), [Side("phirisk", "", partial(ours, rows))]
        )
        for rows in row_counts()
    ]


def report(results: list[Result]) -> Section:
    section, (small, large), (few, many) = Section(), results, row_counts()
    section.at_most(
        f"{large.case.title}: peak resident memory", large.ours.memory, 600e6, megabytes
    )
    growth = large.ours.median / small.ours.median / (many / few)
    section.at_most(f"Time for a row, at {many // few} times the rows", growth, 1.2)
    section.times(results)
    return section
