"""Laying a diff out as text. Users' text is never read as markup or as terminal codes."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from profstubs.trace.analyse.diff import DiffSummary
from profstubs.trace.write import layout, verdicts
from profstubs.trace.write.layout import count, table, wrapped

_STYLES = {"worse": "red", "better": "green", "caveat": "yellow", "": ""}


def _table(summary: DiffSummary, width: int) -> Iterator[Text]:
    rows = summary.rows
    cells = [["calls", "total", "change", "self", "change"], *map(verdicts.figures, rows)]
    labels = ["range", *layout.labels(rows)]
    room = width - 1 - max(len(row.verdict or "") for row in rows)
    of_rows = table(labels, list(zip(*cells, strict=True)), room, width)
    styles = ["bold", *(_STYLES[tone] for tone in verdicts.tones(summary))]
    for row, style, lines in zip([None, *rows], styles, of_rows, strict=True):
        if row and (note := verdicts.note(row, summary)):
            if lines[-1].cell_len + len(note) < width:
                lines[-1].append(f" {note}")
            else:
                lines.append(Text(note.rjust(width)))
        for line in lines:
            line.rstrip()
            line.style = style
            yield line


def render(summary: DiffSummary, width: int) -> Text:
    width = max(width, 20)
    lines = [*wrapped(verdicts.heading(summary), width), Text()]
    for line, tone in verdicts.on_changes(summary):
        lines += wrapped(line, width, _STYLES[tone])
    if summary.rows:
        lines += [Text(), *_table(summary, width)]
    notes = [(line, "") for line in verdicts.on_margins(summary)]
    if summary.rows_left_out:
        left_out = count(summary.rows_left_out, "row")
        notes.append((f"{left_out} left out; see --limit and --depth.", ""))
    notes += [(line, "yellow") for line in verdicts.warnings(summary)]
    if notes:
        lines += [Text(), *(part for line, style in notes for part in wrapped(line, width, style))]
    return Text("\n").join(lines)
