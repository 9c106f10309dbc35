"""Summing ranges up by path or by name, into the rows of a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from profstubs._core.format1 import Kind
from profstubs.trace.analyse.paths import LONGEST_PATH, Paths
from profstubs.trace.analyse.view import View
from profstubs.trace.read import forest
from profstubs.trace.read.forest import Array, pick, rows_where

SORT_KEYS = ("total", "self", "calls", "busy", "p50", "p99", "max", "device", "errors", "name")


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


@dataclass
class Hotspot:
    name: str
    self_ns: int
    share: float
    """Of all self time."""


class Sums:
    """The figures of each cell, given the cell of each of some rows of a view."""

    def __init__(self, view: View, rows: Array, cell: Array, cells: int) -> None:
        tables, source = view.tables, view.source(rows)

        def total(places: Array, weights: Array | None = None) -> Array:
            known = None if weights is None else np.maximum(weights, 0, dtype=float)
            return np.bincount(places, known, cells)

        duration = tables.duration[source]
        self.calls = total(cell)
        self.unfinished = total(cell[duration < 0])
        self.total = total(cell, duration)
        self.self = total(cell, view.self_ns[rows])
        self.p50, self.p99, self.max = self._percentiles(cell, duration)
        del duration
        busy = tables.busy_ns(source)
        known = total(cell[busy < 0]) == self.unfinished
        self.busy = np.where(known, total(cell, busy), -1)
        self.errors = total(cell[tables.notes.first(Kind.ERROR, source)[0]])
        timed, device_us, _ = tables.device_us(source)
        self.device_calls, self.device = total(cell[timed]), total(cell[timed], device_us)

    def _percentiles(self, cell: Array, duration: Array) -> list[Array]:
        """By nearest rank, from one sort of each cell and duration packed into a word."""
        values = None
        bits = 62 - len(self.calls).bit_length()
        if duration.max(initial=0) + 1 >> bits:
            values, duration = forest.numbered(duration)
        packed = cell.astype(np.int64)
        packed <<= bits
        packed += duration
        packed += 1
        packed.sort()
        finished = self.calls - self.unfinished
        before = np.cumsum(self.calls) - finished - 1
        places = (np.maximum(before - (-finished * p // 100), 0) for p in (50, 99, 100))
        found = [(pick(packed, place) & (1 << bits) - 1) - 1 for place in places]
        return found if values is None else [values[ranks] for ranks in found]

    def fill(self, row: Row, cell: int) -> Row:
        row.calls, row.unfinished = int(self.calls[cell]), int(self.unfinished[cell])
        row.errors, row.device_calls = int(self.errors[cell]), int(self.device_calls[cell])
        if row.calls > row.unfinished:
            row.total_ns, row.self_ns = int(self.total[cell]), int(self.self[cell])
            row.p50_ns, row.p99_ns = int(self.p50[cell]), int(self.p99[cell])
            row.max_ns = int(self.max[cell])
            row.busy_ns = int(self.busy[cell]) if self.busy[cell] >= 0 else None
        if row.device_calls:
            row.device_us = float(self.device[cell])
        return row


class Groups:
    """A view's groups, each with the figures of its outermost ranges."""

    def __init__(self, view: View) -> None:
        tables = view.tables
        counted = view.column(tables.is_range) & (view.group >= 0)
        above = view.range_parent
        inner = pick(counted & (view.column(tables.duration) >= 0), above, 0)
        rows = rows_where(counted & ~(inner & (pick(view.group, above) == view.group)))
        self.numbers, cell = forest.numbered(view.group[rows])
        self.sums = Sums(view, rows, cell, len(self.numbers))


