"""Placing ranges on tracks so that on each track they nest. Perfetto drops those that do not."""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np

from profstubs.trace.forest import Array, blocks
from profstubs.trace.tables import Tables


class Lanes:
    """Lanes below `len(tables.threads)` are the threads themselves; the rest are added here."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.added: list[tuple[int, str]] = []
        """The process and the name of each added lane."""

    def assign(self, rows: Array, length: Array, title: str, on_threads: bool) -> Array:
        """The lane of each of the recording's rows, or -1. `rows` are in order of start."""
        tables, threads = self._tables, len(self._tables.threads)
        result = np.full(len(tables.kind) + 1, -1, np.int32)  # The last is for "no parent".
        lane_of = result.data
        stacks: dict[int, list[tuple[int, int]]] = defaultdict(list)
        free: dict[int, list[tuple[int, int]]] = defaultdict(list)
        process_of = tables.thread_process.tolist()
        unfinished_starts = tables.start[rows[length < 0]]

        for block, lengths in zip(blocks(rows), blocks(length), strict=True):
            starts, thread, parent = (
                tables.start[block],
                tables.thread[block],
                tables.range_parent[block],
            )
            ends = np.where(lengths < 0, np.iinfo(np.int64).max, starts + lengths)
            # At equal starts, Perfetto would put an unfinished range inside a finished one.
            apart = (lengths >= 0) & np.isin(starts, unfinished_starts)
            parent = np.where((tables.thread[parent] == thread) & ~apart, parent, -1)
            home = np.where(tables.suspendable[block] | apart | (not on_threads), -1, thread)
            columns = (c.tolist() for c in (block, starts, ends, thread, parent, home))
            for row, start, end, thread_id, above, own in zip(*columns, strict=True):
                lane = lane_of[above]
                while True:  # Under its parent, or else on its thread, or else on a free lane.
                    if lane < threads:
                        lane = own
                    if lane >= 0:
                        stack = stacks[lane]
                        while stack and stack[-1][0] <= start:
                            stack.pop()
                        if lane == own:
                            if not stack or end <= stack[-1][0]:
                                break
                        elif stack and stack[-1][1] == above and end <= stack[-1][0]:
                            break
                    if lane == own:
                        process = process_of[thread_id]
                        lane = self._take(free[process], start, end, process, title)
                        stack = stacks[lane] = []
                        break
                    lane = -1
                stack.append((end, row))
                lane_of[row] = lane
        return result[:-1]

    def _take(
        self, free: list[tuple[int, int]], start: int, end: int, process: int, title: str
    ) -> int:
        if free and free[0][0] <= start:
            return heapq.heapreplace(free, (end, free[0][1]))[1]
        lane = len(self._tables.threads) + len(self.added)
        heapq.heappush(free, (end, lane))
        self.added.append((process, f"{title} {len(free)}"))
        return lane
