"""What a page shows of a chosen row: its distribution, and its slowest ranges as waterfalls."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, zip_longest

from profstubs._core.text import Value, printable
from profstubs.trace.analyse.survey import Branch, Survey
from profstubs.trace.analyse.waterfalls import Bar, Waterfall
from profstubs.trace.write import layout, remarks
from profstubs.trace.write.layout import LONGEST_NAME, duration
from profstubs.trace.write.page.document import Budget, Data, compact

_LONGEST_VALUE = 100
_IN_A_TITLE = 4
_LEAST_REST = 0.03
_LEAST_GAP = 0.005


def _values(pairs: Mapping[str, Value]) -> str:
    return printable(layout.values(pairs, _LONGEST_VALUE), 1000) if pairs else ""


def _histogram(branch: Branch) -> Data:
    """A percentile's place is from 0 to 1, and lies in its bin."""
    edges, [row] = branch.edges_ns, branch.rows

    def place(ns: int) -> float:
        i = bisect_right(edges, ns) - 1
        return round((i + (ns - edges[i] + 0.5) / (edges[i + 1] - edges[i])) / (len(edges) - 1), 3)

    marks = {"p50": row.p50_ns, "p99": row.p99_ns}
    return {
        "edges": [*map(duration, edges[:-1]), duration(row.max_ns)],
        "counts": branch.counts,
        "marks": {f"{name} {duration(ns)}": place(ns or 0) for name, ns in marks.items()},
    }


def _ends(stretch: tuple[int, int], axis_ns: int) -> list[float]:
    return [round(min(max(ns / (axis_ns or 1), 0), 1), 4) for ns in stretch]


def _bar(bar: Bar, whole_ns: int, axis_ns: int) -> Data:
    """Its ends are from 0 to 1 along the axis."""
    is_wait = bar.kind in ("event loop", "queue")
    name = printable(bar.name, LONGEST_NAME)
    end_ns = axis_ns + 1 if bar.duration_ns is None else bar.at_ns + bar.duration_ns
    outlasts = bar.duration_ns is not None and end_ns > whole_ns
    return compact(
        name=remarks.waiting_for(bar.kind, name) if is_wait else name,
        isLinked=bar.kind == "linked",
        isDetached=bar.is_detached and not is_wait,
        isMinor=bar.is_minor,
        depth=bar.depth,
        ends=_ends((bar.at_ns, end_ns), axis_ns),
        isCut=end_ns > axis_ns,
        duration=duration(bar.duration_ns) or "open",
        outlasts=outlasts and f"{duration(end_ns - whole_ns)} after the call",
        isWait=is_wait,
        fields=_values(bar.fields),
        info=_values(bar.info),
        error=printable(bar.error or "", LONGEST_NAME),
    )


def _rest(bar: Bar, axis_ns: int) -> Data:
    """Stands for all that is directly inside a bar and has no bar of its own."""
    wide = [gap for gap in bar.gaps if gap[1] - gap[0] >= _LEAST_GAP * axis_ns]
    return compact(
        name="the rest inside it",
        isMinor=bar.is_minor or bar.is_import,
        depth=bar.depth + 1,
        gaps=[_ends(gap, axis_ns) for gap in wide or [(bar.gaps[0][0], bar.gaps[-1][1])]],
        duration=duration(bar.hidden_ns),
    )


def _bars(bars: list[Bar]) -> Iterator[Data]:
    """The axis goes on past the call for what outlasts it, but only by as much again."""
    whole_ns = bars[0].duration_ns or 0
    axis_ns = min(max(bar.at_ns + (bar.duration_ns or 0) for bar in bars), 2 * whole_ns)
    rests: list[Data] = []  # Each follows the last bar inside its own.
    for bar, after in zip_longest(bars, bars[1:]):
        while rests and rests[-1]["depth"] > bar.depth:
            yield rests.pop()
        yield _bar(bar, whole_ns, axis_ns)
        shows_its_inside = not bar.depth or (after and after.depth > bar.depth)
        if shows_its_inside and bar.hidden_ns > _LEAST_REST * whole_ns:
            rests.append(_rest(bar, axis_ns))
    yield from reversed(rests)


def _throughout(bars: list[Bar]) -> dict[str, Value]:
    """The range's own values, then those inside it that have one value throughout."""
    seen = defaultdict(list)
    for bar in bars:
        for key, value in (bar.info | bar.fields).items():
            seen[key].append(value)
    own = bars[0].info | bars[0].fields
    return own | {k: each[0] for k, each in seen.items() if each.count(each[0]) == len(each)}


def _instance(waterfall: Waterfall) -> Data:
    at_ns, process, bars = waterfall.at_ns, waterfall.process, waterfall.bars
    where = f"At {remarks.moment(at_ns)} in {process} ({waterfall.pid}), {waterfall.thread}."
    if waterfall.left_out:
        where += f" Not shown: {waterfall.left_out:,} of the ranges and waits inside it"
        hidden_ns = sum(bar.hidden_ns for bar in bars)
        where += f", which cover {duration(hidden_ns)}." if hidden_ns else "."
    return compact(
        values=_values(dict(islice(_throughout(bars).items(), _IN_A_TITLE))),
        at=remarks.moment(at_ns),
        where=printable(where, 3 * LONGEST_NAME),
        bars=list(_bars(bars)),
    )


def add(survey: Survey, rows: dict[int, Data], budget: Budget) -> None:
    """Give the rows, which are by path, as much as the page has room for."""
    branches = (survey.tree[place] for place in survey.ranked)
    histograms = (
        (rows[branch.path], {"histogram": _histogram(branch)})
        for branch in branches
        if branch.counts and branch.path in rows
    )
    for row, data in budget.take(histograms, 0.25):
        row |= data
    waterfalls = (
        (rows[branch.path], {"slowest": [_instance(waterfall)]})
        for branch, waterfall in survey.waterfalls()
        if branch.path in rows
    )
    for row, data in budget.take(waterfalls, 1):
        row["slowest"] = row.get("slowest", []) + data["slowest"]
