"""One side of a comparison in a process of its own, which can be measured, paused and stopped."""

import ctypes
import multiprocessing
import os
import re
import resource
import signal
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from .fit import Fit
from .workspace import CORES

Record = dict[str, Any]
Run = Callable[[float], Fit]  # takes a tolerance, if the side has one
Check = Callable[[Fit], Record]
AVX2 = "phirisk with AVX2"  # as the library of a side
POLL_SECONDS = 0.05
PR_SET_PDEATHSIG = 1


@dataclass
class Side:
    library: str
    setting: str
    prepare: Callable[[], Run]  # loads and converts the data, untimed
    threads: int = CORES
    tolerance: float = 0  # where the search starts; 0 if there is none to choose
    named: bool = False  # a target names it: it is timed as it is, however slow, with no search
    environment: dict[str, str] = field(default_factory=dict)
    compile: Callable[[], object] | None = None  # run in the harness, so that all workers share it

    @property
    def label(self) -> str:
        parts = self.library, self.setting, "1 thread" if self.threads < CORES else ""
        return ", ".join(filter(None, parts))


def resident_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def processor_seconds() -> float:
    """Of this process, and of the commands that it has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(side: Side, run: Run, tolerance: float) -> tuple[Fit, Record]:
    """`compute` is a floor under the time that the run would take on an idle machine."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes("VmRSS")
    clocks = time.perf_counter, time.thread_time, processor_seconds
    starts = [clock() for clock in clocks]
    fit = run(tolerance)
    wall, own, total = (clock() - start for clock, start in zip(clocks, starts, strict=True))
    compute = max(own, total / side.threads)
    record = {
        "seconds": wall,
        "compute": compute,
        "memory": max(0, resident_bytes("VmHWM") - before),
    }
    return fit, record | fit.facts


def serve(side: Side, check: Check | None, pipe: Connection) -> None:
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # never outlive the harness
    os.environ.update(side.environment)
    warnings.simplefilter("ignore")  # peers warn when they stop early; the check is the judge
    try:
        run = side.prepare()
        threadpool_limits(side.threads)
        pipe.send({})
        while True:
            tolerance, checked = pipe.recv()
            fit, record = measure(side, run, tolerance)
            pipe.send(record)
            pipe.send(check(fit) if check and checked else {})
            del fit
    except Exception as error:
        pipe.send({"failed": " ".join(f"{type(error).__name__}: {error}".split())[:200]})


class Worker:
    """Between runs it is paused, so that its idle threads cannot spin on another side's time."""

    def __init__(self, side: Side, check: Check | None) -> None:
        self.side = side
        if side.compile:
            side.compile()
        self.pipe, theirs = multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self.process = fork.Process(target=serve, args=(side, check, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.ended = self.receive()  # once set, the answer to every request
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        if self.process.pid and self.process.is_alive():
            os.killpg(self.process.pid, number)

    def close(self) -> None:
        self.signal(signal.SIGKILL)
        self.process.join()

    def receive(self) -> Record:
        try:
            return self.pipe.recv()
        except EOFError:
            self.process.join()
            return {"failed": f"it died with status {self.process.exitcode}"}

    def cpu_seconds(self) -> tuple[float, float]:
        """Of the calling thread, and of the mean thread."""

        def read(folder: str) -> float:
            fields = Path(folder, "stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        pid = self.process.pid
        return read(f"/proc/{pid}/task/{pid}"), read(f"/proc/{pid}") / self.side.threads

    def run(self, tolerance: float, cap: float, checked: bool = True) -> Record:
        """The cap counts processor time, so a busy machine never cuts a run short."""
        if self.ended:
            return self.ended
        starts = self.cpu_seconds()
        self.signal(signal.SIGCONT)
        self.pipe.send((tolerance, checked))
        while not self.pipe.poll(POLL_SECONDS):
            if any(
                now - start > cap for now, start in zip(self.cpu_seconds(), starts, strict=True)
            ):
                self.close()
                self.ended = {"capped": cap}
                return self.ended
        record = self.receive()
        if "failed" not in record:
            record |= self.receive()
        if "failed" in record:
            self.ended = {"failed": record["failed"]}
        self.signal(signal.SIGSTOP)
        return self.ended or record
