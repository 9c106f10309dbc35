"""Everything that the page of a recording shows, as data. `write/page/` lays it out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from profstubs.trace.analyse import keys
from profstubs.trace.analyse.messages import LONGEST_MESSAGE, Messages
from profstubs.trace.analyse.passes import Series, Spreads
from profstubs.trace.analyse.stats import Hotspot, Row
from profstubs.trace.analyse.summary import CounterSummary, Open, Summary, Summed, sum_up
from profstubs.trace.analyse.waits import Wait
from profstubs.trace.analyse.waterfalls import Waterfall, Waterfalls
from profstubs.trace.read.recording import Recording

Rank: TypeAlias = tuple[bool, float]

DEEPEST = 200

_MOST_LISTED = 24
_MOST_GROUPS = 16
_ROWS_OF_GROUPS = 640
_BINS = 32
_SLOWEST = 5
_MOST_WATERFALLS = 600
_STRETCHES = 240
_MOST_LINES = 8


@dataclass
class Branch:
    """One path of a tree."""

    path: int
    rows: list[Row]
    """One for each group."""
    is_folded: bool
    """The text report would hide it, as a pass-through frame, a nested import or a small call."""
    edges_ns: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    """How many recorded ranges took from each edge up to the next."""
    errors: dict[str, int] = field(default_factory=dict)
    slow_calls: int = 0
    """How many waterfalls it has, if the page has room."""


class Point(NamedTuple):
    place: float
    """From 0 to 1, in the time from the first sample of any counter to the last."""
    least: float
    mean: float
    most: float


class Chart(NamedTuple):
    lines: dict[str, list[Point]]
    """By process."""
    lines_left_out: int


class SideBySide(NamedTuple):
    key: str
    summary: Summary
    tree: list[Branch]
    ranked: list[int]


def ranked_with_parents(depths: Sequence[int], ranks: Sequence[Rank]) -> list[int]:
    """The places of a tree's rows, highest rank first. A row ranks as high as any below it."""
    highest: list[Rank] = []
    below: dict[int, Rank] = {}  # By depth, the highest among the later siblings.
    for depth, rank in zip(reversed(depths), reversed(ranks), strict=True):
        highest.append(max(rank, below.pop(depth + 1, rank)))
        below[depth] = max(highest[-1], below.get(depth, rank))
    highest.reverse()
    return sorted(range(len(highest)), key=highest.__getitem__, reverse=True)


def _ranked(tree: Sequence[Branch]) -> list[int]:
    """What is not folded comes first, by total time."""
    ranks = [(not b.is_folded, max(row.total_ns or 0 for row in b.rows)) for b in tree]
    return ranked_with_parents([branch.rows[0].depth for branch in tree], ranks)


def _edges(least_ns: int, most_ns: int) -> list[int]:
    """Each is the same multiple of the one before, as nearly as whole nanoseconds allow."""
    first, stop = max(least_ns, 1), most_ns + 1
    inner = (round(first * (stop / first) ** (i / _BINS)) for i in range(_BINS))
    return sorted({least_ns, *(edge for edge in inner if least_ns < edge < stop), stop})


