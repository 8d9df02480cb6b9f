"""What the Python package adds to a fit, and its time to predict one row beside scikit-learn's.

A fit is timed against the C calls alone: a context, the data, phi_fit and freeing them, with no
progress callback. Each time is the least of several runs, taken in turns.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model

import phirisk
from phirisk._binding import ffi, lib

SHAPES = [(100, 10, 200), (10_000, 100, 30), (200_000, 100, 7)]  # rows, columns and runs


def least_seconds(runs: int, *jobs: Callable[[], object]) -> list[float]:
    seconds = np.empty((runs, len(jobs)))
    for run, job in np.ndindex(seconds.shape):
        start = time.perf_counter()
        jobs[job]()
        seconds[run, job] = time.perf_counter() - start
    return seconds.min(axis=0).tolist()


def fit_in_c(X: Any, y: Any, loss: int, penalty_kind: int) -> Callable[[], None]:
    x_view = ffi.new("phi_matrix *", lib.phi_dense_f64(ffi.from_buffer("double[]", X), *X.shape))
    y_view = ffi.new("phi_matrix *", lib.phi_dense_f64(ffi.from_buffer("double[]", y), len(y), 1))
    options = ffi.new("phi_fit_options *", lib.phi_fit_options_default())
    options.loss, options.penalty_kind = loss, penalty_kind
    context, data, model = (ffi.new(f"phi_{name} **") for name in ("context", "data", "model"))

    def fit() -> None:
        if (
            lib.phi_context_create(ffi.NULL, context)
            or lib.phi_data_create(context[0], x_view, y_view, ffi.NULL, data)
            or lib.phi_fit(data[0], options, model)
        ):
            raise RuntimeError(ffi.string(lib.phi_last_error()))
        lib.phi_model_free(model[0])
        lib.phi_data_free(data[0])
        lib.phi_context_free(context[0])

    return fit


def problem(rows: int, columns: int) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return X, (X[:, 0] + random.normal(size=rows) > 0).astype(float)


def time_fits() -> None:
    print("| Fit | C, ms | Python, ms | Added, ms |\n|---|---|---|---|")
    for rows, columns, runs in SHAPES:
        X, y = problem(rows, columns)
        for estimator, loss, kind in (
            (phirisk.Ridge(), lib.PHI_LOSS_SQUARE, lib.PHI_PENALTY_ALPHA),
            (phirisk.LogisticRegression(), lib.PHI_LOSS_LOGISTIC, lib.PHI_PENALTY_C),
        ):
            c, python = least_seconds(
                runs, fit_in_c(X, y, loss, kind), partial(estimator.fit, X, y)
            )
            work = f"`{type(estimator).__name__}`, {rows:,} × {columns}"
            print(f"| {work} | {1e3 * c:.2f} | {1e3 * python:.2f} | {1e3 * (python - c):.2f} |")


def time_predictions() -> None:
    print("\n| One row of 100 columns | phirisk, µs | scikit-learn, µs |\n|---|---|---|")
    X, y = problem(1000, 100)
    for name, method in (
        ("Ridge", "predict"),
        ("LogisticRegression", "predict"),
        ("LogisticRegression", "predict_proba"),
    ):
        fitted = (getattr(package, name)().fit(X, y) for package in (phirisk, linear_model))
        ours, theirs = least_seconds(2000, *(partial(getattr(f, method), X[:1]) for f in fitted))
        print(f"| `{name}.{method}` | {1e6 * ours:.0f} | {1e6 * theirs:.0f} |")


if __name__ == "__main__":
    time_fits()
    time_predictions()
