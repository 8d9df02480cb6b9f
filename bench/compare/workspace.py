"""What kind of run this is, and the files that let it resume."""

import fcntl
import json
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Array = Any  # a NumPy array, or SciPy's CSR matrix

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "release"
HOME = Path(os.environ.get("PHIRISK_BENCH_DIR", ROOT / "build" / "bench"))
CORES = len(os.sched_getaffinity(0))
DATA_DIR = os.environ.get("PHIRISK_DATA_DIR")


@dataclass
class Options:
    quick: bool = False
    library: Path = BUILD / "lib" / "libphirisk.so"
    threads: int = 0  # of phirisk; 0 for its default
    seed: int = 100  # of the sweep


options = Options()


def size(full: T, quick: T) -> T:
    return quick if options.quick else full


def folder(*names: str) -> Path:
    """Runs of different sizes, on different data or on different cores share nothing."""
    kind = size("full", "quick") + ("" if DATA_DIR else "-generated")
    path = HOME.joinpath(f"{kind}-{CORES}", *names)
    path.mkdir(parents=True, exist_ok=True)
    return path


def file_name(title: str, suffix: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-") + suffix


def make_once(path: Path, write: Callable[[Path], object]) -> Path:
    """Searches of different groups may run at once, and share data."""
    with path.with_name(path.name + ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            replace(path, write)
    return path


def replace(path: Path, write: Callable[[Path], object]) -> None:
    """A run that is killed leaves no half-written file under the real name."""
    partial = path.with_name("partial-" + path.name)
    write(partial)
    partial.replace(path)


def load(path: Path) -> Any:
    return json.loads(path.read_text()) if path.exists() else {}


def save(path: Path, value: object) -> None:
    replace(path, lambda partial: partial.write_text(json.dumps(value, indent=1) + "\n"))


def cached_folder(title: str, make: Callable[[], dict[str, Array]]) -> Path:
    """A folder with NAME.npy for each array."""

    def write(partial: Path) -> None:
        partial.mkdir(exist_ok=True)
        for name, array in make().items():
            np.save(partial / name, array)

    return make_once(folder("data") / file_name(title, ""), write)


def cached_arrays(title: str, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    return {file.stem: np.load(file) for file in cached_folder(title, make).iterdir()}


@cache
def commit() -> str:
    """Marked if the code differs from it. What the benchmarks write does not count."""

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
        return done.stdout.strip()

    changed = git("status", "--porcelain", "--", ":!docs", ":!*.md", ":!bench/settings.json")
    return git("describe", "--always", "--abbrev=9", "--exclude=*") + "-modified" * bool(changed)
