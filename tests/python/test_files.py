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


def test_a_frame_is_encoded_as_the_command_encoded_its_table(
    problem: Problem, tmp_path: Path
) -> None:
    table, model = tmp_path / "rows.csv", tmp_path / "model"
    frame = pd.DataFrame(
        {"size": problem.X[:, 0], "fruit": problem.words, "code": np.arange(80) % 3}
    )
    frame = frame.assign(ripe=np.where(problem.labels, "Yes", "No"), price=problem.targets)
    frame = frame.mask(np.eye(80, 5, dtype=bool) & (frame.columns != "price"))
    frame.to_csv(table, index=False, float_format="%.17g")
    command("fit", table, "--missing", "mean", "--categorical", "code", "--model", model)
    command("predict", model, table, "--out", tmp_path / "f.npy")
    estimator, frame = phirisk.load(model), pd.read_csv(table)
    assert_allclose(
        estimator.predict(frame[frame.columns[::-1]]), np.load(tmp_path / "f.npy").ravel()
    )
    assert phirisk.certify(estimator, frame, frame["price"]).gap <= 1e-6
    with pytest.warns(UserWarning, match="'fruit' .* 'plum'"):
        estimator.predict(frame.assign(fruit="plum"))


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_released_models_predict_as_the_command_does(path: Path, tmp_path: Path) -> None:
    estimator = phirisk.load(path)
    X = np.random.default_rng(0).uniform(size=(7, estimator.n_features_in_))
    np.save(tmp_path / "x.npy", X)
    command("predict", path, tmp_path / "x.npy", "--output", "scores", "--out", tmp_path / "f.npy")
    rows = pd.DataFrame(X, columns=getattr(estimator, "feature_names_in_", None))
    scores = getattr(estimator, "decision_function", estimator.predict)(rows)
    assert_allclose(scores.ravel(), np.load(tmp_path / "f.npy").ravel())


def test_bad_files(tmp_path: Path) -> None:
    assert RELEASED
    with pytest.raises(OSError, match="absent"):
        phirisk.load(tmp_path / "absent")
    (tmp_path / "cut").write_bytes(RELEASED[0].read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut"):
        phirisk.load(tmp_path / "cut")
