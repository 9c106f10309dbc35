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
        # Our range must lie inside the core's own callback, which marks a collection as running on
        # Python 3.11. So it begins after all other callbacks, and ends before them.
        gc.callbacks.insert(0, hot.end_collection)
        gc.callbacks.append(hot.begin_collection)

    def stop(self) -> None:
        for callback in (hot.begin_collection, hot.end_collection):
            with suppress(ValueError):
                gc.callbacks.remove(callback)
        hot.end_collection("stop", {})


register_source("gc", Collections())
