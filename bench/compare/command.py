"""Sides that are programs."""

import json
import subprocess
from pathlib import Path

from .fit import Fit
from .worker import Run
from .workspace import BUILD, folder

BIN = BUILD / "bin"
TIMEOUT = 600


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT)
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr}")
    return done.stdout


def model_path() -> Path:
    """Where a command leaves its model, for the check that follows it."""
    return folder() / "model"


def program(*command: object, clock: str = "") -> Run:
    """Its memory is its peak resident size. `clock` takes its time from `seconds` in its JSON."""
    peak = folder() / "peak"

    def run(_: float) -> Fit:
        # GNU time, as a child of this large process would inherit its peak.
        output = output_of("time", "--format=%M", f"--output={peak}", *command)
        facts = {"memory": 1024 * int(peak.read_text())}
        if clock:
            summary = json.loads(output)
            facts["seconds"] = summary["seconds"][clock]
            facts |= {key: summary.get(key, 0) for key in ("iterations", "bytes_exchanged")}
        return Fit(facts=facts)

    return run


def fit_command(*arguments: object, name: str = "phirisk") -> list[object]:
    results = "--model", model_path(), "--json", "--quiet"
    return [BIN / name, "fit", *arguments, "--device", "cpu", *results]
