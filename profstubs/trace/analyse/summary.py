"""Everything that a report says, as data. `write/report.py` lays it out, and `--json` prints it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from profstubs._core.text import Value
from profstubs.errors import TraceError
from profstubs.trace.analyse import keys, waits
from profstubs.trace.analyse.groups import Gap, Groups
from profstubs.trace.analyse.passes import Overview, TooManyCopiesError, Walk
from profstubs.trace.analyse.stats import LONGEST_PATH, SORT_KEYS, Hotspot, Row, Stats
from profstubs.trace.analyse.waits import Wait
from profstubs.trace.read.recording import Recording, Span, Window

_HOTSPOTS = 12
_FEW_OPEN = 3
_FEW_WAITS = 4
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
    """Known while its process is still recording, and in a snapshot."""


@dataclass
class CounterSummary:
    name: str
    samples: int
    min: float
    mean: float
    max: float
    last: float


@dataclass
class Coverage:
    """What any answer is about, and all that makes it partial."""

    where: list[str]
    live: bool
    holds: Span | None
    """What a flight recording holds, once it has overwritten anything."""
    exit_status: int | None
    """Of the command, if `profstubs run` has made it. A signal's is negative."""
    was_abandoned: bool
    """Its process has ended without stopping it."""
    window: Window | None
    is_sampled: bool
    may_lack_skipped: bool
    """It is sampled, and a process may not have written its latest sums of skipped ranges."""
    dropped: int
    drops: dict[str, int]
    """The same by cause."""
    problems: list[str]


@dataclass
class Summary(Coverage):
    ranges: int
    skipped: int
    """How many more were counted and timed, but left out by sampling."""
    processes: int
    threads: int
    wall_ns: int | None
    unfinished: int
    devices: list[str]
    rows: list[Row]
    rows_left_out: int
    groups_left_out: int
    has_cut_groups: bool
    """The value of a group was cut, and may stand for several."""
    most_self_time: Hotspot | None
    most_running: Hotspot | None
    """The same among what was not mostly suspended."""
    hotspots: list[Row]
    """With sources, the names that have the most self time without suspension."""
    idle_ns: int
    """What those leave out: the time for which libraries' own threads waited for work."""
    outside: Row | None
    """With sources, the time that no finished range can cover, and what was seen in it."""
    retired_functions: int
    gaps: list[Gap]
    waits: list[Wait]
    waits_left_out: int
    open: list[Open]
    open_left_out: int
    marks: dict[str, int]
    counters: list[CounterSummary]
    names_left_out: int


class Summed(NamedTuple):
    """A summary, with what it was made from, for those who go on to ask more."""

    summary: Summary
    walk: Walk
    stats: Stats
    overview: Overview
    totals_ns: dict[int, float]
    """By the number of each group that is shown. With no key, the one group is 0."""
    counter_titles: list[int]
    """Of `summary.counters`."""


def coverage_of(recording: Recording, where: list[str]) -> Coverage:
    return Coverage(
        where,
        recording.is_live,
        recording.holds,
        recording.exit_status,
        recording.was_abandoned,
        recording.window,
        recording.index.has_skips,
        recording.may_lack_skipped(),
        recording.dropped,
        dict(recording.drops),
        list(recording.problems),
    )


