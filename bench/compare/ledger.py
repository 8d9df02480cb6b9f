"""What whole fits would ask of two GPUs, as the ledger counts it. None of this is a speed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from .command import BIN, output_of
from .data import published
from .fit import Fit
from .search import Case
from .section import Section, megabytes, number, percent, with_unit
from .timing import Result
from .worker import Record, Run, Side
from .workspace import BUILD, file_name, folder, load, make_once, size

MODULE = BUILD / "libphirisk-cuda-ledger.so"
CARDS = {"h100": "H100", "rtx4090": "RTX 4090"}
KERNEL_OPERATIONS = "kernel_tile", "kernel_product", "kernel_normal"
CELLS_A_ROW = 50
TEST_ROWS = 8


@dataclass
class Job:
    title: str
    data: Callable[[], list[object]]  # the command's arguments that name it
    flags: str
    rows: int
    columns: int
    landmarks: int = 0

    def adding(self, flag: str) -> "Job":
        return replace(self, title=f"{self.title}, `{flag}`", flags=f"{self.flags} {flag}")


def generated_files(kind: str, rows: int, columns: int, precision: str, flags: str) -> list[object]:
    title = f"ledger {kind} {rows} {columns} {precision} {flags}"
    x, y = (folder("data") / file_name(f"{title} {name}", ".npy") for name in "xy")
    shape = "--rows", rows, "--columns", columns, "--precision", precision, *flags.split()
    generate = BIN / "phirisk", "generate", kind, *shape, "--target", y
    return [make_once(x, lambda path: output_of(*generate, "--out", path)), "--target", y]


def dense(
    title: str, kind: str, shape: tuple[int, int], precision: str, flags: str, more: str = ""
) -> Job:
    rows, columns = shape
    data = partial(generated_files, kind, rows, columns, precision, more)
    title = f"{title}, {rows:,}×{columns:,} float{precision[1:]}"
    return Job(title, data, flags, rows, columns)


def text_file(title: str, make: Callable[[], tuple[sparse.csr_matrix, np.ndarray]]) -> list[object]:
    def write(path: Path) -> None:
        dump_svmlight_file(*make(), str(path), zero_based=False)

    return [make_once(folder("data") / file_name(f"ledger {title}", ".svm"), write)]


def scattered(rows: int, columns: int) -> Job:
    """The same cells in each row, whatever the number of columns that they are spread over."""

    def make() -> tuple[sparse.csr_matrix, np.ndarray]:
        random, stride = np.random.default_rng(0), columns // CELLS_A_ROW
        values, y = random.standard_normal(rows * CELLS_A_ROW), random.standard_normal(rows)
        places = random.integers(stride, size=(rows, CELLS_A_ROW)) + stride * np.arange(CELLS_A_ROW)
        starts = np.arange(rows + 1, dtype=np.int32) * CELLS_A_ROW
        return sparse.csr_matrix((values, places.ravel().astype(np.int32), starts)), y

    title = f"Kernel ridge, CSR, {rows:,}×{columns:,}"
    data = partial(text_file, title, make)
    return Job(title, data, "--kernel rbf --gamma 0.01", rows, columns)


def jobs() -> dict[str, Job]:
    tall, images = size((1_000_000, 128), (50_000, 128)), size(784, 200)
    few, many, landmarks = size((20_000, 100_000, 5000), (2000, 10_000, 500))
    flags = f"--kernel rbf --landmarks {landmarks}"
    nystrom = dense(f"Nyström, M = {landmarks:,}", "regression", (many, images), "f64", flags)
    nystrom.landmarks = landmarks
    ijcnn1 = published("ijcnn1")
    svm = Job(
        f"Kernel SVM, {ijcnn1.name}",
        partial(text_file, ijcnn1.title, lambda: (ijcnn1.csr, ijcnn1.y)),
        "--loss hinge --kernel rbf --C 32 --gamma 2",
        ijcnn1.rows,
        ijcnn1.columns,
    )
    streamed = dense("Ridge", "regression", tall, "f32", "")
    narrow, wide = size((4000, 4400), (400, 440))
    newton = "--loss logistic --solver newton"
    return {
        "logistic": dense("Logistic", "classes", tall, "f32", "--loss logistic"),
        "hinge": dense("Hinge", "classes", tall, "f32", "--loss hinge"),
        "l1": dense("Logistic, L1", "classes", tall, "f32", "--loss logistic --l1 0.01"),
        "quantile": dense(
            "Quantile 0.9", "regression", tall, "f32", "--loss quantile --loss-param 0.9"
        ),
        "csr": scattered(few // 4, 10_000),
        "wider csr": scattered(few // 4, 100_000),
        "exact": dense("Exact kernel ridge", "regression", (few, images), "f64", "--kernel rbf"),
        "nystrom": nystrom,
        "values not kept": nystrom.adding(f"--memory {size('3G', '64M')}"),
        "targets": dense(
            "Ridge by CG, 100 targets",
            "regression",
            (few, few // 10),
            "f32",
            "--solver cg",
            "--targets 100",
        ),
        "gram": dense("Logistic by Newton", "classes", (few, narrow), "f32", newton),
        "wider gram": dense("Logistic by Newton", "classes", (few, wide), "f32", newton),
        "svm": svm,
        "pair steps": svm.adding("--tol 0.01"),
        "streamed": streamed.adding(f"--memory {size('256M', '16M')}"),
    }


def first_rows(path: Path) -> Path:
    def write(head: Path) -> None:
        with head.open("wb") as out, path.open("rb") as lines:
            if path.suffix == ".npy":
                np.save(out, np.load(path, mmap_mode="r")[:TEST_ROWS])
            else:
                out.writelines(islice(lines, TEST_ROWS))

    return make_once(path.with_stem(f"{path.stem}-head"), write)


def with_small_test(data: list[object]) -> list[object]:
    """The command then leaves out the training rows' scores, which are no part of the fit."""
    files = [first_rows(each) for each in data if isinstance(each, Path)]
    flags = zip(("--test", "--test-target"), files, strict=False)
    return [*data, *chain.from_iterable(flags)]


