"""A range for each garbage collection."""

from __future__ import annotations

import gc
from contextlib import suppress

from profstubs._core import hot
from profstubs.sources.interface import Source
from profstubs.sources.registry import register_source


class Collections(Source):
    range_cost_ns = 500

    def start(self) -> None:
        # Innermost of all callbacks at both ends, as the core's own has to enclose ours on 3.11.
        gc.callbacks.insert(0, hot.end_collection)
        gc.callbacks.append(hot.begin_collection)

    def stop(self) -> None:
        for callback in (hot.begin_collection, hot.end_collection):
            with suppress(ValueError):
                gc.callbacks.remove(callback)
        hot.end_collection("stop", {})


register_source("gc", Collections())
