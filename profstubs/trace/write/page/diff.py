"""The data of a diff's page."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import log2

from profstubs.trace.analyse.changes import Change
from profstubs.trace.analyse.diff import DiffRow, DiffSummary
from profstubs.trace.analyse.survey import ranked_with_parents
from profstubs.trace.write import verdicts
from profstubs.trace.write.layout import count, duration
from profstubs.trace.write.page.document import Budget, Data, compact, document, line
from profstubs.trace.write.page.rows import fitted, named

_COLUMNS = [
    {"title": "verdict", "hint": "What changed here, and not only further down"},
    {"title": "change", "hint": "The change in total time, with its 95% margin"},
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


def _tone(change: Change) -> str:
    return ("worse" if (change.difference or 0) > 0 else "better") if change.is_real else ""


def _changes(row: DiffRow) -> Iterator[Data]:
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
            yield compact(cells=[title, *cells, interval], tone=_tone(change))


def _row(row: DiffRow, summary: DiffSummary) -> Data:
    calls, total, change, _, own_change = verdicts.figures(row)
    figures = [row.verdict, row.total_ns.change, row.total_ns.difference, row.total_ns.after]
    return compact(
        cells=[verdicts.note(row, summary), change, "", total, calls, own_change],
        figures=[*figures, row.calls.after, row.self_ns.change],
        plot=_plot(row.total_ns),
        size=max(row.total_ns.before or 0, row.total_ns.after or 0),
        tone=verdicts.tone_of(row.verdict) or _tone(row.total_ns),
        isCause=bool(row.verdict),
        changes=list(_changes(row)),
    )


def render(summary: DiffSummary, page_bytes: int) -> str:
    budget, rows = Budget(page_bytes), summary.rows
    data = [each | _row(row, summary) for each, row in zip(named(rows), rows, strict=True)]
    ranks = [(bool(row.verdict), abs(row.total_ns.difference or 0)) for row in rows]
    kept = fitted(data, ranked_with_parents([row.depth for row in rows], ranks), budget, 0.8)
    place_of = {rows[i].path: place for place, i in enumerate(kept)}
    places = iter(place_of.get(f.path) for f in summary.findings[: verdicts.MOST_FINDINGS])
    said = [line(text, tone=t, row=next(places, None)) for text, t in verdicts.on_changes(summary)]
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
    return document("What changed?", verdicts.heading(summary), page)
