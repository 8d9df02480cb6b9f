"""Linear and kernel models on NVIDIA GPUs and on the CPU, each fitted to a proven gap."""

from importlib import import_module
from typing import TYPE_CHECKING

# The C library is loaded at once, because threadpoolctl limits only what is loaded.
from ._binding import ffi as _ffi
from ._binding import lib as _lib

__version__: str = _ffi.string(_lib.phi_version()).decode()

# Importing scikit-learn takes about a second, so each module waits until it is used.
_MODULES = {
    "Classifier": "estimators",
    "Data": "_data",
    "ElasticNet": "linear_model",
    "KernelRidge": "kernel_ridge",
    "Lasso": "linear_model",
    "LinearSVC": "svm",
    "LinearSVR": "svm",
    "LogisticRegression": "linear_model",
    "QuantileRegressor": "linear_model",
    "Regressor": "estimators",
    "Ridge": "linear_model",
    "RidgeCV": "linear_model",
    "SVC": "svm",
    "SVR": "svm",
    "certify": "_certify",
    "load": "estimators",
}

if TYPE_CHECKING:
    from . import estimators as estimators
    from . import kernel_ridge as kernel_ridge
    from . import linear_model as linear_model
    from . import svm as svm
    from ._certify import certify as certify
    from ._data import Data as Data
    from .estimators import Classifier as Classifier
    from .estimators import Regressor as Regressor
    from .estimators import load as load
    from .kernel_ridge import KernelRidge as KernelRidge
    from .linear_model import ElasticNet as ElasticNet
    from .linear_model import Lasso as Lasso
    from .linear_model import LogisticRegression as LogisticRegression
    from .linear_model import QuantileRegressor as QuantileRegressor
    from .linear_model import Ridge as Ridge
    from .linear_model import RidgeCV as RidgeCV
    from .svm import SVC as SVC
    from .svm import SVR as SVR
    from .svm import LinearSVC as LinearSVC
    from .svm import LinearSVR as LinearSVR
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name in _MODULES.values():
            return import_module(f".{name}", __name__)
        if name not in _MODULES:
            raise AttributeError(f"module 'phirisk' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*_MODULES, "__version__"]
