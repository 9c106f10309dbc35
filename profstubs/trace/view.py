"""A selection from a recording: which rows are in it, and in which group.

A batch serves many requests. So that each of them shows it, a view has further rows after the
recording's own: copies of the batch, hung under the range that it is linked to.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from profstubs.errors import TraceError
from profstubs.logformat import Kind
from profstubs.trace import forest, keys
from profstubs.trace.forest import Array, pick, rows_where
from profstubs.trace.tables import Tables


@dataclass
class View:
    tables: Tables
    group: Array
    """Each row's group, or -1 if it is not in the view."""
    copied: Array
    """The recording's row behind each further row."""
    copy_parent: Array
    copy_is_root: Array

    @classmethod
    def whole(cls, tables: Tables) -> View:
        none = np.empty(0, np.int32)
        return cls(tables, np.zeros(len(tables.kind), np.int8), none, none, none.astype(bool))

    def column(self, values: Array) -> Array:
        """One of the recording's columns, extended to the further rows."""
        return np.r_[values, values[self.copied]] if len(self.copied) else values

    def source(self, rows: Array) -> Array:
        """The recording's rows behind those of the view."""
        if len(self.copied):
            rows = self.column(np.arange(len(self.tables.kind), dtype=np.int32))[rows]
        return rows

    @cached_property
    def parent(self) -> Array:
        own = self.tables.parent
        return np.r_[own, self.copy_parent].astype(np.int32) if len(self.copied) else own

    @cached_property
    def range_parent(self) -> Array:
        if not len(self.copied):
            return self.tables.range_parent
        return pick(forest.nearest(self.parent, self.column(self.tables.is_range)), self.parent)

    @cached_property
    def self_ns(self) -> Array:
        """As recorded, less the time that linked ranges account for."""
        tables = self.tables
        if not len(self.copied):
            return tables.self_ns
        columns = map(self.column, (tables.start, tables.duration, tables.is_range))
        own = forest.self_times(self.range_parent, *columns)
        own[len(tables.kind) :] = tables.self_ns[self.copied]
        return own

    def rows(self, kind: Kind) -> Array:
        """The recording's rows of that kind that are in the view, each once."""
        inside = self.group[: len(self.tables.kind)] >= 0
        inside[self.copied[self.group[len(inside) :] >= 0]] = True
        return rows_where(inside & (self.tables.kind == kind))

    def where(self, name: str, value: object) -> View:
        key = keys.find(self.tables, name)
        group_of_value = np.full(len(key.values), -1, np.int32)
        group_of_value[key.matching(value)] = 0
        view = self._grouped(key, group_of_value, whole_batches=True)
        if not (view.column(self.tables.kind)[view.group >= 0] != Kind.SCOPE).any():
            present = [str(key.values[i]) for i in self.values_present(key)]
            others = f"its values are {keys.listing(present)}" if present else "none has that key"
            raise TraceError(f"no range has {key.name}={value}; {others}")
        return view

    def values_present(self, key: keys.Key) -> list[int]:
        every = self._grouped(key, np.arange(len(key.values)), whole_batches=False)
        groups = every.group[every.column(self.tables.is_range)]
        return forest.numbered(groups[groups >= 0])[0].tolist()  # type: ignore[no-any-return]

    def by(self, key: keys.Key) -> View:
        """Group by value. The rows that have none make a last group of their own."""
        view = self._grouped(key, np.arange(len(key.values)), whole_batches=False)
        before = view.group[: len(self.group)]
        before[(before < 0) & (self.group >= 0)] = len(key.values)
        return view

    def _grouped(self, key: keys.Key, group_of_value: Array, whole_batches: bool) -> View:
        value = forest.inherit(self.parent, self.column(key.of_node))
        group = pick(group_of_value.astype(np.int32), value)
        batches, hosts, groups = self._links(key, group_of_value, group)
        group[self.group < 0] = -1
        copied, parent = batches, np.full(len(batches), -1)
        if whole_batches and len(batches):
            copied, parent = forest.subtrees(self.tables.parent, batches)
            # What a batch does for one request alone belongs to that request, which has it already.
            differs = value[copied] != pick(value[copied], parent)
            apart = forest.nearest(parent, differs & (parent >= 0)) >= 0
            groups = np.where(apart, -1, 0)
        is_root = parent < 0
        parent += len(group)
        parent[is_root] = hosts
        return View(
            self.tables,
            np.r_[group, groups].astype(np.int32),
            np.r_[self.copied, copied],
            np.r_[self.copy_parent, parent],
            np.r_[self.copy_is_root, is_root],
        )

    def _links(self, key: keys.Key, group_of_value: Array, group: Array) -> tuple[Array, ...]:
        """Each batch once for each other group that it serves, with a linked row in that group."""
        notes = self.tables.notes
        if key.of_info is None:
            return (np.empty(0, np.int32),) * 3
        links = rows_where((notes.kind == Kind.LINK) & (notes.owner >= 0))
        batches, hosts = notes.owner[links], notes.value[links]
        labelled = pick(key.of_info, notes.key[links])
        groups = np.where(labelled >= 0, pick(group_of_value, labelled), pick(group, hosts))
        useful = (groups >= 0) & (groups != group[batches]) & (self.group[batches] >= 0)
        batches, hosts, groups = batches[useful], hosts[useful], groups[useful]
        _, first = np.unique(batches.astype(np.int64) << 32 | groups, return_index=True)
        return batches[first], hosts[first], groups[first]
