"""Problems drawn from a seed, with their data and their objective in NumPy."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import signal, sparse, special

from . import accuracy
from .fit import Fit
from .workspace import Array

# A loss, a kind of model, and the most classes that a peer fits with the same objective.
FAMILIES = (
    ("square", "linear", 0),
    ("square", "l1", 0),
    ("logistic", "linear", 2),
    ("softmax", "linear", 100),
    ("hinge", "linear", 30),
    ("squared-hinge", "linear", 30),
    ("square", "kernel", 0),
    ("hinge", "kernel", 2),
    ("square", "landmarks", 0),
    ("logistic", "landmarks", 2),
)
# These keep most fits under a second.
MOST_CELLS, MOST_PRODUCTS, MOST_KERNEL_ROWS, MOST_KERNEL_COLUMNS = 1e7, 5e7, 5000, 1000


@dataclass
class Problem:
    seed: tuple[int, int]
    loss: str
    model: str
    rows: int
    columns: int
    density: float
    kind: str
    correlation: float  # of neighbouring columns
    spread: float  # the largest column's scale over the smallest's
    offset: float  # of dense columns, in deviations
    classes: int  # 0 for a regression
    imbalance: float  # the largest class over the smallest
    noise: float  # beside a signal of deviation 1
    c: float
    l1_share: float  # of the l1 at which w = 0
    gamma_factor: float  # times 1 / (columns x their mean variance)
    landmarks: int

    @property
    def title(self) -> str:
        name = {"linear": "", "l1": "L1 ", "kernel": "rbf "}.get(
            self.model, f"{self.landmarks} landmarks, "
        )
        parts = [
            f"{self.seed[0]}.{self.seed[1]}: {name}{self.loss}",
            f"{self.rows:,}×{self.columns:,} {self.kind}",
            f"density {self.density:.1g}" if self.density < 1 else "",
            f"{self.classes} classes" if self.classes > 2 else "",
            f"λ = {self.l1_share:.1g} λmax" if self.model == "l1" else f"C = {self.c:.1g}",
            f"γ × {self.gamma_factor:.1g}" if self.has_kernel else "",
        ]
        return ", ".join(filter(None, parts))

    @property
    def has_kernel(self) -> bool:
        return self.model in ("kernel", "landmarks")

    @property
    def intercept(self) -> bool:
        """Left out where the peers would penalise it, or have none."""
        return (self.loss, self.model) not in (
            ("hinge", "linear"),
            ("squared-hinge", "linear"),
            ("square", "kernel"),
        )

    @cached_property
    def x(self) -> Array:
        random = np.random.default_rng([*self.seed, 1])
        scales = self.spread ** random.uniform(-0.5, 0.5, self.columns)
        if self.density < 1:
            # As in text, a column's frequency falls with its rank.
            cells = round(self.rows * self.columns * self.density)
            rows = random.integers(self.rows, size=cells, dtype=np.int32)
            columns = (self.columns * random.random(cells) ** 2).astype(np.int32)
            values = random.exponential(size=cells) * scales[columns]
            shape = self.rows, self.columns
            return sparse.csr_matrix((values.astype(self.kind), (rows, columns)), shape)
        x = random.standard_normal((self.rows, self.columns), np.float32)
        if self.correlation:
            x = signal.lfilter([math.sqrt(1 - self.correlation**2)], [1, -self.correlation], x)
        return np.ascontiguousarray((x + self.offset) * scales, self.kind)

    @cached_property
    def y(self) -> Array:
        random = np.random.default_rng([*self.seed, 2])
        w = random.standard_normal((self.columns, max(self.classes, 1)))
        signals = self.x @ (w / np.sqrt(self.variances + 1e-30)[:, None])
        signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
        if self.has_kernel:
            signals = np.sin(2 * signals)
        signals += self.noise * random.standard_normal(signals.shape)
        if not self.classes:
            return signals[:, 0].copy()
        # Each class in turn takes its share from the rows that are left and suit it best.
        shares = self.imbalance ** np.linspace(0, 1, self.classes)
        counts = np.maximum(shares / shares.sum() * self.rows, 1).astype(int)
        y = np.full(self.rows, self.classes - 1.0)
        for label in range(self.classes - 1):
            left = np.flatnonzero(y == self.classes - 1)
            y[left[np.argsort(signals[left, label])[-counts[label] :]]] = label
        return y

    @cached_property
    def variances(self) -> Array:
        if self.density == 1:
            return self.x.var(axis=0, dtype=float)
        x = self.x.astype(float)
        return np.ravel(x.power(2).mean(axis=0)) - np.ravel(x.mean(axis=0)) ** 2

    @property
    def gamma(self) -> float:
        return self.gamma_factor / float(self.variances.sum())

    @property
    def mu(self) -> float:
        return 0 if self.model == "l1" else 1 / (2 * self.rows * self.c)

    @property
    def l1(self) -> float:
        if self.model != "l1":
            return 0
        pull = 2 * self.x.T @ (self.y - self.y.mean()) / self.rows
        return self.l1_share * float(np.abs(pull).max())

    def objective(self, fit: Fit) -> float:
        """Summed over the outputs."""
        x, w = self.x.astype(float), np.reshape(fit.coefficients, (np.size(fit.intercept), -1))
        if self.has_kernel:
            x = x - x.mean(axis=0)
            tiles = accuracy.rbf_tiles(x, x[fit.support], self.gamma)
            scores = np.concatenate([tile @ w.T for _, tile in tiles])
            penalty = self.mu * np.sum(w.T * scores[fit.support])
        else:
            scores, penalty = x @ w.T, self.mu * np.sum(w * w) + self.l1 * np.abs(w).sum()
        return float(self.losses(scores + fit.intercept).sum() / self.rows + penalty)

    def losses(self, scores: Array) -> Array:
        if not self.classes:
            return (self.y - scores[:, 0]) ** 2
        own = self.y[:, None] == np.arange(self.classes)[-scores.shape[1] :]
        if self.loss == "softmax":
            return special.logsumexp(scores - scores[own][:, None], axis=1)
        margins = np.where(own, scores, -scores)
        if self.loss == "logistic":
            return np.logaddexp(0, -margins)
        return np.maximum(1 - margins, 0) ** (2 if self.loss == "squared-hinge" else 1)


def draw(seed: int, number: int, shrink: float = 1) -> Problem:
    """Sizes are uniform in their logarithms, and drawn again until they are small enough."""
    random = np.random.default_rng([seed, number])

    def between(low: float, high: float) -> float:
        return low * (high / low) ** random.random()

    def sometimes(value: float, otherwise: float) -> float:
        return value if random.random() < 0.5 else otherwise

    loss, model, most_classes = FAMILIES[number % len(FAMILIES)]
    while True:
        rows, columns = round(between(1e2, 1e6)), round(between(2, 1e5))
        classes = round(between(2.5, most_classes)) if most_classes > 2 else most_classes
        classes = classes if loss == "softmax" else int(sometimes(classes, min(classes, 2)))
        landmarks = round(between(50, 2000)) if model == "landmarks" else 0
        linear = model in ("linear", "l1")
        density = sometimes(between(5 / columns, 0.1), 1) if linear and columns > 50 else 1
        cells = rows * max(columns * density, landmarks)
        if (
            cells <= MOST_CELLS * shrink
            and max(cells, 10 * columns) * classes <= MOST_PRODUCTS * shrink
            and rows >= max(2 * landmarks, 5 * classes)
            and (linear or columns <= MOST_KERNEL_COLUMNS)
            and (model != "kernel" or rows <= MOST_KERNEL_ROWS * math.sqrt(shrink))
        ):
            break
    return Problem(
        (seed, number),
        loss,
        model,
        rows,
        columns,
        density,
        kind="float32" if random.random() < 0.3 else "float64",
        correlation=sometimes(1 - between(1e-3, 1), 0),
        spread=sometimes(between(1, 1e4), 1),
        offset=sometimes(between(0.1, 100), 0),
        classes=classes,
        imbalance=sometimes(between(1, 100), 1),
        noise=between(0.01, 3),
        c=between(1e-3, 1e3),
        l1_share=between(1e-4, 0.5),
        gamma_factor=between(1e-3, 1e3),
        landmarks=landmarks,
    )
