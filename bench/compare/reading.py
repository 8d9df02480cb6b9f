"""Text files: the whole command against liblinear-train, and reading alone up to 1 GB."""

import gzip
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import dump_svmlight_file

from . import library, linear
from .command import BIN, fit_command, model_path, output_of, program
from .data import SOURCES, Data, published
from .fit import Fit
from .search import Case
from .section import Section
from .timing import Result
from .worker import Record, Run, Side
from .workspace import folder, make_once, size

SOLVERS = {
    "squared-hinge": 1,
    "hinge": 3,
    "logistic": 0,
}  # liblinear-train's; the first is its default
ROUGH = 0.05  # liblinear-train keeps its default tolerance
ROW_BYTES = {"svm": 735, "csv": 648}  # of generated text with 32 columns


def text_of(name: str, data: Data) -> Path:
    def write(path: Path) -> None:
        if source := SOURCES[name].path:
            path.write_bytes(gzip.decompress(source.read_bytes()))
        else:
            dump_svmlight_file(data.csr, data.y, str(path), zero_based=False)

    return make_once(folder("data") / f"{name}.svm", write)


def ours(name: str, data: Data, loss: str) -> Run:
    return program(*fit_command(text_of(name, data), "--loss", loss, "--C", 1, "--no-intercept"))


def liblinear_train(name: str, data: Data, loss: str) -> Run:
    return program("liblinear-train", "-q", "-s", SOLVERS[loss], text_of(name, data), model_path())


def saved_model() -> Fit:
    contents = model_path().read_bytes()
    if not contents.startswith(b"solver_type"):
        return library.load_model(model_path())
    header, weights = contents.decode().split("\nw\n")
    first_label = int(header.split("label")[1].split()[0])
    return Fit(first_label * np.array(weights.split(), float))


def check(data: Data, loss: str, _: Fit) -> Record:
    return linear.check(data, loss, 1, saved_model())


def fitting_case(name: str, loss: str) -> Case:
    data = published(name, SOURCES[name].rows)
    peer = Side(
        "liblinear-train",
        f"-s {SOLVERS[loss]}",
        partial(liblinear_train, name, data, loss),
        1,
        named=True,
    )
    own = Side("phirisk", "", partial(ours, name, data, loss))
    return Case(f"{data.name}, {loss}", partial(check, data, loss), [own], [peer], ROUGH)


def reader(suffix: str, megabytes: int) -> Run:
    rows = megabytes * 10**6 // ROW_BYTES[suffix]
    generate = BIN / "phirisk", "generate", "classes", "--rows", rows, "--columns", 32, "--out"
    path = make_once(folder("data") / f"text-{megabytes}.{suffix}", partial(output_of, *generate))
    return program(*fit_command(path), clock="read")


def cases() -> list[Case]:
    return [fitting_case(name, loss) for name in ("a9a", "ijcnn1") for loss in SOLVERS] + [
        Case(
            f"reading {megabytes:,} MB of {kind}",
            None,
            [Side("phirisk", "", partial(reader, suffix, megabytes))],
        )
        for kind, suffix in (("LIBSVM text", "svm"), ("CSV", "csv"))
        for megabytes in size((100, 1000), (2, 20))
    ]


def report(results: list[Result]) -> Section:
    section = Section()
    for result in results:
        if result.case.peers:
            section.at_least(f"{result.case.title}: lead over `liblinear-train`", result.lead(), 1)
    # The system's time for a large file varies severalfold between reads, and is counted.
    alone = [result for result in results if not result.case.peers]
    for small, large in zip(alone[::2], alone[1::2], strict=True):
        work = f"{large.case.title}, against a tenth of it"
        section.at_most(work, large.ours.median / small.ours.median, 12)
    section.times([result for result in results if result.case.peers])
    section.times(alone)
    return section
