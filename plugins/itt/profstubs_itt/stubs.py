"""Ranges as ITT tasks, through `ittapi.native`: the wrappers in `ittapi` itself leak."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from profstubs import DEFAULT_DOMAIN, HostStubs, Span, c_text

COLLECTOR = "INTEL_LIBITTNOTIFY64"

# ITT never frees a name, and compares each new one with all the others.
MAX_NAMES = 50_000
OVERFLOW_NAME = f"(not among the first {MAX_NAMES} names)"
_LONGEST_KEY = 256
# Nor does it free a domain.
MAX_DOMAINS = 1000
OVERFLOW_DOMAIN = f"(not among the first {MAX_DOMAINS} domains)"


@cache
def _native() -> Any:
    return import_module("ittapi.native")


@cache
def _obstacle() -> str | None:
    try:
        _native()
    except ImportError as error:
        return f"It needs ittapi, which exists for x86-64 Linux and Windows only ({error})."
    path = os.getenv(COLLECTOR)
    if not path:
        return f"No collector is attached: run under `vtune -collect`, which sets {COLLECTOR}."
    try:
        ctypes.CDLL(path)
    except OSError as error:
        return f"{COLLECTOR} must name a collector that can be loaded ({error})."
    return None


def pause() -> None:
    """Pause the collector. Does nothing without one."""
    if _obstacle() is None:
        _native().pause()


def resume() -> None:
    """Resume the collector, which `vtune -start-paused` also waits for."""
    if _obstacle() is None:
        _native().resume()


class _Domain:
    def __init__(self, name: str) -> None:
        self.handle = _native().Domain("profstubs" if name == DEFAULT_DOMAIN else c_text(name))
        self.begin = partial(_native().task_begin, self.handle)
        self.end: Callable[[], object] = partial(_native().task_end, self.handle)


class _Domains(dict[str, _Domain]):
    def __missing__(self, name: str) -> _Domain:
        if len(self) >= MAX_DOMAINS and name not in (DEFAULT_DOMAIN, OVERFLOW_DOMAIN):
            return self[OVERFLOW_DOMAIN]
        return self.setdefault(name, _Domain(name))


class _Thread(threading.local):
    named = False


class IttStubs(HostStubs):
    interface_version = 1

    def __init__(self) -> None:
        self._domains = _Domains()
        self._names: dict[str, Any] = {}
        self._thread = _Thread()

    def enabled(self) -> bool:
        return _obstacle() is None

    def disabled_reason(self) -> str:
        return _obstacle() or ""

    def _prepare(self, name: str) -> Any:
        """Tell the collector what it has yet to hear: this thread's name, and this name."""
        if not self._thread.named:
            self._thread.named = True
            _native().thread_set_name(c_text(threading.current_thread().name))
        if len(name) > _LONGEST_KEY:
            name = c_text(name)
        if name not in self._names and len(self._names) >= MAX_NAMES:
            name = OVERFLOW_NAME
        if name not in self._names:
            self._names[name] = _native().StringHandle(c_text(name))
        return self._names[name]

    def range_push(self, name: str) -> None:
        if self.enabled():
            self._domains[DEFAULT_DOMAIN].begin(self._prepare(name))

    def range_pop(self) -> None:
        if self.enabled():
            self._domains[DEFAULT_DOMAIN].end()

    def mark(self, name: str) -> None:
        """An empty task, as `ittapi` has no markers."""
        self.range_push(name)
        self.range_pop()

    def begin_range(self, span: Span) -> Callable[[], object]:
        domain, name = self._domains[span.domain], self._names.get(span.name)
        if name is None or not self._thread.named:
            name = self._prepare(span.name)
        if not span.suspendable:
            domain.begin(name)
            return domain.end
        task = _native().Id(domain.handle)
        _native().task_begin_overlapped(domain.handle, name, task)
        return partial(_native().task_end_overlapped, domain.handle, task)

    def emit_mark(self, span: Span) -> None:
        domain = self._domains[span.domain]
        domain.begin(self._prepare(span.name))
        domain.end()
