"""Model files, pickles and the command."""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import Problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import dump_svmlight_file

import phirisk

RELEASED = sorted((Path(__file__).parents[1] / "models").glob("*.safetensors"))


def command(*arguments: object) -> str:
    words = [sys.executable, "-m", "phirisk", *map(str, arguments)]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_a_pickle_holds_the_model_file(problem: Problem, tmp_path: Path) -> None:
    estimator = phirisk.SVC().fit(problem.X, problem.words)
    estimator.save(tmp_path / "model")
    content = pickle.dumps(estimator)
    assert (tmp_path / "model").read_bytes() in content
    assert b"phirisk._" not in content  # no private name, which a release might change
    copy = pickle.loads(content)
    assert_array_equal(copy.decision_function(problem.X), estimator.decision_function(problem.X))
    assert (copy.gap_, copy.objective_) == (estimator.gap_, estimator.objective_)


def test_models_pass_between_python_and_the_command(problem: Problem, tmp_path: Path) -> None:
    frame, table = pd.DataFrame(problem.X, columns=list("abcde")), tmp_path / "rows.csv"
    frame.assign(fruit=problem.words).to_csv(table, index=False)
    ours = phirisk.LinearSVC().fit(frame, problem.words)
    ours.save(tmp_path / "ours")
    command("predict", tmp_path / "ours", table, "--out", tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_text().split()[-80:] == list(ours.predict(frame))

    command("fit", table, "--loss", "squared-hinge", "--C", 1, "--model", tmp_path / "theirs")
    theirs = phirisk.load(tmp_path / "theirs")
    assert list(theirs.feature_names_in_) == list("abcde")
    assert_array_equal(theirs.predict(frame), ours.predict(frame))
    assert_allclose(theirs.fit(frame, problem.words).objective_, ours.objective_, rtol=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [
        phirisk.LogisticRegression(),
        phirisk.LogisticRegression(C=0.2, l1_ratio=0.5),
        phirisk.Classifier("hinge", l1=0.01, probabilities=True),
        phirisk.QuantileRegressor(quantile=0.9, alpha=0.01),
        phirisk.Lasso(0.1),
    ],
    ids=repr,
)
def test_a_loaded_model_has_its_objective(estimator: Any, problem: Problem, tmp_path: Path) -> None:
    X, y = problem.X, problem.words if is_classifier(estimator) else problem.targets
    estimator.fit(X, y).save(tmp_path / "model")
    loaded = phirisk.load(tmp_path / "model")
    method = "predict_proba" if is_classifier(estimator) else "predict"
    assert_array_equal(getattr(loaded, method)(X), getattr(estimator, method)(X))
    certificate = phirisk.certify(loaded, X, y)
    assert certificate.gap <= 2e-6
    assert_allclose(certificate.objective, estimator.objective_)
    assert_allclose(clone(loaded).fit(X, y).objective_, estimator.objective_, rtol=2e-6)


def raw_table(problem: Problem) -> Any:
    codes, ripe = np.array(["02139", "1.50", "7"]), np.where(problem.labels, "Yes", "No")
    columns = {"size": problem.X[:, 0], "fruit": problem.words, "code": codes[np.arange(80) % 3]}
    return pd.DataFrame(columns | {"ripe": ripe, "price": problem.targets})


def predicted_by_the_command(model: Path, table: Path) -> Any:
    command("predict", model, table, "--out", table.with_suffix(".npy"))
    return np.load(table.with_suffix(".npy")).ravel()


def test_a_raw_table_is_encoded_as_the_command_encoded_it(problem: Problem, tmp_path: Path) -> None:
    table, model = tmp_path / "rows.csv", tmp_path / "model"
    raw_table(problem).mask(np.eye(80, 5) * [1, 1, 1, 1, 0] > 0).to_csv(table, index=False)
    command("fit", table, "--missing", "mean", "--categorical", "code", "--model", model)
    expected = predicted_by_the_command(model, table)
    estimator, frame = phirisk.load(model), pd.read_csv(table)
    text, typed = pd.read_csv(table, dtype=str), frame.convert_dtypes()
    for X in (table, str(table), frame[frame.columns[::-1]], text, typed, text.astype("category")):
        assert_allclose(estimator.predict(X), expected)
    assert phirisk.certify(estimator, frame, frame["price"]).gap <= 1e-6
    with pytest.raises(ValueError, match="lacks these columns.* 'fruit', 'ripe'"):
        estimator.predict(frame[["size", "code"]])

    text.assign(fruit="plum").to_csv(table, index=False)
    expected = predicted_by_the_command(model, table)
    for X in (table, pd.read_csv(table)):
        with pytest.warns(UserWarning, match="fruit=plum") as caught:
            assert_allclose(estimator.predict(X), expected)
        assert caught[0].filename == __file__


def test_a_table_with_no_headings_and_dropped_rows(problem: Problem, tmp_path: Path) -> None:
    table, model, frame = tmp_path / "rows.csv", tmp_path / "model", raw_table(problem)
    frame.assign(code=["7", "07"] * 40).to_csv(table, index=False, header=False)
    command("fit", table, "--no-header", "--missing", "drop", "--categorical", 3, "--model", model)
    estimator, text = phirisk.load(model), pd.read_csv(table, header=None, dtype=str)
    for X in (table, text):
        assert_allclose(estimator.predict(X), predicted_by_the_command(model, table))
    with pytest.raises(ValueError, match="7, which may be 07 or 7"):
        estimator.predict(pd.read_csv(table, header=None))

    text.iloc[9, 0] = None
    text.to_csv(table, index=False, header=False)
    for X in (table, text):
        with pytest.raises(ValueError, match="missing value|cell is empty"):
            estimator.predict(X)


def test_a_file_of_sparse_rows_or_columns(problem: Problem, tmp_path: Path) -> None:
    X, estimator = problem.X * (problem.X > 0), phirisk.Classifier().fit(problem.X, problem.words)
    dump_svmlight_file(X, problem.labels, str(tmp_path / "x.svm"), zero_based=False)
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    for name in ("x.svm", "x.npy"):
        assert_allclose(estimator.predict_proba(tmp_path / name), estimator.predict_proba(X))


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_released_models_predict_as_the_command_does(path: Path, tmp_path: Path) -> None:
    estimator = phirisk.load(path)
    X = np.random.default_rng(0).uniform(size=(7, estimator.n_features_in_))
    np.save(tmp_path / "x.npy", X)
    command("predict", path, tmp_path / "x.npy", "--output", "scores", "--out", tmp_path / "f.npy")
    rows = pd.DataFrame(X, columns=getattr(estimator, "feature_names_in_", None))
    scores = getattr(estimator, "decision_function", estimator.predict)(rows)
    expected = np.load(tmp_path / "f.npy").reshape(7, -1)
    if is_classifier(estimator) and expected.shape[1] == 2:  # a softmax scores both classes
        expected = np.diff(expected)
    assert_allclose(scores.reshape(7, -1), expected)


def test_bad_files(tmp_path: Path) -> None:
    assert RELEASED
    with pytest.raises(OSError, match="absent"):
        phirisk.load(tmp_path / "absent")
    (tmp_path / "cut").write_bytes(RELEASED[0].read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut"):
        phirisk.load(tmp_path / "cut")
