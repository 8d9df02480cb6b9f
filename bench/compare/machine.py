"""The machine: what it is, and the rates that limit every benchmark."""

import json
import platform
import re
import subprocess
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from timeit import repeat, timeit

import numpy as np
from scipy.linalg import cholesky
from threadpoolctl import threadpool_info

from .command import BIN, output_of
from .fit import Fit
from .search import Case
from .section import Section, number
from .timing import Result
from .worker import AVX2, Run, Side
from .workspace import CORES, HOME, ROOT, size

HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text()


def on_each_isa(prepare: Callable[[], Run]) -> list[Side]:
    """A processor with AVX-512 also stands in for those without."""
    narrower = {"PHIRISK_ISA": "avx2", "OPENBLAS_CORETYPE": "Haswell"}
    sides = [Side("phirisk", "", prepare), Side(AVX2, "", prepare, environment=narrower)]
    return sides if HAS_AVX512 else sides[:1]


def isa_of(side: Side) -> str:
    return "AVX2" if side.library == AVX2 else "AVX-512" if HAS_AVX512 else "native"


def own_rates() -> Run:
    def run(_: float) -> Fit:
        command = [str(BIN / "bench_risk"), *size([], ["--quick"])]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            first_line = process.stdout.readline()
            process.terminate()
        return Fit(facts=json.loads(first_line))

    return run


def numpy_rates() -> Run:
    n = size(6000, 1000)
    a = np.ones((n, n), order="F") + n * np.eye(n, order="F")
    half = np.ascontiguousarray(a[: n // 2, : n // 2])
    other = half.copy()  # NumPy would notice a matrix times itself

    def run(_: float) -> Fit:
        product = partial(np.matmul, half, other, out=np.ones_like(half))
        gemm = 2 * (n // 2) ** 3 / min(repeat(product, number=1, repeat=3))
        factor = partial(cholesky, a, lower=True, overwrite_a=True, check_finite=False)
        return Fit(facts={"gemm": gemm, "cholesky": n**3 / 3 / timeit(factor, number=1)})

    return run


def rates_case() -> Case:
    """Each group that is held to these rates measures them anew, as they drift."""
    sides = [*on_each_isa(own_rates), Side("NumPy", "", numpy_rates)]
    return Case("rates", None, sides, repeated=False)


def gemm_rate(rates: Result, library: str) -> float:
    """Float64, by the faster of the library's own GEMM and NumPy's, which is never held to AVX2."""
    own = rates.fastest(library)["cpu_gemm_f64_flops"]
    return own if library == AVX2 else max(own, rates.fastest("NumPy")["gemm"])


def processor() -> str:
    facts = dict(re.findall(r"(.+?)\s*: (.+)", Path("/proc/cpuinfo").read_text()))
    model = (
        f" (family {facts['cpu family']} model {facts['model']})" if "cpu family" in facts else ""
    )
    name = facts.get("model name", platform.machine())
    return f"{CORES} {'cores' if CORES > 1 else 'core'} of {name}{model}"


def versions() -> str:
    pins = (ROOT / "bench" / "requirements.txt").read_text() + "liblinear-multicore=="
    installed = [*distributions(), *distributions(path=[str(HOME / "multicore")])]
    names = {f"{each.name} {each.version}" for each in installed if f"{each.name}==" in pins}
    return ", ".join(sorted(names))


def report(results: list[Result]) -> Section:
    (rates,) = results
    memory = int(Path("/proc/meminfo").read_text().split()[1]) / 2**20
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    packages = "gcc", "libopenblas-openmp-dev", "liblinear-tools", "openmpi-bin"
    debian = output_of("dpkg-query", "--show", "--showformat=${Package} ${Version}, ", *packages)
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    rows = [
        ["Memory", f"{memory:.0f} GiB"],
        ["System", f"{system}; {debian}Python {platform.python_version()}"],
        [
            "Python packages",
            f"{versions()}; NumPy's OpenBLAS runs its {', '.join(kernels)} kernels",
        ],
    ]
    for side in on_each_isa(own_rates):
        bandwidth = number(rates.fastest(side.library)["read_bytes_per_second"] / 1e9)
        gemm = number(gemm_rate(rates, side.library) / 1e9)
        rows.append(
            [f"Rates, {isa_of(side)}", f"reads {bandwidth} GB/s; float64 GEMM {gemm} GFLOP/s"]
        )
    section = Section()
    section.table(["Part", "Description"], rows)
    return section
