"""The eight methods, over NVTX, CUDA events and NVML."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

from profstubs import DEFAULT_DOMAIN, Span
from profstubs_cuda import driver
from profstubs_cuda.timing import TimingStubs


class CudaStubs(TimingStubs):
    """Annotates when a tool is attached, and times when there is a driver."""

    interface_version = 1

    @cached_property
    def _nvtx(self) -> Any:
        """The module that talks to the tool, or None. Importing nvtx imports NumPy."""
        if not os.getenv("NVTX_INJECTION64_PATH"):
            return None
        annotations = import_module("profstubs_cuda.annotations")
        return annotations if annotations.is_attached() else None

    def enabled(self) -> bool:
        try:
            return self._nvtx is not None or driver.missing() is None
        except ImportError:
            return False

    def disabled_reason(self) -> str:
        return (
            f"No NVTX tool is attached: run under `nsys profile`. {driver.missing() or ''}".strip()
        )

    def mark(self, name: str) -> None:
        if self._nvtx:
            label = self._nvtx.label(DEFAULT_DOMAIN, name)
            label.domain.mark(label.attributes)

    def range_push(self, name: str) -> None:
        if self._nvtx:
            self._nvtx.label(DEFAULT_DOMAIN, name).push()

    def range_pop(self) -> None:
        if self._nvtx:
            self._nvtx.label(DEFAULT_DOMAIN, "").pop()

    def begin_range(self, span: Span) -> Callable[[], object] | None:
        return self._nvtx.begin_range(span) if self._nvtx else None

    def prepare_range(self, span: Span) -> tuple[Callable[[], Any], Callable[..., object]] | None:
        return self._nvtx.prepare_range(span) if self._nvtx else None

    def emit_mark(self, span: Span) -> None:
        if self._nvtx:
            self._nvtx.emit_mark(span)

    def emit_counter(self, span: Span, value: float) -> None:
        if self._nvtx:
            self._nvtx.counter(span.domain, span.name).sample(value)
