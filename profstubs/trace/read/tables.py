"""A whole recording as columns, with one row for each range, scope, mark and counter sample."""

from __future__ import annotations

import os
from functools import cached_property
from typing import NamedTuple

import numpy as np

from profstubs._core.format1 import Kind, ValueType
from profstubs.trace.read import folder, forest
from profstubs.trace.read.forest import Array, pick, rows_where
from profstubs.trace.read.notes import Notes
from profstubs.trace.read.reader import PARENT_KINDS

_SAME_CLOCK_NS = 10**9


class Thread(NamedTuple):
    name: str
    id: int | None


class Tables:
    """`duration` is -1 for what is unfinished or untimed, and a counter's value as raw bits."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        reader, unlogged = folder.read(path)
        self.processes = reader.processes
        self.problems = reader.problems
        self.dropped = unlogged + sum(process.dropped for process in self.processes)
        if lost := sum(process.lost for process in self.processes):
            self.problems.append(f"{lost} details of recorded ranges did not fit in the log")

        self.notes = Notes(reader)
        self.kind = reader.column("node", "kind")
        self.suspendable = reader.column("node", "suspendable")
        self.slot = reader.column("node", "slot")
        self.start = reader.column("node", "start")
        self.duration = reader.column("node", "duration")
        self.parent = reader.column("node", "parent")
        self.info = reader.column("node", "info")
        self.thread = reader.column("node", "thread")
        self.number = reader.column("node", "number")
        self.is_range = self.kind == Kind.RANGE
        self._edges = np.array([*(p.first_row for p in self.processes), len(self.kind)])

        self._read_labels(reader.column("node", "label"))
        self._read_processes()
        self._join_logs()
        self._to_wall_clock()

    def _read_labels(self, label: Array) -> None:
        used, place = forest.numbered(label)
        self.names, name = self.notes.intern(pick(self.notes.key, used))
        is_text = pick(self.notes.type, used, 0) == ValueType.TEXT
        self.domains, domain = self.notes.intern(
            np.where(is_text, pick(self.notes.value, used), -1)
        )
        self.name, self.domain = name[place], domain[place]

    def _read_processes(self) -> None:
        notes = self.notes
        facts, threads = notes.of_kind(Kind.PROCESS), notes.of_kind(Kind.THREAD)
        for owner, (key, value) in zip(notes.owner[facts], notes.pairs(facts), strict=True):
            self.processes[owner].facts[key] = value
        # Every process gets a thread for the rows whose own is damaged, after the real ones.
        self.threads = [
            Thread(name, tid if type(tid) is int and 0 <= tid < 2**63 else None)
            for name, tid in notes.pairs(threads)
        ] + [Thread("unknown", None)] * len(self.processes)
        self.thread_process = np.r_[notes.owner[threads], np.arange(len(self.processes))]
        unknown = rows_where(self.thread < 0)
        self.thread = np.searchsorted(threads, self.thread).astype(np.int32)
        self.thread[unknown] = len(threads) + self.process_of(unknown)

        bases: dict[int, None] = {}
        for process in self.processes:
            base = process.identity.token >> 32 & 0x7FFFFFFF
            while base in bases:
                base = base + 1 & 0x7FFFFFFF
            bases[base] = None
        self._id_bases = np.array(list(bases), np.int64) << 32

    def _join_logs(self) -> None:
        """Point each REMOTE row at the row that it names, and then bypass it."""
        remote = rows_where(self.kind == Kind.REMOTE)
        if not len(remote):
            return
        self.parent[remote] = -1
        for i, process in enumerate(self.processes):
            rows = remote[self.start[remote].view(np.uint64) == np.uint64(process.identity.token)]
            begin, end = self._edges[i : i + 2]
            if len(rows) and begin < end:
                wanted = self.number[rows].astype(np.int32)
                found = (begin + np.searchsorted(self.slot[begin:end], wanted)).clip(max=end - 1)
                good = (self.slot[found] == wanted) & np.isin(self.kind[found], PARENT_KINDS)
                self.parent[rows[good]] = found[good]
        self.parent[remote[forest.depths(self.parent)[remote] < 0]] = -1
        through = forest.nearest(self.parent, self.kind != Kind.REMOTE)
        self.parent = pick(through, self.parent)
        links = self.notes.of_kind(Kind.LINK)
        self.notes.value[links] = pick(through, self.notes.value[links])

    def _to_wall_clock(self) -> None:
        # The processes of one host share a clock, and so must share one offset to stay in order.
        offsets: dict[object, list[int]] = {}
        for i, process in enumerate(self.processes):
            own = process.identity.wall_offset_ns
            known = offsets.setdefault(process.facts.get("host"), [])
            near = [offset for offset in known if abs(offset - own) < _SAME_CLOCK_NS]
            known += [] if near else [own]
            self.start[self._edges[i] : self._edges[i + 1]] += near[0] if near else own

    def process_of(self, rows: Array) -> Array:
        return np.searchsorted(self._edges, rows, side="right") - 1

    def ids(self, rows: Array) -> Array:
        """The public id of each row, or -1 for a row that is -1."""
        known = rows >= 0
        ids = np.full(len(rows), -1, np.int64)
        ids[known] = self._id_bases[self.process_of(rows[known])] | self.slot[rows[known]]
        return ids

    @cached_property
    def range_parent(self) -> Array:
        return pick(forest.nearest(self.parent, self.is_range), self.parent)

    @cached_property
    def self_ns(self) -> Array:
        return forest.self_times(self.range_parent, self.start, self.duration, self.is_range)

    def busy_ns(self, rows: Array) -> Array:
        """What cannot be suspended was busy throughout, unless a note differs. -1 if unknown."""
        duration = self.duration[rows]
        busy = np.where(self.suspendable[rows], -1, duration)
        having, notes = self.notes.first(Kind.BUSY, rows)
        noted = np.where(self.notes.type[notes] == ValueType.NONE, -1, self.notes.value[notes])
        busy[having] = np.minimum(noted, duration[having])
        return busy

    def device_us(self, rows: Array) -> tuple[Array, Array, Array]:
        """Which of those rows have a device time, the times, and their notes."""
        having, notes = self.notes.first(Kind.DEVICE, rows)
        bits = self.notes.value[notes]
        times = np.where(self.notes.type[notes] == ValueType.FLOAT, bits.view(float), bits)
        good = (times >= 0) & (times < 2.0**52)
        return having[good], times[good], notes[good]

    def linked_ranges(self, rows: Array) -> tuple[Array, Array]:
        """A place in `rows` and the range that it links to, for each such link."""
        having, notes = self.notes.every(Kind.LINK, rows)
        scopes = self.notes.value[notes]
        ranges = np.where(pick(self.is_range, scopes, 0), scopes, pick(self.range_parent, scopes))
        return having[ranges >= 0], ranges[ranges >= 0]

    def scope(self, row: int, names: list[str] | None = None, longest: float = np.inf) -> str:
        """The row's numbered path, outer parts left out if it grows past `longest`."""
        parts, length = [], 0
        while row >= 0 and length <= longest:
            name, number = (names or self.names)[self.name[row]], self.number[row]
            parts.append(f"{name}.{number}" if number else name)
            row, length = int(self.parent[row]), length + len(parts[-1]) + 1
        return "/".join(reversed([*parts, "…"] if row >= 0 else parts))
