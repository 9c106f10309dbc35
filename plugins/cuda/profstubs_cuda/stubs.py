"""The backend: NVTX for a tool, above the half that times ranges."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from profstubs import DEFAULT_DOMAIN, Span
from profstubs_cuda import driver, nvtx
from profstubs_cuda.timing import TimingStubs


class CudaStubs(TimingStubs):
    """Annotates when a tool is attached, and times when there is a driver."""

    interface_version = 1

    @cached_property
    def _is_attached(self) -> bool:
        return nvtx.is_attached()

    def enabled(self) -> bool:
        return self._is_attached or driver.missing() is None

    def disabled_reason(self) -> str:
        return (
            f"No NVTX tool is attached: run under `nsys profile`. {driver.missing() or ''}".strip()
        )

    def mark(self, name: str) -> None:
        if self._is_attached:
            nvtx.label(DEFAULT_DOMAIN, name).mark(())

    def range_push(self, name: str) -> None:
        if self._is_attached:
            nvtx.label(DEFAULT_DOMAIN, name).push(())

    def range_pop(self) -> None:
        if self._is_attached:
            nvtx.label(DEFAULT_DOMAIN, "").pop(None, (), ())

    def begin_range(self, span: Span) -> Callable[[], object] | None:
        return super().begin_range(span) if self._is_attached else None

    def prepare_with_values(
        self, span: Span
    ) -> tuple[Callable[..., Any], Callable[..., object]] | None:
        if not self._is_attached:
            return None
        label = nvtx.label_of(span)
        return (label.start, label.end) if span.suspendable else (label.push, label.pop)

    def emit_mark(self, span: Span) -> None:
        if self._is_attached:
            nvtx.emit_mark(span)

    def emit_counter(self, span: Span, value: float) -> None:
        if self._is_attached:
            nvtx.emit_counter(span, value)
