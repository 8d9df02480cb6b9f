"""The counterparts of sklearn.linear_model. Parameters that only steer scikit-learn's solvers
are accepted and have no effect."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from . import _checks
from ._arrays import Array, logarithm, on_host
from ._base import Iterative, LinearClassifier, LinearRegressor, Training
from ._data import Data
from ._library import names_of
from ._model import Model
from ._options import Options

_NEEDS_A_PENALTY = "is not supported, because the proof of the gap needs a penalty"


class _LeastSquares(LinearRegressor):
    def _record(self, training: Training) -> None:
        self._flat = self._model.info.outputs == 1  # even for a y of one column


@dataclass(repr=False, eq=False)
class Ridge(Iterative, _LeastSquares):
    """Minimises |y - Xw - b|² + alpha |w|². `alpha` may list one for each target."""

    alpha: float | Array = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    positive: bool = False
    copy_X: bool = True
    solver: str = "auto"

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("positive", self.positive, [False])
        options.penalty("alpha", self.alpha)
        options.flag("intercept", "fit_intercept", self.fit_intercept)
        self._configure_solver(options)

    @property
    def solver_(self) -> str:
        """phirisk's name for the method that it chose."""
        return names_of("solver")[self._model.reports[0].solver]


@dataclass(repr=False, eq=False)
class RidgeCV(_LeastSquares):
    """Ridge at the best of `alphas`: by exact leave-one-out, or with `cv` by a grid search."""

    alphas: Array = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    alpha_per_target: bool = False
    store_cv_results: bool = False
    gcv_mode: str | None = None

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("store_cv_results", self.store_cv_results or False, [False])
        options.flag("intercept", "fit_intercept", self.fit_intercept)
        if self.cv is None:
            if len(training.y) == 1:
                raise ValueError("X has 1 sample, and leave-one-out needs two")
            _checks.choice("scoring", self.scoring, [None, "neg_mean_squared_error"])
            options.candidates("alpha", "alphas", self.alphas)
            options.name("criterion", "loo")
            options.arguments |= {"criterion": "cv", "folds": "cv"}
        elif self.alpha_per_target:
            raise ValueError("alpha_per_target needs leave-one-out, which is cv=None")

    def _solve(self, data: Data, options: Options, training: Training) -> Model:
        alphas = np.array(_checks.numbers("alphas", self.alphas))
        if self.cv is not None:
            self._search(alphas, training)
        else:
            model = super()._solve(data, options, training)
            if self._choose(alphas, model):
                return model
        fixed = self._ridge(self.alpha_)._options(training)
        return super()._solve(data, fixed, training)

    def _ridge(self, alpha: Array) -> Ridge:
        return Ridge(alpha, fit_intercept=self.fit_intercept, tol=self.tol, device=self.device)

    def _search(self, alphas: Array, training: Training) -> None:
        search = GridSearchCV(
            self._ridge(1), {"alpha": alphas}, cv=self.cv, scoring=self.scoring, refit=False
        )
        search.fit(on_host(training.X), training.y, sample_weight=training.weights)
        self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_

    def _choose(self, alphas: Array, model: Model) -> bool:
        """Set alpha_ from the model's curve. True if each target was fitted at it."""
        weight, curve = model.info.total_weight, model.curve
        scores = -curve["loo"] * weight / model.info.rows
        if self.alpha_per_target and model.info.outputs > 1:
            best, self.best_score_ = scores.argmax(axis=1), scores.max(axis=1)
        else:
            best, self.best_score_ = scores.mean(axis=0).argmax(), scores.mean(axis=0).max()
        mu = curve["mu"][0, best]
        self.alpha_ = alphas[abs(np.subtract.outer(mu * weight, alphas)).argmin(axis=-1)]
        return bool((model.figure("mu") == mu).all())


