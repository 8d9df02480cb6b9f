"""The checks against brute force. PYTHONPATH=bench python -m unittest compare.test_accuracy"""

import math
import unittest

import numpy as np
from numpy.testing import assert_allclose

from . import accuracy
from .fit import Fit
from .workspace import Array

RANDOM = np.random.default_rng(0)
ROWS, GAMMA, ALPHA = 30, 0.5, 0.3
X = RANDOM.standard_normal((ROWS, 3)) + 2
Y = np.sin(X.sum(axis=1)) + 1
K = np.exp(-GAMMA * np.sum((X[:, None] - X) ** 2, axis=2))


def penalised_fit(features: Array, y: Array, penalty: Array) -> Array:
    """Least squares plus w' penalty w. The free intercept comes last."""
    design = np.column_stack((features, np.ones(len(y))))
    return np.linalg.solve(design.T @ design + np.pad(penalty, (0, 1)), design.T @ y)


def perturbed_fit(features: Array, penalty: Array) -> tuple[Array, float]:
    """Coefficients off the optimum, and their true (P - min P) / P."""

    def objective(w: Array) -> float:
        return float(np.sum((Y - features @ w[:-1] - w[-1]) ** 2) + w[:-1] @ penalty @ w[:-1])

    best = penalised_fit(features, Y, penalty)
    w = best + 0.01 * np.cos(np.arange(len(best)))
    return w, 1 - objective(best) / objective(w)


class AccuracyTest(unittest.TestCase):
    def test_margin_bounds_meet_the_objective_only_at_the_optimum(self) -> None:
        x, y = np.array([[1.0], [-1.0]]), np.array([1.0, -1.0])  # both margins are w
        for loss, mu, w, dual in (
            ("hinge", 0.25, 1, 0.5),
            ("squared-hinge", 1, 0.5, 1),
            ("logistic", 1 / (8 * math.log(3)), math.log(3), 0.25),
        ):
            least = accuracy.margin_objective(loss, x, y, mu, np.array([w]))
            assert_allclose(accuracy.margin_lower_bound(loss, x, y, mu, dual * y), least)
            for wrong in (-1, 0.9 * dual, 1.1 * dual, 3):
                self.assertLess(accuracy.margin_lower_bound(loss, x, y, mu, wrong * y), least)

    def test_ridge_excess_is_the_true_one(self) -> None:
        w, excess = perturbed_fit(X, ALPHA * np.eye(3))
        moments, alphas = accuracy.moments(X, Y), np.array([ALPHA])
        assert_allclose(accuracy.ridge_excess(moments, alphas, w[None, :-1], w[-1]), excess)

    def test_leave_one_out_equals_refitting(self) -> None:
        def error(row: int) -> float:
            w = penalised_fit(np.delete(X, row, 0), np.delete(Y, row), ALPHA * np.eye(3))
            return float(Y[row] - X[row] @ w[:-1] - w[-1]) ** 2

        mean = np.mean([error(row) for row in range(ROWS)])
        assert_allclose(accuracy.leave_one_out(X, Y[:, None], np.array([ALPHA])), mean)

    def test_nystrom_excess_is_the_true_one(self) -> None:
        chosen = np.arange(0, ROWS, 4)
        w, excess = perturbed_fit(K[:, chosen], ALPHA * K[chosen][:, chosen])
        fit = Fit(w[:-1], w[-1], chosen)
        assert_allclose(accuracy.nystrom_excess(X, Y, GAMMA, ALPHA, fit), excess)

    def test_kernel_ridge_gap_bounds_the_excess(self) -> None:
        def gap(c: Array, intercept: float = 0) -> float:
            return accuracy.kernel_ridge_gap(X, Y, GAMMA, ALPHA, Fit(c, intercept, np.arange(ROWS)))

        best = np.linalg.solve(K + ALPHA * np.eye(ROWS), Y)
        c = 1.01 * best
        objective = np.sum((Y - K @ c) ** 2) + ALPHA * c @ K @ c
        self.assertLessEqual(gap(best), 1e-20)
        self.assertGreaterEqual(gap(c), 1 - ALPHA * Y @ best / objective)
        self.assertEqual(gap(best, intercept=0.1), math.inf)

    def test_svm_gap_closes_only_at_a_feasible_optimum(self) -> None:
        x, y = np.array([[0.0], [1.0]]), np.array([1.0, -1.0])
        best = y / (1 - math.exp(-GAMMA))  # both margins are 1

        def gap(c: Array, cost: float = 10) -> float:
            return accuracy.svm_objective_and_gap(x, y, GAMMA, cost, Fit(c, 0, np.arange(2)))[1]

        assert_allclose(gap(best), 0, atol=1e-12)
        assert_allclose(gap(1.1 * best), 1 - 0.495 / 0.605)
        self.assertEqual(gap(best, cost=1), math.inf)
        self.assertEqual(gap(best + 0.1), math.inf)
