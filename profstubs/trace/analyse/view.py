"""A selection from a recording: which rows are in it, and in which group.

A batch serves many requests. So that each of them shows it, a view has further rows after the
recording's own: copies of the batch, hung under the range that it is linked to.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from profstubs._core.format1 import Kind
from profstubs.annotating.values import describe
from profstubs.errors import TraceError
from profstubs.trace.analyse import keys
from profstubs.trace.read import forest
from profstubs.trace.read.forest import Array, pick, rows_where
from profstubs.trace.read.tables import Tables

_MOST_COPIED = 1_000_000


@dataclass
class View:
    tables: Tables
    group: Array
    """Each row's group, or -1 if it is not in the view."""
    copied: Array
    """The recording's row behind each further row."""
    copy_parent: Array
    copy_is_root: Array
    links: Array
    """The LINK notes that the conditions so far have left in."""

    @classmethod
    def whole(cls, tables: Tables) -> View:
        none = np.empty(0, np.int32)
        links = rows_where((tables.notes.kind == Kind.LINK) & (tables.notes.owner >= 0))
        group = np.zeros(len(tables.kind), np.int8)
        return cls(tables, group, none, none, none.astype(bool), links)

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

    def _shown(self) -> Array:
        """Which of the recording's rows are in the view, themselves or as a copy."""
        inside: Array = self.group[: len(self.tables.kind)] >= 0
        inside[self.copied[self.group[len(inside) :] >= 0]] = True
        return inside

    def rows(self, kind: Kind) -> Array:
        """The recording's rows of that kind that are in the view, each once."""
        return rows_where(self._shown() & (self.tables.kind == kind))

    def where(self, name: str, value: object) -> View:
        key = keys.find(self.tables, name)
        group_of_value = np.full(len(key.values), -1, np.int32)
        group_of_value[key.matching(describe(value))] = 0
        view = self._grouped(key, group_of_value, most_copied=np.inf)
        if not (view.column(self.tables.kind)[view.group >= 0] != Kind.SCOPE).any():
            present = [str(key.values[i]) for i in self.values_present(key)]
            others = f"its values are {keys.listing(present)}" if present else "none has that key"
            raise TraceError(f"no range has {key.name}={value}; {others}")
        return view

    def values_present(self, key: keys.Key) -> list[int]:
        every = self._grouped(key, np.arange(len(key.values)), most_copied=0)
        groups = every.group[every.column(self.tables.kind) != Kind.SCOPE]
        return forest.numbered(groups[groups >= 0])[0].tolist()  # type: ignore[no-any-return]

    def by(self, key: keys.Key) -> View:
        """Group by value. The rows that have none make a last group of their own."""
        view = self._grouped(key, np.arange(len(key.values)), most_copied=_MOST_COPIED)
        before = view.group[: len(self.group)]
        before[(before < 0) & (self.group >= 0)] = len(key.values)
        return view

    def _grouped(self, key: keys.Key, group_of_value: Array, most_copied: float) -> View:
        """Linked batches bring what is inside them, unless that is more than `most_copied` rows."""
        group_of_value, own = group_of_value.astype(np.int32), key.of_node
        if key.of_info is not None and (group_of_value < 0).any():
            # Other debug info takes a range out of its parent's group. Another field does not.
            labelled = pick(key.of_info, self.tables.info)
            own = np.where(pick(group_of_value, own) >= 0, own, labelled)
        group = pick(group_of_value, forest.inherit(self.parent, self.column(own)))
        del own
        served = self._served(key, group_of_value, group)
        group[self.group < 0] = -1

        notes = self.tables.notes
        batches, hosts = notes.owner[self.links], notes.value[self.links]
        links = self.links[(served >= 0) | (group[batches] >= 0)]
        new = served >= 0
        batches, hosts, served = batches[new], hosts[new], served[new]
        # A batch counts once in a group. Its other copies there only cover their hosts' time.
        once = self._first_in_group(batches, served, group)
        copied, parent, groups = batches[once], np.full(once.sum(), -1), served[once]
        if len(copied) and self._hold_at_most(copied, most_copied):
            copied, parent = forest.subtrees(self.tables.parent, copied)
            # What a batch does for one request alone belongs to that request, which has it already.
            value = forest.inherit(parent, key.of_node[copied])
            apart = forest.nearest(parent, (value != pick(value, parent)) & (parent >= 0)) >= 0
            groups = forest.inherit(parent, np.r_[groups, np.full(len(copied) - len(groups), -1)])
            groups[apart | ~self._shown()[copied]] = -1
        is_root = parent < 0
        parent += len(group)
        parent[is_root] = hosts[once]
        hidden = np.count_nonzero(~once)
        return View(
            self.tables,
            np.r_[group, groups, np.full(hidden, -1)].astype(np.int32),
            np.r_[self.copied, copied, batches[~once]],
            np.r_[self.copy_parent, parent, hosts[~once]],
            np.r_[self.copy_is_root, is_root, np.ones(hidden, bool)],
            links,
        )

    def _hold_at_most(self, batches: Array, rows: float) -> bool:
        if rows == np.inf or len(batches) > rows:  # No need to count.
            return len(batches) <= rows
        is_batch = np.zeros(len(self.tables.kind), bool)
        is_batch[batches] = True
        batch = forest.nearest(self.tables.parent, is_batch)
        return int(np.bincount(batch[batch >= 0])[batches].sum()) <= rows

    def _served(self, key: keys.Key, group_of_value: Array, group: Array) -> Array:
        """The group of each link's far end, or -1."""
        if key.of_info is None:
            return np.full(len(self.links), -1)
        notes = self.tables.notes
        labelled = pick(key.of_info, notes.key[self.links])
        inherited = pick(group, notes.value[self.links])
        return np.where(labelled >= 0, pick(group_of_value, labelled), inherited)

    def _first_in_group(self, batches: Array, served: Array, group: Array) -> Array:
        """Which links are the first to bring their batch into a group that lacks it."""
        pairs = batches.astype(np.int64) << 32 | served
        first = np.zeros(len(pairs), bool)
        first[np.unique(pairs, return_index=True)[1]] = True
        copies = self.copied.astype(np.int64) << 32 | group[len(self.tables.kind) :]
        first &= (served != group[batches]) & ~np.isin(pairs, copies[self.copy_is_root])
        return first
