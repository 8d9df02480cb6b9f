"""A phi_model: its arrays, its predictions and its file."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from ._arrays import HOST, Array, Gpu, Space, View, with_view
from ._binding import ffi, lib
from ._context import Context, queueing_context
from ._library import check, fields_of, has_property

Path = str | os.PathLike[str]

# Multiplications that take about as long as making a context and waking its threads.
_WORK_FOR_ONE_THREAD = 1 << 20
_DTYPES = {lib.PHI_F64: "f8", lib.PHI_F32: "f4", lib.PHI_I64: "i8", lib.PHI_I32: "i4"}


def _frozen(array: Array) -> Array:
    """Writing to a model's array would not change its predictions, so it is refused."""
    array.flags.writeable = False
    return array


def _copied(pointer: Any, kind: int, length: int) -> Array:
    dtype = np.dtype(_DTYPES[kind])
    cells = ffi.buffer(ffi.cast("char *", pointer), length * dtype.itemsize) if length else b""
    return _frozen(np.frombuffer(cells, dtype).copy())


def copy_of_matrix(m: Any) -> Array:
    """Of a phi_matrix on the host."""
    if m.layout == lib.PHI_CSR:
        starts = _copied(m.row_starts, m.index_type, m.rows + 1)
        indices = _copied(m.column_indices, m.index_type, int(starts[-1]))
        values = _copied(m.values, m.type, len(indices))
        return sparse.csr_array((values, indices, starts), (m.rows, m.columns), copy=True)
    by_row = m.layout == lib.PHI_ROW_MAJOR
    lines, length = (m.rows, m.columns) if by_row else (m.columns, m.rows)
    stride = m.stride or length
    cells = _copied(m.values, m.type, (lines - 1) * stride + length)
    dense = sliding_window_view(cells, length)[::stride]
    return dense if by_row else dense.T


def file_name(path: Path) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("path has a NUL character")
    return b"./-" if name == b"-" else name  # to the library, "-" is a standard stream


class Model:
    def __init__(self, handle: Any) -> None:
        self.handle = ffi.gc(handle, lib.phi_model_free)
        self.info = lib.phi_model_info_default()
        check(lib.phi_model_describe(self.handle, ffi.addressof(self.info)))

    @classmethod
    def load(cls, path: Path) -> "Model":
        made = ffi.new("phi_model **")
        check(lib.phi_model_load(file_name(path), made))
        return cls(made[0])

    @classmethod
    def from_bytes(cls, content: bytes) -> "Model":
        made = ffi.new("phi_model **")
        check(lib.phi_model_load_bytes(content, len(content), made))
        return cls(made[0])

    def save(self, path: Path) -> None:
        check(lib.phi_model_save(self.handle, file_name(path)))

    def to_bytes(self) -> bytes:
        size = ffi.new("int64_t *")
        check(lib.phi_model_save_bytes(self.handle, ffi.NULL, 0, size))
        content = ffi.new("char[]", size[0])
        check(lib.phi_model_save_bytes(self.handle, content, size[0], size))
        return ffi.buffer(content)[:]

    @cached_property
    def reports(self) -> list[Any]:
        reports = [lib.phi_report_default() for _ in range(self.info.outputs)]
        for output, report in enumerate(reports):
            check(lib.phi_model_report(self.handle, output, ffi.addressof(report)))
        return reports

    def figure(self, name: str) -> Array:
        """A field of phi_report, for each output."""
        return np.array([getattr(report, name) for report in self.reports])

    @property
    def gap(self) -> float:
        return float(self.figure("gap").max())

    @property
    def objective(self) -> float:
        objectives = self.figure("objective")
        joint = has_property(self.info.loss, lib.PHI_LOSS_IS_JOINT)
        return float(objectives[0] if joint else objectives.sum())

    @cached_property
    def curve(self) -> dict[str, Array]:
        """Each field of phi_curve_point, as outputs x candidates."""
        point, shape = lib.phi_curve_point_default(), (self.info.outputs, self.info.curve_length)
        curve = {name: np.empty(shape) for name in fields_of(point)}
        for place in np.ndindex(shape):
            check(lib.phi_model_curve(self.handle, *place, ffi.addressof(point)))
            for name, value in fields_of(point).items():
                curve[name][place] = value
        return curve

    def _read(self, columns: int, read: Any) -> Array:
        array = np.empty((self.info.outputs, columns))
        if columns:
            check(read(HOST.view(array).as_buffer()))
        return _frozen(array)

    @cached_property
    def coefficients(self) -> Array:
        read = lib.phi_model_coefficients
        return self._read(self.info.terms, lambda out: read(self.handle, out, ffi.NULL))

    @cached_property
    def intercepts(self) -> Array:
        read = lib.phi_model_coefficients
        return self._read(1, lambda out: read(self.handle, ffi.NULL, out))[:, 0]

    @cached_property
    def duals(self) -> Array:
        return self._read(self.info.dual_count, lambda out: lib.phi_model_duals(self.handle, out))

    @cached_property
    def classes(self) -> Array:
        return _copied(self.info.classes, lib.PHI_F64, self.info.class_count)

    @cached_property
    def support_indices(self) -> Array:
        return _copied(self.info.support_indices, lib.PHI_I64, self.info.terms)

    @cached_property
    def support(self) -> Array:
        rows = self.info.support
        return copy_of_matrix(rows) if rows and rows.rows else np.empty((0, self.info.columns))

    def _context(
        self, space: Space, rows: int, kind: int, placement: dict[str, Any]
    ) -> Context | None:
        if isinstance(space, Gpu):
            return queueing_context(space)
        info = self.info
        linear = info.kernel in (lib.PHI_KERNEL_NONE, lib.PHI_KERNEL_PRECOMPUTED)
        work = info.terms * (info.outputs if linear else info.outputs + info.columns)
        if rows * work < _WORK_FOR_ONE_THREAD and kind != lib.PHI_OUTPUT_VARIANCE:
            return None
        # Sending rows to a GPU takes longer than a linear model's one pass over them.
        return Context(space=space, **(placement | {"device": "cpu"} if linear else placement))

    def predict(
        self, space: Space, rows: Array, kind: int, out: Array, placement: dict[str, Any]
    ) -> None:
        """Write to `out`. `placement` has the arguments of a Context."""
        context = self._context(space, rows.shape[0], kind, placement)
        handle, result = context.handle if context else ffi.NULL, space.view(out)

        def run(view: View) -> None:
            check(lib.phi_predict(handle, self.handle, view.pointer, kind, result.as_buffer()))

        with_view(space, rows, run)
