"""Laying a summary out as text. Users' text is never read as markup or as terminal codes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime

from rich.cells import cell_len, chop_cells
from rich.text import Text

from profstubs._core.text import printable
from profstubs.trace.analyse.stats import Row
from profstubs.trace.analyse.summary import Summary
from profstubs.trace.read.recording import Span

_BAR_CELLS = 6
_DEEPEST_INDENT = 12
_LONGEST_NAME = 160
_WIDE = 110
_LONGEST_WITH_MODULE = 58
_NOTABLE_IDLE_NS = 10_000_000
_MUCH_OUTSIDE = 0.25
_MOST_LISTED = 3
_MOST_EXPLAINED = 12
_LARGE_OVERHEAD = 0.2
_DAY_NS = 86_400 * 10**9

_HOW_TO_ANNOTATE = """\
No ranges were recorded. To see code that nobody annotated, add --auto, as in
`profstubs run --auto app.py`. Or mark the parts that you want to see:

    import profstubs as ps

    @ps.annotate
    def load(): ...

    with ps.annotate("train"):
        ..."""


def duration(ns: float | None) -> str:
    """Three significant digits, in at most six cells."""
    if ns is None:
        return ""
    for unit, size, below in (
        ("ns", 1, 999.5),
        ("µs", 1e3, 999.5),
        ("ms", 1e6, 999.5),
        ("s", 1e9, 9999.5),
        ("h", 3.6e12, float("inf")),
    ):
        if (value := ns / size) < below:
            decimals = 0 if size == 1 or value >= 99.95 else 1 if value >= 9.995 else 2
            return f"{value:.{decimals}f}{unit}"
    return "inf"


def _count(number: int, noun: str) -> str:
    plural = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{plural}"


def _self(row: Row) -> str:
    return f"{duration(row.least_self_ns)}+" if row.least_self_ns else duration(row.self_ns)


def _busy(row: Row) -> str:
    differs = row.busy_ns is not None and duration(row.busy_ns) != duration(row.total_ns)
    return duration(row.busy_ns) if differs else ""


def _device(row: Row) -> str:
    if row.device_us is None:
        return ""
    return duration(row.device_us * 1000) + "+" * (row.device_calls < row.calls - row.unfinished)


def _bar(row: Row) -> str:
    whole, eighths = divmod(round(min(row.share or 0, 1) * _BAR_CELLS * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


_COLUMNS: dict[str, Callable[[Row], str]] = {
    "calls": lambda row: str(row.calls or ""),
    "total": lambda row: duration(row.total_ns),
    "self": _self,
    "busy": _busy,
    "p50": lambda row: duration(row.p50_ns),
    "p99": lambda row: duration(row.p99_ns),
    "max": lambda row: duration(row.max_ns),
    "device": _device,
    "open": lambda row: str(row.unfinished or ""),
    "err": lambda row: str(row.errors or ""),
}


_HOTSPOT_COLUMNS = {"calls": _COLUMNS["calls"], "self": lambda row: duration(row.running_ns)}


def _with_unaccounted(rows: list[Row]) -> Iterator[Row]:
    """After a range's children, a row for the time that none of them covers."""
    parents: list[Row] = []
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        yield row
        depth = following.depth if following else 0
        if depth > row.depth:
            parents.append(row)
        while parents and parents[-1].depth >= depth:
            parent = parents.pop()
            if parent.self_ns and parent.total_ns:
                share = (parent.share or 0) * parent.self_ns / parent.total_ns
                yield Row(
                    "(unaccounted)", "", parent.depth + 1, total_ns=parent.self_ns, share=share
                )


def _label(row: Row) -> str:
    name = "… " * bool(row.folded_above) + printable(row.name, _LONGEST_NAME)
    if row.module not in (None, "", "__main__") and not row.depth:
        whole = f"{name} ({printable(row.module or '', _LONGEST_NAME)})"
        name = whole if len(whole) <= _LONGEST_WITH_MODULE else name
    if row.depth > _DEEPEST_INDENT:
        return f"{'  ' * _DEEPEST_INDENT}({row.depth + 1}) {name}"
    return "  " * row.depth + name


