"""Laying a summary out as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rich.text import Text

from profstubs._core.text import printable
from profstubs.trace.analyse.stats import Row
from profstubs.trace.analyse.summary import Summary
from profstubs.trace.write import layout, remarks
from profstubs.trace.write.layout import LONGEST_NAME, count, duration, wrapped

_BAR_CELLS = 6
_WIDE = 110
_NOTABLE_IDLE_NS = 10_000_000
_MUCH_OUTSIDE = 0.25
_MOST_EXPLAINED = 12
_LARGE_OVERHEAD = 0.2
_NOTABLE_WAIT_NS = 10_000_000
_NOTABLE_BLOCK_NS = 50_000_000

_HOW_TO_ANNOTATE = """\
No ranges were recorded. To see code that nobody annotated, add --auto, as in
`profstubs run --auto app.py`. Or mark the parts that you want to see:

    import profstubs as ps

    @ps.annotate
    def load(): ...

    with ps.annotate("train"):
        ..."""


def _self(row: Row) -> str:
    return f"{duration(row.least_self_ns)}+" if row.least_self_ns else duration(row.self_ns)


def _busy(row: Row) -> str:
    differs = row.busy_ns is not None and duration(row.busy_ns) != duration(row.total_ns)
    return duration(row.busy_ns) if differs else ""


def _without_device_time(row: Row) -> int:
    recorded = row.calls if row.recorded_calls is None else row.recorded_calls
    return recorded - row.unfinished - row.device_calls


def _device(row: Row) -> str:
    if row.device_us is None:
        return ""
    return duration(row.device_us * 1000) + "+" * (_without_device_time(row) > 0)


def _bar(row: Row) -> str:
    whole, eighths = divmod(round(min(row.share or 0, 1) * _BAR_CELLS * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def _marked(figure: str, cell: Callable[[Row], str] | None = None) -> Callable[[Row], str]:
    """The cell, by default that duration, after a ~ if it is an estimate."""

    def marked(row: Row) -> str:
        text = cell(row) if cell else duration(getattr(row, figure))
        return "~" * bool(text and figure in row.estimated) + text

    return marked


_COLUMNS: dict[str, Callable[[Row], str]] = {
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
_HOTSPOT_COLUMNS = {"calls": _COLUMNS["calls"], "self": _marked("running_ns")}


def _with_unaccounted(rows: list[Row]) -> Iterator[Row]:
    """After a range's children, rows for the time that none of them covers."""
    parents: list[Row] = []
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        yield row
        depth = following.depth if following else 0
        if depth > row.depth:
            parents.append(row)
        while parents and parents[-1].depth >= depth:
            parent = parents.pop()
            for name, ns in (("(waiting)", parent.waiting_ns), ("(unaccounted)", parent.self_ns)):
                if ns and parent.total_ns:
                    share = (parent.share or 0) * ns / parent.total_ns
                    yield Row(name, "", parent.depth + 1, total_ns=ns, share=share)


def _columns_for(summary: Summary, width: int) -> dict[str, Callable[[Row], str]]:
    """The names that sources find are long, and on a narrow page they need the room more."""
    left_out = ("p50", "max") if summary.hotspots and width < _WIDE else ()
    return {title: cell for title, cell in _COLUMNS.items() if title not in left_out}


def _table(
    heading: str, rows: list[Row], figures_of: dict[str, Callable[[Row], str]], width: int
) -> Iterator[Text]:
    labels = [heading, *layout.labels(rows)]
    columns = [[title, *map(cell, rows)] for title, cell in figures_of.items()]
    of_rows = layout.table(labels, columns, width - 1 - _BAR_CELLS, width)
    for row, lines in zip([None, *rows], of_rows, strict=True):
        for line in lines if row is None or (row.group and not row.depth) else ():
            line.style = "bold"
        lines[-1].append(f" {_bar(row) if row else 'share'}", "cyan" if row else "")
        lines[-1].rstrip()
        yield from lines


def _outside(summary: Summary) -> str | None:
    row = summary.outside
    if row is None or (row.total_ns or 0) < _MUCH_OUTSIDE * (summary.wall_ns or 0):
        return None
    return (
        f"At least {duration(row.total_ns)} of that is in no row. It was spent waiting, or in "
        "calls that began before the recording or outlast it."
    ) + f" It includes {layout.listed(row.includes)}." * bool(row.includes)


