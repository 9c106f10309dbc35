"""Reading, analysing and exporting recordings."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from profstubs.trace.analyse.records import CounterSample, Mark, Range
    from profstubs.trace.analyse.stats import Row
    from profstubs.trace.diff import Diff
    from profstubs.trace.trace import Trace
else:
    # Each is imported when it is first used, so that a report does not wait for a diff's code.
    _MODULES = {"Diff": "diff", "Row": "analyse.stats", "Trace": "trace"}
    _MODULES |= dict.fromkeys(("CounterSample", "Mark", "Range"), "analyse.records")

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


__all__ = ["CounterSample", "Diff", "Mark", "Range", "Row", "Trace"]
