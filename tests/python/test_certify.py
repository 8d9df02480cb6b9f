"""certify, against objectives that are computed here."""

from typing import Any

import pytest
from conftest import Problem
from numpy.testing import assert_allclose
from sklearn import linear_model, svm

import phirisk


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("labels", ["labels", "words"])
def test_the_gap_of_an_unfinished_fit(labels: str, problem: Problem) -> None:
    X, y, weights = problem.X, getattr(problem, labels), problem.weights

    def objective(fitted: Any) -> float:
        losses = -fitted.predict_log_proba(X)[y[:, None] == fitted.classes_]
        return (weights @ losses + (fitted.coef_**2).sum() / (2 * fitted.C)) / weights.sum()

    early = linear_model.LogisticRegression(C=3, max_iter=4).fit(X, y, weights)
    best = linear_model.LogisticRegression(C=3, tol=1e-12, max_iter=1000).fit(X, y, weights)
    true_gap = 1 - objective(best) / objective(early)
    certificate = phirisk.certify(early, X, y, weights)
    assert_allclose(certificate.objective, objective(early))
    assert 1e-3 < true_gap <= certificate.gap <= 1.2 * true_gap


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LinearRegression(),
        linear_model.RidgeCV([0.1, 3]),
        linear_model.Lasso(0.2, tol=1e-10),
        linear_model.ElasticNetCV(l1_ratio=[0.3, 0.8], alphas=[0.01, 0.1], tol=1e-10),
        linear_model.QuantileRegressor(quantile=0.2, alpha=0.01),
        phirisk.Regressor("quantile", loss_param=0.8, l1=[0.01, 0.1]),
        phirisk.Ridge(5, fit_intercept=False),
        phirisk.Regressor("huber", mu=[0.01, 1], standardize=True),
    ],
    ids=repr,
)
def test_finished_regressions(estimator: Any, problem: Problem) -> None:
    estimator.fit(problem.X, problem.targets)
    assert phirisk.certify(estimator, problem.X, problem.targets).gap <= 2e-6
    assert phirisk.certify(estimator, problem.X, problem.targets + 1).gap > 0.1


def test_word_labels_and_class_weights(problem: Problem) -> None:
    ours = phirisk.LinearSVC(class_weight="balanced").fit(problem.X, problem.words)
    certificate = phirisk.certify(ours, problem.X, problem.words)
    assert certificate.gap <= 2e-6
    assert_allclose(certificate.objective, ours.objective_)
    with pytest.raises(ValueError, match="the classes"):
        phirisk.certify(ours, problem.X, problem.labels)
    with pytest.raises(ValueError, match="estimator must be"):
        phirisk.certify(svm.SVC().fit(problem.X, problem.labels), problem.X, problem.labels)
