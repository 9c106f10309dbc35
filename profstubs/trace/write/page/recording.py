"""The data of a recording's page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from profstubs._core.text import printable
from profstubs.trace.analyse.stats import Row
from profstubs.trace.analyse.survey import Branch, Chart, SideBySide, Survey
from profstubs.trace.write import findings, layout, notebooks, remarks
from profstubs.trace.write.figures import COLUMNS, HOTSPOT_COLUMNS, HOTSPOTS_TITLE
from profstubs.trace.write.layout import count, duration
from profstubs.trace.write.page import instances
from profstubs.trace.write.page.document import Budget, Data, bytes_for, compact, document
from profstubs.trace.write.page.rows import fitted, named

_FEWEST_TO_BE_CHOSEN = 5
_LEAST_TO_BE_CHOSEN = 0.01
_LINE_STYLES = 16  # As in charts.js.
_FIGURES = {
    "calls": ("calls", "How many ranges there are at this path"),
    "total": ("total_ns", "The sum of their durations"),
    "self": ("self_ns", "The part of the total that no range inside them covers"),
    "wait": ("waiting_ns", "Time spent waiting for a blocked event loop or in a pool's queue"),
    "busy": ("busy_ns", "The part of the total for which they were not suspended"),
    "p50": ("p50_ns", "The median duration"),
    "p99": ("p99_ns", "99% of the calls took this long or less"),
    "max": ("max_ns", "The longest duration"),
    "device": ("device_us", "Time on the device"),
    "open": ("unfinished", "Ranges that had not finished, and are not in the times"),
    "err": ("errors", "Ranges that ended with an exception"),
}
_CONTENTS = (
    "This file holds the names of ranges, modules, marks, counters, processes and threads, with "
    "process ids, counts and times. It holds the fields and debug info of the slowest ranges and "
    "of what is inside them, and the debug info of the longest waits and of unfinished ranges. "
    "It holds the types of errors. A name or a value is cut where it is known to hold an error's "
    "message. Any other text is as the program gave it, even the message of an error that no "
    "range recorded. It has no source code, and loads nothing from the network."
)


def _figure(row: Row, title: str) -> float | None:
    figure: float | None = getattr(row, _FIGURES[title][0])
    return row.least_self_ns if title == "self" and figure is None else figure


def _percent(share: float | None) -> str:
    return "" if share is None else layout.percent(share) if share else "0%"


def _notes(branch: Branch) -> Iterator[str]:
    [row] = branch.rows
    if branch.errors:
        kinds = sorted(branch.errors.items(), key=lambda item: -item[1])
        yield f"Errors: {layout.listed([f'{kind} ({number:,})' for kind, number in kinds])}."
    if row.includes:
        yield f"Its self time includes {layout.listed(row.includes)}."
    if row.recorded_calls is not None:
        yield f"Sampling kept {count(row.recorded_calls, 'call')}, and only those are shown below."


def _tree(survey: Survey, budget: Budget) -> tuple[Data, dict[int, Data]]:
    """With each row that has found room, by its path."""
    rows = [branch.rows[0] for branch in survey.tree]
    titles = [title for title, cell in COLUMNS.items() if any(map(cell, rows))]
    data = named(rows)
    for branch, row, each in zip(survey.tree, rows, data, strict=True):
        each |= compact(
            cells=[*(COLUMNS[title](row) for title in titles), _percent(row.share)],
            figures=[*(_figure(row, title) for title in titles), round(row.share or 0, 4)],
            size=row.total_ns,
            own=_figure(row, "self"),
            slowCalls=branch.slow_calls,
            isFolded=branch.is_folded,
            notes=list(_notes(branch)),
        )
    kept = fitted(data, survey.ranked, budget, 0.45)
    columns = [{"title": title, "hint": _FIGURES[title][1]} for title in titles]
    columns.append({"title": "share", "hint": "Of all the outermost ranges' time", "plot": "bar"})
    whole_ns = survey.whole_ns - survey.stranded_ns
    table = {"columns": columns, "rows": [data[i] for i in kept], "whole": whole_ns}
    if kept:
        table["chosen"] = kept.index(max(kept, key=lambda i: _interest(survey.tree[i])))
    return table, {survey.tree[i].path: data[i] for i in kept}


def _on_shares(survey: Survey) -> Iterator[str]:
    if ns := survey.stranded_ns:
        yield (
            f"The outermost rows' shares lack {_percent(ns / survey.whole_ns)}, or {duration(ns)}. "
            "That time is in finished ranges inside calls that are unfinished or not selected."
        )


def _interest(branch: Branch) -> tuple[bool, bool, bool, int]:
    """The page opens on the largest row that has a distribution, if possible the program's own."""
    [row] = branch.rows
    is_own = row.module in (None, "__main__") and row.domain not in ("gc", "imports")
    has_spread = row.calls >= _FEWEST_TO_BE_CHOSEN and (row.share or 0) >= _LEAST_TO_BE_CHOSEN
    return not branch.is_folded, has_spread, has_spread and is_own, row.total_ns or 0


def _hotspots(rows: list[Row]) -> Data:
    data = [
        each
        | {
            "cells": [*(cell(row) for cell in HOTSPOT_COLUMNS.values()), _percent(row.share)],
            "figures": [row.calls, row.running_ns, round(row.share or 0, 4)],
        }
        for each, row in zip(named(rows), rows, strict=True)
    ]
    columns = [*({"title": title} for title in HOTSPOT_COLUMNS), {"title": "share", "plot": "bar"}]
    return {"title": HOTSPOTS_TITLE, "columns": columns, "rows": data}


