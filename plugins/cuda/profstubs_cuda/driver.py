"""The CUDA driver API, used only to ask and to borrow: never cuInit, and never a new context."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

NOT_INITIALIZED = 3
DEINITIALIZED = 4
NOT_READY = 600
STREAM_CAPTURE_IMPLICIT = 906

_ELAPSED_TIME_V2_SINCE = 12080


class CudaError(RuntimeError):
    def __init__(self, function: str, result: Any) -> None:
        super().__init__(f"{function} returned {result.name}")
        self.code = int(result)


@cache
def api() -> Any:
    return import_module("cuda.bindings.driver")


def call(function: str, *arguments: object) -> Any:
    result, *values = getattr(api(), function)(*arguments)
    if result:
        raise CudaError(function, result)
    return values[0] if len(values) == 1 else values


@cache
def missing() -> str | None:
    """Why the driver cannot be used, or None."""
    try:
        version = call("cuDriverGetVersion")
    except ImportError as error:
        return f"Timing needs cuda-bindings ({error}): pip install cuda-bindings."
    except Exception:  # Each release of the bindings raises something else.
        return "No NVIDIA driver (libcuda) can be loaded: install one to time ranges on a GPU."
    if version < _ELAPSED_TIME_V2_SINCE and api().CUDA_VERSION >= 13000:
        return "cuda-bindings 13 needs a driver for CUDA 12.8: pip install 'cuda-bindings<13'."
    return None


def current_context() -> int | None:
    """This thread's context, 0 if it has none, or None if CUDA is not running in this process."""
    try:
        return int(call("cuCtxGetCurrent"))
    except CudaError as error:
        if error.code in (NOT_INITIALIZED, DEINITIALIZED):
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
    """As NVML spells it."""
    return f"GPU-{uuid.UUID(bytes=call('cuDeviceGetUuid', call('cuDeviceGet', ordinal)).bytes)}"


@contextmanager
def inside(context: int) -> Iterator[None]:
    call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        call("cuCtxPopCurrent")


@contextmanager
def beside_captures() -> Iterator[None]:
    """While a graph is being captured, even polling an unrelated event would otherwise spoil it."""
    relaxed = api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = call("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", before)


def is_capturing(stream: int) -> bool:
    try:
        return bool(call("cuStreamIsCapturing", stream))
    except CudaError as error:
        if error.code == STREAM_CAPTURE_IMPLICIT:  # The default stream, while another captures.
            return True
        raise
