"""Changing the import gives scikit-learn's model wherever the objective is the same."""

from typing import Any

import numpy as np
import pytest
from conftest import Problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_ridge, linear_model, svm
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_predict

import phirisk

TIGHT = {"tol": 1e-10, "max_iter": 10**6}
SAGA = TIGHT | {"solver": "saga", "random_state": 0}
if linear_model.LogisticRegression().get_params().get("penalty") == "l2":  # up to scikit-learn 1.7
    SAGA["penalty"] = "elasticnet"
THEIRS = [
    linear_model.Ridge(3.0),
    linear_model.Ridge(0, fit_intercept=False),
    linear_model.RidgeCV([30, 0.1, 3]),
    linear_model.RidgeCV([30, 3], cv=3),
    linear_model.Lasso(0.3, **TIGHT),
    linear_model.ElasticNet(0.4, l1_ratio=0.7, fit_intercept=False, **TIGHT),
    linear_model.ElasticNet(l1_ratio=1, **TIGHT),
    linear_model.QuantileRegressor(quantile=0.83, alpha=0.05),
    linear_model.LogisticRegression(C=0.5, **TIGHT),
    linear_model.LogisticRegression(C=0.1, l1_ratio=1, **SAGA),
    linear_model.LogisticRegression(C=0.1, l1_ratio=0.6, class_weight={0: 3}, **SAGA),
    linear_model.LogisticRegression(class_weight="balanced", **TIGHT),
    svm.LinearSVC(fit_intercept=False, class_weight={1: 3}, **TIGHT),
    svm.LinearSVC("l1", fit_intercept=False, C=0.05, class_weight="balanced", **TIGHT),
    svm.LinearSVC(loss="hinge", fit_intercept=False, C=0.1, **TIGHT),
    svm.LinearSVR(fit_intercept=False, epsilon=0.2, **TIGHT),
    svm.SVC(**TIGHT),
    svm.SVC(kernel="linear", class_weight={0: 2}, **TIGHT),
    svm.SVC(kernel="poly", degree=2, gamma="auto", **TIGHT),
    svm.SVR(C=3, **TIGHT),
    kernel_ridge.KernelRidge(),
    kernel_ridge.KernelRidge(0.1, kernel="rbf"),
    kernel_ridge.KernelRidge(kernel="laplacian", gamma=0.05),
    kernel_ridge.KernelRidge(kernel="polynomial", degree=2.0),
]
METHODS = ["predict", "decision_function", "predict_proba", "predict_log_proba"]
ATTRIBUTES = [
    "coef_",
    "dual_coef_",
    "support_",
    "support_vectors_",
    "n_support_",
    "shape_fit_",
    "fit_status_",
    "alpha_",
    "best_score_",
]


def counterpart(theirs: Any) -> Any:
    default = type(theirs)().get_params()
    given = {k: v for k, v in theirs.get_params().items() if not np.array_equal(v, default[k])}
    return getattr(phirisk, type(theirs).__name__)(**given | {"tol": 1e-10})


def assert_same(ours: Any, theirs: Any, X: Any) -> None:
    pairs = {m: (getattr(ours, m)(X), getattr(theirs, m)(X)) for m in METHODS if hasattr(theirs, m)}
    pairs |= {a: (getattr(ours, a), getattr(theirs, a)) for a in ATTRIBUTES if hasattr(theirs, a)}
    for name, (mine, expected) in pairs.items():
        assert np.shape(mine) == np.shape(expected), name
        if np.asarray(expected).dtype.kind == "U":
            assert_array_equal(mine, expected)
        else:
            assert_allclose(mine, expected, rtol=1e-4, atol=1e-4, equal_nan=False, err_msg=name)
    if hasattr(theirs, "intercept_"):
        assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("theirs", THEIRS, ids=lambda e: " ".join(repr(e).split()))
def test_same_model(theirs: Any, weighted: bool, problem: Problem) -> None:
    y = problem.labels if is_classifier(theirs) else problem.targets
    weights = problem.weights if weighted else None
    ours = counterpart(theirs).fit(problem.X, y, weights)
    assert_same(ours, theirs.fit(problem.X, y, weights), problem.X[:20] + 0.3)
    assert 0 <= ours.gap_ <= ours.tol


