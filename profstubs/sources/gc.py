"""A range for each garbage collection."""

from __future__ import annotations

import gc
from contextlib import suppress

from profstubs._core import hot
from profstubs.sources.interface import Source
from profstubs.sources.registry import register_source

_DOMAIN = hot.Domain("gc")
_BLOCKS = [_DOMAIN.annotate("gc", generation=number) for number in range(3)]


class Collections(Source):
    range_cost_ns = 1000

    def __init__(self) -> None:
        self._entry: object = None  # One collection runs at a time, even with no GIL.

    def start(self) -> None:
        # Innermost of all callbacks at both ends, as the core's own has to enclose ours on 3.11.
        gc.callbacks.insert(0, self._end)
        gc.callbacks.append(self._begin)

    def stop(self) -> None:
        for callback in (self._begin, self._end):
            with suppress(ValueError):
                gc.callbacks.remove(callback)
        self._end("stop", {})

    def _begin(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self._entry = hot.begin_call(_BLOCKS[info["generation"]])
            if self._end not in gc.callbacks:  # That very range has found the recording over.
                self._end("stop", info)

    def _end(self, phase: str, _info: dict[str, int]) -> None:
        if phase == "stop":
            entry, self._entry = self._entry, None
            if entry is not None:
                hot.end_call(entry)


register_source("gc", Collections())
