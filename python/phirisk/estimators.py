"""Every option of phi_fit, under the names of the command's flags; and `load`."""

import os
import re
from copy import copy
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metaestimators import available_if

from . import _checks
from ._arrays import Array, Space, logarithm
from ._base import BaseClassifier, BaseRegressor, Estimator, Training
from ._binding import ffi, lib
from ._library import fields_of, has_property, names_of, texts
from ._model import Model, Path
from ._options import Options, is_auto
from ._tables import encode_frame, read_file

Self = TypeVar("Self", bound="_General")
Searchable = float | str | Array | None  # a number, "auto", or a list to choose from


def _losses(*, margin: bool) -> list[str]:
    """Those that can be fitted to classes, or to numbers."""
    wanted = lib.PHI_LOSS_IS_CONVEX | (lib.PHI_LOSS_IS_MARGIN if margin else 0)
    mask = lib.PHI_LOSS_IS_CONVEX | lib.PHI_LOSS_IS_MARGIN
    losses = enumerate(names_of("loss"))
    return [name for loss, name in losses if lib.phi_loss_properties(loss) & mask == wanted]


def _fold_of_row(cv: Any, y: Array) -> Array:
    """The fold in which a splitter holds out each row, or -1."""
    folds = np.full(len(y), -1, np.int32)
    for fold, (train, test) in enumerate(check_cv(cv).split(np.empty((len(y), 0)), y)):
        taken = (folds[test] >= 0).any()
        folds[test] = fold
        if taken or not np.array_equal(np.sort(train), np.flatnonzero(folds != fold)):
            raise ValueError("cv must hold a row out once at most, and train on all the others")
    return folds


