"""What every estimator shares. A subclass declares its parameters, and fills in the options."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from . import _checks
from ._arrays import FLOATS, HOST, Array, Gpu, Space, as_matrix, on_host, space_of
from ._binding import lib
from ._context import space_for
from ._data import Data, are_own_labels, as_weights, class_labels
from ._fit import fit
from ._model import Model, Path
from ._options import Options

Self = TypeVar("Self", bound="Estimator")


class Training(NamedTuple):
    """The checked arguments of `fit`. Only X may be on a GPU."""

    X: Array
    y: Array
    weights: Array
    classes: Array


# The generated __init__ only stores its arguments, as scikit-learn requires. The defaults are also
# class attributes, so a pickle that predates a parameter takes its default.
@dataclass(repr=False, eq=False)
class Estimator(BaseEstimator):
    _: KW_ONLY
    tol: float = 1e-6
    device: str = "auto"
    verbose: int = 0

    def _configure(self, options: Options, training: Training) -> None:
        raise NotImplementedError

    def _targets(self, y: Array) -> tuple[Array, Array]:
        """The checked y, and its classes or None."""
        raise NotImplementedError

    def _configure_warm_start(self, options: Options, wanted: bool) -> None:
        if _checks.flag("warm_start", wanted) and self.__sklearn_is_fitted__():
            options.pointer("warm_start", "warm_start", self._model.handle)

    def _placement(self) -> dict[str, Any]:
        return {"device": self.device}

    def _solve(self, data: Data, options: Options, training: Training) -> Model:
        return fit(data, options, bool(self.verbose))

    def _rows(self, space: Space, X: Array, *, reset: bool) -> Array:
        plain = type(X) is np.ndarray and X.dtype in FLOATS and X.ndim == 2 and X.size > 0
        unnamed = "feature_names_in_" not in self.__dict__
        if plain and unnamed and not reset and X.shape[1] == self.n_features_in_:
            return X  # scikit-learn's checks would take most of the time of one row
        if plain or isinstance(space, Gpu):
            X = as_matrix(space, X, "X")
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # The library finds NaNs in its own first pass.
        rules = {"accept_sparse": "csr", "dtype": list(FLOATS), "ensure_all_finite": False}
        return validate_data(self, on_host(X), reset=reset, **rules)

    def _training(
        self, X: Array, y: Array, sample_weight: Array, *, reset: bool = True
    ) -> Training:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X = self._rows(space_for(X, self.device), X, reset=reset)
        y, classes = self._targets(on_host(y))
        if y.shape[:1] != (X.shape[0],) or y.ndim > 2:
            raise ValueError(f"y has the shape {y.shape}, and X has {X.shape[0]} rows")
        return Training(X, y, as_weights(sample_weight, len(y)), classes)

    def _options(self, training: Training) -> Options:
        options = Options()
        options.number("tolerance", "tol", self.tol, positive=True)
        self._configure(options, training)
        return options

    def _data(self, training: Training) -> Data:
        names = self.__dict__.get("feature_names_in_")
        return Data(
            *training[:3], classes=training.classes, column_names=names, **self._placement()
        )

    def fit(self: Self, X: Array, y: Array, sample_weight: Array = None) -> Self:
        """Fit to the gap `tol`. If that fails or is interrupted, the estimator stays as it was."""
        before = self.__dict__.copy()
        try:
            self._fit(self._training(X, y, sample_weight))
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(self, training: Training) -> None:
        options = self._options(training)
        with self._data(training) as data:
            self._fitted = self._solve(data, options, training)
        self.device_ = data.device
        self._record(training)

    def _record(self, training: Training) -> None:
        """Set the fitted attributes that the model does not hold."""

    def _by_output(self, array: Array) -> Array:
        """An array whose first axis is the output, as this estimator shows it."""
        return array

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        return self._fitted

    def _predict(self, X: Array, kind: int, spare_columns: int = 0) -> Array:
        """Rows x outputs, where X is, after some columns that are left for the caller."""
        model, space = self._model, space_of(X)
        X = self._rows(space, X, reset=False)
        labels = kind == lib.PHI_OUTPUT_LABELS
        shape = (X.shape[0], spare_columns + (1 if labels else model.info.outputs))
        out = space.empty(shape, space.xp.float64 if labels else X.dtype)
        written = out[:, spare_columns:] if spare_columns else out
        model.predict(space, X, kind, written, self._placement())
        return out

    def save(self, path: Path) -> None:
        """Write the model file, which `phirisk.load`, the command and the C library read."""
        self._model.save(path)

    @property
    def gap_(self) -> float:
        """A proven bound on (objective - its least) / objective; the largest of any output."""
        return self._model.gap

    @property
    def objective_(self) -> float:
        """The weighted mean loss plus the penalty, summed over the outputs."""
        return self._model.objective

    @property
    def n_iter_(self) -> Array:
        """The passes over the rows that each output took."""
        return self._by_output(np.ceil(self._model.figure("passes")).astype(int))

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        if "_fitted" in state:
            state["_fitted"] = self._fitted.to_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_fitted" in state:
            self._fitted = Model.from_bytes(state["_fitted"])


class BaseRegressor(RegressorMixin, Estimator):
    _multi_output = True
    _flat = True  # predictions and coefficients have no axis for the outputs

    def _targets(self, y: Array) -> tuple[Array, None]:
        if type(y) is not np.ndarray or y.dtype not in FLOATS:
            y = check_array(y, dtype=list(FLOATS), ensure_2d=False, input_name="y")
        if not self._multi_output and y.ndim != 1:
            y = column_or_1d(y, warn=True)
        return HOST.floats(y, "y"), None

    def _record(self, training: Training) -> None:
        self._flat = training.y.ndim == 1

    def _by_output(self, array: Array) -> Array:
        return array[0] if self._flat else array

    def predict(self, X: Array) -> Array:
        """The fitted values, of the type of X and on its device."""
        values = self._predict(X, lib.PHI_OUTPUT_SCORES)
        return values[:, 0] if self._flat else values

    def score(self, X: Array, y: Array, sample_weight: Array = None) -> float:
        """R², the coefficient of determination."""
        predicted = on_host(self.predict(X))
        return r2_score(on_host(y), predicted, sample_weight=on_host(sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._multi_output
        return tags


def _classes_of(y: Array) -> Array:
    if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
        raise ValueError("Unknown label type: y has the dtype object, so it must be all strings")
    classes = np.array(sorted(set(y)), dtype=object) if y.dtype.kind == "O" else np.unique(y)
    if classes.dtype.kind == "f":
        if not np.isfinite(classes).all():
            raise ValueError("Input y contains NaN or infinity")
        if (classes != np.round(classes)).any():
            raise ValueError("Unknown label type: y is continuous, and a classifier needs classes")
    if len(classes) < 2:
        raise ValueError("y has only one class, and a classifier needs two")
    return classes


def _class_totals(training: Training) -> Array:
    return np.bincount(np.searchsorted(training.classes, training.y), training.weights)


@dataclass(repr=False, eq=False)
class BaseClassifier(ClassifierMixin, Estimator):
    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = None

    def _targets(self, y: Array) -> tuple[Array, Array]:
        if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
            y = column_or_1d(y, warn=True)
        return y, _classes_of(y)

    def _class_weights(self, training: Training) -> Array:
        chosen, classes = self.class_weight, training.classes
        if chosen is None:
            return np.ones(len(classes))
        if not isinstance(chosen, dict):
            totals = _class_totals(training)
            each = totals.sum() / np.count_nonzero(totals)
            return np.divide(each, totals, out=np.ones(len(classes)), where=totals > 0)
        # A fold may lack a class, so another label is a mistake only if some class has no weight.
        labels = set(classes.tolist())
        if chosen.keys() - labels and labels - chosen.keys():
            raise ValueError(f"class_weight has labels that y lacks: {chosen.keys() - labels}")
        return np.array([_checks.number("class_weight", chosen.get(c, 1)) for c in classes])

    def _options(self, training: Training) -> Options:
        options = super()._options(training)
        if isinstance(self.class_weight, dict):
            labels, weights = class_labels(training.classes), self._class_weights(training).tolist()
            options.array("class_labels", "class_weight_count", "class_weight", labels)
            options.array("class_weights", "class_weight_count", "class_weight", weights)
        else:
            balanced = _checks.choice("class_weight", self.class_weight, [None, "balanced"])
            options.set("balance_classes", "class_weight", balanced)
        return options

    def _record(self, training: Training) -> None:
        self.classes_ = training.classes

    def decision_function(self, X: Array) -> Array:
        """A score for each class. Two classes have one, which is positive for the second."""
        scores = self._predict(X, lib.PHI_OUTPUT_SCORES)
        if scores.shape[1] == 2:  # the softmax scores both
            return scores[:, 1] - scores[:, 0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _labels(self, X: Array) -> Array:
        """The library's number for each row's class, where X is."""
        return self._predict(X, lib.PHI_OUTPUT_LABELS)[:, 0]

    def predict(self, X: Array) -> Array:
        """The labels, on the device of X if they are numbers."""
        labels = self._labels(X)
        space = space_of(labels)
        if isinstance(space, Gpu):
            # Queued work marks a bad row with NaN, which no label of another type can hold.
            if space.xp.isnan(labels).any():
                raise ValueError("X has a NaN or an infinity")
            if are_own_labels(self.classes_):
                return space.cast(labels, self.classes_.dtype.name)
        return self.classes_[self._model.classes.searchsorted(on_host(labels))]

    def _probabilities(self, X: Array) -> Array:
        binary = self._model.info.outputs == 1
        out = self._predict(X, lib.PHI_OUTPUT_PROBABILITIES, spare_columns=binary)
        if binary:
            out[:, 0] = 1 - out[:, 1]
        return out

    def score(self, X: Array, y: Array, sample_weight: Array = None) -> float:
        """The share of right labels."""
        predicted = on_host(self.predict(X))
        return accuracy_score(on_host(y), predicted, sample_weight=on_host(sample_weight))


class LinearRegressor(BaseRegressor):
    @property
    def coef_(self) -> Array:
        return self._by_output(self._model.coefficients)

    @property
    def intercept_(self) -> Array:
        return self._by_output(self._model.intercepts)


class LinearClassifier(BaseClassifier):
    def _configure_penalty(
        self, options: Options, training: Training, C: float, l1_ratio: float
    ) -> None:
        """C Σ loss + l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2, over C times the total weight."""
        C = _checks.number("C", C, positive=True)
        options.penalty("C", C)
        total = l1_ratio and float(_class_totals(training) @ self._class_weights(training))
        if total > 0:  # the library refuses weights that have no such total
            options.elastic_net("C", l1=l1_ratio / total / C, mu=(1 - l1_ratio) / 2 / total / C)

    @property
    def coef_(self) -> Array:
        return self._model.coefficients

    @property
    def intercept_(self) -> Array:
        return self._model.intercepts

    @property
    def n_iter_(self) -> Array:
        """The most passes over the rows that an output took."""
        return super().n_iter_.max(keepdims=True)


@dataclass(repr=False, eq=False)
class Iterative:
    """Parameters that most of scikit-learn's solvers have. `max_iter` counts passes."""

    _: KW_ONLY
    max_iter: int | None = None
    random_state: int | np.random.RandomState | None = None

    def _configure_solver(self, options: Options) -> None:
        options.integer("max_passes", "max_iter", None if self.max_iter == -1 else self.max_iter, 1)
        options.seed("random_state", self.random_state)
