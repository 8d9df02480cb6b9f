"""Objectives and bounds on their optima, in NumPy alone. No side's own figure is trusted."""

import math
from collections.abc import Iterator

import numpy as np

from .fit import Fit
from .workspace import Array

TILE_CELLS = 1 << 20
HESSIAN_ROWS = 40_000


def margin_objective(loss: str, x: Array, y: Array, mu: float, w: Array) -> float:
    margins = y * (x @ w)
    losses = np.logaddexp(0, -margins) if loss == "logistic" else np.maximum(1 - margins, 0)
    return float(np.mean(losses**2 if loss == "squared-hinge" else losses) + mu * (w @ w))


def margin_lower_bound(loss: str, x: Array, y: Array, mu: float, duals: Array) -> float:
    """The dual objective. Any `duals` give a true bound, as they are first made feasible."""
    a = np.clip(y * duals, 1e-300, np.inf if loss == "squared-hinge" else 1 - 1e-16)
    if loss == "logistic":
        values = -a * np.log(a) - (1 - a) * np.log1p(-a)
    else:
        values = a - a * a / 4 if loss == "squared-hinge" else a
    pull = x.T @ (a * y) / len(y)
    return float(values.mean() - pull @ pull / (4 * mu))


def blocks(rows: int, columns: int, cells: int = TILE_CELLS) -> Iterator[slice]:
    step = max(1, cells // columns)
    return (slice(first, first + step) for first in range(0, rows, step))


def moments(x: Array, y: Array) -> dict[str, Array]:
    """The means and centred products of the columns of [x y]."""
    means = np.append(x.mean(axis=0), y.mean(axis=0))
    products = np.zeros((len(means), len(means)))
    for rows in blocks(len(x), len(means), 16 * TILE_CELLS):
        centred = np.column_stack((x[rows], y[rows])) - means
        products += centred.T @ centred
    return {"rows": len(x), "means": means, "products": products}


def ridge_excess(of: dict[str, Array], alphas: Array, w: Array, intercepts: Array) -> float:
    """The largest (P - min P) / P over the targets, each a row of `w`, from their moments."""
    d = w.shape[1]
    means, products = of["means"], of["products"]
    values, vectors = np.linalg.eigh(products[:d, :d])
    curvatures, pulls = values + alphas[:, None], products[d:, :d] @ vectors
    least = np.diag(products)[d:] - np.sum(pulls**2 / curvatures, axis=1)
    excess = np.sum(curvatures * (w @ vectors - pulls / curvatures) ** 2, axis=1)
    excess += of["rows"] * (intercepts + w @ means[:d] - means[d:]) ** 2
    return float(np.max(excess / (least + excess)))


def leave_one_out(x: Array, y: Array, alphas: Array) -> Array:
    """The mean squared error of ridge with an intercept, for each alpha and each column of y."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    values, vectors = np.linalg.eigh(x.T @ x)
    z = x @ vectors
    pulls, squares = z.T @ y, z * z

    def errors(alpha: float) -> Array:
        leverages = 1 / len(x) + squares @ (1 / (values + alpha))
        residuals = y - z @ (pulls / (values + alpha)[:, None])
        return np.mean((residuals / (1 - leverages)[:, None]) ** 2, axis=0)

    return np.array([errors(alpha) for alpha in alphas])


def rbf_tiles(x: Array, z: Array, gamma: float) -> Iterator[tuple[slice, Array]]:
    """Runs of rows of the kernel matrix. Two more columns put the norms into the product."""
    left = np.column_stack((x, np.sum(x * x, axis=1), np.ones(len(x))))
    right = gamma * np.vstack((2 * z.T, -np.ones(len(z)), -np.sum(z * z, axis=1)))
    for rows in blocks(len(x), len(z), TILE_CELLS // 8):
        tile = left[rows] @ right
        yield rows, np.exp(tile, out=tile)


def rbf(x: Array, z: Array, gamma: float) -> Array:
    return np.concatenate([tile for _, tile in rbf_tiles(x, z, gamma)])


def kernel_scores(x: Array, training: Array, gamma: float, fit: Fit) -> Array:
    tiles = rbf_tiles(x, training[fit.support], gamma)
    return np.concatenate([tile @ fit.coefficients for _, tile in tiles]) + fit.intercept


def on_all_rows(fit: Fit, rows: int) -> Array:
    return np.bincount(fit.support, fit.coefficients, rows)


def balanced(c: Array) -> bool:
    """With a free intercept, dual variables prove a bound only if they sum to zero."""
    return bool(abs(c.sum()) <= 1e-7 * np.abs(c).sum())


def kernel_ridge_gap(x: Array, y: Array, gamma: float, alpha: float, fit: Fit) -> float:
    c, scores = on_all_rows(fit, len(y)), kernel_scores(x, x, gamma, fit)
    if fit.intercept and not balanced(c):
        return math.inf
    objective = np.sum((y - scores) ** 2) + alpha * c @ (scores - fit.intercept)
    return float(np.sum((y - scores - alpha * c) ** 2) / objective)


def svm_objective_and_gap(
    x: Array, y: Array, gamma: float, cost: float, fit: Fit
) -> tuple[float, float]:
    c, scores = on_all_rows(fit, len(y)), kernel_scores(x, x, gamma, fit)
    half_norm = c @ (scores - fit.intercept) / 2
    objective = half_norm + cost * np.maximum(1 - y * scores, 0).sum()
    feasible = balanced(c) and np.all(np.abs(y * c / cost - 0.5) <= 0.5 + 1e-9)
    gap = 1 - (y @ c - half_norm) / objective if feasible else math.inf
    return float(objective / (cost * len(y))), float(gap)


def nystrom_excess(x: Array, y: Array, gamma: float, alpha: float, fit: Fit) -> float:
    """(P - min P) / P on the fit's landmarks, as the Newton decrement.

    The gradient is that of all rows. Past HESSIAN_ROWS the Hessian is sampled, which makes the
    figure an estimate, on average too high.
    """
    landmarks, c = x[fit.support], fit.coefficients
    inner = rbf(landmarks, landmarks, gamma)
    pull, residuals = -alpha * inner @ c, y - fit.intercept
    for rows, tile in rbf_tiles(x, landmarks, gamma):
        residuals[rows] -= tile @ c
        pull += residuals[rows] @ tile
    # In whitened features the Hessian is well conditioned. The intercept's feature comes last.
    whitener = np.linalg.inv(np.linalg.cholesky(inner))
    sample = x[:HESSIAN_ROWS]
    hessian = np.diag(np.append(np.full(len(c), alpha), 0.0))
    for rows in blocks(len(sample), len(c), 16 * TILE_CELLS):
        features = whitener @ rbf(sample[rows], landmarks, gamma).T
        features = np.vstack((features, np.ones(features.shape[1])))
        hessian += len(x) / len(sample) * (features @ features.T)
    gradient = np.append(whitener @ pull, residuals.sum())
    excess = gradient @ np.linalg.solve(hessian, gradient)
    return float(excess / (residuals @ residuals + alpha * c @ inner @ c))