@pytest.mark.parametrize(
    "theirs",
    [
        linear_model.LogisticRegression(C=0.5, class_weight="balanced", **TIGHT),
        linear_model.LogisticRegression(C=0.2, l1_ratio=0.8, **SAGA),
        svm.LinearSVC("l1", fit_intercept=False, C=0.05, **TIGHT),
    ],
    ids=["softmax", "sparse softmax", "against the rest"],
)
def test_three_classes(theirs: Any, problem: Problem) -> None:
    ours = counterpart(theirs).fit(problem.X, problem.words, problem.weights)
    assert_same(ours, theirs.fit(problem.X, problem.words, problem.weights), problem.X)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_the_softmax_has_one_objective(problem: Problem) -> None:
    ours = phirisk.LogisticRegression(C=2).fit(problem.X, problem.words)
    risk = log_loss(problem.words, ours.predict_proba(problem.X))
    assert_allclose(ours.objective_, risk + (ours.coef_**2).sum() / (2 * 2 * 80))


def test_a_softmax_of_two_classes_is_logistic(problem: Problem) -> None:
    ours = phirisk.Classifier("softmax", C=1, tol=1e-12).fit(problem.X, problem.labels)
    theirs = linear_model.LogisticRegression(C=2, **TIGHT).fit(problem.X, problem.labels)
    for method in METHODS:
        expected = getattr(theirs, method)(problem.X)
        assert_allclose(getattr(ours, method)(problem.X), expected, atol=1e-4)


@pytest.mark.parametrize("labels", ["labels", "words"])
def test_an_svcs_probabilities_leave_its_labels_alone(labels: str, problem: Problem) -> None:
    X, y = problem.X, getattr(problem, labels)
    plain = phirisk.SVC(class_weight={y[0]: 20}).fit(X, y)
    ours = clone(plain).set_params(probability=True).fit(X, y)
    assert not hasattr(plain, "predict_proba")
    assert_array_equal(ours.predict(X), plain.predict(X), strict=True)
    assert (ours.classes_[ours.predict_proba(X).argmax(axis=1)] != ours.predict(X)).any()
    linked = phirisk.Classifier("hinge", kernel="rbf", gamma=1 / (5 * X.var()), probabilities=True)
    linked.set_params(C=1, class_weight=ours.class_weight).fit(X, y)
    assert_allclose(ours.predict_proba(X), linked.predict_proba(X), atol=1e-3)


def test_probabilities_are_platts(problem: Problem) -> None:
    X, y, shared = problem.X, problem.labels, {"C": 1, "gamma": 0.1, "class_weight": {0: 20}}
    theirs = CalibratedClassifierCV(svm.SVC(**shared, **TIGHT), cv=KFold(4), ensemble=False)
    ours = phirisk.Classifier("hinge", kernel="rbf", cv=KFold(4), probabilities=True, tol=1e-10)
    ours.set_params(**shared).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("unit", [1e-25, 1e20])
def test_the_default_gamma_of_float32_rows_in_any_unit(unit: float, problem: Problem) -> None:
    X = (problem.X * unit).astype(np.float32)
    theirs = svm.SVC(**TIGHT).fit(X, problem.labels)
    ours = counterpart(theirs).fit(X, problem.labels)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("theirs", THEIRS, ids=lambda e: type(e).__name__)
def test_every_parameter_is_accepted(theirs: Any, problem: Problem) -> None:
    ours = counterpart(theirs).set_params(**theirs.get_params())
    assert ours.fit(problem.X, problem.labels).gap_ <= ours.tol


@pytest.mark.parametrize(
    ("theirs", "targets"),
    [
        (linear_model.RidgeCV([0.1, 3, 1000]), 1),
        (linear_model.RidgeCV([0.1, 3, 1000]), 3),
        (linear_model.RidgeCV([0.1, 3, 1000], alpha_per_target=True), 3),
        (linear_model.Lasso(0.1, **TIGHT), 1),
        (linear_model.ElasticNet(0.1, **TIGHT), 3),
        (kernel_ridge.KernelRidge(kernel="rbf"), 1),
        (kernel_ridge.KernelRidge(kernel="rbf"), 3),
    ],
    ids=repr,
)
def test_columns_of_targets(theirs: Any, targets: int, problem: Problem) -> None:
    y = np.column_stack([problem.targets, problem.weights, problem.X[:, 0]])[:, :targets]
    assert_same(counterpart(theirs).fit(problem.X, y), theirs.fit(problem.X, y), problem.X)


