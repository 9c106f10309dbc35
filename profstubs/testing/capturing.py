"""A backend for tests, which stores the ranges, marks and counter samples that it receives."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from profstubs._core.hot import Span
from profstubs.annotating.ranges import DEFAULT_DOMAIN
from profstubs.backend import registry, routing
from profstubs.backend.stubs import HostStubs, ProfilerStubs

S = TypeVar("S", bound=ProfilerStubs)

_serial = itertools.count(1)


@dataclass
class Captured:
    """A range, mark or counter sample that was received. An open range has no `duration_ns`."""

    name: str
    domain: str = DEFAULT_DOMAIN
    scope: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)
    color: str | int | None = None
    location: str | None = None
    suspendable: bool = False
    duration_ns: int | None = None
    error: str | None = None
    value: float | None = None


def _captured(span: Span, value: float | None = None) -> Captured:
    return Captured(
        span.name,
        span.domain,
        span.scope,
        dict(span.fields),
        span.info,
        span.color,
        span.location,
        span.suspendable,
        value=value,
    )


class CapturingStubs(HostStubs):
    """Collects `ranges`, `marks` and `counters` in lists, each in order of start."""

    def __init__(self) -> None:
        self.ranges: list[Captured] = []
        self.marks: list[Captured] = []
        self.counters: list[Captured] = []
        self._pushed = threading.local()

    @property
    def names(self) -> list[str]:
        return [captured.name for captured in self.ranges]

    def enabled(self) -> bool:
        return True

    def mark(self, name: str) -> None:
        self.marks.append(Captured(name))

    def range_push(self, name: str) -> None:
        vars(self._pushed).setdefault("stack", []).append(self._open(Captured(name), None))

    def range_pop(self) -> None:
        self._pushed.stack.pop()()

    def begin_range(self, span: Span) -> Callable[[], None]:
        return self._open(_captured(span), span)

    def emit_mark(self, span: Span) -> None:
        self.marks.append(_captured(span))

    def emit_counter(self, span: Span, value: float) -> None:
        self.counters.append(_captured(span, value))

    def _open(self, captured: Captured, span: Span | None) -> Callable[[], None]:
        self.ranges.append(captured)
        start_ns = time.perf_counter_ns()

        def close() -> None:
            captured.duration_ns = time.perf_counter_ns() - start_ns
            if span is not None:
                captured.error, captured.fields = span.error, dict(span.fields)

        return close


@contextmanager
def listening(stubs: S, name: str | None = None) -> Iterator[S]:
    """Register a backend for the length of a block, and send it every thread's ranges."""
    name = name or f"under-test-{next(_serial)}"
    registry.register_methods(name, stubs)
    try:
        name = registry.require(name)
        routing.set_named(name, True)
        yield stubs
    finally:
        routing.set_named(name, False)
        registry.unregister(name)


def capturing() -> AbstractContextManager[CapturingStubs]:
    """Capture every thread's ranges for a block."""
    return listening(CapturingStubs())