@dataclass(repr=False, eq=False)
class _BaseElasticNet(Iterative, _LeastSquares):
    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    warm_start: bool = False
    positive: bool = False
    precompute: bool | Array = False
    copy_X: bool = True
    selection: str = "cyclic"

    l1_ratio = 1.0

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("positive", self.positive, [False])
        alpha = _checks.number("alpha", self.alpha)
        ratio = _checks.number("l1_ratio", self.l1_ratio, most=1)
        # The library's loss is r², so its objective is twice scikit-learn's.
        options.elastic_net("alpha", l1=2 * alpha * ratio, mu=alpha * (1 - ratio))
        options.flag("intercept", "fit_intercept", self.fit_intercept)
        self._configure_solver(options)
        self._configure_warm_start(options, self.warm_start)

    @property
    def sparse_coef_(self) -> Array:
        return sparse.csr_matrix(self._model.coefficients)

    @property
    def dual_gap_(self) -> Array:
        """A bound on how far scikit-learn's objective is above its least."""
        return self._by_output(self._model.figure("gap") * self._model.figure("objective") / 2)


@dataclass(repr=False, eq=False)
class Lasso(_BaseElasticNet):
    """Minimises mean(r²) / 2 + alpha |w|₁, with r = y - Xw - b."""


@dataclass(repr=False, eq=False)
class ElasticNet(_BaseElasticNet):
    """Minimises mean(r²) / 2 + alpha (l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2)."""

    _: KW_ONLY
    l1_ratio: float = 0.5


@dataclass(repr=False, eq=False)
class QuantileRegressor(LinearRegressor):
    """Minimises mean(max(q r, (q - 1) r)) + alpha |w|₁, with r = y - Xw - b."""

    _: KW_ONLY
    quantile: float = 0.5
    alpha: float = 1.0
    fit_intercept: bool = True
    solver: str = "highs"
    solver_options: dict[str, Any] | None = None

    _multi_output = False

    def _configure(self, options: Options, training: Training) -> None:
        if _checks.number("quantile", self.quantile, positive=True) >= 1:
            raise ValueError(f"quantile must be below 1, not {self.quantile!r}")
        if _checks.number("alpha", self.alpha) == 0:
            raise ValueError(f"alpha=0 {_NEEDS_A_PENALTY}: give a small one, such as alpha=1e-6")
        options.name("loss", "quantile")
        options.set("loss_parameter", "quantile", self.quantile)
        options.elastic_net("alpha", l1=self.alpha, mu=0)
        options.flag("intercept", "fit_intercept", self.fit_intercept)


@dataclass(repr=False, eq=False)
class LogisticRegression(Iterative, LinearClassifier):
    """Minimises C Σ loss + l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2. The loss is the logistic one
    for two classes, and the softmax for more."""

    penalty: str | None = "deprecated"  # scikit-learn's default, which leaves it to l1_ratio
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    fit_intercept: bool = True
    warm_start: bool = False
    dual: bool = False
    intercept_scaling: float = 1
    n_jobs: int | None = None
    solver: str = "lbfgs"
    multi_class: str = "auto"  # in scikit-learn up to 1.7

    def _configure(self, options: Options, training: Training) -> None:
        several = len(training.classes) > 2
        schemes = ["auto", "ovr", "deprecated", *(["multinomial"] if several else [])]
        _checks.choice("multi_class", self.multi_class, schemes)
        options.name("loss", "softmax" if several and self.multi_class != "ovr" else "logistic")
        self._configure_penalty(options, training, self.C, self._l1_ratio())
        options.flag("intercept", "fit_intercept", self.fit_intercept)
        self._configure_solver(options)
        self._configure_warm_start(options, self.warm_start)

    def _l1_ratio(self) -> float:
        if self.penalty is None or (np.ndim(self.C) == 0 and np.inf == self.C):
            given = "penalty=None" if self.penalty is None else "C=inf"
            raise ValueError(f"{given} {_NEEDS_A_PENALTY}: give a weak one, such as C=1e9")
        _checks.choice("penalty", self.penalty, ["l2", "l1", "elasticnet", "deprecated"])
        if self.penalty in ("l1", "l2") or (self.penalty, self.l1_ratio) == ("deprecated", None):
            return float(self.penalty == "l1")
        return _checks.number("l1_ratio", self.l1_ratio, most=1)

    def predict_proba(self, X: Array) -> Array:
        """The probability of each class, in the order of classes_."""
        return self._probabilities(X)

    def predict_log_proba(self, X: Array) -> Array:
        return logarithm(self.predict_proba(X))
