"""Running phi_fit: progress, Ctrl-C and the warning that a fit did not converge."""

import math
import threading
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from ._binding import ffi, lib
from ._data import Data
from ._library import check, last_error, warn
from ._model import Model
from ._options import Options


class _Bar:
    """The bar is the share of the tolerance's digits that the gap has reached."""

    def __init__(self, tolerance: float) -> None:
        from tqdm.auto import tqdm

        self._digits = -math.log10(min(max(tolerance, 1e-16), 0.1))
        self._bar = tqdm(total=1, bar_format="{percentage:3.0f}%|{bar}| {elapsed}{postfix}")

    def show(self, output: int, outputs: int, figures: Any, selecting: bool = False) -> None:
        text = f"passes {figures.passes:.0f}"
        if math.isfinite(figures.gap):
            text += f", objective {figures.objective:.7g}, gap {figures.gap:.1e}"
            reached = -math.log10(min(max(figures.gap, 1e-16), 1)) / self._digits
            self._bar.n = (output + min(reached, 1)) / outputs
        self._bar.set_postfix_str(f"trying mu {figures.mu:.2g}, {text}" if selecting else text)

    def close(self) -> None:
        self._bar.close()


class _Running(threading.local):
    """This thread's fit."""

    bar: _Bar | None = None
    error: BaseException | None = None  # that cancelled it


_running = _Running()


def _keep_error(_kind: type, error: BaseException, _traceback: object) -> None:
    _running.error = error


# Python runs its signal handlers as it enters a function, so this is where Ctrl-C is raised.
@ffi.def_extern(error=1, onerror=_keep_error)
def on_progress(progress: Any) -> int:
    if _running.bar:
        _running.bar.show(progress.output, progress.outputs, progress, progress.selecting)
    return 0


def run(data: Data, options: Options, function: Any, *inputs: Any) -> tuple[Model, str | None]:
    """The model that a function like phi_fit makes and, if it misses the tolerance, the reason."""
    made, next_seconds = ffi.new("phi_model **"), ffi.new("double *")
    options.struct.progress = ffi.addressof(lib, "poll_python")
    options.struct.progress_state = next_seconds
    try:
        status = data._call(function, options.struct, *inputs, made)
    finally:
        error, _running.error = _running.error, None
        model = Model(made[0]) if made[0] else None
    if error or status == lib.PHI_CANCELLED:
        raise error or KeyboardInterrupt
    if status != lib.PHI_NOT_CONVERGED:
        check(status, options.arguments)
    assert model
    if status == lib.PHI_OK:
        return model, None
    spent = lib.PHI_STOP_MAX_PASSES in model.figure("stop")
    argument = options.arguments["max_passes" if spent else "tolerance"]
    return model, f"{last_error({})}; see {argument}"


def fit(data: Data, options: Options, verbose: bool) -> Model:
    bar = _running.bar = _Bar(options.struct.tolerance) if verbose else None
    try:
        model, shortfall = run(data, options, lib.phi_fit)
        if bar:
            bar.show(0, 1, max(model.reports, key=lambda report: report.gap))
    finally:
        _running.bar = None
        if bar:
            bar.close()
    if shortfall:
        warn(shortfall, ConvergenceWarning)
    return model
