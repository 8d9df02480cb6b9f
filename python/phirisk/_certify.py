"""The gap of a linear estimator that is already fitted."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from . import _fit, linear_model, svm
from ._arrays import HOST, Array, is_sparse, on_host
from ._base import Estimator
from ._binding import ffi, lib
from ._data import declare_classes
from ._library import check
from ._model import Model
from .estimators import Classifier, Regressor

_COUNTERPARTS: dict[str, type[Estimator]] = {
    "ElasticNet": linear_model.ElasticNet,
    "ElasticNetCV": linear_model.ElasticNet,
    "Lasso": linear_model.Lasso,
    "LassoCV": linear_model.Lasso,
    "LinearSVC": svm.LinearSVC,
    "LinearSVR": svm.LinearSVR,
    "LogisticRegression": linear_model.LogisticRegression,
    "LinearRegression": linear_model.Ridge,
    "QuantileRegressor": linear_model.QuantileRegressor,
    "Ridge": linear_model.Ridge,
    "RidgeCV": linear_model.Ridge,
}
_OF_THE_OBJECTIVE = {"C", "alpha", "class_weight", "epsilon", "fit_intercept", "l1_ratio", "loss"}
_OF_THE_OBJECTIVE |= {"multi_class", "penalty", "positive", "quantile"}


class Certificate(NamedTuple):
    gap: float  # at least (objective - its least) / objective; the largest of any output
    objective: float  # the weighted mean loss plus the penalty, summed over the outputs


def _with_same_objective(estimator: Any) -> Any:
    """An estimator of ours, at the penalty that this one was given or chose."""
    if isinstance(estimator, Regressor | Classifier) and hasattr(estimator, "coef_"):
        return estimator._at_fitted_penalty()
    name = type(estimator).__name__
    if name not in _COUNTERPARTS:
        known = ", ".join(_COUNTERPARTS)
        raise ValueError(f"estimator must be a linear Regressor or Classifier, or one of {known}")
    given = {k: v for k, v in estimator.get_params().items() if k in _OF_THE_OBJECTIVE}
    for chosen in ("alpha", "l1_ratio"):
        if hasattr(estimator, f"{chosen}_"):
            given[chosen] = getattr(estimator, f"{chosen}_")
    if name == "LinearRegression":
        given["alpha"] = 0
    return _COUNTERPARTS[name](**given)


def _linear_model(estimator: Any, options: Any, classes: Array) -> Model:
    slopes = on_host(estimator.coef_)
    slopes = np.atleast_2d(slopes.toarray() if is_sparse(slopes) else slopes)
    intercepts = np.broadcast_to(on_host(estimator.intercept_), len(slopes))
    coefficients = HOST.view(np.column_stack([slopes, intercepts]).astype(np.float64))
    labels = ffi.new("phi_data_options *", lib.phi_data_options_default())
    made = ffi.new("phi_model **")
    _declared = None if classes is None else declare_classes(classes, labels)  # alive in the call
    check(
        lib.phi_model_create_linear(
            options.loss, options.loss_parameter, coefficients.pointer, labels, made
        )
    )
    return Model(made[0])


def certify(
    estimator: Any, X: Array, y: Array, sample_weight: Array = None, *, device: str = "auto"
) -> Certificate:
    """Prove how near its optimum a fitted linear estimator is, on the rows that it was fitted on.

    It may be phirisk's or scikit-learn's, and is left unchanged. This costs about as much as a fit.
    """
    check_is_fitted(estimator)
    ours = _with_same_objective(estimator).set_params(device=device)
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(estimator, name):
            setattr(ours, name, getattr(estimator, name))
    training = ours._training(X, y, sample_weight, reset=False)
    if training.classes is not None and not np.array_equal(training.classes, estimator.classes_):
        raise ValueError("y must have the classes that the estimator was fitted on")
    options = ours._options(training)
    options.struct.probabilities = False
    given = _linear_model(estimator, options.struct, training.classes)
    with ours._data(training) as data:
        certified, _ = _fit.run(data, options, lib.phi_certify, given.handle)
    return Certificate(certified.gap, certified.objective)
