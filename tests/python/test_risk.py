"""Data.risk, against the formulas."""

import gc
from typing import Any

import numpy as np
import pytest
from conftest import Problem
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import mean_pinball_loss

import phirisk

THETA = np.linspace(-1, 1, 6)


@pytest.mark.parametrize("rows", [None, slice(10, -5), slice(None, None, -3), [4, 4, 79]])
def test_logistic_risk_and_gradient(rows: Any, problem: Problem) -> None:
    words = np.array(["no", "yes"])[problem.labels]
    data = phirisk.Data(problem.X.copy(), words, problem.weights.copy())
    gc.collect()  # only the Data holds its arrays
    risk, gradient = data.risk(THETA, "logistic", rows=rows)

    chosen = slice(None) if rows is None else rows
    signed = (np.column_stack([problem.X, np.ones(80)]).T * (2 * problem.labels - 1)).T[chosen]
    shares = problem.weights[chosen] / problem.weights[chosen].sum()
    assert_allclose(risk, shares @ np.logaddexp(0, -signed @ THETA))
    assert_allclose(gradient, -(shares / (1 + np.exp(signed @ THETA))) @ signed)


def test_candidates_share_a_pass(problem: Problem) -> None:
    thetas = np.stack([THETA, -THETA])
    risks, gradients = phirisk.Data(problem.X, problem.targets).risk(thetas)
    residuals = problem.targets[:, None] - problem.X @ thetas[:, :5].T - thetas[:, 5]
    assert_allclose(risks, (residuals**2).mean(axis=0))
    assert_allclose(gradients[:, 5], -2 * residuals.mean(axis=0))


def test_softmax_risk_and_gradient(problem: Problem) -> None:
    thetas = np.stack([THETA, -THETA, THETA**2])
    risk, gradient = phirisk.Data(problem.X, problem.words).risk(thetas, "softmax")
    rows, own = np.column_stack([problem.X, np.ones(80)]), np.unique(problem.words)
    shares, indicators = softmax(rows @ thetas.T, axis=1), problem.words[:, None] == own
    assert risk.shape == ()
    assert_allclose(risk, -np.log(shares[indicators]).mean())
    assert_allclose(gradient, (shares - indicators).T @ rows / 80)


def test_quantile_risk(problem: Problem) -> None:
    risk, _ = phirisk.Data(problem.X, problem.targets).risk(THETA, "quantile", loss_param=0.9)
    fitted = problem.X @ THETA[:5] + THETA[5]
    assert_allclose(risk, mean_pinball_loss(problem.targets, fitted, alpha=0.9))


def test_bad_calls(problem: Problem) -> None:
    with phirisk.Data(problem.X, problem.targets) as data:
        with pytest.raises(ValueError, match="coefficients"):
            data.risk(THETA[:5])
        with pytest.raises(ValueError, match=r"rows\[1\] is 80"):
            data.risk(THETA, rows=[0, 80])
        with pytest.raises(ValueError, match="rows must be"):
            data.risk(THETA, rows=problem.labels == 1)
    with pytest.raises(ValueError, match="closed"):
        data.risk(THETA)
    with pytest.raises(ValueError, match="not in classes"):
        phirisk.Data(problem.X, problem.words, classes=["fig", "pear"])
