"""The ways in which a program says on which stream it is queueing work."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Choice:
    """A stream that a block has chosen. A task that began in the block may outlive the stream."""

    def __init__(self, stream: Any) -> None:
        self.handle: int | None = _handle(stream)
        # The default stream has the same handle on every device, so its device is kept too.
        # PyTorch calls that `device_index`, and CuPy `device_id`.
        self.device: int = getattr(stream, "device_index", getattr(stream, "device_id", -1))


chosen: ContextVar[Choice | None] = ContextVar("profstubs_cuda stream", default=None)


def _handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not hasattr(handle, "__int__"):
        raise TypeError(f"expected a CUDA stream or its handle, not {type(stream).__name__}")
    return int(handle)


@contextmanager
def use_stream(stream: object) -> Iterator[None]:
    """Time the ranges of a block on this stream, and not on that of PyTorch or CuPy."""
    token = chosen.set(choice := Choice(stream))
    try:
        yield
    finally:
        choice.handle = None
        chosen.reset(token)


def default_is_per_thread() -> bool:
    """Whether stream 0 is each thread's own stream to a program that uses the bindings."""
    return os.getenv("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "").strip() not in ("", "0")


def torch_calls(torch: Any) -> tuple[Callable[[], int], Callable[[int], int]] | None:
    """The calls for PyTorch's current device and that device's stream, once it has started CUDA."""
    cuda = getattr(torch, "cuda", None)
    if cuda is None or not cuda.is_initialized():
        return None
    try:  # These are what compiled models call. The public ones build a Stream each time.
        return torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream
    except AttributeError:
        return cuda.current_device, lambda device: _handle(cuda.current_stream(device))
