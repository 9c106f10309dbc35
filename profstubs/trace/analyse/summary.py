"""Everything that a report says, as data. `write/report.py` lays it out, and `--json` prints it."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from profstubs._core.format1 import Kind
from profstubs._core.text import Value
from profstubs.errors import TraceError
from profstubs.trace.analyse import keys
from profstubs.trace.analyse.gaps import outliers
from profstubs.trace.analyse.paths import Paths
from profstubs.trace.analyse.stats import SORT_KEYS, Groups, Hotspot, Row, Stats
from profstubs.trace.analyse.view import View
from profstubs.trace.read import forest
from profstubs.trace.read.forest import Array
from profstubs.trace.read.tables import Tables

_FEWEST_ROWS_PER_GROUP = 8


@dataclass
class Open:
    """An unfinished range with no unfinished range inside it."""

    scope: str
    process: str
    pid: int
    thread: str
    info: dict[str, Value]
    open_for_ns: int | None
    """Known while its process is still recording."""


@dataclass
class CounterSummary:
    name: str
    samples: int
    min: float
    mean: float
    max: float
    last: float


@dataclass
class Gap:
    """A path at which one group spends more of its own time than the others do."""

    path: str
    group: str
    self_ns: int
    others_ns: int


@dataclass
class Summary:
    ranges: int
    processes: int
    threads: int
    wall_ns: int | None
    live: bool
    dropped: int
    unfinished: int
    problems: list[str]
    where: list[str]
    devices: list[str]
    rows: list[Row]
    rows_left_out: int
    groups_left_out: int
    most_self_time: Hotspot | None
    most_running: Hotspot | None
    """The same among what was not mostly suspended."""
    gaps: list[Gap]
    open: list[Open]
    open_left_out: int
    marks: dict[str, int]
    counters: list[CounterSummary]
    names_left_out: int


def summarize(
    view: View,
    where: list[str],
    by: str | None,
    flat: bool,
    sort: str | None,
    depth: int | None,
    limit: int | None,
) -> Summary:
    for name, number in (("depth", depth), ("limit", limit)):
        if number is not None and number < 1:
            raise TraceError(f"{name} must be 1 or more, not {number}")
    tables = view.tables
    sort = sort.strip().lower() if sort else "self" if flat else "total"
    if sort not in SORT_KEYS:
        raise TraceError(f"cannot sort by {sort!r}; choose from {', '.join(SORT_KEYS)}")
    key = None if by is None else keys.find(tables, by)
    grouped = view if key is None else view.by(key)
    groups, paths, uneven = Groups(grouped), Paths(grouped), []
    if key is None:
        places = [0] * len(groups.numbers)
    else:
        slow = outliers(grouped, paths, groups, int(np.sum(groups.numbers < len(key.values))))
        places = _shown(groups, key, sort, limit, [gap.place for gap in slow])
        uneven = [
            Gap(paths.spell(path), _label(groups, key, place), *times)
            for place, path, *times in slow
        ]
    stats, rows = Stats(grouped, paths, groups, places, flat), []
    del paths
    for place in places:
        below = list(stats.rows(place, sort, depth, limit and max(limit // len(places), 1)))
        rows += below if key is None else _under_heading(groups, key, place, below)

    few = None if limit is None else max(limit // 6, 1)
    ranges = view.rows(Kind.RANGE)
    unfinished = ranges[tables.duration[ranges] < 0]
    innermost = unfinished[~np.isin(unfinished, tables.range_parent[unfinished])]
    oldest = innermost[np.argsort(tables.start[innermost], kind="stable")[:few]]
    marks, mark_names = _marks(tables, view.rows(Kind.MARK), few)
    counters, counter_names = _counters(tables, view.rows(Kind.COUNTER), few)
    threads = np.flatnonzero(np.bincount(tables.thread[ranges]))
    return Summary(
        ranges=len(ranges),
        processes=len(np.unique(tables.thread_process[threads])),
        threads=len(threads),
        wall_ns=_wall_ns(tables, ranges),
        live=any(process.live for process in tables.processes),
        dropped=tables.dropped,
        unfinished=len(unfinished),
        problems=tables.problems,
        where=where,
        devices=tables.notes.intern(tables.notes.key[tables.device_us(ranges)[2]])[0],
        rows=rows,
        rows_left_out=len(stats)
        - sum(row.calls > 0 and (key is None or row.depth > 0) for row in rows),
        groups_left_out=len(groups.numbers) - len(places),
        most_self_time=None if key else stats.most_self_time(),
        most_running=None if key else stats.most_self_time(running=True),
        gaps=uneven,
        open=[_open(tables, row) for row in oldest.tolist()],
        open_left_out=len(innermost) - len(oldest),
        marks=marks,
        counters=counters,
        names_left_out=mark_names + counter_names - len(marks) - len(counters),
    )


def _wall_ns(tables: Tables, ranges: Array) -> int | None:
    if not len(ranges):
        return None
    times = tables.start[ranges]
    first = int(times.min())
    times += tables.duration[ranges].clip(min=0)
    return int(times.max()) - first


def _shown(
    groups: Groups, key: keys.Key, sort: str, limit: int | None, slow: list[int]
) -> list[int]:
    """The places of the slow and the largest groups, or of all in order of value if they fit."""
    size = getattr(groups.sums, "total" if sort == "name" else sort)
    most = None if limit is None else max(limit // _FEWEST_ROWS_PER_GROUP, 2)
    largest = np.lexsort((-size, groups.numbers == len(key.values)))[:most].tolist()
    places = list(dict.fromkeys([*slow, *largest]))[:most]

    def by_value(place: int) -> tuple[bool, float, str]:
        value = _value(groups, key, place)
        return (False, value, "") if isinstance(value, (int, float)) else (True, 0, str(value))

    return sorted(places, key=by_value) if len(places) == len(size) else places


def _value(groups: Groups, key: keys.Key, place: int) -> Value:
    group = int(groups.numbers[place])
    return key.values[group] if group < len(key.values) else "(none)"


def _label(groups: Groups, key: keys.Key, place: int) -> str:
    return f"{key.name}={_value(groups, key, place)}"


def _under_heading(groups: Groups, key: keys.Key, place: int, rows: list[Row]) -> list[Row]:
    label = _label(groups, key, place)
    heading = groups.sums.fill(Row(label, "", 0, label), place)
    heading.self_ns = None
    for row in rows:
        row.group, row.depth = label, row.depth + 1
    return [heading, *rows]


def _open(tables: Tables, row: int) -> Open:
    thread = tables.thread[row]
    process = tables.processes[tables.thread_process[thread]]
    return Open(
        tables.scope(row, longest=1000),
        process.name,
        process.identity.pid,
        tables.threads[thread].name,
        tables.notes.chain(int(tables.info[row])),
        max(time.time_ns() - int(tables.start[row]), 0) if process.live else None,
    )


def _commonest(tables: Tables, rows: Array, most: int | None) -> tuple[Array, Array, Array]:
    """The names among those rows, how often each occurs, and the places of the commonest."""
    names, place = forest.numbered(tables.name[rows])
    counts = np.bincount(place)
    return names, counts, np.argsort(-counts, kind="stable")[:most]


def _marks(tables: Tables, rows: Array, most: int | None) -> tuple[dict[str, int], int]:
    names, counts, shown = _commonest(tables, rows, most)
    return {tables.names[names[i]]: int(counts[i]) for i in shown}, len(names)


def _counters(tables: Tables, rows: Array, most: int | None) -> tuple[list[CounterSummary], int]:
    names, counts, shown = _commonest(tables, rows, most)
    values = tables.duration[rows[np.lexsort((tables.start[rows], tables.name[rows]))]].view(float)
    ends = np.cumsum(counts)
    summaries = []
    for i in shown:
        samples = values[ends[i] - counts[i] : ends[i]]
        numbers = samples if np.isnan(samples).all() else samples[~np.isnan(samples)]
        with np.errstate(all="ignore"):
            figures = (numbers.min(), numbers.mean(), numbers.max(), samples[-1])
        summaries.append(CounterSummary(tables.names[names[i]], len(samples), *map(float, figures)))
    return summaries, len(names)
