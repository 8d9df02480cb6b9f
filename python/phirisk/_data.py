"""Rows, targets and weights, checked once and bound to a device."""

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _checks
from ._arrays import (
    HOST,
    Array,
    Gpu,
    Space,
    View,
    as_matrix,
    is_sparse,
    on_host,
    space_of,
    with_view,
)
from ._binding import ffi, lib
from ._context import Context, space_for
from ._library import c_texts, check, has_property, names_of


def are_own_labels(classes: Array) -> bool:
    """Whether float64 holds each class exactly. Others reach the library as numbered names."""
    kind = classes.dtype.kind
    return kind in "fb" or (kind in "iu" and max(-int(classes[0]), int(classes[-1])) < 2**53)


def as_weights(sample_weight: Array, rows: int) -> Array:
    if sample_weight is None:
        return None
    weights = HOST.floats(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {rows} rows")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row")
    return weights


def class_labels(classes: Array) -> list[float]:
    """The number by which the library knows each class."""
    return list(map(float, classes if are_own_labels(classes) else range(len(classes))))


def declare_classes(classes: Array, options: Any) -> list[Any]:
    """Fill in a phi_data_options, and return what it then points to."""
    kept = [ffi.new("double[]", class_labels(classes))]
    options.classes, options.class_count = kept[0], len(classes)
    if not are_own_labels(classes):
        kept += c_texts(classes)
        options.class_names = kept[1]
    return kept


def _numbered(labels: Array, classes: Array) -> Array:
    if are_own_labels(classes):
        return labels
    places = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    unknown = classes[places] != labels
    if unknown.any():
        raise ValueError(f"y has the label {labels[unknown][0]!r}, which is not in classes")
    return places


def _free(handle: Any, *_needed: object) -> None:
    lib.phi_data_free(handle)


class Data:
    """Rows for many calls of `risk`. They are used in place, and must not change meanwhile.

    `y` holds targets, or labels. `classes` lists every label, if the rows lack some. `device` is
    "auto", "cpu", "cuda" or "cuda:N"; rows on a GPU stay there, on the stream that is current.
    `threads` limits the CPU's threads, and `memory` the bytes taken on the device.
    """

    def __init__(
        self,
        X: Array,
        y: Array,
        sample_weight: Array = None,
        *,
        classes: Array = None,
        column_names: Sequence[str] | None = None,
        device: str = "auto",
        threads: int | None = None,
        memory: int | None = None,
    ) -> None:
        self._space = space_for(X, device)
        X, y = as_matrix(self._space, X, "X"), np.asarray(on_host(y))
        self.shape: tuple[int, int] = tuple(X.shape)
        if y.ndim not in (1, 2) or len(y) != X.shape[0]:
            raise ValueError(f"y has the shape {y.shape}, but X has {X.shape[0]} rows")
        options, kept = lib.phi_data_options_default(), []
        if classes is not None or y.dtype.kind in "OSUT":
            classes = np.unique(y if classes is None else on_host(classes))
            y, kept = _numbered(y, classes), declare_classes(classes, options)
        if column_names is not None:
            if len(column_names) != X.shape[1]:
                raise ValueError(f"column_names must name each of the {X.shape[1]} columns")
            kept.append(c_texts(column_names))
            options.column_names = kept[-1][0]
        views = [HOST.view(HOST.floats(y, "y").reshape(len(y), -1))]
        weights = as_weights(sample_weight, len(y))
        if weights is not None:
            views.append(HOST.view(weights[:, None]))
            options.weights = views[-1].pointer
        context = Context(device, self._space, threads, memory)
        self.device = context.device
        self._lock = threading.Lock()
        with_view(self._space, X, lambda rows: self._bind(context, rows, views, options))

    def _bind(self, context: Context, rows: View, views: list[View], options: Any) -> None:
        made = ffi.new("phi_data **")
        targets, chosen = views[0].pointer, ffi.addressof(options)
        check(lib.phi_data_create(context.handle, rows.pointer, targets, chosen, made))
        self._handle = made[0]
        self._close = weakref.finalize(self, _free, self._handle, context, rows, views)
        self._close.atexit = False

    def close(self) -> None:
        """Free the device's memory now, and let go of the arrays."""
        with self._lock:
            self._close()

    def __enter__(self) -> "Data":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _call(self, function: Any, *arguments: Any) -> int:
        with self._lock:
            if not self._close.alive:
                raise ValueError("this Data is closed")
            return function(self._handle, *arguments)

    def risk(
        self,
        coefficients: Array,
        loss: str = "square",
        *,
        loss_param: float | None = None,
        rows: slice | Array = None,
        output: int | None = None,
        force_f64: bool = False,
    ) -> tuple[Array, Array]:
        """The weighted mean loss, with no penalty, and its gradient, from one pass over the rows.

        `coefficients` has one for each column and then the intercept, or a row of those for each
        candidate. Row k is scored against output k, unless `output` names one for all. The softmax
        takes a row for each class, and has one risk. `rows` is a slice or an array of row numbers.
        The results lie where the coefficients do.
        """
        options = lib.phi_risk_options_default()
        options.loss = _checks.choice("loss", loss, names_of("loss"))
        options.force_f64 = _checks.flag("force_f64", force_f64)
        if loss_param is not None:
            options.loss_parameter = _checks.number("loss_param", loss_param)
        if output is not None:
            options.output = _checks.integer("output", output)
        _row_list = self._choose(rows, options)  # alive until the call returns
        space = self._space_of(coefficients, "coefficients")
        coefficients = space.floats(coefficients, "coefficients")
        if is_sparse(coefficients) or coefficients.ndim not in (1, 2):
            raise ValueError("coefficients must be a dense array of one or two dimensions")
        candidates = coefficients[None] if coefficients.ndim == 1 else coefficients
        joint = has_property(options.loss, lib.PHI_LOSS_IS_JOINT)
        risk = space.empty((1 if joint else candidates.shape[0], 1), space.xp.float64)
        gradient = space.empty(tuple(candidates.shape), candidates.dtype)
        given, *results = (space.view(array) for array in (candidates, risk, gradient))
        buffers = (result.as_buffer() for result in results)
        check(self._call(lib.phi_risk, ffi.addressof(options), given.pointer, *buffers))
        if coefficients.ndim == 1:
            return risk[0, 0], gradient[0]
        return risk[0, 0] if joint else risk[:, 0], gradient

    def _space_of(self, array: Array, name: str) -> Space:
        space = space_of(array)
        if not isinstance(space, Gpu):
            return space
        stream = self._space.handle if isinstance(self._space, Gpu) else 0
        if (f"cuda:{space.number}", space.handle) != (self.device, stream):
            raise ValueError(
                f"{name} must be on the host, or on {self.device} with the stream current that "
                "was current when this Data was made"
            )
        return space

    def _choose(self, rows: slice | Array, options: Any) -> object:
        """Set the rows in `options`, and return what owns their list."""
        if rows is None:
            return None
        if isinstance(rows, slice):
            rows = range(*rows.indices(self.shape[0]))
            if rows.step == 1:
                options.first_row, options.row_count = rows.start, len(rows)
                return None
        numbers = np.asarray(on_host(rows))
        if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
            raise ValueError("rows must be a slice, or an array of whole numbers")
        listed = ffi.from_buffer("int64_t[]", np.require(numbers, np.int64, ["C", "A"]))
        options.row_list, options.row_count = listed, len(numbers)
        return listed
