"""How the figures of a report's rows are spelt, in the text and on the page."""

from __future__ import annotations

from collections.abc import Callable

from profstubs.trace.analyse.stats import Row
from profstubs.trace.write.layout import duration


def _self(row: Row) -> str:
    return f"{duration(row.least_self_ns)}+" if row.least_self_ns else duration(row.self_ns)


def _busy(row: Row) -> str:
    differs = row.busy_ns is not None and duration(row.busy_ns) != duration(row.total_ns)
    return duration(row.busy_ns) if differs else ""


def without_device_time(row: Row) -> int:
    recorded = row.calls if row.recorded_calls is None else row.recorded_calls
    return recorded - row.unfinished - row.device_calls


def _device(row: Row) -> str:
    if row.device_us is None:
        return ""
    return duration(row.device_us * 1000) + "+" * (without_device_time(row) > 0)


def _marked(figure: str, cell: Callable[[Row], str] | None = None) -> Callable[[Row], str]:
    """The cell, by default that duration, after a ~ if it is an estimate."""

    def marked(row: Row) -> str:
        text = cell(row) if cell else duration(getattr(row, figure))
        return "~" * bool(text and figure in row.estimated) + text

    return marked


COLUMNS: dict[str, Callable[[Row], str]] = {
    "calls": _marked("calls", lambda row: str(row.calls or "")),
    "total": _marked("total_ns"),
    "self": _marked("self_ns", _self),
    "wait": _marked("waiting_ns", lambda row: duration(row.waiting_ns or None)),
    "busy": _marked("busy_ns", _busy),
    "p50": _marked("p50_ns"),
    "p99": _marked("p99_ns"),
    "max": _marked("max_ns"),
    "device": _marked("device_us", _device),
    "open": lambda row: str(row.unfinished or ""),
    "err": lambda row: str(row.errors or ""),
}
HOTSPOTS_TITLE = "most self time, not suspended"
HOTSPOT_COLUMNS = {"calls": COLUMNS["calls"], "self": _marked("running_ns")}
