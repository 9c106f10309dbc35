"""Sending ranges to PyTorch's profiler. Importing this tracks when that starts and stops."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from threading import get_ident
from typing import Any
from weakref import ref

import torch

import profstubs
from profstubs_torch.compiling import never_compiled

_native: Any = torch._C._autograd
_autograd_profiler: Any = torch.autograd.profiler
# These make the same event as `record_function`, but are not operators. So they cost a quarter as
# much, and no dispatch mode or tracer sees them.
_enter, _exit = _native._record_function_with_args_enter, _native._record_function_with_args_exit

# `emit_nvtx` and `emit_itt` run PyTorch's profiler for a tool that has its own backend.
_BACKEND_FOR_KIND = {"NVTX": "cuda", "ITT": "itt", "NONE": None}

backend: str | None = None
"""The backend whose tool now gets each `record_function`. None while no profiler runs."""

_running: dict[int, str] = {}  # Each running profiler's backend, by the thread that started it.
_ALL_THREADS = 0  # The key for a profiler with `profile_all_threads`. No thread has this id.
_open: set[ref[Callable[[], None]]] = set()  # The calls that close the open events.


def begin(name: str) -> Callable[[], None] | None:
    """Open an event. The call that closes it may come in any order, and on any thread."""
    if backend != "torch":
        return None
    if len(name) > 256 or not name.isprintable():
        name = profstubs.c_text(name)
    # With a double quote, PyTorch's Chrome trace would be invalid JSON.
    name = name.replace('"', "'")
    # The closer runs no Python code, so a signal handler cannot interrupt it. An event also ends
    # when its handle is freed, and ending it twice is harmless.
    close = partial(_exit, _enter(name))
    try:
        _open.add(ref(close, _open.discard))
    except BaseException:  # The traceback would keep the handle alive, and so the event open.
        close()
        raise
    return close


def _end_all() -> None:
    """End all open events. PyTorch writes to freed memory if one ends in a later profiler run."""
    with suppress(KeyError):
        while True:
            if close := _open.pop()():
                close()


def _publish() -> None:
    global backend
    running = list(_running.values())
    backend = "torch" if "torch" in running else next(iter(running), None)
    profstubs.set_attached("torch", backend == "torch")


def _look(has_started: bool) -> None:
    _running.pop(get_ident(), None)
    if kind := _BACKEND_FOR_KIND.get(_native._profiler_type().name, "torch"):
        _running[get_ident()] = kind
    elif has_started:
        _running[_ALL_THREADS] = "torch"
    _publish()


def _follow(name: str, *, ends_events: Callable[[], bool], starts: bool = False) -> None:
    """Wrap a function that starts or stops a profiler, and update our state after each call."""
    plain = getattr(_autograd_profiler, name)

    @wraps(plain)
    @never_compiled(nor_callees=True)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if ends_events():
            for thread in [thread for thread, kind in _running.copy().items() if kind == "torch"]:
                _running.pop(thread, None)
            _publish()
            _end_all()
        has_started = False
        try:
            result = plain(*args, **kwargs)
            has_started = starts
            return result
        finally:
            _look(has_started)

    wrapper.__module__, wrapper.__qualname__ = _autograd_profiler.__name__, name  # For pickle.
    setattr(_autograd_profiler, name, wrapper)


def _after_fork() -> None:
    """Detach in a forked child, whose copy of the profiler will never be read."""
    _running.clear()
    _publish()


# Preparing a run stops any other run. Events are ended before a start too, because a thread may
# have opened one just as the last run stopped.
_follow("_prepare_profiler", ends_events=lambda: True)
_follow("_enable_profiler", ends_events=lambda: backend != "torch", starts=True)
_follow(
    "_disable_profiler",
    ends_events=lambda: _running.get(get_ident(), _running.get(_ALL_THREADS)) == "torch",
)
_look(_autograd_profiler._is_profiler_enabled)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