def counted(job: Job, card: str) -> Run:
    data, book = with_small_test(job.data()), folder() / "ledger.json"
    settings = f"PHIRISK_CUDA_MODULE={MODULE}", f"PHIRISK_LEDGER_CARD={card}"
    command = BIN / "phirisk", "fit", *data, *job.flags.split(), "--device", "cuda", "--quiet"

    def run(_: float) -> Fit:
        output_of("env", *settings, f"PHIRISK_LEDGER_FILE={book}", *command)
        return Fit(facts={"ledger": load(book)})

    return run


def cases() -> list[Case]:
    """The command fails unless the fit proves its gap."""
    return [
        Case(
            job.title,
            None,
            [Side("phirisk", name, partial(counted, job, card)) for card, name in CARDS.items()],
            repeated=False,
        )
        for job in jobs().values()
    ]


@dataclass
class Account:
    """One job's ledger on one card."""

    job: Job
    record: Record

    def total(self, key: str, *operations: str) -> float:
        book = self.record.get("ledger")
        if not book:
            return math.nan
        entries = [book["operations"].get(name, {}) for name in operations] or [book]
        # NumPy's, so that a ratio to an operation that never ran misses its budget.
        return np.float64(sum(entry.get(key, 0) for entry in entries))

    def flops(self, *operations: str) -> float:
        return self.total("f32_flops", *operations) + self.total("f64_flops", *operations)

    @property
    def device_seconds(self) -> float:
        """Without the first upload."""
        return self.total("device_seconds") - self.total("upload_seconds")

    @property
    def host_share(self) -> float:
        return self.total("host_seconds") / (self.total("host_seconds") + self.device_seconds)

    @property
    def pass_flops(self) -> float:
        """Of the products of every row with every landmark."""
        return 2 * self.job.rows * self.job.landmarks * self.job.columns


def hold_to_budgets(section: Section, h100: dict[str, Account], rtx: dict[str, Account]) -> None:
    for name in "logistic", "hinge", "l1", "quantile":
        slowdown = rtx[name].device_seconds / h100[name].device_seconds
        section.at_most(f"{rtx[name].job.title}: the RTX 4090's time over the H100's", slowdown, 5)
    growth = max(
        card["wider csr"].flops(*KERNEL_OPERATIONS) / card["csr"].flops(*KERNEL_OPERATIONS)
        for card in (h100, rtx)
    )
    section.at_most("CSR kernel values: arithmetic at ten times the columns", growth, 1.5)
    exact, unkept, svm = rtx["exact"], rtx["values not kept"], h100["pair steps"]
    section.at_most(
        f"{exact.job.title}: float64 operations on the RTX 4090",
        exact.total("f64_flops") / exact.job.rows**2 / exact.job.columns,
        2.5,
        with_unit(" n²d"),
    )
    for nystrom in rtx["nystrom"], unkept:
        passes = np.round(nystrom.total("f64_flops", *KERNEL_OPERATIONS) / nystrom.pass_flops)
        section.at_most(f"{nystrom.job.title}: float64 passes on the RTX 4090", passes, 2, number)
    steps = unkept.total("calls", "kernel_normal")
    made = np.round(unkept.flops("kernel_normal") / steps / unkept.pass_flops)
    section.at_most("The same: times that a step makes each kernel value", made, 1, number)
    rates = [
        rtx[name].total("device_seconds", "gram") / rtx[name].flops("gram")
        for name in ("gram", "wider gram")
    ]
    section.at_most(
        f"Float32 Gram matrices: an operation's time at {rtx['wider gram'].job.columns:,} columns "
        f"over that at {rtx['gram'].job.columns:,}",
        rates[1] / rates[0],
        1.1,
    )
    blocks = svm.total("calls", "pair_steps")
    section.at_most(f"{svm.job.title}: waits for a block", svm.total("waits") / blocks, 30, number)
    linear = "logistic", "hinge", "l1", "quantile", "targets", "wider gram"
    for name in *linear, "csr", "exact", "nystrom", "svm":
        account = h100[name]
        title = f"{account.job.title}: the host's share, with the H100"
        section.at_most(title, account.host_share, 0.25, percent)


def row_of(account: Account, card: str) -> list[str]:
    return [
        account.job.title if card == "H100" else "",
        card,
        *(number(account.total(key) / 1e9) for key in ("f32_flops", "f64_flops", "bytes_read")),
        megabytes(account.total("bytes_copied")),
        *(number(account.total(key)) for key in ("launches", "waits")),
        number(1e3 * account.device_seconds),
        number(1e3 * account.total("host_seconds")),
    ]


def report(results: list[Result]) -> Section:
    named = list(zip(jobs().items(), results, strict=True))
    accounts = {
        card: {name: Account(job, each.timed[f"phirisk, {card}"]) for (name, job), each in named}
        for card in CARDS.values()
    }
    section = Section()
    hold_to_budgets(section, accounts["H100"], accounts["RTX 4090"])
    section.table(
        [
            *("Fit", "Card", "Float32, GFLOP", "Float64, GFLOP", "GB read", "Copied"),
            *("Launches", "Waits", "Device floor, ms", "Host, ms"),
        ],
        [row_of(accounts[card][name], card) for name in jobs() for card in accounts],
    )
    return section
