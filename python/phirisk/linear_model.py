"""The counterparts of sklearn.linear_model. Parameters that only steer scikit-learn's solvers
are accepted and have no effect."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV

from . import _checks
from ._arrays import Array, on_host
from ._base import Iterative, LinearClassifier, LinearRegressor, Training
from ._data import Data
from ._model import Model
from ._options import Options


class _BaseRidge(LinearRegressor):
    def _record(self, training: Training) -> None:
        self._flat = self._model.info.outputs == 1  # even for a y of one column


@dataclass(repr=False, eq=False)
class Ridge(Iterative, _BaseRidge):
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


@dataclass(repr=False, eq=False)
class RidgeCV(_BaseRidge):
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
        _checks.choice("store_cv_results", self.store_cv_results, [False])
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
class LogisticRegression(Iterative, LinearClassifier):
    """Minimises C Σ log(1 + exp(-y f)) + |w|² / 2, for each class against the rest."""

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

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("penalty", self.penalty, ["l2", "deprecated"])
        _checks.choice("l1_ratio", self.l1_ratio, [0, None])
        options.name("loss", "logistic")
        options.penalty("C", _checks.number("C", self.C, positive=True))
        options.flag("intercept", "fit_intercept", self.fit_intercept)
        self._configure_solver(options)
        if _checks.flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__():
            options.pointer("warm_start", "warm_start", self._model.handle)

    def predict_proba(self, X: Array) -> Array:
        """The probability of each class, in the order of classes_."""
        return self._probabilities(X)

    def predict_log_proba(self, X: Array) -> Array:
        return self._log_probabilities(X)
