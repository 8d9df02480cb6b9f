"""scikit-learn's kernel parameters, as the library's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _checks
from ._arrays import Array, is_sparse, space_of
from ._options import Options

_CELLS_AT_ONCE = 1 << 18  # bounds the temporary arrays, and keeps them in the cache


@np.errstate(all="ignore")
def variance_of_cells(X: Array) -> float:
    """X.var() in float64, without a copy of X."""
    cells, stored = X.shape[0] * X.shape[1], X.data[:, None] if is_sparse(X) else X
    space, step = space_of(X), max(_CELLS_AT_ONCE // stored.shape[1], 1)

    def total(term: Callable[[Array], Array]) -> float:
        blocks = (stored[first : first + step] for first in range(0, len(stored), step))
        return float(sum(term(space.cast(block, "float64")).sum() for block in blocks))

    mean = total(lambda block: block) / cells
    zeros = cells - len(stored) * stored.shape[1]
    return (total(lambda block: (block - mean) ** 2) + zeros * mean * mean) / cells


def configure_kernel(options: Options, estimator: Any, gamma: Any, X: Array) -> None:
    """`gamma` is a number, "auto" for 1 / columns, or "scale" for that over the cells' variance."""
    kernel = "polynomial" if estimator.kernel == "poly" else estimator.kernel
    _checks.choice("kernel", kernel, ["linear", "rbf", "laplacian", "polynomial", "precomputed"])
    options.name("kernel", kernel)
    options.arguments["landmarks"] = "landmarks, of phirisk.Regressor and phirisk.Classifier"
    if kernel == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"a precomputed kernel X must be square, not {tuple(X.shape)}")
    if kernel in ("linear", "precomputed"):
        return
    if isinstance(gamma, str):
        scaled = _checks.choice("gamma", gamma, ["auto", "scale"])
        variance = variance_of_cells(X) if scaled else 1
        # With a NaN in X this is 1, and the library then names the cell.
        gamma = 1 / (X.shape[1] * variance) if 0 < variance < math.inf else 1
    options.number("gamma", "gamma", gamma, positive=True)
    if kernel == "polynomial":
        degree = _checks.number("degree", estimator.degree, positive=True)
        options.integer(
            "degree", "degree", int(degree) if degree % 1 == 0 else degree, 1, 2**31 - 1
        )
        options.number("coef0", "coef0", estimator.coef0)
