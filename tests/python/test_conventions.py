"""scikit-learn's own checks of an estimator, and its tools for combining them."""

from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import Problem
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import phirisk

ESTIMATORS = [
    getattr(phirisk, name)() for name in phirisk.__all__ if hasattr(getattr(phirisk, name), "fit")
]
DIRECT = ["KernelRidge", "Regressor", "Ridge", "RidgeCV"]
EQUIVALENCE = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def expected_failures(estimator: Any) -> dict[str, str]:
    reason = (
        "It compares predictions to 1e-7, and an iterative fit stops at the gap `tol`. "
        "test_weights_are_repeats makes the comparison at a smaller gap."
    )
    return dict.fromkeys(EQUIVALENCE, reason) if type(estimator).__name__ not in DIRECT else {}


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator: Any) -> None:
    expected = expected_failures(estimator)
    results = check_estimator(
        estimator, expected_failed_checks=expected, on_skip=None, on_fail=None
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed, "\n".join(f"{name}: {str(error)[:400]}" for name, error in failed.items())
    assert sum(r["status"] == "passed" for r in results) > 40
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("estimator", [e for e in ESTIMATORS if expected_failures(e)], ids=repr)
def test_weights_are_repeats(estimator: Any, kind: Any, problem: Problem) -> None:
    X, y, counts = problem.X, problem.labels, np.arange(80) % 4
    estimator = clone(estimator).set_params(tol=1e-12)
    if "gamma" in estimator.get_params():
        estimator.set_params(gamma=0.1 if estimator.kernel else None)  # "scale" ignores weights
    scores = getattr(estimator, "decision_function", estimator.predict)
    estimator.fit(kind(X), y, counts)
    weighted = scores(X)
    estimator.fit(kind(X.repeat(counts, axis=0)), y.repeat(counts))
    np.testing.assert_allclose(weighted, scores(X), atol=1e-5, equal_nan=False)


def test_grid_search_in_processes_equals_that_in_one(problem: Problem) -> None:
    pipeline = make_pipeline(StandardScaler(), phirisk.SVC())
    search = GridSearchCV(pipeline, {"svc__C": [0.01, 1]}, cv=2, error_score="raise")
    frame = pd.DataFrame(problem.X, columns=list("abcde"))
    alone = clone(search).fit(frame, problem.words)
    shared = search.set_params(n_jobs=2).fit(frame, problem.words)
    assert shared.best_params_ == {"svc__C": 1}
    scores = (s.cv_results_["mean_test_score"] for s in (shared, alone))
    np.testing.assert_array_equal(*scores)
