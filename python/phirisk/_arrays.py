"""Views of NumPy, SciPy, PyTorch and CuPy arrays, for the C library to read and write in place."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ._binding import ffi, lib

Array = Any  # of NumPy, SciPy, pandas, PyTorch or CuPy; or nested lists
Result = TypeVar("Result")

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FLOAT_TYPES = {8: lib.PHI_F64, 4: lib.PHI_F32}
_DLPACK_GPUS = (2, 13)  # kDLCUDA and kDLCUDAManaged
_DLPACK_DEFAULT_STREAM = 1

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class View(NamedTuple):
    matrix: Any  # a phi_matrix
    owner: object  # keeps its memory alive

    @property
    def pointer(self) -> Any:
        return ffi.addressof(self.matrix)

    def as_buffer(self) -> Any:
        m = self.matrix
        buffer = ffi.new("phi_buffer *", lib.phi_buffer_of(m.type, m.values, m.rows, m.columns))
        buffer.stride, buffer.layout, buffer.memory = m.stride, m.layout, m.memory
        return buffer


def _strided(address: int, width: int, shape: Sequence[int], steps: Sequence[int]) -> Any:
    """A phi_matrix of cells `width` bytes wide and `steps` bytes apart, or None if none fits."""
    (rows, columns), (down, across) = shape, steps
    matrix = lib.phi_dense(_FLOAT_TYPES[width], ffi.cast("void *", address), rows, columns)
    if address % width:
        return None
    for layout, lines, length, between, within in (
        (lib.PHI_ROW_MAJOR, rows, columns, down, across),
        (lib.PHI_COLUMN_MAJOR, columns, rows, across, down),
    ):
        stride, rest = divmod(between, width) if lines > 1 else (length, 0)
        if (length <= 1 or within == width) and stride >= length and not rest:
            matrix.layout, matrix.stride = layout, stride
            return matrix
    return None


def _csr_view(rows: Array) -> View:
    narrow = rows.indptr.dtype == rows.indices.dtype == np.int32
    index_dtype, index_type = (np.int32, lib.PHI_I32) if narrow else (np.int64, lib.PHI_I64)
    parts = [np.require(rows.data, None, ["C", "A"])]
    parts += [np.require(part, index_dtype, ["C", "A"]) for part in (rows.indptr, rows.indices)]
    if len(parts[1]) != rows.shape[0] + 1 or parts[1][-1] > min(len(parts[0]), len(parts[2])):
        raise ValueError("X has an indptr that does not match its shape, data and indices")
    values, starts, indices = (ffi.cast("void *", part.ctypes.data) for part in parts)
    kind = _FLOAT_TYPES[rows.dtype.itemsize]
    return View(lib.phi_csr(kind, values, index_type, starts, indices, *rows.shape), parts)


def is_sparse(array: Array) -> bool:
    return hasattr(array, "tocsr")


class Host:
    """The arrays of NumPy and SciPy."""

    xp: Any = np

    def floats(self, array: Array, name: str) -> Array:
        """The array itself if it is float32 or float64, and dense or CSR; else a copy that is."""
        array = array.tocsr() if is_sparse(array) else np.asarray(on_host(array))
        if array.dtype in FLOATS:
            return array
        if array.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, but {name} is complex")
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers: {error}") from None

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return np.empty(shape, dtype)

    def from_host(self, array: Array) -> Array:
        return array

    def cast(self, array: Array, dtype: str) -> Array:
        return array.astype(dtype)

    def view(self, array: Array) -> View:
        if is_sparse(array):
            return _csr_view(array)
        matrix = _strided(array.ctypes.data, array.itemsize, array.shape, array.strides)
        return self.view(array.copy()) if matrix is None else View(matrix, array)


class Gpu:
    """The arrays of one library on one GPU, and the stream that is current there."""

    xp: Any
    number: int
    stream: Any  # the library's object, which keeps the stream alive
    handle: int  # its cudaStream_t

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gpu) and (self.number, self.handle) == (other.number, other.handle)

    def __hash__(self) -> int:
        return hash((self.number, self.handle))

    def selected(self) -> Any:
        """A context manager under which this GPU is the library's current one."""
        raise NotImplementedError

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        raise NotImplementedError

    def from_host(self, array: Array) -> Array:
        raise NotImplementedError

    def cast(self, array: Array, dtype: str) -> Array:
        """A row-major copy."""
        raise NotImplementedError

    def floats(self, array: Array, name: str) -> Array:
        if array.dtype in (self.xp.float64, self.xp.float32):
            return array
        if "complex" in str(array.dtype):
            raise ValueError(f"Complex data not supported, but {name} is complex")
        return self.cast(array, "float32" if array.dtype.itemsize < 4 else "float64")

    def export(self, array: Array) -> Any:
        with self.selected():
            return array.__dlpack__(stream=self.handle or _DLPACK_DEFAULT_STREAM)

    def view(self, array: Array) -> View:
        # The capsule is kept and not renamed, so its destructor gives the memory back.
        capsule = self.export(array)
        tensor = ffi.cast("DLManagedTensor *", _capsule_pointer(capsule, b"dltensor")).dl_tensor
        width, shape = tensor.dtype.bits // 8, list(tensor.shape[0:2])
        steps = tensor.strides[0:2] if tensor.strides else (shape[1], 1)
        address = int(ffi.cast("uintptr_t", tensor.data)) + tensor.byte_offset
        matrix = _strided(address, width, shape, [step * width for step in steps])
        if matrix is None:
            return self.view(self.cast(array, f"float{8 * width}"))
        matrix.memory = lib.PHI_MEMORY_DEVICE
        return View(matrix, capsule)