def test_an_alpha_for_each_target(problem: Problem) -> None:
    y, theirs = np.column_stack([problem.targets] * 2), linear_model.Ridge(np.array([1, 100]))
    assert_same(counterpart(theirs).fit(problem.X, y), theirs.fit(problem.X, y), problem.X)


def test_sparse_and_precomputed_kernels(problem: Problem) -> None:
    X = problem.X * (problem.X > 0)
    theirs = svm.SVC(**TIGHT).fit(X, problem.labels)
    ours = counterpart(theirs).fit(sparse.csr_array(X), problem.labels)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_array_equal(ours.support_vectors_.toarray(), theirs.support_vectors_)
    theirs = svm.SVC(kernel="precomputed", **TIGHT).fit(X @ X.T, problem.labels)
    ours = counterpart(theirs).fit(X @ X.T, problem.labels)
    assert_allclose(ours.decision_function(X @ X.T), theirs.decision_function(X @ X.T), atol=1e-3)


def test_gaussian_process(problem: Problem) -> None:
    X, y = problem.X, problem.targets
    theirs = GaussianProcessRegressor(RBF(2.0), alpha=0.5, optimizer=None).fit(X, y)
    ours = phirisk.Regressor(kernel="rbf", gamma=1 / 8, alpha=0.5, amplitude=1, intercept=False)
    deviation = theirs.predict(X + 1, return_std=True)[1]
    assert_allclose(ours.fit(X, y).predict_variance(X + 1), deviation**2, rtol=1e-6)


def test_a_splitter_gives_the_folds(problem: Problem) -> None:
    X, y, folds = problem.X, problem.targets, KFold(4)
    ours = phirisk.Regressor(mu=0.5, cv=folds).fit(X, y)
    held_out = cross_val_predict(linear_model.Ridge(0.5 * 80), X, y, cv=folds)
    assert_allclose(ours.curve_["risk"], [np.mean((held_out - y) ** 2)], rtol=1e-4)
    with pytest.raises(ValueError, match="cv must hold a row out once"):
        phirisk.Regressor(cv=ShuffleSplit(random_state=0)).fit(X, y)


def test_a_list_for_l1_is_searched_as_by_lasso_cv(problem: Problem) -> None:
    X, y, alphas = problem.X, problem.targets, np.array([1, 0.1, 0.01])
    theirs = linear_model.LassoCV(alphas=alphas, cv=KFold(4), **TIGHT).fit(X, y)
    ours = phirisk.Regressor(l1=2 * alphas, cv=KFold(4), tol=1e-10).fit(X, y)
    assert (ours.l1_, ours.mu_) == (2 * theirs.alpha_, 0)
    risks = ours.curve_["risk"][np.argsort(-ours.curve_["l1"])]
    assert_allclose(risks, theirs.mse_path_.mean(axis=1), rtol=1e-2)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert len(phirisk.Regressor(l1="auto").fit(X, y).curve_["l1"]) > 3


def test_a_list_for_gamma_is_searched(problem: Problem) -> None:
    ours = phirisk.Classifier("hinge", kernel="rbf", gamma=[0.02, 500], criterion="auc", C=1)
    assert ours.fit(problem.X, problem.labels).gamma_ == 0.02
    assert sorted(ours.curve_["gamma"][0]) == [0.02, 500]
    assert_allclose(ours.curve_["score"], 1 - ours.curve_["auc"])


def test_a_list_of_penalties_is_searched(problem: Problem) -> None:
    ours = phirisk.Classifier(
        "hinge", C=[1e-6, 1], criterion="risk", kernel="rbf", landmarks=20, standardize=True
    )
    ours.fit(problem.X, problem.words)
    assert_allclose(ours.mu_, [1 / (2 * 80)] * 3)
    assert ours.support_vectors_.shape == (20, 5)
    assert ours.reports_[0]["stop"] == "converged"
    assert not hasattr(ours, "predict_proba")


def test_a_limit_on_passes_leaves_steps_for_many_classes() -> None:
    random, y = np.random.default_rng(0), np.arange(1200) % 600
    X = random.normal(size=(600, 10))[y] + random.normal(size=(1200, 10))
    assert phirisk.LogisticRegression(max_iter=100).fit(X, y).gap_ <= 1e-6
