"""Sides that are programs."""

import json
import subprocess
from pathlib import Path

from .fit import FACTS, Fit
from .worker import Run
from .workspace import BUILD, folder, options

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
        if "--json" in command:
            summary = json.loads(output)
            facts |= {key: summary[key] for key in FACTS if key in summary}
            facts["bytes_exchanged"] = summary.get("bytes_exchanged", 0)
            facts["converged"] = summary["stop"] == "converged"
            if clock:
                facts["seconds"] = summary["seconds"][clock]
        return Fit(facts=facts)

    return run


def fit_command(*arguments: object, name: str = "phirisk") -> list[object]:
    """The command of the same build as the library in use."""
    results = "--model", model_path(), "--json", "--quiet"
    threads = ("--threads", options.threads) if options.threads else ()
    path = options.library.parents[1] / "bin" / name
    return [path, "fit", *arguments, *threads, "--device", "cpu", *results]
