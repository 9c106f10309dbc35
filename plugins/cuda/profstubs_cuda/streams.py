"""Finding the stream on which the program is queueing work."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from profstubs_cuda import driver

_LAST_DEFAULT_STREAM = 2  # NULL, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD belong to no context.

_chosen: ContextVar[int | None] = ContextVar("profstubs_cuda stream", default=None)


class Stream(NamedTuple):
    context: int
    handle: int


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
    token = _chosen.set(_handle(stream))
    try:
        yield
    finally:
        _chosen.reset(token)


def current() -> Stream | None:
    """None until the program has a context. A framework is not asked before: it would make one."""
    context, handle = driver.current_context(), _chosen.get()
    if context is None:
        return None
    if handle is None:
        torch_cuda = getattr(sys.modules.get("torch"), "cuda", None)
        cupy_cuda = getattr(sys.modules.get("cupy"), "cuda", None)
        if torch_cuda and torch_cuda.is_initialized():
            context = driver.primary_context(torch_cuda.current_device())
            handle = context and _handle(torch_cuda.current_stream())
        if not handle and context and cupy_cuda:
            handle = _handle(cupy_cuda.get_current_stream())
    if handle and handle > _LAST_DEFAULT_STREAM:
        with driver.beside_captures():
            context = int(driver.call("cuStreamGetCtx", handle))
    return Stream(context, handle or 0) if context else None
