"""The sentences of a report, in the text and on the page.

A line that begins with two spaces belongs to the one before it.
"""

from __future__ import annotations

from collections.abc import Iterator

from profstubs._core.text import printable
from profstubs.trace.analyse.stats import Row
from profstubs.trace.analyse.summary import CounterSummary, Summary
from profstubs.trace.write import layout, remarks
from profstubs.trace.write.figures import without_device_time
from profstubs.trace.write.layout import LONGEST_NAME, count, duration

_NOTABLE_IDLE_NS = 10_000_000
_MUCH_OUTSIDE = 0.25
_MOST_EXPLAINED = 12
_LARGE_OVERHEAD = 0.2
_NOTABLE_WAIT_NS = 10_000_000
_NOTABLE_BLOCK_NS = 50_000_000

HOW_TO_ANNOTATE = """\
No ranges were recorded. To see code that nobody annotated, add --auto, as in
`profstubs run --auto app.py`. Or mark the parts that you want to see:

    import profstubs as ps

    @ps.annotate
    def load(): ...

    with ps.annotate("train"):
        ..."""


def heading(summary: Summary) -> str:
    where = f" where {' and '.join(summary.where)}" if summary.where else ""
    if summary.ranges:
        return (
            f"{count(summary.ranges, 'range')}{where} over {duration(summary.wall_ns)}, "
            f"in {count(summary.threads, 'thread')} of {count(summary.processes, 'process')}"
        ) + ", still recording" * summary.live
    return "No ranges yet; still recording." if summary.live and not where else f"No ranges{where}."


def has_nothing(summary: Summary) -> bool:
    """Whether all that there is to say is how to record something."""
    if summary.ranges or summary.where or summary.live or summary.marks or summary.counters:
        return False
    return not any(any(part(summary)) for part in (on_coverage, on_self_times, on_time, warnings))


def on_outside(summary: Summary) -> str | None:
    row = summary.outside
    if row is None or (row.total_ns or 0) < _MUCH_OUTSIDE * (summary.wall_ns or 0):
        return None
    return (
        f"At least {duration(row.total_ns)} of that is in no row. It was spent waiting, or in "
        "calls that began before the recording or outlast it."
    ) + f" It includes {layout.listed(row.includes)}." * bool(row.includes)


def on_self_times(summary: Summary) -> Iterator[str]:
    """Of the rows that have the most."""
    ranked = sorted(summary.hotspots or summary.rows, key=lambda row: -(row.running_ns or 0))
    rows = [row for row in ranked[:_MOST_EXPLAINED] if row.running_ns]
    if summary.idle_ns >= _NOTABLE_IDLE_NS:
        yield f"Left out: {duration(summary.idle_ns)} in which libraries' threads waited for work."
    unsure = (row for row in summary.hotspots if row.total_ns and row.busy_ns is None)
    if names := [row.name for row in unsure if not row.module]:
        yield f"Not known to have run, and perhaps suspended: {layout.listed(names)}."
    if summary.retired_functions:
        functions = count(summary.retired_functions, "function")
        yield f"Too short to time, and so in the callers' self time: {functions}."
    for row in rows:
        if row.includes:
            yield f"  {printable(row.name, LONGEST_NAME)} includes {layout.listed(row.includes)}"
    for row in rows:
        if (share := (row.overhead_ns or 0) / (row.running_ns or 1)) >= _LARGE_OVERHEAD:
            name = printable(row.name, LONGEST_NAME)
            yield f"Tracing is roughly {min(share, 0.9):.0%} of the self time of {name}."


def _untimed(rows: list[Row]) -> str:
    ranges = (row for row in rows if row.depth or not row.group)  # A group's heading is no range.
    if lacking := sum(map(without_device_time, ranges)):
        return f" It is missing for {count(lacking, 'range')} above; + marks a sum that lacks some."
    return ""


def _sampling(summary: Summary) -> Iterator[str]:
    if summary.skipped:
        yield (
            f"Sampling left out {count(summary.skipped, 'range')}, which are counted and timed "
            "as a whole. ~ marks an estimate from those that were recorded."
        )
    if summary.is_sampled and (summary.where or any(row.group for row in summary.rows)):
        yield (
            "What sampling left out has no fields or durations of its own, and only the debug info "
            "that all of it shares. It is missing from what is chosen by anything else."
        )


def _waits(summary: Summary) -> Iterator[str]:
    """Short ones that held nothing up are not worth a line."""
    least_ns = min(_NOTABLE_WAIT_NS, (summary.wall_ns or 0) // 20)
    yield from remarks.on_waits(
        wait
        for wait in summary.waits
        if wait.waiting_ns > least_ns or wait.max_ns >= _NOTABLE_BLOCK_NS
    )
    if summary.waits_left_out:
        yield f"{count(summary.waits_left_out, 'smaller cause')} of waiting left out; see --json."


def on_coverage(summary: Summary) -> Iterator[str]:
    yield from remarks.on_extent(summary, is_empty=not summary.ranges)
    yield from _sampling(summary)
    if any(row.least_self_ns for row in summary.rows):
        yield "A self time with + may be longer: it leaves out the time that is not held whole."


def on_gaps(summary: Summary) -> Iterator[str]:
    for gap in summary.gaps:
        others = f"the others {duration(gap.others_ns)}" if gap.others_ns else "as no other does"
        path = gap.path[-LONGEST_NAME:]
        yield f"Uneven: {gap.group} spends {duration(gap.self_ns)} in {path}, {others}"
    if summary.has_cut_groups:
        yield "A value that was cut may stand for several, which differ only in what was cut."


def on_time(summary: Summary) -> Iterator[str]:
    """Where it went."""
    most, running = summary.most_self_time, summary.most_running
    for title, spot in (("", most), (" without suspension", running != most and running)):
        if spot and len(summary.rows) > 1 and not summary.hotspots:
            name, own = printable(spot.name, LONGEST_NAME), duration(spot.self_ns)
            yield f"Most self time{title}: {name}, {own}{'+' * spot.is_least} ({spot.share:.0%})"
    yield from _waits(summary)
    yield from on_gaps(summary)
    if summary.devices:
        yield f"Device time is on {', '.join(summary.devices)}.{_untimed(summary.rows)}"


def on_marks(summary: Summary) -> Iterator[str]:
    if summary.marks:
        marks = (f"{printable(name, 60)} ({number:,})" for name, number in summary.marks.items())
        yield f"Marks: {', '.join(marks)}"


def on_counter(c: CounterSummary) -> str:
    return (
        f"Counter {printable(c.name, 60)}: last {c.last:g}, min {c.min:g}, mean {c.mean:.4g}, "
        f"max {c.max:g} ({count(c.samples, 'sample')})"
    )


def on_names_left_out(summary: Summary) -> Iterator[str]:
    if summary.names_left_out:
        yield f"{count(summary.names_left_out, 'more name')} of marks and counters left out."


def warnings(summary: Summary) -> Iterator[str]:
    if summary.unfinished:
        yield f"{count(summary.unfinished, 'unfinished range')}, not in the times. Innermost:"
    for item in summary.open:
        place = f"{layout.last_part(item.scope)} {layout.values(item.info)}".rstrip()
        age = "" if item.open_for_ns is None else f", open for {duration(item.open_for_ns)}"
        yield f"  {place}{age}, in {item.process} ({item.pid}), {item.thread}"
    if summary.open_left_out:
        yield f"  and {summary.open_left_out:,} more"
    yield from remarks.on_losses(summary)
