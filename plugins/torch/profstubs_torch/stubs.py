"""Ranges as torch.profiler's user annotations. It never imports PyTorch for the program."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from profstubs import HostStubs, Span, c_text

MADE_BY_BACKEND = "made_by_profstubs"
"""An attribute of our own `record_function` objects, which the source must not take in again."""


def _open(name: str) -> Callable[[], object] | None:
    profiler = sys.modules.get("torch.autograd.profiler")
    # record_function takes microseconds even while no profiler runs.
    if profiler is None or not getattr(profiler, "_is_profiler_enabled", False):
        return None
    # One for each entry, as it is not re-entrant. It ends by handle, so in any order.
    annotation = profiler.record_function(c_text(name))
    setattr(annotation, MADE_BY_BACKEND, True)
    annotation.__enter__()
    return partial(annotation.__exit__, None, None, None)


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
