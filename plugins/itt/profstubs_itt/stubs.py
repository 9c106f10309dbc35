"""The ITT backend's implementation of the backend interface. With no collector it does nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from profstubs import DEFAULT_DOMAIN, HostStubs, Span
from profstubs_itt import library


@cache
def _load_tasks() -> Any:
    return None if library.obstacle() else import_module("profstubs_itt.tasks")


def pause() -> None:
    """Pause the collector. Does nothing without one."""
    if tasks := _load_tasks():
        tasks.set_paused(True)


def resume() -> None:
    """Resume the collector. This also starts collection under `vtune -start-paused`."""
    if tasks := _load_tasks():
        tasks.set_paused(False)


class IttStubs(HostStubs):
    interface_version = 1

    @cached_property
    def _tasks(self) -> Any:
        return _load_tasks()

    def enabled(self) -> bool:
        return library.obstacle() is None

    def disabled_reason(self) -> str:
        return library.obstacle() or ""

    def mark(self, name: str) -> None:
        if self._tasks:
            self._tasks.Label(DEFAULT_DOMAIN, name).mark(())

    def range_push(self, name: str) -> None:
        if self._tasks:
            self._tasks.Label(DEFAULT_DOMAIN, name).push(())

    def range_pop(self) -> None:
        if self._tasks:
            self._tasks.Label(DEFAULT_DOMAIN, "").pop(None, (), ())

    def prepare_with_values(
        self, span: Span
    ) -> tuple[Callable[..., Any], Callable[..., object]] | tuple[()]:
        if not self._tasks:
            return ()
        label = self._tasks.Label(span.domain, span.name)
        return (label.start, label.end) if span.suspendable else (label.push, label.pop)

    def emit_mark(self, span: Span) -> None:
        if self._tasks:
            self._tasks.emit_mark(span)

    def emit_counter(self, span: Span, value: float) -> None:
        if self._tasks:
            self._tasks.emit_counter(span, value)
