"""Where work runs: a phi_context, from the `device` argument and the place of the arrays."""

import re
import threading
import weakref
from functools import lru_cache
from typing import Any

from . import _checks
from ._arrays import HOST, Array, Gpu, Space, space_of
from ._binding import ffi, lib
from ._library import check, last_error, text, warn

_DEVICES = {"auto": lib.PHI_DEVICE_AUTO, "cpu": lib.PHI_DEVICE_CPU, "cuda": lib.PHI_DEVICE_CUDA}
_CUDA_ADVICE = "`pip install phirisk[cuda]` brings NVIDIA's libraries"


def _parse(device: Any) -> tuple[str, int | None]:
    match = re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,4}))?", str(device))
    if not match:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return match[0].partition(":")[0], int(match[1]) if match[1] else None


def space_for(rows: Array, device: Any) -> Space:
    """Where the rows are read: where they are, unless `device` asks for the CPU."""
    space = space_of(rows)
    if isinstance(space, Gpu):
        kind, number = _parse(device)
        if kind == "cpu":
            return HOST
        if number not in (None, space.number):
            raise ValueError(f"device is {device!r}, but X is on cuda:{space.number}")
    return space


def _free(handle: Any, _stream: Space) -> None:
    lib.phi_context_free(handle)


class Context:
    """A CPU context takes its threads from OpenMP as it is made, so each call makes its own."""

    def __init__(
        self, device: Any, space: Space, threads: int | None = None, memory: int | None = None
    ) -> None:
        kind, number = _parse(device)
        options = lib.phi_context_options_default()
        options.device, options.device_number = _DEVICES[kind], number or 0
        options.threads = 0 if threads is None else _checks.integer("threads", threads, 1)
        options.memory_limit = 0 if memory is None else _checks.integer("memory", memory, 1)
        if isinstance(space, Gpu):
            options.device, options.device_number = lib.PHI_DEVICE_CUDA, space.number
            options.stream = ffi.cast("void *", space.handle)
        made = ffi.new("phi_context **")
        status = lib.phi_context_create(ffi.addressof(options), made)
        if status == lib.PHI_ERROR_DEVICE:
            raise ValueError(
                f"device={device!r} cannot use the GPU: {_with_advice(last_error({}))}"
            )
        check(status)
        self.handle = made[0]
        weakref.finalize(self, _free, self.handle, space).atexit = False
        self.device = self._describe()

    def _describe(self) -> str:
        info = lib.phi_context_info_default()
        check(lib.phi_context_describe(self.handle, ffi.addressof(info)))
        if info.device == lib.PHI_DEVICE_CUDA:
            return f"cuda:{info.device_number}"
        if info.gpu_count > 0:
            reason = _with_advice(text(info.reason))
            warn(f"device='auto' runs on the CPU, not the GPU: {reason}")
        return "cpu"


def _with_advice(reason: str) -> str:
    return (
        f"{reason}. {_CUDA_ADVICE}" if "libcublas" in reason or "libcusolver" in reason else reason
    )


@lru_cache(maxsize=8)  # each holds a model and scratch space on its GPU
def _kept_context(gpu: Gpu, _thread: int) -> Context:
    return Context("cuda", gpu)


def queueing_context(gpu: Gpu) -> Context:
    """A context that outlives the call, so that predictions are queued and nothing waits."""
    return _kept_context(gpu, threading.get_ident())
