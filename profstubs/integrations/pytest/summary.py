"""What pytest prints of its recording at the end."""

from __future__ import annotations

import heapq
from collections.abc import Iterator

import profstubs as ps
from profstubs._core.text import describe_error, printable

_MOST_ROWS = 10
_ROWS_READ = 5000  # Only this many of the largest rows. Any other phase is left blank.
_LONGEST_NAME, _LONGEST_TEXT = 300, 2000
_COLUMNS = ("total", "setup", "call", "teardown")
_OUTSIDE_TESTS = ("setup ", "teardown ", "collect ")


def lines(folder: str, given: str) -> list[str]:
    """A recording that cannot be read does not change how pytest ends."""
    try:
        found = list(_slowest(folder))
    except Exception as error:
        found = [f"No summary: {describe_error(error)}"]
    return [printable(line, _LONGEST_TEXT) for line in (*found, f"Recorded in {given}")]


def _slowest(folder: str) -> Iterator[str]:
    trace = ps.load(folder)
    times: dict[str, dict[str, int | None]] = {}
    for row in trace.rows(depth=2, limit=_ROWS_READ):
        if not row.depth:
            outermost, is_ours = row, row.name.startswith(_OUTSIDE_TESTS)
        if row.module is None and (row.name in _COLUMNS[1:] if row.depth else is_ours):
            own = times.setdefault(outermost.name, {"total": outermost.total_ns})
            own[row.name if row.depth else "total"] = row.total_ns
    totals = {name: total for name, own in times.items() if (total := own["total"]) is not None}
    if totals:
        yield "".join(f"{column:>10}" for column in _COLUMNS) + "  slowest"
    for name in heapq.nlargest(_MOST_ROWS, totals, key=totals.__getitem__):
        shown = printable(name, _LONGEST_NAME)
        yield "".join(_cell(times[name].get(column)) for column in _COLUMNS) + f"  {shown}"
    for unfinished in trace.to_dict(limit=_MOST_ROWS)["open"]:
        if "test" in unfinished["info"] or unfinished["scope"].startswith(_OUTSIDE_TESTS):
            yield f"Unfinished: {unfinished['scope']}"
    for cause, count in trace.drops.items():
        yield f"Dropped {count:,}, so the times are partial: {cause}"
    yield from trace.problems[:_MOST_ROWS]


def _cell(ns: int | None) -> str:
    return ("" if ns is None else f"{ns / 1e9:.3f}s").rjust(10)