class _TorchGpu(Gpu):
    def __init__(self, tensor: Array) -> None:
        self.xp, self.number = sys.modules["torch"], tensor.device.index
        self.stream = self.xp.cuda.current_stream(self.number)
        self.handle = self.stream.cuda_stream

    def selected(self) -> Any:
        return self.xp.cuda.device(self.number)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype=dtype, device=f"cuda:{self.number}")

    def from_host(self, array: Array) -> Array:
        return self.xp.as_tensor(array, device=f"cuda:{self.number}")

    def cast(self, array: Array, dtype: str) -> Array:
        return self.empty(array.shape, getattr(self.xp, dtype)).copy_(array.detach())

    def export(self, array: Array) -> Any:
        return super().export(array.detach())


class _CupyGpu(Gpu):
    def __init__(self, array: Array) -> None:
        self.xp, self.number = sys.modules["cupy"], array.device.id
        self.stream = self.xp.cuda.get_current_stream(self.number)
        self.handle = self.stream.ptr

    def selected(self) -> Any:
        return self.xp.cuda.Device(self.number)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        with self.selected():
            return self.xp.empty(shape, dtype)

    def from_host(self, array: Array) -> Array:
        with self.selected():
            return self.xp.asarray(array)

    def cast(self, array: Array, dtype: str) -> Array:
        with self.selected():
            return array.astype(dtype, order="C")


HOST = Host()
Space = Host | Gpu


def _is_of(array: Array, module: str, kind: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), kind, ()))


def space_of(array: Array) -> Space:
    if type(array) is np.ndarray or not hasattr(array, "__dlpack_device__"):
        return HOST
    if _is_of(array, "torch", "Tensor"):
        return _TorchGpu(array) if array.is_cuda else HOST
    if _is_of(array, "cupy", "ndarray"):
        return _CupyGpu(array)
    if array.__dlpack_device__()[0] in _DLPACK_GPUS:
        raise ValueError(
            f"an array on a GPU must be PyTorch's or CuPy's, not a {type(array).__name__}: "
            "torch.from_dlpack and cupy.from_dlpack convert it without a copy"
        )
    return HOST


def on_host(array: Array) -> Array:
    """A NumPy array for one of PyTorch or CuPy; anything else as it is."""
    if _is_of(array, "torch", "Tensor"):
        half = array.is_floating_point() and array.element_size() < 4  # NumPy has no bfloat16
        return (array.float() if half else array).numpy(force=True)
    return array.get() if _is_of(array, "cupy", "ndarray") else array


def logarithm(array: Array) -> Array:
    return space_of(array).xp.log(array)


def as_matrix(space: Space, array: Array, name: str) -> Array:
    array = space.floats(array, name)
    if array.ndim != 2 or 0 in array.shape:
        raise ValueError(f"{name} must have rows and columns, not the shape {tuple(array.shape)}")
    return array


def with_view(space: Space, rows: Array, use: Callable[[View], Result]) -> Result:
    """use(a view of the rows). SciPy adds up a repeated cell, where the library refuses it. Only
    sorting a copy would find one beforehand, and unsorted rows are common and need no copy."""
    try:
        return use(space.view(rows))
    except ValueError:
        if not is_sparse(rows) or rows.has_canonical_format:
            raise
    summed = rows.copy()
    summed.sum_duplicates()
    return use(space.view(summed))
