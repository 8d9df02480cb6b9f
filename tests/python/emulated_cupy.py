"""As much of CuPy as phirisk and test_gpu.py use, over the emulated CUDA module.

The host cannot read these arrays, and copies to them wait in their stream. So a call that reads
them in the wrong place, or on the wrong stream, fails. NumPy makes the DLPack capsules, from a
view whose address is the device's.
"""

import ctypes
import os
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np

runtime = ctypes.CDLL(os.environ["PHIRISK_CUDA_MODULE"])
float32, float64 = np.float32, np.float64
TO_DEVICE, TO_HOST, NON_BLOCKING, DLPACK_CUDA = 1, 2, 1, 2


def call(function: str, *arguments: Any) -> None:
    words = (ctypes.c_void_p(a) if isinstance(a, int) else ctypes.byref(a) for a in arguments)
    assert getattr(runtime, function)(*words) == 0, function


def create(function: str, argument: int) -> int:
    made = ctypes.c_void_p()
    call(function, made, argument)
    return made.value or 0


class Stream:
    def __init__(self, *, null: bool = False, non_blocking: bool = False) -> None:
        self.ptr = 0 if null else create("cudaStreamCreateWithFlags", NON_BLOCKING * non_blocking)

    def __enter__(self) -> None:
        streams.append(self)

    def __exit__(self, *_exception: object) -> None:
        streams.pop()


streams = [Stream(null=True)]
cuda = SimpleNamespace(Stream=Stream, Device=nullcontext, get_current_stream=lambda _: streams[-1])


def copy(to: int, source: int, size: int, direction: int) -> None:
    call("cudaMemcpyAsync", to, source, size, direction, streams[-1].ptr)


def view_of(address: int, size: int) -> Any:
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


class ndarray:
    device = SimpleNamespace(id=0)

    def __init__(self, block: Any, cells: Any) -> None:
        self.block, self.cells = block, cells  # the whole allocation, and a view of it
        self.shape, self.ndim, self.dtype = cells.shape, cells.ndim, cells.dtype

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, 0

    def __dlpack__(self, *, stream: int) -> Any:
        assert stream == (streams[-1].ptr or 1)
        return self.cells.__dlpack__()

    def _staged(self) -> tuple[Any, Any]:
        """The allocation on the host, and this array's view of that."""
        block = np.empty_like(self.block)
        copy(block.ctypes.data, self.block.ctypes.data, block.size, TO_HOST)
        call("cudaStreamSynchronize", streams[-1].ptr)
        offset = self.cells.ctypes.data - self.block.ctypes.data
        return block, np.ndarray(self.shape, self.dtype, block, offset, self.cells.strides)

    def _send(self, block: Any) -> None:
        pinned = view_of(create("cudaMallocHost", block.size), block.size)
        pinned[:] = block
        copy(self.block.ctypes.data, pinned.ctypes.data, block.size, TO_DEVICE)

    def get(self) -> Any:
        return self._staged()[1].copy()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "ndarray":
        return ndarray(self.block, self.cells[(*np.index_exp[key], ...)])

    def __setitem__(self, key: Any, value: "ndarray") -> None:
        block, cells = self._staged()
        cells[key] = value.get()
        self._send(block)

    def __rsub__(self, other: float) -> "ndarray":
        return asarray(other - self.get())

    def __sub__(self, other: float) -> Any:
        return self.get() - other

    def sum(self) -> Any:
        return self.get().sum()

    def astype(self, dtype: Any, order: str) -> "ndarray":
        return asarray(self.get().astype(dtype, order=order))

    @property
    def T(self) -> "ndarray":
        return ndarray(self.block, self.cells.T)


def empty(shape: tuple[int, ...], dtype: Any) -> ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    block = view_of(create("cudaMalloc", size), size)
    return ndarray(block, block.view(dtype).reshape(shape))


def asarray(values: Any) -> ndarray:
    array = empty(values.shape, values.dtype)
    array._send(np.frombuffer(values.tobytes(), np.uint8))
    return array


def isnan(array: ndarray) -> Any:
    return np.isnan(array.get())
