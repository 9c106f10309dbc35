"""The sentences that several answers have: on waits, and on what a recording lacks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime

from profstubs._core.text import printable
from profstubs.trace.analyse.summary import Coverage
from profstubs.trace.analyse.waits import Wait
from profstubs.trace.read.recording import Span, Window
from profstubs.trace.write.layout import LONGEST_NAME, count, duration, last_part, values

_DAY_NS = 86_400 * 10**9


def _time_of_day(unix_ns: int, with_date: bool) -> str:
    try:
        moment = datetime.fromtimestamp(unix_ns // 10**9)
    except (OverflowError, OSError, ValueError):
        return "an unknown time"
    date = f"{moment:%Y-%m-%d} " * with_date
    return f"{date}{moment:%H:%M:%S}.{unix_ns // 10**6 % 1000:03}"


def _holds(span: Span) -> str:
    length_ns = span.to_ns - span.from_ns
    first, last = (_time_of_day(ns, length_ns >= _DAY_NS) for ns in (span.from_ns, span.to_ns))
    return (
        f"It holds the last {duration(length_ns)}, from {first} to {last}; "
        "older ranges were overwritten."
    )


def _window(window: Window, is_empty: bool) -> str:
    asked = []
    if window.occurrences:
        name, first, last = window.occurrences
        asked.append(f"{printable(name, LONGEST_NAME)}:{first}-{last}")
    if window.delay_seconds:
        asked.append(f"after {duration(window.delay_seconds * 1e9)}")
    if window.duration_seconds is not None:
        asked.append(f"for {duration(window.duration_seconds * 1e9)}")
    if not is_empty:
        return f"It holds only a window of the run: {', '.join(asked)}."
    why = f" ({window.missed})" * bool(window.missed)
    return f"No range began inside the window that was asked for: {', '.join(asked)}{why}."


def on_extent(coverage: Coverage, is_empty: bool = False) -> Iterator[str]:
    if coverage.holds:
        yield _holds(coverage.holds)
    if coverage.window:
        yield _window(coverage.window, is_empty and not coverage.where)


def on_ending(coverage: Coverage) -> Iterator[str]:
    """For a reader who did not see the program end."""
    if status := coverage.exit_status:
        how = f"by signal {-status}" if status < 0 else f"with status {status}"
        yield f"The program ended {how}."
    elif coverage.was_abandoned:
        yield "The program ended without stopping the recording."


def on_losses(coverage: Coverage) -> Iterator[str]:
    yield from (f"{number} dropped: {cause}." for cause, number in coverage.drops.items())
    yield from (f"Problem: {problem}." for problem in coverage.problems)


def moment(at_ns: int) -> str:
    """A time from the start of the recording. It is rounded down, so that --from keeps it."""
    return f"{max(at_ns, 0) // 10**6 / 1000:.3f}s"


def waiting_for(kind: str, name: str) -> str:
    if kind == "queue":
        return f"waiting: in the queue of {name or 'other pools'}"
    return f"waiting: the event loop was blocked by {name or 'others'}"


def on_waits(waits: Iterable[Wait]) -> Iterator[str]:
    for wait in waits:
        name, total = printable(wait.name, LONGEST_NAME), duration(wait.total_ns)
        if wait.kind == "queue":
            yield f"{count(wait.count, 'item')} waited {total} in the queue of {name}."
        else:
            times = "once" if wait.count == 1 else f"{wait.count:,} times"
            others = f" Other ranges waited {duration(wait.waiting_ns)}." * bool(wait.waiting_ns)
            yield f"{name} blocked the event loop {times}, for {total}.{others}"
        if place := f"{last_part(wait.scope)} {values(wait.info)}".strip():
            which = f"The longest, {duration(wait.max_ns)}," if wait.count > 1 else "That"
            yield f"  {which} was in {place}"