def sum_up(
    recording: Recording,
    conditions: Sequence[keys.Condition],
    where: list[str],
    by: str | None,
    flat: bool,
    sort: str | None,
    depth: int | None,
    limit: int | None,
    fold: bool,
    most_listed: int | None = None,
) -> Summed:
    """`most_listed` bounds the groups, marks, counters and open ranges, in place of `limit`."""
    keys.require_positive(depth=depth, limit=limit)
    asked = sort.strip().lower() if sort else None
    if (sort := asked or ("self" if flat else "total")) not in SORT_KEYS:
        raise TraceError(f"cannot sort by {sort!r}{keys.choices(sort, 'choose from', SORT_KEYS)}")
    key = None if by is None else keys.find_for_groups(recording, by)
    walk = Walk(recording, conditions, key, with_paths=True)
    has_sources = recording.has_sources and not flat
    hotspots, idle_ns = [], {}
    if key is None:
        overview, stats = Overview(walk), Stats(walk, (), flat)
        if has_sources:
            by_name = Stats(walk, (), flat=True)
            walk.run(overview, stats.collector, by_name.collector)
            idle_ns = stats.idle_by_name()
            hotspots = by_name.hotspots(_HOTSPOTS, idle_ns)
        else:
            walk.run(overview, stats.collector)
        groups, gaps, totals = None, [], {0: overview.outermost_ns}
    else:
        overview, groups = _find_groups(walk, key, flat)
        gaps = groups.gaps()
        most = most_listed or (limit and max(limit // _FEWEST_ROWS_PER_GROUP, 2))
        totals = groups.totals(groups.shown(asked, most, [group for group, _ in gaps]))
        stats = groups.stats(list(totals))
    rows_each = limit and max(limit // max(len(totals), 1), 1)
    rows_of = stats.rows(totals, sort, depth, rows_each, fold and has_sources)

    few = most_listed or (limit and max(limit // 6, 1))
    few_open = few and min(few, _FEW_OPEN) if has_sources else few  # Each idle thread has one.
    unfinished = overview.unfinished()
    outer = {above for _, _, above, _ in unfinished}
    innermost = sorted(item for item in unfinished if item[1] not in outer)
    marks = sorted(overview.marks(), key=lambda mark: -mark[1])
    counters = sorted(overview.counters(), key=lambda counter: -counter[1])
    threads = overview.threads()
    largest_waits, waits_left_out = waits.summed(walk, few and min(few, _FEW_WAITS))
    summary = Summary(
        **vars(coverage_of(recording, where)),
        ranges=overview.ranges,
        skipped=overview.skipped,
        processes=len({recording.threads[thread].process for thread in threads}),
        threads=len(threads),
        wall_ns=overview.last_ns - overview.first_ns if overview.ranges else None,
        unfinished=len(unfinished),
        devices=overview.devices(),
        rows=rows_of[0] if groups is None else groups.under_headings(rows_of),
        rows_left_out=len(stats) - sum(row.calls > 0 for rows in rows_of.values() for row in rows),
        groups_left_out=0 if groups is None else len(groups) - len(totals),
        has_cut_groups=groups is not None and groups.has_cut_values(),
        most_self_time=None if key else stats.most_self_time(),
        most_running=None if key else stats.most_self_time(running=True),
        hotspots=hotspots,
        idle_ns=int(sum(idle_ns.values())),
        outside=_outside(overview, stats) if hotspots and not conditions else None,
        retired_functions=len(recording.index.retired),
        gaps=[gap for _, gap in gaps],
        waits=largest_waits,
        waits_left_out=waits_left_out,
        open=[_open(recording, walk, item) for item in innermost[:few_open]],
        open_left_out=len(innermost) - len(innermost[:few_open]),
        marks={walk.reader.label(title): number for title, number in marks[:few]},
        counters=[CounterSummary(walk.reader.label(c[0]), *c[1:]) for c in counters[:few]],
        names_left_out=len(marks) + len(counters) - len(marks[:few]) - len(counters[:few]),
    )
    return Summed(summary, walk, stats, overview, totals, [c[0] for c in counters[:few]])


def _outside(overview: Overview, stats: Stats) -> Row:
    """No thread's outermost ranges add up to more, so at least this much lies outside them."""
    outside_ns = max(overview.last_ns - overview.first_ns - int(overview.outermost_ns), 0)
    return Row("", "", 0, total_ns=outside_ns, includes=stats.includes(0))


def _find_groups(walk: Walk, key: keys.Key, flat: bool) -> tuple[Overview, Groups]:
    """A group shows what is inside its linked batches, unless that would take far too long."""
    overview, groups = Overview(walk), Groups(walk, key, flat)
    try:
        walk.run(overview, *groups.collectors)
    except TooManyCopiesError:
        if not walk.copies_insides:
            raise
        walk.copies_insides = False
        return _find_groups(walk, key, flat)
    return overview, groups


def _open(recording: Recording, walk: Walk, unfinished: tuple[int, int, int, int]) -> Open:
    start_ns, position, _, thread_number = unfinished
    thread = recording.threads[thread_number]
    process = recording.processes[thread.process]
    now_ns = time.time_ns() if process.live else process.copied_ns
    return Open(
        walk.reader.scope(position, LONGEST_PATH),
        process.name,
        process.pid,
        thread.name,
        walk.reader.info_of(position),
        None if now_ns is None else max(now_ns - start_ns, 0),
    )
