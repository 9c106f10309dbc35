"""The backend: NVTX for a tool, above the half that times ranges."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from profstubs import DEFAULT_DOMAIN, Span
from profstubs_cuda import driver, nvtx
from profstubs_cuda.timing import TimingStubs


class CudaStubs(TimingStubs):
    """Annotates when a tool is attached, and times when there is a driver."""

    interface_version = 1

    def enabled(self) -> bool:
        return nvtx.is_attached() or driver.missing() is None

    def disabled_reason(self) -> str:
        return (
            f"No NVTX tool is attached: run under `nsys profile`. {driver.missing() or ''}".strip()
        )

    def mark(self, name: str) -> None:
        if nvtx.is_attached():
            nvtx.label(DEFAULT_DOMAIN, name).mark(())

    def range_push(self, name: str) -> None:
        if nvtx.is_attached():
            nvtx.label(DEFAULT_DOMAIN, name).push(())

    def range_pop(self) -> None:
        if nvtx.is_attached():
            nvtx.label(DEFAULT_DOMAIN, "").pop(None, (), ())

    def prepare_with_values(
        self, span: Span
    ) -> tuple[Callable[..., Any], Callable[..., object]] | tuple[()]:
        if not nvtx.is_attached():
            return ()
        label = nvtx.label_of(span)
        return (label.start, label.end) if span.suspendable else (label.push, label.pop)

    emit_mark = staticmethod(nvtx.emit_mark)
    emit_counter = staticmethod(nvtx.emit_counter)
