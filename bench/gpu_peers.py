"""Time PyTorch and CuPy on the work in bench_gpu's table, at the same sizes.

Each peer does the plain thing with its own products and Cholesky, in the data's type, and
certifies nothing. The rows have the distribution of bench_gpu's, and are on the device before the
clock starts. With --cpu, PyTorch and NumPy stand in on the CPU, which only tests this script.
"""

import argparse
import importlib
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

Array = Any  # of whichever library is being timed
Job = Callable[[], Array]


@dataclass
class Peer:
    """The few things that the libraries spell differently."""

    name: str
    xp: Any
    uniform: Callable[[tuple[int, ...], str], Array]
    solve_positive: Callable[[Array, Array], Array]
    wait: Callable[[], None]
    release: Callable[[], None]

    def random(self, dtype: str, *shape: int) -> Array:
        """Uniform cells with mean 0 and variance 1."""
        cells = self.uniform(shape, dtype)
        cells -= 0.5
        cells *= math.sqrt(12)
        return cells


@dataclass
class Row:
    """A row of bench_gpu's table."""

    work: str
    dtype: str
    rows: int
    columns: int
    seconds: float


def do_nothing() -> None:
    """The CPU has no queue to wait for and no pool to empty."""


def torch_peer(device: str) -> Peer:
    torch = importlib.import_module("torch")
    return Peer(
        "PyTorch",
        torch,
        lambda shape, dtype: torch.rand(shape, dtype=getattr(torch, dtype), device=device),
        lambda a, b: torch.cholesky_solve(b, torch.linalg.cholesky(a)),
        torch.cuda.synchronize if device == "cuda" else do_nothing,
        torch.cuda.empty_cache,
    )


def numpy_like_peer(name: str, module: str, scipy: str) -> Peer:
    xp = importlib.import_module(module)
    solve = importlib.import_module(f"{scipy}.linalg").solve_triangular
    generator = xp.random.default_rng(0)

    def solve_positive(a: Array, b: Array) -> Array:
        lower = xp.linalg.cholesky(a)
        return solve(lower, solve(lower, b, lower=True), lower=True, trans="T")

    on_gpu = module == "cupy"
    return Peer(
        name,
        xp,
        lambda shape, dtype: generator.random(shape, dtype=getattr(xp, dtype)),
        solve_positive,
        xp.cuda.runtime.deviceSynchronize if on_gpu else do_nothing,
        xp.get_default_memory_pool().free_all_blocks if on_gpu else do_nothing,
    )


def find_peers(on_cpu: bool) -> list[Peer]:
    peers = [torch_peer("cpu" if on_cpu else "cuda")] if find_spec("torch") else []
    if on_cpu:
        peers.append(numpy_like_peer("NumPy", "numpy", "scipy"))
    elif find_spec("cupy"):
        peers.append(numpy_like_peer("CuPy", "cupy", "cupyx.scipy"))
    return peers


def risk_job(peer: Peer, row: Row) -> Job:
    xp = peer.xp
    x = peer.random(row.dtype, row.rows, row.columns)
    y = xp.sign(peer.random(row.dtype, row.rows))
    w = peer.random(row.dtype, row.columns) / math.sqrt(row.columns)
    zeros = xp.zeros_like(y)

    def job() -> Array:
        margins = y * (x @ w + 0.5)
        if row.work == "hinge risk":
            losses, factors = xp.maximum(1 - margins, zeros), -y * (margins < 1)
        else:
            losses, factors = xp.logaddexp(-margins, zeros), -y / (1 + xp.exp(margins))
        return losses.mean(), factors @ x / row.rows, factors.mean()

    return job


def add_identity(square: Array) -> None:
    diagonal = square.reshape(-1)[:: square.shape[0] + 1]
    diagonal += 1


def ridge_job(peer: Peer, row: Row) -> Job:
    x = peer.random(row.dtype, row.rows, row.columns)
    y = peer.random(row.dtype, row.rows, 1)

    def job() -> Array:
        means = x.mean(0)[:, None]
        gram = x.T @ x
        gram -= row.rows * means @ means.T
        add_identity(gram)
        return peer.solve_positive(gram, x.T @ (y - y.mean()))

    return job


def kernel_ridge_job(peer: Peer, row: Row) -> Job:
    x = peer.random(row.dtype, row.rows, row.columns)
    y = peer.random(row.dtype, row.rows, 1)

    def job() -> Array:
        scaled = x * math.sqrt(2 / row.columns)
        half_norms = (scaled * scaled).sum(1) / 2
        kernel = scaled @ scaled.T
        kernel -= half_norms[:, None]
        kernel -= half_norms[None, :]
        peer.xp.exp(kernel, out=kernel)
        add_identity(kernel)
        return peer.solve_positive(kernel, y - y.mean())

    return job


JOBS = {
    "hinge risk": risk_job,
    "logistic risk": risk_job,
    "ridge": ridge_job,
    "kernel ridge": kernel_ridge_job,
}


def median_seconds(peer: Peer, job: Job, rounds: int, calls: int) -> float:
    """Of one call among several that are queued together, after a first call."""
    job()
    peer.wait()
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(calls):
            job()
        peer.wait()
        seconds.append((time.perf_counter() - start) / calls)
    return statistics.median(seconds)


def time_peer(peer: Peer, row: Row) -> str:
    rounds, calls = (5, 20) if row.work.endswith("risk") else (1, 1)
    try:
        seconds = median_seconds(peer, JOBS[row.work](peer, row), rounds, calls)
    except (MemoryError, RuntimeError) as error:
        return f"failed: {type(error).__name__} |"
    return f"{seconds:.3e} | {seconds / row.seconds:.2f}"


def read_rows(table: Path) -> list[Row]:
    lines = [line.strip("| ").split(" | ") for line in table.read_text().splitlines()]
    return [
        Row(cells[0], cells[2], int(cells[3]), int(cells[4]), float(cells[5]))
        for cells in lines
        if cells[0] in JOBS and cells[1] == "row-major"
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=Path("bench_gpu.log"))
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()
    rows = read_rows(arguments.table) if arguments.table.is_file() else []
    if not rows:
        parser.error(f"{arguments.table} holds no timings: run bench_gpu > {arguments.table}")
    peers = find_peers(arguments.cpu)
    if not peers:
        parser.error("neither PyTorch nor CuPy is installed")

    headings = "".join(f" {peer.name} | Over phirisk |" for peer in peers)
    print(f"| Work | Type | Rows | Columns | phirisk |{headings}")
    print("|---" * (5 + 2 * len(peers)) + "|")
    for row in rows:
        cells = [row.work, row.dtype, str(row.rows), str(row.columns), f"{row.seconds:.3e}"]
        for peer in peers:
            cells.append(time_peer(peer, row))
            peer.release()
        print(f"| {' | '.join(cells)} |", flush=True)
    print("\nTimes are in seconds. On an H100 the aim for the risk is 1.8 times PyTorch's speed.")


if __name__ == "__main__":
    main()
