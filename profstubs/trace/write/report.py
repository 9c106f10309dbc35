"""Laying a summary out as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rich.text import Text

from profstubs.trace.analyse.stats import Row
from profstubs.trace.analyse.summary import Summary
from profstubs.trace.write import findings, layout
from profstubs.trace.write.figures import COLUMNS, HOTSPOT_COLUMNS, HOTSPOTS_TITLE
from profstubs.trace.write.layout import count, wrapped
from profstubs.trace.write.layout import duration as duration

_BAR_CELLS = 6
_WIDE = 110


def _bar(row: Row) -> str:
    whole, eighths = divmod(round(min(row.share or 0, 1) * _BAR_CELLS * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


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
    return {title: cell for title, cell in COLUMNS.items() if title not in left_out}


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


def _findings(summary: Summary) -> Iterator[str]:
    yield from findings.on_coverage(summary)
    if summary.groups_left_out:
        yield f"{count(summary.groups_left_out, 'group')} left out; see --limit."
    elif summary.rows_left_out:
        also = ", --no-fold" * bool(summary.hotspots)
        yield f"{count(summary.rows_left_out, 'row')} left out; see --limit{also} and --depth."
    yield from findings.on_self_times(summary)
    yield from findings.on_time(summary)
    yield from findings.on_marks(summary)
    yield from map(findings.on_counter, summary.counters)
    yield from findings.on_names_left_out(summary)


def render(summary: Summary, width: int) -> Text:
    width = max(width, 20)
    if findings.has_nothing(summary):
        return Text(findings.HOW_TO_ANNOTATE)
    lines = list(wrapped(findings.heading(summary), width))
    if summary.ranges:
        lines += wrapped(line, width, "yellow") if (line := findings.on_outside(summary)) else ()
        if summary.hotspots:
            lines += [Text(), *_table(HOTSPOTS_TITLE, summary.hotspots, HOTSPOT_COLUMNS, width)]
        rows = list(_with_unaccounted(summary.rows)) if summary.where else summary.rows
        lines += [Text(), *_table("range", rows, _columns_for(summary, width), width)]
    lines += layout.paragraph(_findings(summary), width)
    lines += layout.paragraph(findings.warnings(summary), width, "yellow")
    return Text("\n").join(lines)
