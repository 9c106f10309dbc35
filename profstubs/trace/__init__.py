"""Reading, analysing and exporting recordings."""

from profstubs.trace.analyse.records import CounterSample, Mark, Range
from profstubs.trace.analyse.stats import Row
from profstubs.trace.diff import Diff
from profstubs.trace.trace import Trace

__all__ = ["CounterSample", "Diff", "Mark", "Range", "Row", "Trace"]
