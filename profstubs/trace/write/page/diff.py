"""The data of a diff's page."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import log2

from profstubs.trace.analyse.changes import Change
from profstubs.trace.analyse.diff import DiffRow, DiffSummary
from profstubs.trace.analyse.survey import ranked_with_parents
from profstubs.trace.write import verdicts
from profstubs.trace.write.layout import count, duration
from profstubs.trace.write.page.document import Budget, Data, bytes_for, compact, document, line
from profstubs.trace.write.page.rows import fitted, named

_COLUMNS = [
    {"title": "verdict", "hint": "What changed here, and not only further down"},
    {"title": "change", "hint": "The 95% interval of the change in total time"},
    {"title": "interval", "hint": "Of the change in total time; sorts by its size", "plot": "dot"},
    {"title": "total", "hint": "Total time in the median run, before and after"},
    {"title": "calls", "hint": "Calls in the median run, before and after"},
    {"title": "self change", "hint": "The change in self time, if it is not the total"},
]
_PLOT = (
    "In a plot, the tick is the change and the band is its 95% interval. The scale runs from half "
    "to double. Orange ▲ is slower, blue ▼ is faster, and gray is not known to have changed."
)
_CONTENTS = (
    "This file holds the names of ranges and modules, with their counts and times on both sides, "
    "and the selection if there is one. The names are as the program gave them. It has no other "
    "fields or debug info, no errors and no source code, and loads nothing from the network."
)


def _plot(change: Change) -> list[float] | None:
    """The interval's ends around the change, each from 0 for half to 1 for double."""
    if change.change is None or not change.after:
        return None
    ends = [change.change if end is None else end for end in (change.low, change.high)]
    ratios = (min(max(1 + value, 0.5), 2) for value in (ends[0], change.change, ends[1]))
    return [round((log2(ratio) + 1) / 2, 3) for ratio in ratios]


def _tone(change: Change, row: DiffRow, row_tone: str) -> str:
    """A path on one side only may just have been renamed, however sure its change is."""
    if not change.is_real or (row.verdict in ("new", "gone") and not row_tone):
        return ""
    return "worse" if (change.difference or 0) > 0 else "better"


def _changes(row: DiffRow, tone: str) -> Iterator[Data]:
    spellings: dict[str, tuple[Change, Callable[[float], str]]] = {
        "calls": (row.calls, verdicts.calls),
        "total": (row.total_ns, duration),
        "self": (row.self_ns, duration),
        "calls times median": (row.typical_ns, duration),
    }
    for title, (change, spell) in spellings.items():
        if change.before or change.after:
            cells = verdicts.from_to(change, spell), verdicts.percent(change.change)
            interval = verdicts.interval(change).strip(" ()")
            yield compact(cells=[title, *cells, interval], tone=_tone(change, row, tone))


def _row(row: DiffRow, tone: str, summary: DiffSummary) -> Data:
    calls, total, change, _, own_change = verdicts.figures(row)
    is_larger = (row.total_ns.after or 0) > (row.total_ns.before or 0)
    figures = [row.verdict, row.total_ns.change, row.total_ns.difference, row.total_ns.after]
    return compact(
        cells=[verdicts.note(row, summary), change, "", total, calls, own_change],
        figures=[*figures, row.calls.after, row.self_ns.change],
        plot=_plot(row.total_ns),
        size=max(row.total_ns.before or 0, row.total_ns.after or 0),
        own=row.self_ns.after if is_larger else row.self_ns.before,
        figure=verdicts.estimate(row.total_ns),
        tone=tone or _tone(row.total_ns, row, tone),
        isCause=bool(tone) or row.verdict in ("more calls", "fewer calls"),
        changes=list(_changes(row, tone)),
    )


def render(summary: DiffSummary, is_framed: bool) -> str:
    budget, rows = Budget(bytes_for(is_framed)), summary.rows
    toned = zip(named(rows), rows, verdicts.tones(summary), strict=True)
    data = [each | _row(row, tone, summary) for each, row, tone in toned]
    ranks = [(bool(row.verdict), abs(row.total_ns.difference or 0)) for row in rows]
    kept = fitted(data, ranked_with_parents([row.depth for row in rows], ranks), budget, 0.8)
    place_of = {rows[i].path: place for place, i in enumerate(kept)}
    places = iter(place_of.get(f.path) for f in summary.findings[: verdicts.MOST_FINDINGS])
    said = [line(text, tone=t, row=next(places, None)) for text, t in verdicts.on_changes(summary)]
    said[:0] = (line(text, tone=tone) for text, tone in verdicts.on_threshold(summary))
    caveats = list(verdicts.warnings(summary))
    if missing := summary.rows_left_out + len(rows) - len(kept):
        caveats.append(
            f"{count(missing, 'row')} left out: pass-through frames, the deepest, and those that "
            "changed least. `profstubs diff --json` has them all."
        )
    chosen = next((each["row"] for each in said if "row" in each), 0 if kept else None)
    page = compact(
        isDiff=True,
        findings=budget.lines(said),
        caveats=budget.lines(caveats),
        tree=compact(columns=_COLUMNS, rows=[data[i] for i in kept], chosen=chosen),
        tableNotes=budget.lines([*verdicts.on_margins(summary), _PLOT]),
        contents=_CONTENTS,
    )
    return document("What changed?", verdicts.heading(summary), page, is_framed)
