"""The groups of `by`: which to show, and where one, such as a straggling rank, is much slower."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from profstubs._core.text import Value
from profstubs.trace.analyse.keys import Key
from profstubs.trace.analyse.passes import Cells, SelfTimes, Walk, WhileFewGroups
from profstubs.trace.analyse.stats import Row, Stats, largest, spell

_FEW_GROUPS, _FEW_PATHS = 64, 8192
_LIKELY_GROUPS = 16
_MOST_TIMES = 8_000_000
_MOST_EXAMINED = 1000
_MOST_GAPS = 3
_CUT = re.compile(r"… \[cut from \d+ ")
_LEAST_RATIO = 1.5
_LEAST_SHARE = 0.05  # Of the group's total. Below that, a difference explains nothing.


@dataclass
class Gap:
    """A path at which one group spends more of its own time than the others do."""

    path: str
    group: str
    self_ns: int
    others_ns: int
    """The median of the other groups that have that path, or 0 if none has."""


class Groups:
    """Each with the figures of its outermost ranges. Group 0 has the ranges with no value.

    With few groups, one pass finds everything. With many, a second finds the gaps, and also sums
    the ranges of the largest groups. A third is needed only if any other group is to be shown.
    """

    def __init__(self, walk: Walk, key: Key, flat: bool) -> None:
        self._walk, self._key, self._flat = walk, key, flat
        self._cells = Cells(walk, "group")
        self._of_path = SelfTimes()
        self._of_few = SelfTimes(range(_FEW_PATHS), _FEW_GROUPS + 1)
        self._stats = Stats(walk, (), flat)
        self._summed: set[int] = set()
        """The groups that `_stats` has, once there are many."""
        few = (WhileFewGroups(walk, c, _FEW_GROUPS) for c in (self._of_few, self._stats.collector))
        self.collectors = [self._cells, self._of_path, *few]
        """To be run through the walk, before anything else is asked."""

    @property
    def _value_count(self) -> int:
        return len(self._walk.tests[-1].values)

    def _summing(self, groups: Sequence[int]) -> Cells:
        self._summed, self._stats = set(groups), Stats(self._walk, groups, self._flat)
        return self._stats.collector

    def stats(self, groups: list[int]) -> Stats:
        """The sums of those groups, from one more pass if none has made them yet."""
        if self._value_count > _FEW_GROUPS and not self._summed.issuperset(groups):
            self._walk.run(self._summing(groups))
        self._stats.keep_only(set(groups))
        return self._stats

    def __len__(self) -> int:
        return len(self._cells)

    def totals(self, groups: list[int]) -> dict[int, float]:
        total, cells = self._cells.column("total"), [self._cells.number(g, 0) for g in groups]
        return {g: total[cell] for g, cell in zip(groups, cells, strict=True) if cell is not None}

    def _value(self, group: int) -> Value:
        return self._walk.tests[-1].values[group - 1] if group else "(none)"

    def _label(self, group: int) -> str:
        return f"{self._key.name}={self._value(group)}"

    def _self_times(self) -> tuple[Sequence[int], SelfTimes]:
        """Some paths, and a line for each. With very many groups, only the largest paths fit."""
        values, sizes = self._value_count, [time for time, _ in self._of_path.slowest()]
        paths = [path for path, size in enumerate(sizes) if size]
        if not paths or (values <= _FEW_GROUPS and len(sizes) <= _FEW_PATHS):
            return range(_FEW_PATHS), self._of_few
        paths = largest(paths, sizes, max(_MOST_TIMES // values, 1))
        times = SelfTimes(paths, values + 1)
        if values <= _FEW_GROUPS:
            self._walk.run(times)
        else:
            group_of, total = self._cells.column("group"), self._cells.column("total")
            likely = [int(group_of[c]) for c in largest(range(len(self)), total, _LIKELY_GROUPS)]
            self._walk.run(times, self._summing(likely))
        return paths, times

    def gaps(self) -> list[tuple[int, Gap]]:
        """The largest, with their groups, whether or not a report has room for those."""
        if len(self) - (self._cells.number(0, 0) is not None) < 2:
            return []
        paths, times = self._self_times()
        slowest = times.slowest()
        totals = self.totals(list({group for _, group in slowest}))
        floors = [_LEAST_SHARE * totals.get(group, 0) for _, group in slowest]
        lines = (line for line, (most, _) in enumerate(slowest) if most > floors[line])
        found = []
        for line in largest(lines, [most for most, _ in slowest], _MOST_EXAMINED):
            most, group = slowest[line]
            usual = times.usual(line, group)
            if most > max(_LEAST_RATIO * usual, usual + floors[line]):  # Never if it is NaN.
                path = spell(self._walk.paths, paths[line])
                found.append((group, Gap(path, self._label(group), int(most), int(usual))))
        return sorted(found, key=lambda pair: pair[1].others_ns - pair[1].self_ns)[:_MOST_GAPS]

    def shown(self, sort: str | None, most: int | None, slow: list[int]) -> list[int]:
        """The first groups by `sort`. With none, the largest and the slow, or all by value."""
        group_of = self._cells.column("group")
        cells = (cell for cell, group in enumerate(group_of) if group)
        others = [0] * (self._cells.number(0, 0) is not None)

        def by_value(group: int) -> tuple[bool, float, str]:
            value = self._value(group)
            return (False, value, "") if isinstance(value, (int, float)) else (True, 0, str(value))

        if sort == "name" or (sort is None and len(self) <= (most or len(self))):
            return [*sorted((int(group_of[cell]) for cell in cells), key=by_value), *others][:most]
        ranked = [
            int(group_of[c]) for c in largest(cells, self._cells.column(sort or "total"), most)
        ]
        first = [] if sort else slow[: most and most - 1]  # The largest always has a place.
        return list(dict.fromkeys([*first, *ranked, *others]))[:most]

    def has_cut_values(self) -> bool:
        """Whether a value was cut with no checksum, so that it may stand for several."""
        return any(_CUT.search(v) for v in self._walk.tests[-1].values if isinstance(v, str))

    def under_headings(self, rows_of: dict[int, list[Row]]) -> list[Row]:
        cells = {g: cell for g in rows_of if (cell := self._cells.number(g, 0)) is not None}
        self._cells.find_percentiles(cells.values())
        rows = []
        for group, cell in cells.items():
            label = self._label(group)
            heading = self._cells.fill(Row(label, "", 0, label), cell)
            heading.self_ns = heading.least_self_ns = heading.waiting_ns = None
            for row in rows_of[group]:
                row.group, row.depth = label, row.depth + 1
            rows += [heading, *rows_of[group]]
        return rows