class Survey:
    """It takes three walks for any number of paths, and three more for several processes."""

    def __init__(
        self,
        recording: Recording,
        conditions: Sequence[keys.Condition],
        where: list[str],
        depth: int | None,
        most_rows: int,
    ) -> None:
        keys.require_positive(depth=depth)
        self._recording, self._conditions = recording, conditions
        self.depth, self._folds = min(depth or DEEPEST, DEEPEST), recording.has_sources
        self._summed = summed = self._sum_up(where, None, most_rows, _MOST_LISTED)
        self.summary = summed.summary
        self.tree = [
            Branch(path, rows, self._folds and path not in summed.stats.shown)
            for path, rows in self._unfolded(summed, most_rows).items()
        ]
        self.whole_ns = round(summed.totals_ns[0])
        self.paths_with_calls = len(summed.stats)
        self.ranked = _ranked(self.tree)
        """The places in `tree`, with those that matter most first."""
        self._detailed = [self.tree[place] for place in self.ranked[: most_rows // 5]]
        series = self._look_closer()
        self.charts = [self._chart(series, title) for title in summed.counter_titles]
        self._withhold_messages(self.summary, self.tree)
        self.side_by_side = self._side_by_side(where) if self.summary.processes > 1 else None

    @property
    def program(self) -> str | None:
        """The name of the first process that runs a script, or else of the first of all."""
        names = (
            process.name.removeprefix(f"rank {process.facts.get('rank')}: ")
            for process in self._recording.processes
        )
        return max(names, key=lambda name: name.endswith(".py"), default=None)

    @property
    def stranded_ns(self) -> int:
        """The part of `whole_ns` that is in no outermost row's total, though that row has one.

        It is in ranges whose ancestors are all unfinished or not selected.
        """
        stranded_ns, has_total = 0, False
        for branch in self.tree:
            if not (row := branch.rows[0]).depth:
                has_total = bool(row.total_ns)
            elif has_total:
                stranded_ns += self._spreads.outermost_ns(branch.path)
        return stranded_ns

    @property
    def samples_span_ns(self) -> tuple[int, int]:
        """The first and the last sample of any counter, from the start of the recording."""
        overview, start_ns = self._summed.overview, self._recording.start_ns
        return overview.first_sample_ns - start_ns, overview.last_sample_ns - start_ns

    def _sum_up(self, where: list[str], by: str | None, limit: int, most_listed: int) -> Summed:
        shape = (False, None, self.depth, limit, True, most_listed)
        return sum_up(self._recording, self._conditions, where, by, *shape)

    def _unfolded(self, summed: Summed, most: int) -> dict[int, list[Row]]:
        """The rows that the text report would show, and the largest of those that it folds."""
        paths = [*summed.stats.largest_paths(most), *sorted(summed.stats.shown)]
        return summed.stats.rows_at(paths, summed.totals_ns, self.depth)

    def _look_closer(self) -> Series:
        """One walk for the distributions, the slowest, the errors and the counters."""
        walk, overview = self._summed.walk, self._summed.overview
        for branch in self._detailed:
            least_ns, [row] = self._summed.stats.shortest_ns(branch.path), branch.rows
            if least_ns is not None and least_ns < (most_ns := row.max_ns or 0):
                branch.edges_ns = _edges(least_ns, most_ns)
        edges = {branch.path: branch.edges_ns for branch in self.tree}
        walk.watcher = self._spreads = Spreads(walk, edges, _SLOWEST, LONGEST_MESSAGE)
        self._span_ns = max(overview.last_sample_ns - overview.first_sample_ns, 0)
        self._width_ns = self._span_ns // _STRETCHES + 1
        processes = [thread.process for thread in self._recording.threads]
        stretches = overview.first_sample_ns, self._width_ns, _STRETCHES
        walk.run(series := Series(self._summed.counter_titles, processes, *stretches, _MOST_LINES))
        for branch in self.tree:
            branch.counts = self._spreads.counts(branch.path)
            branch.slow_calls = len(self._spreads.slowest(branch.path))
            branch.errors = self._spreads.errors.get(branch.path, {})
        self._messages = Messages(self._spreads.messages)
        return series

    def _chart(self, series: Series, title: int) -> Chart:
        lines, scale = {}, self._width_ns / max(self._span_ns, 1)
        for number in sorted(number for number, line in series.lines[title].items() if line):
            process = self._recording.processes[number]
            lines[f"{process.name} ({process.pid})"] = [
                Point(min(stretch * scale, 1), *figures)
                for stretch, *figures in series.points(title, number)
                if all(map(math.isfinite, figures))
            ]
        return Chart(lines, len(series.lines[title]) - len(lines))

    def _withhold_messages(self, summary: Summary, tree: list[Branch]) -> None:
        messages = self._messages
        rows = (*summary.rows, *summary.hotspots, *(row for branch in tree for row in branch.rows))
        spots = filter(None, (summary.most_self_time, summary.most_running))
        named: list[Row | Hotspot | CounterSummary | Wait] = [*rows, *spots]
        named += [*summary.counters, *summary.waits]
        for each in named:
            each.name = messages.of_name(each.name)
        placed: list[Wait | Open] = [*summary.waits, *summary.open]
        for item in placed:
            item.scope, item.info = messages.of_path(item.scope), messages.withheld_from(item.info)
        for gap in summary.gaps:
            gap.path = messages.of_path(gap.path)
        marks = Counter[str]()
        for name, number in summary.marks.items():
            marks[messages.withheld(name)] += number
        summary.marks = marks

    def _side_by_side(self, where: list[str]) -> SideBySide | None:
        ranks = {process.facts.get("rank") for process in self._recording.processes} - {None}
        for key in ["rank"] * (len(ranks) > 1) + ["process"]:
            summed = self._sum_up(where, key, _ROWS_OF_GROUPS, _MOST_GROUPS)
            if len(summed.totals_ns) > 1:
                shown = {branch.rows[0].path for branch in self.tree if not branch.is_folded}
                tree = [
                    Branch(path, rows, self._folds and rows[0].path not in shown)
                    for path, rows in self._unfolded(summed, _ROWS_OF_GROUPS).items()
                ]
                self._withhold_messages(summed.summary, tree)
                return SideBySide(key, summed.summary, tree, _ranked(tree))
        return None

    def waterfalls(self) -> Iterator[tuple[Branch, Waterfall]]:
        """Of the slowest ranges of each branch. Those that matter most come first."""
        wanted = sorted(
            (rank * place, rank, position)
            for rank, branch in enumerate(self._detailed, 1)
            for place, position in enumerate(self._spreads.slowest(branch.path), 1)
        )[:_MOST_WATERFALLS]
        positions = [position for _, _, position in wanted]
        found = Waterfalls(self._recording, self._summed.walk, positions, self._messages)
        for _, rank, position in wanted:
            branch = self._detailed[rank - 1]
            yield branch, found.of(position, self.depth - branch.rows[0].depth)
