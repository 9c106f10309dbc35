"""Placing ranges on tracks so that on each track they nest. Perfetto drops those that do not."""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np

from profstubs.trace.read import forest
from profstubs.trace.read.forest import Array, blocks, pick, rows_where
from profstubs.trace.read.tables import Tables

_NEVER = np.iinfo(np.int64).max


class Lanes:
    """Lanes below `len(tables.threads)` are the threads themselves; the rest are added here."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.added: list[tuple[int, str]] = []
        """The process and the name of each added lane."""

    def assign(self, rows: Array, length: Array, title: str, on_threads: bool) -> Array:
        """The lane of each of the recording's rows, or -1. `rows` are in order of start.

        A range goes under its parent if it fits there, or else on its thread, or else on the added
        lane that has been free for longest.
        """
        tables = self._tables
        end = np.full(len(tables.kind), -_NEVER)
        end[rows] = np.where(length < 0, _NEVER, tables.start[rows] + length)
        # At equal starts, Perfetto would put an unfinished range inside a finished one.
        apart = (length >= 0) & np.isin(tables.start[rows], tables.start[rows[length < 0]])

        fits = np.concatenate([apart[:0], *(self._fits_parent(b, end) for b in blocks(rows))])
        children = rows[fits & ~apart]
        children = self._one_after_another(children, tables.range_parent[children], end)
        follows = np.full(len(end), -1, np.int32)
        follows[children] = tables.range_parent[children]

        lane = np.full(len(end), -1, np.int32)
        if on_threads:
            heads = rows[(follows[rows] < 0) & ~tables.suspendable[rows] & ~apart]
            heads = self._one_after_another(heads, tables.thread[heads], end)
            lane[heads] = tables.thread[heads]
        self._add_lanes(rows[(follows[rows] < 0) & (lane[rows] < 0)], end, title, lane)
        return forest.inherit(follows, lane)

    def _fits_parent(self, rows: Array, end: Array) -> Array:
        tables = self._tables
        parent = tables.range_parent[rows]
        fits: Array = (tables.start[parent] <= tables.start[rows]) & (
            pick(end, parent, -_NEVER) >= end[rows]
        )
        fits &= tables.thread[parent] == tables.thread[rows]
        # A thread's own lane is kept for what really is on its stack.
        return fits & (tables.suspendable[parent] | ~tables.suspendable[rows])

    def _one_after_another(self, rows: Array, group: Array, end: Array) -> Array:
        """The rows less those that would overlap an earlier one of their group."""
        order = np.argsort(group, kind="stable")
        rows, group, start = rows[order], group[order], self._tables.start
        del order
        clash = (group[1:] == group[:-1]) & (end[rows[:-1]] > start[rows[1:]])
        kept = np.ones(len(rows), bool)
        last_group = last_end = -1
        for places in blocks(rows_where(np.isin(group, group[1:][clash]))):
            columns = (places, group[places], start[rows[places]], end[rows[places]])
            for place, own_group, own_start, own_end in zip(
                *map(np.ndarray.tolist, columns), strict=True
            ):
                if own_group != last_group or own_start >= last_end:
                    last_group, last_end = own_group, own_end
                else:
                    kept[place] = False
        return rows[kept]

    def _add_lanes(self, rows: Array, end: Array, title: str, lane: Array) -> None:
        tables = self._tables
        busy_until: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for block in blocks(rows):
            columns = (tables.thread_process[tables.thread[block]], tables.start[block], end[block])
            taken = []
            for process, own_start, own_end in zip(*(c.tolist() for c in columns), strict=True):
                heap = busy_until[process]
                if heap and heap[0][0] <= own_start:
                    taken.append(heapq.heapreplace(heap, (own_end, heap[0][1]))[1])
                else:
                    taken.append(len(tables.threads) + len(self.added))
                    heapq.heappush(heap, (own_end, taken[-1]))
                    self.added.append((process, f"{title} {len(heap)}"))
            lane[block] = taken
