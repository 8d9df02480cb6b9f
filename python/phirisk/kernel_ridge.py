"""The counterpart of sklearn.kernel_ridge."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from . import _checks
from ._arrays import Array
from ._base import BaseRegressor, Training
from ._kernels import configure_kernel
from ._options import Options


@dataclass(repr=False, eq=False)
class KernelRidge(BaseRegressor):
    """Minimises |y - Kc|² + alpha c'Kc, with no intercept."""

    alpha: float | Array = 1
    _: KW_ONLY
    kernel: str = "linear"
    gamma: float | None = None
    degree: float = 3
    coef0: float = 1
    kernel_params: dict[str, Any] | None = None

    def _configure(self, options: Options, training: Training) -> None:
        _checks.choice("kernel_params", self.kernel_params or None, [None])
        options.penalty("alpha", self.alpha)
        options.struct.intercept = False
        configure_kernel(options, self, "auto" if self.gamma is None else self.gamma, training.X)

    @property
    def dual_coef_(self) -> Array:
        """One for each row of X_fit_."""
        return self._by_output(self._model.coefficients).T

    @property
    def X_fit_(self) -> Array:
        """The training rows that carry weight."""
        return self._model.support
