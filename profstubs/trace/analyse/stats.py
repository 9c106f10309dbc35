"""Summing ranges up by path or by name, into the rows of a report."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import inf

from profstubs.annotating.ranges import DEFAULT_DOMAIN
from profstubs.trace.analyse.folding import Folding, Times, idle_times
from profstubs.trace.analyse.passes import Cells, Paths, Walk

LONGEST_PATH = 1000
_LEAST_HOTSPOT = 0.002
SORT_KEYS = (
    *("total", "self", "wait", "calls", "busy"),
    *("p50", "p99", "max", "device", "errors", "name"),
)


@dataclass(slots=True)
class Row:
    """The ranges at one path. A row with no calls only leads to those below it."""

    name: str
    path: str
    depth: int
    group: str | None = None
    calls: int = 0
    unfinished: int = 0
    errors: int = 0
    total_ns: int | None = None
    self_ns: int | None = None
    busy_ns: int | None = None
    p50_ns: int | None = None
    p99_ns: int | None = None
    max_ns: int | None = None
    device_us: float | None = None
    device_calls: int = 0
    share: float | None = None
    least_self_ns: int | None = None
    """If some of its ranges may have lost children, the self time that they surely have."""
    running_ns: int | None = None
    """Its self time, less the time for which it is known to have been suspended."""
    overhead_ns: int | None = None
    """An estimate of how much of its self time the sources have added."""
    module: str | None = None
    """Of a function that was traced."""
    includes: list[str] = field(default_factory=list)
    """The retired functions that were seen inside it. Their time is in its self time."""
    folded_above: int = 0
    """How many rows between it and its parent are folded away."""
    domain: str = DEFAULT_DOMAIN
    waiting_ns: int | None = None
    """The time for which it waited for a blocked event loop or for a pool. It is no self time."""
    recorded_calls: int | None = None
    """How many of the calls were recorded, if sampling has left out any."""
    estimated: list[str] = field(default_factory=list)
    """The names of the figures that are estimates, because of sampling."""


@dataclass
class Hotspot:
    name: str
    self_ns: int
    share: float
    """Of all the self time that is known."""
    is_least: bool = False
    """Some of its ranges may have lost children, so it may have had more."""


def largest(numbers: Iterable[int], sizes: Sequence[float], most: int | None) -> list[int]:
    if most is None:
        return sorted(numbers, key=sizes.__getitem__, reverse=True)
    return heapq.nlargest(most, numbers, key=sizes.__getitem__)


def spell(paths: Paths, path: int) -> str:
    text = paths.label(path)
    while (path := paths.parent(path)) and len(text) < LONGEST_PATH:
        text = f"{paths.label(path)}/{text}"
    return text


class Stats:
    """Some groups' ranges in cells: one for each group and path, or if flat each group and name."""

    def __init__(self, walk: Walk, groups: Sequence[int], flat: bool) -> None:
        self._paths, self._flat = walk.paths, flat
        self._cells = Cells(walk, "name" if flat else "path", groups)
        self.collector = self._cells
        """To be run through the walk, before anything else is asked."""
        self._kept: list[int] | None = None
        self.shown: set[int] = set()
        """The paths that `rows` has given, for any group."""

    def __len__(self) -> int:
        return len(self._numbers())

    def keep_only(self, groups: Container[float]) -> None:
        """After the walk, count and rank only the cells of those groups."""
        self._kept = [c for c, group in enumerate(self._cells.column("group")) if group in groups]

    def _numbers(self) -> Sequence[int]:
        return range(len(self._cells)) if self._kept is None else self._kept

    def most_self_time(self, running: bool = False) -> Hotspot | None:
        """If `running`, among the cells that were not suspended for most of their time."""
        own, cells = self._cells.column("self"), self._numbers()
        if running:
            busy, total = self._cells.column("busy"), self._cells.column("total")
            found = largest((cell for cell in cells if 2 * busy[cell] > total[cell]), own, 1)
        else:
            found = largest(cells, own, 1)
        if not found or not own[cell := found[0]]:
            return None
        name = self._paths.label(int(self._cells.column("path")[cell]))
        is_least = bool(self._cells.column("lacks_self")[cell])
        return Hotspot(name, int(own[cell]), own[cell] / sum(own), is_least)

    def rows(
        self, totals: dict[int, float], sort: str, depth: int | None, limit: int | None, fold: bool
    ) -> dict[int, list[Row]]:
        """For each group, given its total, the largest cells with those that lead to them."""
        cells = self._cells
        path_of, own = cells.column("path"), cells.column("self")
        sizes = cells.column("total" if sort == "name" else sort)
        times = [cells.column(name) for name in ("total", "self", "max", "wait")] if fold else []
        of_group: dict[float, list[int]] = defaultdict(list)
        for cell, (group, level) in enumerate(
            zip(cells.column("group"), cells.column("depth"), strict=True)
        ):
            if fold or depth is None or level < depth:
                of_group[group].append(cell)
        trees: dict[int, tuple[Folding | None, dict[int, list[int]]]] = {}
        deepest = depth or inf
        for group in totals:
            numbers = of_group[group]
            if not fold:
                paths = (int(path_of[c]) for c in largest(numbers, sizes, limit))
                trees[group] = None, self._tree(paths, None)
                continue
            folding = Folding(
                self._paths, {int(path_of[c]): Times(*(t[c] for t in times)) for c in numbers}
            )
            for cell in numbers if sort == "total" else ():
                sizes[cell] = folding.sizes_ns[int(path_of[cell])]
            ranked = largest(numbers, sizes, None)
            places = ((path, folding.place(path)) for path in (int(path_of[c]) for c in ranked))
            shown = (p for p, place in places if place.shown_as == p and place.depth < deepest)
            trees[group] = folding, self._tree(islice(shown, limit), folding)
        self.shown = {path for _, tree in trees.values() for path in tree if path}
        self._find_percentiles((group, path) for group, (_, tree) in trees.items() for path in tree)
        if self._flat:
            totals = {group: sum(map(own.__getitem__, of_group[group])) for group in totals}
        return {g: [row for _, row in self._rows(g, *trees[g], totals[g], sort)] for g in trees}

    def largest_paths(self, most: int) -> list[int]:
        path_of = self._cells.column("path")
        return [
            int(path_of[c]) for c in largest(self._numbers(), self._cells.column("total"), most)
        ]

    def rows_at(
        self, paths: Iterable[int], totals: dict[int, float], depth: int
    ) -> dict[int, list[Row]]:
        """By path, parents first, a row for each group. It adds the paths above, and folds none."""
        folding, found = Folding(self._paths, {}), defaultdict(list)
        tree = self._tree((path for path in paths if folding.place(path).depth < depth), folding)
        self._find_percentiles((group, path) for group in totals for path in tree)
        for group, total in totals.items():
            for path, row in self._rows(group, folding, tree, total, "total"):
                found[path].append(row)
        return found

    def shortest_ns(self, path: int) -> int | None:
        """Of the finished ranges at that path, with no groups."""
        cell = self._cells.number(0, path)
        return None if cell is None else self._cells.shortest_ns(cell)

    def _find_percentiles(self, places: Iterable[tuple[int, int]]) -> None:
        numbers = (self._cells.number(group, path) for group, path in places)
        self._cells.find_percentiles(cell for cell in numbers if cell is not None)

    def idle_by_name(self) -> dict[int, float]:
        """Of cells by path: how long each name has waited for work, by the path of that name."""
        paths, own = self._cells.column("path"), self._cells.column("self")
        found: dict[int, float] = defaultdict(float)
        for path, ns in idle_times(
            self._paths, dict(zip(map(int, paths), own, strict=True))
        ).items():
            found[self._paths.of_name(path)] += ns
        return found

    def hotspots(self, most: int, idle_ns: dict[int, float]) -> list[Row]:
        """Of flat cells, those that ran for longest. All imports count as one."""
        cells, imports = self._cells, Row("imports", "imports", 0, running_ns=0)
        running, path_of, calls = map(cells.column, ("running", "path", "calls"))
        others = []
        for cell, path in enumerate(path_of):
            if (origin := self._paths.origin(int(path))) and origin.source == "imports":
                imports.calls += int(calls[cell])
                imports.running_ns = (imports.running_ns or 0) + int(running[cell])
            else:
                running[cell] -= idle_ns.get(int(path), 0)
                others.append(cell)
        cells.find_percentiles(found := largest(others, running, most))
        rows = [imports, *(self._row(int(path_of[cell]), cell, "", 0) for cell in found)]
        for row, cell in zip(rows[1:], found, strict=True):
            row.running_ns = int(running[cell])
        whole = sum(running)
        for row in rows:
            row.share = (row.running_ns or 0) / (whole or 1)
        ranked = sorted(rows, key=lambda row: row.running_ns or 0, reverse=True)
        return [row for row in ranked[:most] if (row.share or 0) >= _LEAST_HOTSPOT]

    @cached_property
    def _retired(self) -> dict[int, dict[str, int]]:
        return self._paths.retired_inside(self._flat)

    def includes(self, path: int) -> list[str]:
        seen = self._retired.get(path, {})
        return sorted(seen, key=seen.__getitem__, reverse=True)

    def _row(self, path: int, cell: int | None, prefix: str, depth: int) -> Row:
        name, origin = self._paths.name(path), self._paths.origin(path)
        row = Row(name, prefix + name, depth, module=origin.module if origin else None)
        row.includes, row.domain = self.includes(path), self._paths.domain(path) or DEFAULT_DOMAIN
        return row if cell is None else self._cells.fill(row, cell)

    def _rows(
        self,
        group: int,
        folding: Folding | None,
        children: dict[int, list[int]],
        whole: float,
        sort: str,
    ) -> Iterator[tuple[int, Row]]:
        """Parents first, each with its path."""
        stack = [(0, Row("", "", -1))]
        while stack:
            path, row = stack.pop()
            if path:
                yield path, row
            prefix = f"{row.path}/" if path else ""
            if len(prefix) > LONGEST_PATH:
                prefix = "…" + prefix[-LONGEST_PATH:]
            rows = []
            for child in children[path]:
                new = self._row(child, self._cells.number(group, child), prefix, row.depth + 1)
                new.folded_above = folding.place(child).folded_above if folding else 0
                part = new.least_self_ns or new.self_ns if self._flat else new.total_ns
                new.share = part / whole if part is not None and whole else None
                rows.append((child, new))
            if sort == "name":
                rows.sort(key=lambda pair: pair[1].name)
            stack += reversed(rows)

    def _tree(self, ranked: Iterable[int], folding: Folding | None) -> dict[int, list[int]]:
        """A path takes its place among its siblings from the first ranked one at or below it."""
        children: dict[int, list[int]] = {0: []}
        for path in ranked:
            below: list[int] = []
            while path not in children:
                children[path], below = below, [path]
                path = folding.place(path).parent if folding else self._paths.parent(path)
            children[path] += below
        return children