def _side_by_side(side_by_side: SideBySide, budget: Budget) -> Data:
    key, summary, tree, ranked = side_by_side
    labels = [printable(row.name, 60) for row in summary.rows if not row.depth]
    if key == "process":
        labels = [label.removeprefix("process=") for label in labels]
    measures, data = ("total", "self", "calls"), named([branch.rows[0] for branch in tree])
    for branch, each in zip(tree, data, strict=True):
        each |= compact(
            cells=[COLUMNS[title](row) for title in measures for row in branch.rows],
            figures=[_figure(row, title) for title in measures for row in branch.rows],
            size=max(row.total_ns or 0 for row in branch.rows),
            isFolded=branch.is_folded,
        )
    kept = fitted(data, ranked, budget, 0.2)
    notes = list(findings.on_gaps(summary)) if key != "rank" else []
    if summary.groups_left_out:
        others = count(summary.groups_left_out, f"other {key}")
        notes.append(f"Left out: {others}. `profstubs report --by {key} --json` has them all.")
    if summary.rows_left_out or len(kept) < len(data):
        notes.append(f"Only the largest rows are here. `profstubs report --by {key}` has more.")
    columns = [
        {"title": label, "measure": title, "plot": "peers"}
        for title in measures
        for label in labels
    ]
    return {
        "title": f"{'Ranks' if key == 'rank' else 'Processes'} side by side",
        "columns": columns,
        "rows": [data[i] for i in kept],
        "notes": budget.lines(notes),
    }


def _line_styles(charts: Sequence[Chart]) -> dict[str, int]:
    """A process has one style in all charts. If possible, no other in those charts has it."""
    styles: dict[str, int] = {}
    for name in dict.fromkeys(name for chart in charts for name in chart.lines):
        beside = {styles.get(other) for c in charts if name in c.lines for other in c.lines}
        uses = Counter(styles.values())
        styles[name] = min((i in beside, uses[i], i) for i in range(_LINE_STYLES))[-1]
    return styles


def _chart(caption: str, chart: Chart, span_ns: Sequence[int], styles: Mapping[str, int]) -> Data:
    """Heights run from 0, for the least value of any line, to 1."""
    points = [point for line in chart.lines.values() for point in line]
    least = min((point.least for point in points), default=0)
    most = max((point.most for point in points), default=0)

    def height(value: float) -> float:
        return round((value / 2 - least / 2) / span, 3) if (span := most / 2 - least / 2) else 0

    lines = [
        {
            "name": printable(name, 60),
            "style": styles[name],
            "points": [[round(place, 3), *map(height, figures)] for place, *figures in line],
        }
        for name, line in chart.lines.items()
        if line
    ]
    if chart.lines_left_out:
        caption += f". Not drawn: {count(chart.lines_left_out, 'more process')}."
    ends = [remarks.moment(ns) for ns in span_ns]
    heights = [f"{value:.4g}" for value in sorted({least, most})]
    return {"caption": caption, "lines": lines, "y": heights, "x": ends}


def _left_out(survey: Survey, shown: dict[int, Data], charts: int) -> Iterator[str]:
    rows = sum(branch.rows[0].calls > 0 for branch in survey.tree if branch.path in shown)
    if missing := survey.paths_with_calls - rows:
        which = "the smallest"
        if any(branch.rows[0].depth + 1 == survey.depth for branch in survey.tree):
            which = f"those below level {survey.depth}, and any for which the page has no room"
        yield f"{count(missing, 'row')} left out: {which}. `profstubs report --json` has them all."
    if missing := len(survey.charts) - charts:
        yield f"The page has no room for {count(missing, 'more counter')}."
    yield from findings.on_names_left_out(survey.summary)


def render(survey: Survey, is_framed: bool) -> str:
    summary, budget, ranks = survey.summary, Budget(bytes_for(is_framed)), survey.side_by_side
    advice = (
        notebooks.for_a_cell(findings.HOW_TO_ANNOTATE) if is_framed else findings.HOW_TO_ANNOTATE
    )
    said = [*findings.on_time(summary), *findings.on_marks(summary)]
    said[:0] = findings.on_gaps(ranks.summary) if ranks and ranks.key == "rank" else ()
    caveats = [*filter(None, [findings.on_outside(summary)]), *findings.on_coverage(summary)]
    caveats += [*remarks.on_ending(summary), *findings.warnings(summary)]
    caveat_lines = budget.lines(caveats)
    data = compact(
        findings=budget.lines(said),
        selfTimes=budget.lines(findings.on_self_times(summary)),
        advice=findings.has_nothing(summary) and advice,
        tableNotes=budget.lines(_on_shares(survey)),
        contents=_CONTENTS,
    )
    if summary.hotspots:
        hotspots = _hotspots(summary.hotspots)
        hotspots["rows"] = [row for _, row in budget.take(enumerate(hotspots["rows"]), 0.2)]
        data["hotspots"] = hotspots
    data["tree"], shown = _tree(survey, budget)
    if ranks:
        data["sideBySide"] = _side_by_side(ranks, budget)
    styles = _line_styles(survey.charts)
    charts = (
        _chart(findings.on_counter(counter), chart, survey.samples_span_ns, styles)
        for counter, chart in zip(summary.counters, survey.charts, strict=True)
    )
    data["charts"] = [chart for _, chart in budget.take(enumerate(charts), 0.25)]
    data["caveats"] = caveat_lines + budget.lines(_left_out(survey, shown, len(data["charts"])))
    instances.add(survey, shown, budget)
    title = notebooks.title_of(survey.program or "A recording")
    return document(title, findings.heading(summary), data, is_framed)