@dataclass(repr=False, eq=False)
class _General(Estimator):
    loss: str = "square"
    _: KW_ONLY
    loss_param: float | None = None
    mu: Searchable = None
    alpha: Searchable = None
    C: Searchable = None
    l1: Searchable = None
    penalty_per_output: bool = False
    intercept: bool = True
    standardize: bool = False
    kernel: str | None = None
    gamma: Searchable = None
    degree: int = 3
    coef0: float = 1.0
    length_scales: Array = None
    amplitude: float | None = None
    landmarks: int | None = None
    landmark_rule: str = "uniform"
    cv: Any = None
    criterion: str = "auto"
    solver: str = "auto"
    max_passes: int | None = None
    seed: int = 0
    warm_start: bool = False
    keep_duals: bool = False
    threads: int | None = None
    memory: int | None = None

    def _placement(self) -> dict[str, Any]:
        return {"device": self.device, "threads": self.threads, "memory": self.memory}

    def _rows(self, space: Space, X: Array, *, reset: bool) -> Array:
        if reset:
            return super()._rows(space, X, reset=reset)
        if isinstance(X, str | os.PathLike):
            return read_file(X, self._model)
        rows = encode_frame(X, self._model)
        return super()._rows(space, X, reset=reset) if rows is None else rows

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("loss", self.loss, _losses(margin=training.classes is not None))
        for name in ("loss", "kernel", "criterion", "solver"):
            options.name(name, getattr(self, name))
        for name in ("intercept", "standardize", "keep_duals"):
            options.flag(name, name, getattr(self, name))
        options.number("loss_parameter", "loss_param", self.loss_param)
        options.integer("max_passes", "max_passes", self.max_passes, 1)
        options.seed("seed", self.seed)
        options.arguments |= {"memory_limit": "memory", "parameter": "loss_param"}
        self._configure_warm_start(options, self.warm_start)
        self._configure_penalty(options)
        self._configure_kernel(options)
        self._configure_folds(options, training.y)

    def _configure_penalty(self, options: Options) -> None:
        given = [kind for kind in ("mu", "alpha", "C") if getattr(self, kind) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each set the penalty: give only one")
        options.searchable("l1", self.l1)
        default = ("alpha", 1) if self.l1 is None else ("mu", 0)
        kind, value = (given[0], getattr(self, given[0])) if given else default
        if is_auto(value):
            options.candidates(kind, kind, None)
        elif np.ndim(value) == 0 or _checks.flag("penalty_per_output", self.penalty_per_output):
            options.penalty(kind, value)
        else:
            options.candidates(kind, kind, value)

    def _configure_kernel(self, options: Options) -> None:
        options.searchable("gamma", self.gamma, positive=True)
        options.integer("degree", "degree", self.degree, 1, 2**31 - 1)
        options.number("coef0", "coef0", self.coef0)
        options.number("amplitude", "amplitude", self.amplitude, positive=True)
        options.integer("landmarks", "landmarks", self.landmarks, 1)
        pivoted = _checks.choice("landmark_rule", self.landmark_rule, ["uniform", "pivoted"])
        options.struct.landmark_rule = (
            lib.PHI_LANDMARKS_PIVOTED if pivoted else lib.PHI_LANDMARKS_UNIFORM
        )
        if self.length_scales is not None:
            scales = _checks.numbers("length_scales", self.length_scales, positive=True)
            options.array("length_scales", "length_scale_count", "length_scales", scales)

    def _configure_folds(self, options: Options, y: Array) -> None:
        if self.cv is None or isinstance(self.cv, Integral):
            options.integer("folds", "cv", self.cv, 2)
        else:
            folds = ffi.from_buffer("int32_t[]", _fold_of_row(self.cv, y))
            options.pointer("fold_of_row", "cv", folds)

    def _at_fitted_penalty(self: Self) -> Self:
        """A copy that has the same model, and searches for nothing."""
        penalties = _penalties(self._model)
        if not penalties:
            raise ValueError("estimator was not fitted by phirisk, so its penalty is unknown")
        fixed = copy(self).set_params(alpha=None, C=None, cv=None, criterion="auto")
        return fixed.set_params(**penalties)

    def _of_kernel(self, name: str, *, needed: bool) -> Model:
        if (self._model.info.kernel != lib.PHI_KERNEL_NONE) != needed:
            raise AttributeError(f"only a {'kernel' if needed else 'linear'} model has {name}")
        return self._model

    @property
    def coef_(self) -> Array:
        """Of a linear model, for the raw columns."""
        return self._by_output(self._of_kernel("coef_", needed=False).coefficients)

    @property
    def dual_coef_(self) -> Array:
        """Of a kernel model, for the rows of support_vectors_."""
        return self._by_output(self._of_kernel("dual_coef_", needed=True).coefficients)

    @property
    def support_(self) -> Array:
        return self._of_kernel("support_", needed=True).support_indices

    @property
    def support_vectors_(self) -> Array:
        return self._of_kernel("support_vectors_", needed=True).support

    @property
    def gamma_(self) -> float:
        return self._of_kernel("gamma_", needed=True).info.gamma

    @property
    def intercept_(self) -> Array:
        return self._by_output(self._model.intercepts)

    @property
    def mu_(self) -> Array:
        return self._by_output(self._model.figure("mu"))

    @property
    def l1_(self) -> float:
        return self._model.reports[0].l1

    @property
    def duals_(self) -> Array:
        """With keep_duals, the dual variables that prove the gap: one for each training row."""
        return self._by_output(self._model.duals)

    @property
    def curve_(self) -> dict[str, Array]:
        """The mu, l1, gamma, score and other figures of each candidate that was scored."""
        return {name: self._by_output(values) for name, values in self._model.curve.items()}

    @property
    def reports_(self) -> list[dict[str, Any]]:
        """How the fit of each output ended: the fields of phi_report."""
        reports = [fields_of(report) for report in self._model.reports]
        for report in reports:
            report |= {name: names_of(name)[report[name]] for name in ("solver", "stop")}
        return reports


@dataclass(repr=False, eq=False)
class Regressor(BaseRegressor, _General):
    """Minimises the weighted mean loss of y - f, plus mu |w|² + l1 |w|₁."""

    @available_if(lambda self: self.kernel and self.loss == "square" and not self.landmarks)
    def predict_variance(self, X: Array) -> Array:
        """The posterior variance of exact kernel ridge, as a Gaussian process."""
        variances = self._predict(X, lib.PHI_OUTPUT_VARIANCE)
        return variances[:, 0] if self._flat else variances


@dataclass(repr=False, eq=False)
class Classifier(BaseClassifier, _General):
    """Minimises the weighted mean loss of the scores, plus mu |w|² + l1 |w|₁."""

    loss: str = "logistic"
    _: KW_ONLY
    probabilities: bool = False

    def _configure(self, options: Options, training: Training) -> None:
        super()._configure(options, training)
        options.flag("probabilities", "probabilities", self.probabilities)

    def _has_probabilities(self) -> bool:
        losses = names_of("loss")
        return self.probabilities or (
            self.loss in losses
            and has_property(losses.index(self.loss), lib.PHI_LOSS_HAS_PROBABILITIES)
        )

    @available_if(_has_probabilities)
    def predict_proba(self, X: Array) -> Array:
        """The probability of each class, in the order of classes_."""
        return self._probabilities(X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Array) -> Array:
        return logarithm(self.predict_proba(X))


def _penalties(model: Model) -> dict[str, Any]:
    """A model that was made from coefficients has none."""
    mu, l1 = model.figure("mu"), model.reports[0].l1
    if not np.isfinite(mu).all():
        return {}
    differ = bool((mu != mu[0]).any())
    return {
        "mu": mu.tolist() if differ else float(mu[0]),
        "penalty_per_output": differ,
        "l1": l1 if l1 > 0 else None,
    }


def _parameters(model: Model) -> dict[str, Any]:
    """Those that the file records."""
    info = model.info
    parameters = _penalties(model) | {
        "loss": names_of("loss")[info.loss],
        "intercept": bool(info.intercept),
        "standardize": bool(info.standardize),
    }
    if has_property(info.loss, lib.PHI_LOSS_HAS_PARAMETER):
        parameters["loss_param"] = info.loss_parameter
    if info.link_offsets:
        parameters["probabilities"] = True
    if info.kernel != lib.PHI_KERNEL_NONE:
        parameters["kernel"] = names_of("kernel")[info.kernel]
    if info.kernel not in (lib.PHI_KERNEL_NONE, lib.PHI_KERNEL_LINEAR, lib.PHI_KERNEL_PRECOMPUTED):
        parameters["gamma"] = info.gamma
    if info.kernel == lib.PHI_KERNEL_POLYNOMIAL:
        parameters |= {"degree": info.degree, "coef0": info.coef0}
    if info.gap_of == lib.PHI_GAP_OF_LANDMARKS:
        parameters["landmarks"] = info.terms
    return parameters


def _classes(model: Model) -> Array:
    names = texts(model.info.class_names, model.info.class_count)
    if names:
        return np.array(names)
    whole = (model.classes % 1 == 0).all() and abs(model.classes).max() < 2**53
    return model.classes.astype(np.int64) if whole else model.classes


def load(path: Path) -> Regressor | Classifier:
    """A fitted estimator from a model file: one of `save`, the command or the C library."""
    model = Model.load(path)
    estimator: Regressor | Classifier
    if model.info.class_count:
        estimator = Classifier(**_parameters(model))
        estimator.classes_ = _classes(model)
    else:
        estimator = Regressor(**_parameters(model))
        estimator._flat = model.info.outputs == 1
    estimator._fitted, estimator.n_features_in_ = model, model.info.columns
    names = texts(model.info.column_names, model.info.columns)
    # The command numbers the columns of a table that has no header.
    if names and not all(re.fullmatch(r"column \d+", name) for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator
