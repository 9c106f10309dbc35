"""PyTorch's profiler, through its private names. Importing this follows its starts and stops."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

import torch

import profstubs
from profstubs_torch.compiling import never_compiled

_native: Any = torch._C._autograd
_autograd_profiler: Any = torch.autograd.profiler
_enable, _disable = _autograd_profiler._enable_profiler, _autograd_profiler._disable_profiler
# They make the event that `record_function` makes, but are no operators. So they cost a quarter
# as much, and no dispatch mode or tracer sees them.
_enter, _exit = _native._record_function_with_args_enter, _native._record_function_with_args_exit

# `emit_nvtx` and `emit_itt` run the profiler for a tool that has a backend of its own.
_BACKEND_FOR_KIND = {"NVTX": "cuda", "ITT": "itt"}

backend: str | None = None
"""The backend whose tool gets each `record_function` just now. None while no profiler runs."""

_open: dict[int, object] = {}  # The handles of the open events, by their `id`.


def begin(name: str) -> Callable[[], None] | None:
    """Open an event. The call that closes it may come in any order, and on any thread."""
    if backend != "torch":
        return None
    handle = _enter(name if len(name) < 256 and name.isprintable() else profstubs.c_text(name))
    _open[id(handle)] = handle
    return partial(_end, handle)


def _end(handle: object) -> None:
    if _open.pop(id(handle), None) is not None:
        _exit(handle)


def _end_all() -> None:
    """PyTorch writes to freed memory if an event of one run of its profiler ends in the next."""
    with suppress(KeyError):
        while True:
            _exit(_open.popitem()[1])


def _note_start() -> None:
    global backend
    backend = _BACKEND_FOR_KIND.get(_native._profiler_type().name, "torch")
    profstubs.set_attached("torch", backend == "torch")


def _note_stop() -> None:
    global backend
    backend = None
    profstubs.set_attached("torch", False)


@wraps(_enable)
@never_compiled(nor_callees=True)
def _start(*args: Any, **kwargs: Any) -> Any:
    if backend is None:
        _end_all()  # Another thread may have opened one just as the last run stopped.
    result = _enable(*args, **kwargs)
    _note_start()
    return result


@wraps(_disable)
@never_compiled(nor_callees=True)
def _stop(*args: Any, **kwargs: Any) -> Any:
    _note_stop()
    _end_all()
    return _disable(*args, **kwargs)


if _autograd_profiler._is_profiler_enabled:
    _note_start()
_autograd_profiler._enable_profiler, _autograd_profiler._disable_profiler = _start, _stop
if hasattr(os, "register_at_fork"):  # A child has a copy of the profiler, which nobody will read.
    os.register_at_fork(after_in_child=_note_stop)
