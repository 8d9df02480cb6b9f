"""What is taken as rows and labels, and that rows are not copied."""

import tracemalloc
from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import Problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import phirisk


def unsorted(X: Any) -> Any:
    backwards = sparse.csr_array(X[:, ::-1])
    cells = (backwards.data, X.shape[1] - 1 - backwards.indices, backwards.indptr)
    return sparse.csr_array(cells, X.shape)


def with_repeats(X: Any) -> Any:
    rows = sparse.csr_array(X / 2)
    return sparse.csr_array((rows.data.repeat(2), rows.indices.repeat(2), rows.indptr * 2), X.shape)


def with_wide_indices(X: Any) -> Any:
    rows = sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


def misaligned(X: Any) -> Any:
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


IN_PLACE = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "some columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "frame": pd.DataFrame,
    "csr": sparse.csr_matrix,
    "csr float32": lambda X: sparse.csr_array(X, dtype=np.float32),
    "csr unsorted": unsorted,
    "csr int64": with_wide_indices,
}
COPIED = {
    "list": np.ndarray.tolist,
    "backwards": lambda X: X[::-1].copy()[::-1],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "misaligned": misaligned,
    "csc": sparse.csc_array,
    "csr with repeats": with_repeats,
}


@pytest.mark.parametrize("name", [*IN_PLACE, *COPIED])
def test_each_layout_gives_the_same_model(name: str, problem: Problem) -> None:
    X = (IN_PLACE | COPIED)[name](problem.X)
    expected = phirisk.Ridge().fit(problem.X, problem.targets).predict(problem.X)
    assert_allclose(phirisk.Ridge().fit(X, problem.targets).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("name", IN_PLACE)
def test_rows_are_not_copied(name: str) -> None:
    dense = np.random.default_rng(0).normal(size=(4000, 100))
    X, y = IN_PLACE[name](dense), dense[:, 0].copy()
    estimator = phirisk.Ridge().fit(X, y)
    tracemalloc.start()  # NumPy reports its arrays to it
    estimator.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dense.size  # a byte for each cell


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-7, 3], np.int8),
        np.array([2**62, 2**62 + 1]),
        np.array([1.0, 2.0], np.float32),
        np.array(["10", "9"]),
        np.array(["no", "sí"], object),
    ],
    ids=repr,
)
def test_labels_come_back_as_given(classes: Any, problem: Problem) -> None:
    numbered = phirisk.LinearSVC(class_weight={1: 4}).fit(problem.X, problem.labels)
    estimator = phirisk.LinearSVC(class_weight={classes[1]: 4})
    predicted = estimator.fit(problem.X, classes[problem.labels]).predict(problem.X)
    assert_array_equal(predicted, classes[numbered.predict(problem.X)], strict=True)


def test_pandas_columns(problem: Problem) -> None:
    frame = pd.DataFrame(problem.X, columns=list("abcde")).assign(count=np.arange(80) % 3)
    words, weights = pd.Series(problem.words, dtype="category"), pd.Series(problem.weights)
    ours = phirisk.LogisticRegression().fit(frame, words, weights)
    plain = phirisk.LogisticRegression().fit(frame.to_numpy(), problem.words, problem.weights)
    assert_allclose(ours.predict_proba(frame), plain.predict_proba(frame.to_numpy()))
    with pytest.raises(ValueError, match="same order"):
        ours.predict(frame[frame.columns[::-1]])


def test_a_failed_fit_leaves_the_last_model(problem: Problem) -> None:
    estimator = phirisk.Ridge().fit(problem.X, problem.targets)
    before = estimator.predict(problem.X)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(np.full((80, 2), np.nan), problem.targets)
    assert_array_equal(estimator.predict(problem.X), before)
    with pytest.raises(ValueError, match="read-only"):
        estimator.coef_[0] = 0
