"""The counterparts of sklearn.svm. Parameters that only steer LIBLINEAR and LIBSVM are accepted
and have no effect."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from . import _checks
from ._arrays import Array, logarithm, on_host, space_of
from ._base import (
    BaseClassifier,
    BaseRegressor,
    Estimator,
    Iterative,
    LinearClassifier,
    LinearRegressor,
    Training,
)
from ._binding import lib
from ._kernels import configure_kernel
from ._options import Options


@dataclass(repr=False, eq=False)
class LinearSVC(Iterative, LinearClassifier):
    """Minimises C Σ loss + |w|² / 2, or + |w|₁, for each class against the rest. The intercept is
    free."""

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    C: float = 1.0
    multi_class: str = "ovr"
    fit_intercept: bool = True
    dual: bool | str = "auto"
    intercept_scaling: float = 1

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("penalty", self.penalty, ["l2", "l1"])
        _checks.choice("loss", self.loss, ["squared_hinge", "hinge"])
        _checks.choice("multi_class", self.multi_class, ["ovr"])
        options.name("loss", self.loss.replace("_", "-"))
        self._configure_penalty(options, training, self.C, float(self.penalty == "l1"))
        options.flag("intercept", "fit_intercept", self.fit_intercept)
        self._configure_solver(options)

    @property
    def n_iter_(self) -> int:
        return int(super().n_iter_[0])


@dataclass(repr=False, eq=False)
class LinearSVR(Iterative, LinearRegressor):
    """Minimises C Σ max(|y - f| - epsilon, 0) + |w|² / 2. The intercept is free."""

    _: KW_ONLY
    epsilon: float = 0.0
    C: float = 1.0
    loss: str = "epsilon_insensitive"
    fit_intercept: bool = True
    dual: bool | str = "auto"
    intercept_scaling: float = 1.0

    _multi_output = False

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("loss", self.loss, ["epsilon_insensitive"])
        options.name("loss", "eps-insensitive")
        options.number("loss_parameter", "epsilon", self.epsilon)
        options.penalty("C", _checks.number("C", self.C, positive=True))
        options.flag("intercept", "fit_intercept", self.fit_intercept)
        self._configure_solver(options)

    @property
    def intercept_(self) -> Array:
        return self._model.intercepts


@dataclass(repr=False, eq=False)
class _KernelSVM(Iterative, Estimator):
    _: KW_ONLY
    C: float = 1.0
    kernel: str = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    cache_size: float = 200
    shrinking: bool = True

    def _configure(self, options: Options, training: Training) -> None:
        options.penalty("C", _checks.number("C", self.C, positive=True))
        configure_kernel(options, self, self.gamma, training.X)
        self._configure_solver(options)

    def _group_support(self, groups: Array, count: int) -> None:
        """LIBSVM lists the support rows class by class."""
        self._order = np.argsort(groups, kind="stable")
        self.n_support_ = np.bincount(groups, minlength=count)

    @property
    def shape_fit_(self) -> tuple[int, int]:
        return self._model.info.rows, self._model.info.columns

    @property
    def fit_status_(self) -> int:
        """0 if the fit converged, and 1 if not."""
        return int((self._model.figure("stop") != lib.PHI_STOP_CONVERGED).any())

    @property
    def support_(self) -> Array:
        return self._model.support_indices[self._order]

    @property
    def support_vectors_(self) -> Array:
        rows = self._model.support
        return rows[self._order] if rows.shape[0] else rows

    @property
    def dual_coef_(self) -> Array:
        """A row for each output, and a column for each support row."""
        return self._model.coefficients[:, self._order]

    @property
    def intercept_(self) -> Array:
        return self._model.intercepts

    @property
    def coef_(self) -> Array:
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available with kernel='linear'")
        return self._model.coefficients @ self._model.support


@dataclass(repr=False, eq=False)
class SVC(BaseClassifier, _KernelSVM):
    """A kernel SVM. More than two classes are fitted one against the rest."""

    _: KW_ONLY
    probability: bool | str = False
    decision_function_shape: str = "ovr"
    break_ties: bool = False

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("probability", self.probability, [False, True, "deprecated"])
        options.set("probabilities", "probability", self._has_probabilities())
        shapes = ["ovr"] if len(training.classes) > 2 else ["ovr", "ovo"]
        _checks.choice("decision_function_shape", self.decision_function_shape, shapes)
        options.name("loss", "hinge")
        super()._configure(options, training)

    def _record(self, training: Training) -> None:
        super()._record(training)
        self.class_weight_ = self._class_weights(training)
        labels = training.y[self._model.support_indices]
        self._group_support(np.searchsorted(self.classes_, labels), len(self.classes_))

    def _labels(self, X: Array) -> Array:
        if not self._model.info.link_offsets:
            return super()._labels(X)
        # The library's labels follow the probabilities, and scikit-learn's follow the scores.
        scores = on_host(self.decision_function(X))
        if np.isnan(scores).any():
            raise ValueError("X has a NaN or an infinity")
        places = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return space_of(X).from_host(self._model.classes[places])

    def _has_probabilities(self) -> bool:
        return self.probability not in (False, "deprecated")

    @available_if(_has_probabilities)
    def predict_proba(self, X: Array) -> Array:
        """The probability of each class, by a link that was fitted to held-out scores."""
        if not self._model.info.link_offsets:
            raise NotFittedError("This SVC was fitted with probability=False: call fit again")
        return self._probabilities(X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Array) -> Array:
        return logarithm(self.predict_proba(X))


@dataclass(repr=False, eq=False)
class SVR(BaseRegressor, _KernelSVM):
    """Kernel regression with the loss max(|y - f| - epsilon, 0)."""

    _: KW_ONLY
    epsilon: float = 0.1

    _multi_output = False

    def _configure(self, options: Options, training: Training) -> None:
        options.name("loss", "eps-insensitive")
        options.number("loss_parameter", "epsilon", self.epsilon)
        super()._configure(options, training)

    def _record(self, training: Training) -> None:
        self._group_support(np.zeros(self._model.info.terms, int), 1)