def _columns_for(summary: Summary, width: int) -> dict[str, Callable[[Row], str]]:
    """The names that sources find are long, and on a narrow page they need the room more."""
    left_out = ("p50", "max") if summary.hotspots and width < _WIDE else ()
    return {title: cell for title, cell in _COLUMNS.items() if title not in left_out}


def _table(
    heading: str, rows: list[Row], figures_of: dict[str, Callable[[Row], str]], width: int
) -> Iterator[Text]:
    columns = [[title, *map(cell, rows)] for title, cell in figures_of.items()]
    columns = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    labels = [heading, *map(_label, rows)]
    room = max(
        min(width - sum(widths) - len(widths) - 1 - _BAR_CELLS, max(map(cell_len, labels))), 0
    )
    for i, label in enumerate(labels):
        style = "bold" if i == 0 or (rows[i - 1].group and not rows[i - 1].depth) else ""
        figures = "".join(f" {c[i]:>{w}}" for c, w in zip(columns, widths, strict=True))
        # A long name is not cut: it runs into the blanks before its figures, or has its own line.
        blanks = room + len(figures) - len(figures.lstrip())
        if cell_len(label) >= blanks:
            yield from (Text(part, style) for part in chop_cells(label, width))
            if not figures.strip():
                continue
            label = ""
        line = Text(label + " " * (blanks - cell_len(label)) + figures.lstrip(), style)
        line.append(f" {_bar(rows[i - 1]) if i else 'share'}", "cyan" if i else "")
        line.rstrip()
        yield line


def _listed(names: list[str]) -> str:
    shown = ", ".join(printable(name, _LONGEST_NAME) for name in names[:_MOST_LISTED])
    return shown + f" and {len(names) - _MOST_LISTED:,} more" * (len(names) > _MOST_LISTED)


def _outside(summary: Summary) -> str | None:
    row = summary.outside
    if row is None or (row.total_ns or 0) < _MUCH_OUTSIDE * (summary.wall_ns or 0):
        return None
    return (
        f"At least {duration(row.total_ns)} of that is in no row. It was spent waiting, or in "
        "calls that began before the recording or outlast it."
    ) + f" It includes {_listed(row.includes)}." * bool(row.includes)


def _what_self_times_hold(summary: Summary) -> Iterator[str]:
    """Of the rows that have the most."""
    ranked = sorted(summary.hotspots or summary.rows, key=lambda row: -(row.running_ns or 0))
    rows = [row for row in ranked[:_MOST_EXPLAINED] if row.running_ns]
    if summary.idle_ns >= _NOTABLE_IDLE_NS:
        yield f"Left out: {duration(summary.idle_ns)} in which libraries' threads waited for work."
    if summary.retired_functions:
        count = _count(summary.retired_functions, "function")
        yield f"Too short to time, and so in the callers' self time: {count}."
    for row in rows:
        if row.includes:
            yield f"  {printable(row.name, _LONGEST_NAME)} includes {_listed(row.includes)}"
    for row in rows:
        if (share := (row.overhead_ns or 0) / (row.running_ns or 1)) >= _LARGE_OVERHEAD:
            name = printable(row.name, _LONGEST_NAME)
            yield f"Tracing is roughly {min(share, 0.9):.0%} of the self time of {name}."


def _untimed(rows: list[Row]) -> str:
    ranges = (row for row in rows if row.depth or not row.group)  # A group's heading is no range.
    if count := sum(row.calls - row.unfinished - row.device_calls for row in ranges):
        return f" It is missing for {_count(count, 'range')} above; + marks a sum that lacks some."
    return ""


