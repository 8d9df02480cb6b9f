"""These tests run on the installed package. scripts/test builds and installs its wheel first."""

from typing import Any, NamedTuple

import numpy as np
import pytest


class Problem(NamedTuple):
    X: Any
    targets: Any
    labels: Any  # 0 or 1
    words: Any  # three classes
    weights: Any


@pytest.fixture
def problem() -> Problem:
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 5)) * [1, 2, 0.5, 1, 3] + [0, 1, -2, 0, 0.5]
    scores = (X - X.mean(axis=0)) @ random.normal(size=(5, 3)) + random.normal(size=(80, 3))
    words = np.array(["pear", "äpfel", "fig"])[scores.argmax(axis=1)]
    labels = (scores[:, 0] > 0.5).astype(int)
    return Problem(X, scores[:, 0] + 3, labels, words, random.uniform(0.5, 2, 80))
