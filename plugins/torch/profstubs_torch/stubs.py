"""The backend that shows ranges as torch.profiler's user annotations. It never imports PyTorch."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from importlib.util import find_spec

from profstubs import HostStubs, Span


def _open(name: str) -> Callable[[], object] | None:
    profiler = sys.modules.get("profstubs_torch.profiler")  # Autoloaded when PyTorch is imported.
    begin = getattr(profiler, "begin", None)
    return None if begin is None else begin(name)


class _Pushed(threading.local):
    def __init__(self) -> None:
        self.closers: list[Callable[[], object] | None] = []


class TorchStubs(HostStubs):
    interface_version = 1

    def __init__(self) -> None:
        self._pushed = _Pushed()

    def enabled(self) -> bool:
        return "torch" in sys.modules or find_spec("torch") is not None

    def disabled_reason(self) -> str:
        return "PyTorch is not installed: pip install torch."

    def mark(self, name: str) -> None:
        if close := _open(name):
            close()

    def range_push(self, name: str) -> None:
        self._pushed.closers.append(_open(name))

    def range_pop(self) -> None:
        if self._pushed.closers and (close := self._pushed.closers.pop()):
            close()

    def begin_range(self, span: Span) -> Callable[[], object] | None:
        return _open(span.name)