def _findings(summary: Summary) -> Iterator[str]:
    if summary.holds:
        yield _holds(summary.holds)
    if any(row.least_self_ns for row in summary.rows):
        yield "A self time with + may be longer: it leaves out the time that is not held whole."
    if summary.groups_left_out:
        yield f"{_count(summary.groups_left_out, 'group')} left out; see --limit."
    elif summary.rows_left_out:
        also = ", --no-fold" * bool(summary.hotspots)
        yield f"{_count(summary.rows_left_out, 'row')} left out; see --limit{also} and --depth."
    yield from _what_self_times_hold(summary)
    most, running = summary.most_self_time, summary.most_running
    for title, spot in (("", most), (" without suspension", running != most and running)):
        if spot and len(summary.rows) > 1 and not summary.hotspots:
            name, own = printable(spot.name, _LONGEST_NAME), duration(spot.self_ns)
            yield f"Most self time{title}: {name}, {own}{'+' * spot.is_least} ({spot.share:.0%})"
    for gap in summary.gaps:
        yield (
            f"Uneven: {gap.group} spends {duration(gap.self_ns)} in {gap.path[-_LONGEST_NAME:]}, "
            f"the others {duration(gap.others_ns)}"
        )
    if summary.devices:
        yield f"Device time is on {', '.join(summary.devices)}.{_untimed(summary.rows)}"
    if summary.marks:
        marks = (f"{printable(name, 60)} ({count:,})" for name, count in summary.marks.items())
        yield f"Marks: {', '.join(marks)}"
    for c in summary.counters:
        yield (
            f"Counter {printable(c.name, 60)}: last {c.last:g}, min {c.min:g}, mean {c.mean:.4g}, "
            f"max {c.max:g} ({_count(c.samples, 'sample')})"
        )
    if summary.names_left_out:
        yield f"{_count(summary.names_left_out, 'more name')} of marks and counters left out."


def _warnings(summary: Summary) -> Iterator[str]:
    if summary.unfinished:
        yield f"{_count(summary.unfinished, 'unfinished range')}, not in the times. Innermost:"
    for item in summary.open:
        info = "".join(f" {key}={printable(str(value), 40)}" for key, value in item.info.items())
        age = "" if item.open_for_ns is None else f", open for {duration(item.open_for_ns)}"
        scope = item.scope if len(item.scope) < _LONGEST_NAME else "…" + item.scope[-_LONGEST_NAME:]
        yield f"  {scope}{info}{age}, in {item.process} ({item.pid}), {item.thread}"
    if summary.open_left_out:
        yield f"  and {summary.open_left_out:,} more"
    yield from (f"{count} dropped: {cause}." for cause, count in summary.drops.items())
    yield from (f"Problem: {problem}." for problem in summary.problems)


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


def _wrapped(line: str, width: int, style: str = "") -> Iterator[Text]:
    rest = printable(line, 1000)
    while cell_len(rest) > width:
        part = chop_cells(rest, width)[0]
        if part.rfind(" ") > width // 2:
            part = part[: part.rfind(" ")]
        yield Text(part, style)
        rest = "    " + rest[len(part) :].lstrip()
    yield Text(rest, style)


def render(summary: Summary, width: int) -> Text:
    width = max(width, 20)
    lines: list[Text] = []
    if summary.ranges:
        where = f" where {' and '.join(summary.where)}" if summary.where else ""
        lines += _wrapped(
            f"{_count(summary.ranges, 'range')}{where} over {duration(summary.wall_ns)}, "
            f"in {_count(summary.threads, 'thread')} of {_count(summary.processes, 'process')}"
            + ", still recording"
            * summary.live,
            width,
        )
        lines += _wrapped(line, width, "yellow") if (line := _outside(summary)) else ()
        if summary.hotspots:
            heading = "most self time, not suspended"
            lines += [Text(), *_table(heading, summary.hotspots, _HOTSPOT_COLUMNS, width)]
        rows = list(_with_unaccounted(summary.rows)) if summary.where else summary.rows
        lines += [Text(), *_table("range", rows, _columns_for(summary, width), width)]
    elif summary.live or any(_findings(summary)) or any(_warnings(summary)):
        lines.append(Text("No ranges yet; still recording." if summary.live else "No ranges."))
    else:
        lines.append(Text(_HOW_TO_ANNOTATE))
    for section, style in ((_findings(summary), ""), (_warnings(summary), "yellow")):
        if wrapped := [part for line in section for part in _wrapped(line, width, style)]:
            lines += [Text(), *wrapped]
    return Text("\n").join(lines)