def _what_self_times_hold(summary: Summary) -> Iterator[str]:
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
    if lacking := sum(map(_without_device_time, ranges)):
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


def _findings(summary: Summary) -> Iterator[str]:
    yield from remarks.on_extent(summary, is_empty=not summary.ranges)
    yield from _sampling(summary)
    if any(row.least_self_ns for row in summary.rows):
        yield "A self time with + may be longer: it leaves out the time that is not held whole."
    if summary.groups_left_out:
        yield f"{count(summary.groups_left_out, 'group')} left out; see --limit."
    elif summary.rows_left_out:
        also = ", --no-fold" * bool(summary.hotspots)
        yield f"{count(summary.rows_left_out, 'row')} left out; see --limit{also} and --depth."
    yield from _what_self_times_hold(summary)
    most, running = summary.most_self_time, summary.most_running
    for title, spot in (("", most), (" without suspension", running != most and running)):
        if spot and len(summary.rows) > 1 and not summary.hotspots:
            name, own = printable(spot.name, LONGEST_NAME), duration(spot.self_ns)
            yield f"Most self time{title}: {name}, {own}{'+' * spot.is_least} ({spot.share:.0%})"
    yield from _waits(summary)
    for gap in summary.gaps:
        others = f"the others {duration(gap.others_ns)}" if gap.others_ns else "as no other does"
        path = gap.path[-LONGEST_NAME:]
        yield f"Uneven: {gap.group} spends {duration(gap.self_ns)} in {path}, {others}"
    if summary.has_cut_groups:
        yield "A value that was cut may stand for several, which differ only in what was cut."
    if summary.devices:
        yield f"Device time is on {', '.join(summary.devices)}.{_untimed(summary.rows)}"
    if summary.marks:
        marks = (f"{printable(name, 60)} ({number:,})" for name, number in summary.marks.items())
        yield f"Marks: {', '.join(marks)}"
    for c in summary.counters:
        yield (
            f"Counter {printable(c.name, 60)}: last {c.last:g}, min {c.min:g}, mean {c.mean:.4g}, "
            f"max {c.max:g} ({count(c.samples, 'sample')})"
        )
    if summary.names_left_out:
        yield f"{count(summary.names_left_out, 'more name')} of marks and counters left out."


def _warnings(summary: Summary) -> Iterator[str]:
    if summary.unfinished:
        yield f"{count(summary.unfinished, 'unfinished range')}, not in the times. Innermost:"
    for item in summary.open:
        place = f"{layout.last_part(item.scope)} {layout.values(item.info)}".rstrip()
        age = "" if item.open_for_ns is None else f", open for {duration(item.open_for_ns)}"
        yield f"  {place}{age}, in {item.process} ({item.pid}), {item.thread}"
    if summary.open_left_out:
        yield f"  and {summary.open_left_out:,} more"
    yield from remarks.on_losses(summary)


def render(summary: Summary, width: int) -> Text:
    width = max(width, 20)
    lines: list[Text] = []
    if summary.ranges:
        where = f" where {' and '.join(summary.where)}" if summary.where else ""
        lines += wrapped(
            f"{count(summary.ranges, 'range')}{where} over {duration(summary.wall_ns)}, "
            f"in {count(summary.threads, 'thread')} of {count(summary.processes, 'process')}"
            + ", still recording"
            * summary.live,
            width,
        )
        lines += wrapped(line, width, "yellow") if (line := _outside(summary)) else ()
        if summary.hotspots:
            heading = "most self time, not suspended"
            lines += [Text(), *_table(heading, summary.hotspots, _HOTSPOT_COLUMNS, width)]
        rows = list(_with_unaccounted(summary.rows)) if summary.where else summary.rows
        lines += [Text(), *_table("range", rows, _columns_for(summary, width), width)]
    elif summary.where:
        lines += wrapped(f"No ranges where {' and '.join(summary.where)}.", width)
    elif summary.live or any(_findings(summary)) or any(_warnings(summary)):
        lines.append(Text("No ranges yet; still recording." if summary.live else "No ranges."))
    else:
        lines.append(Text(_HOW_TO_ANNOTATE))
    lines += layout.paragraph(_findings(summary), width)
    lines += layout.paragraph(_warnings(summary), width, "yellow")
    return Text("\n").join(lines)