class Stats:
    """Some groups' ranges in cells: one for each group and path, or if flat each group and name."""

    def __init__(
        self, view: View, paths: Paths, groups: Groups, places: list[int], flat: bool
    ) -> None:
        tables = view.tables
        self._spell, self._groups, self._flat = paths.spell_name, groups, flat
        self._path_name, self._path_parent = paths.name, paths.parent
        rows = rows_where(
            view.column(tables.is_range) & np.isin(view.group, groups.numbers[places])
        )
        group, path = view.group[rows], paths.of_row[rows]
        if flat:
            nested = self._inside_its_own_name(np.unique(path))[path]
            path, self._path_name = paths.name_of_row[rows], np.arange(2 * len(tables.names))
            self._path_parent = np.full(len(self._path_name), -1, np.int32)
        keys, cell = forest.numbered(group.astype(np.int64) << 32 | path)
        del path
        self._cell_group, self._cell_path = keys >> 32, keys & 0xFFFFFFFF
        self.sums = Sums(view, rows, cell, len(keys))
        if flat and nested.any():
            outer = Sums(view, rows[~nested], cell[~nested], len(keys))
            for figure in ("total", "busy", "device"):
                whole = outer.calls > outer.unfinished
                getattr(self.sums, figure)[whole] = getattr(outer, figure)[whole]
        self._depth = forest.depths(self._path_parent)[self._cell_path]

    def _inside_its_own_name(self, counted: Array) -> Array:
        """Which paths repeat a counted ancestor's name. Recursion must count once in a total."""
        nested = np.zeros(len(self._path_name), bool)
        repeated = np.zeros(len(nested), bool)
        repeated[counted] = np.bincount(self._path_name[counted])[self._path_name[counted]] > 1
        above = pick(forest.nearest(self._path_parent, repeated), self._path_parent)
        children = defaultdict(list)
        for path, parent in zip(
            rows_where(repeated).tolist(), above[repeated].tolist(), strict=True
        ):
            children[parent].append(path)
        names, inside = self._path_name.tolist(), defaultdict[int, int](int)
        stack = [(path, 1) for path in children[-1]]
        while stack:
            path, step = stack.pop()
            if step > 0:
                nested[path] = inside[names[path]] > 0
                stack += [(path, -1), *((child, 1) for child in children.get(path, ()))]
            inside[names[path]] += step
        return nested

    def __len__(self) -> int:
        return len(self._cell_path)

    def _name(self, path: int) -> str:
        return self._spell(int(self._path_name[path]))

    def most_self_time(self, running: bool = False) -> Hotspot | None:
        """If `running`, among the cells that were not suspended for most of their time."""
        own = self.sums.self * (2 * self.sums.busy > self.sums.total if running else 1)
        if not own.any():
            return None
        cell = own.argmax()
        share = float(own[cell] / self.sums.self.sum())
        return Hotspot(self._name(self._cell_path[cell]), int(own[cell]), share)

    def rows(self, place: int, sort: str, depth: int | None, limit: int | None) -> Iterator[Row]:
        """A group's largest cells with those that lead to them, parents first."""
        group = int(self._groups.numbers[place])
        cells = np.arange(*np.searchsorted(self._cell_group, [group, group + 1]))
        whole = self.sums.self[cells].sum() if self._flat else self._groups.sums.total[place]
        if depth is not None:
            cells = cells[self._depth[cells] < depth]
        size = getattr(self.sums, "total" if sort == "name" else sort)
        ranked = cells[np.argsort(-size[cells], kind="stable")[:limit]]
        cell_of = dict(zip(self._cell_path[cells].tolist(), cells.tolist(), strict=True))

        # A path takes its place among its siblings from the first ranked cell at or below it.
        children: dict[int, list[int]] = {-1: []}
        for path in self._cell_path[ranked].tolist():
            below: list[int] = []
            while path not in children:
                children[path], below = below, [path]
                path = int(self._path_parent[path])
            children[path] += below

        stack = [(-1, Row("", "", -1))]
        while stack:
            path, row = stack.pop()
            if path >= 0:
                yield row
            prefix = f"{row.path}/" if path >= 0 else ""
            if len(prefix) > LONGEST_PATH:
                prefix = "…" + prefix[-LONGEST_PATH:]
            rows = []
            for child in children[path]:
                name = self._name(child)
                rows.append((child, new := Row(name, prefix + name, row.depth + 1)))
                if child in cell_of:
                    self.sums.fill(new, cell_of[child])
                    part = new.self_ns if self._flat else new.total_ns
                    new.share = float(part / whole) if part is not None and whole else None
            if sort == "name":
                rows.sort(key=lambda pair: pair[1].name)
            stack += reversed(rows)
