"""The groups of `by`: which to show, and where one, such as a straggling rank, is much slower."""

from __future__ import annotations

from dataclasses import dataclass

from profstubs._core.text import Value
from profstubs.trace.analyse.keys import Key
from profstubs.trace.analyse.passes import Cells, SelfTimes, Walk
from profstubs.trace.analyse.stats import Row, largest, spell

_FEWEST_ROWS_PER_GROUP = 8
_MOST_TIMES = 8_000_000
_MOST_EXAMINED = 1000
_MOST_GAPS = 3
_LEAST_RATIO = 1.5
_LEAST_SHARE = 0.05  # Of the group's total. Below that, a difference explains nothing.


@dataclass
class Gap:
    """A path at which one group spends more of its own time than the others do."""

    path: str
    group: str
    self_ns: int
    others_ns: int


class Groups:
    """Each with the figures of its outermost ranges. Group 0 has the ranges with no value."""

    def __init__(self, walk: Walk, key: Key) -> None:
        self._walk, self._key = walk, key
        self._cells = Cells(walk, "group")
        self._of_path = SelfTimes()
        self.collectors = [self._cells, self._of_path]
        """To be run through the walk, before anything else is asked."""

    def __len__(self) -> int:
        return len(self._cells)

    def totals(self, groups: list[int]) -> dict[int, float]:
        total, cells = self._cells.column("total"), [self._cells.number(g, 0) for g in groups]
        return {g: total[cell] for g, cell in zip(groups, cells, strict=True) if cell is not None}

    def _value(self, group: int) -> Value:
        return self._walk.tests[-1].values[group - 1] if group else "(none)"

    def _label(self, group: int) -> str:
        return f"{self._key.name}={self._value(group)}"

    def gaps(self) -> list[tuple[int, Gap]]:
        """The largest, with their groups, whether or not a report has room for those."""
        if len(self) - (self._cells.number(0, 0) is not None) < 2:
            return []
        # With very many groups, only the largest paths fit.
        columns, of_path = len(self._walk.tests[-1].values) + 1, self._of_path.slowest()
        sizes = [time for time, _ in of_path]
        paths = [path for path, size in enumerate(sizes) if size]
        paths = largest(paths, sizes, max(_MOST_TIMES // (columns - 1), 1))
        if not paths:
            return []
        self._walk.run(times := SelfTimes(paths, columns))
        slowest = times.slowest()
        totals = self.totals([group for _, group in slowest])
        floors = [_LEAST_SHARE * totals.get(group, 0) for _, group in slowest]
        lines = (line for line, (most, _) in enumerate(slowest) if most > floors[line])
        found = []
        for line in largest(lines, [most for most, _ in slowest], _MOST_EXAMINED):
            most, group = slowest[line]
            usual = times.usual(line, group)
            if usual is not None and most > max(_LEAST_RATIO * usual, usual + floors[line]):
                path = spell(self._walk.paths, paths[line])
                found.append((group, Gap(path, self._label(group), int(most), int(usual))))
        return sorted(found, key=lambda pair: pair[1].others_ns - pair[1].self_ns)[:_MOST_GAPS]

    def shown(self, sort: str, limit: int | None, slow: list[int]) -> list[int]:
        """The slow and the largest groups, or all in order of value if they fit."""
        group_of = self._cells.column("group")
        sizes = self._cells.column("total" if sort == "name" else sort)
        most = None if limit is None else max(limit // _FEWEST_ROWS_PER_GROUP, 2)
        cells = largest((cell for cell, group in enumerate(group_of) if group), sizes, most)
        others = [0] * (self._cells.number(0, 0) is not None)
        groups = list(dict.fromkeys([*slow, *(int(group_of[c]) for c in cells), *others]))[:most]

        def by_value(group: int) -> tuple[bool, float, str]:
            value = self._value(group)
            return (False, value, "") if isinstance(value, (int, float)) else (True, 0, str(value))

        return sorted(groups, key=by_value) if len(groups) == len(self) else groups

    def under_headings(self, rows_of: dict[int, list[Row]]) -> list[Row]:
        cells = {g: cell for g in rows_of if (cell := self._cells.number(g, 0)) is not None}
        self._cells.find_percentiles(cells.values())
        rows = []
        for group, cell in cells.items():
            label = self._label(group)
            heading = self._cells.fill(Row(label, "", 0, label), cell)
            heading.self_ns = heading.least_self_ns = None
            for row in rows_of[group]:
                row.group, row.depth = label, row.depth + 1
            rows += [heading, *rows_of[group]]
        return rows
