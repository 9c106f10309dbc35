"""The CUDA driver API through its bindings. Nothing here calls cuInit, or makes a context."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from profstubs import BackendNotEnabledError

_NOT_RUNNING = ("CUDA_ERROR_NOT_INITIALIZED", "CUDA_ERROR_DEINITIALIZED")


class CudaError(RuntimeError):
    def __init__(self, function: str, code: int) -> None:
        try:
            self.name: str = api().CUresult(code).name
        except ValueError:  # The driver is newer than the bindings.
            self.name = f"error {code}"
        super().__init__(f"{function} returned {self.name}")


@cache
def api() -> Any:
    return import_module("cuda.bindings.driver")


def call(function: str, *arguments: object) -> Any:
    result, *values = getattr(api(), function)(*arguments)
    if result:
        raise CudaError(function, int(result))
    return values[0] if len(values) == 1 else values


@cache
def missing() -> str | None:
    """Why the driver cannot be used, or None."""
    try:
        call("cuDriverGetVersion")
    except ImportError as error:
        return f"Timing needs cuda-bindings ({error}): pip install cuda-bindings."
    except Exception:  # Each release of the bindings raises something else.
        return "No NVIDIA driver (libcuda) can be loaded: install one to time ranges on a GPU."
    return None


def require() -> None:
    if reason := missing():
        raise BackendNotEnabledError(f"CUDA used in profiler but not enabled. {reason}")


def current_context() -> int | None:
    """This thread's context, 0 if it has none, or None if CUDA is not running in this process."""
    try:
        return int(call("cuCtxGetCurrent"))
    except CudaError as error:
        if error.name in _NOT_RUNNING:
            return None
        raise


def _is_active(device: Any) -> bool:
    return bool(call("cuDevicePrimaryCtxGetState", device)[1])


def active_devices() -> list[int]:
    """The devices on which the program has a primary context."""
    return [i for i in ordinals() if _is_active(call("cuDeviceGet", i))]


def primary_context(ordinal: int) -> int:
    """The device's primary context if the program holds it, else 0."""
    device = call("cuDeviceGet", ordinal)
    if not _is_active(device):
        return 0
    context = int(call("cuDevicePrimaryCtxRetain", device))
    call("cuDevicePrimaryCtxRelease", device)
    return context


def ordinals() -> range:
    return range(0 if missing() or current_context() is None else call("cuDeviceGetCount"))


def device_uuid(ordinal: int) -> str:
    """That of a card, or of a MIG instance."""
    # In cuda-bindings 12 the plain name is an older function, which gives an instance its card's.
    function = "cuDeviceGetUuid_v2" if api().CUDA_VERSION < 13000 else "cuDeviceGetUuid"
    return str(uuid.UUID(bytes=call(function, call("cuDeviceGet", ordinal)).bytes))


@contextmanager
def inside(context: int) -> Iterator[None]:
    call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        call("cuCtxPopCurrent")
