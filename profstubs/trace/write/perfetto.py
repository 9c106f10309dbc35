"""Chrome trace JSON, as Perfetto imports it."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import numpy as np

from profstubs._core.format1 import Kind
from profstubs.trace.read.forest import Array, blocks, pick
from profstubs.trace.read.tables import Tables
from profstubs.trace.write.lanes import Lanes
from profstubs.trace.write.spelling import Speller, strings
from profstubs.trace.write.strictjson import dumps

_MADE_UP_IDS = 1 << 30  # Above any real process or thread id, and within 32 bits.
# Few enough rows at a time that their text stays in the processor's cache.
_BLOCK_ROWS, _FORMATTED_ROWS = 8192, 256
_WAITING_BLOCKS = 8

# Times are microseconds. `1234e-3` is exact, and far cheaper to write than a float.
_HEAD = '"ts":%de-3,"name":"%s",%s'
_DETAILS = {
    "error": Kind.ERROR,
    "location": Kind.LOCATION,
    "busy_ns": Kind.BUSY,
    "device_us": Kind.DEVICE,
}


def write(
    file: IO[bytes], tables: Tables, rows: dict[Kind, Array], advance: Callable[[int], None]
) -> None:
    writer = _Writer(tables, rows)
    head = f'{{"otherData":{writer.about()},"displayTimeUnit":"ns","traceEvents":['
    with ThreadPoolExecutor(1) as disk:  # It compresses and writes while the next blocks are made.
        writes, comma = deque([disk.submit(file.write, head.encode())]), 1
        for events in filter(None, writer.events(advance)):
            writes.append(disk.submit(file.write, events[comma:].encode()))
            comma = 0
            if len(writes) > _WAITING_BLOCKS:
                writes.popleft().result()
        for waiting in writes:
            waiting.result()
    file.write(b"\n]}\n")


def _events(members: str, *columns: Array) -> str:
    """An event for each row, each after a comma. One `%` for many is twice as fast as one each."""
    parts, template = [], f",\n{{{members}}}"
    for block in zip(*(blocks(column, _FORMATTED_ROWS) for column in columns), strict=True):
        cells: list[object] = [None] * (len(block[0]) * len(block))
        for i, column in enumerate(block):
            cells[i :: len(block)] = column.tolist()
        parts.append(template * len(block[0]) % tuple(cells))
    return "".join(parts)


def _distinct(ids: Iterable[int | None]) -> list[int]:
    """The real ids where they are unique. Two hosts, or two short-lived threads, can share one."""
    taken: dict[int, None] = {}
    made_up = itertools.count(_MADE_UP_IDS)
    for real in ids:
        taken[real if real and real < _MADE_UP_IDS and real not in taken else next(made_up)] = None
    return list(taken)


class _Writer:
    def __init__(self, tables: Tables, rows: dict[Kind, Array]) -> None:
        self._tables, self._rows = tables, rows
        self._origin = min((int(tables.start[r[0]]) for r in rows.values() if len(r)), default=0)
        self._spell = Speller(tables, lambda name: dumps(name)[1:-1])
        self._domains = strings(map(dumps, tables.domains))

        ranges, lanes = rows[Kind.RANGE], Lanes(tables)
        self._lane = lanes.assign(ranges, tables.duration[ranges], "async", on_threads=True)
        timed, device_us, notes = tables.device_us(ranges)
        devices, device = tables.notes.intern(tables.notes.key[notes])
        self._on_devices = []
        for i, title in enumerate(devices):
            mine, length = (
                ranges[timed[device == i]],
                (device_us[device == i] * 1000).astype(np.int64),
            )
            self._on_devices.append((mine, length, lanes.assign(mine, length, title, False)[mine]))

        self._pids = _distinct(process.identity.pid for process in tables.processes)
        threads = zip(tables.thread_process.tolist(), (t.name for t in tables.threads), strict=True)
        self._lanes = [*threads, *lanes.added]
        tids = _distinct([*(t.id for t in tables.threads), *[None] * len(lanes.added)])
        self._tracks = strings(
            f'"pid":{self._pids[process]},"tid":{tid}'
            for (process, _), tid in zip(self._lanes, tids, strict=True)
        )

    def about(self) -> str:
        tables = self._tables
        facts = {"start_unix_ns": str(self._origin), "dropped": tables.dropped}
        return dumps({**facts, "problems": tables.problems})

    def events(self, advance: Callable[[int], None]) -> Iterator[str]:
        yield "".join(f",\n{event}" for event in self._metadata())
        for kind, events in (
            (Kind.RANGE, self._ranges),
            (Kind.MARK, self._marks),
            (Kind.COUNTER, self._counters),
        ):
            for rows in blocks(self._rows[kind], _BLOCK_ROWS):
                yield events(rows.astype(np.intp))  # NumPy would convert it at each lookup.
                advance(len(rows))
        for columns in self._on_devices:
            yield from map(self._device_times, *map(blocks, columns))
        # Last, because an arrow attaches to the slice that is already there at its time.
        ids = itertools.count()
        for rows in blocks(self._rows[Kind.RANGE]):
            yield from self._flows(rows, ids)

    def _metadata(self) -> Iterator[str]:
        tables = self._tables
        hosts = {process.facts.get("host") for process in tables.processes}
        for process, pid in zip(tables.processes, self._pids, strict=True):
            name = process.name + (f" on {process.facts.get('host')}" if len(hosts) > 1 else "")
            yield dumps({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
        for lane, ((_, name), track) in enumerate(zip(self._lanes, self._tracks, strict=True)):
            if lane >= len(tables.threads) or tables.threads[lane].id is not None:
                yield f'{{"ph":"M","name":"thread_name",{track},"args":{dumps({"name": name})}}}'

    def _head(self, rows: Array, lanes: Array) -> tuple[Array, Array, Array]:
        names = self._spell.names.take(self._tables.name[rows])
        return self._tables.start[rows] - self._origin, names, self._tracks.take(lanes)

    def _context(self, rows: Array) -> Array:
        """Each row's further arguments, each with a comma before it."""
        tables, spell = self._tables, self._spell
        arguments = spell.info(rows, ',"info":{%s}', "")
        having, members = spell.fields(rows)
        arguments[having] += ',"fields":{' + members + "}"
        for name, kind in _DETAILS.items():
            having, notes = tables.notes.first(kind, rows)
            arguments[having] += f',"{name}":' + strings(spell.values(notes))
        return arguments

    def _ranges(self, rows: Array) -> str:
        tables = self._tables
        start, name, track = self._head(rows, self._lane[rows])
        scope = (self._spell.scopes_above(rows), name, tables.number[rows])
        arguments = (self._domains.take(tables.domain[rows]), *scope)
        columns = (tables.duration[rows], start, name, track, *arguments, self._context(rows))
        members = _HEAD + ',"cat":%s,"args":{"scope":"%s%s.%d"%s}'
        done = columns[0] >= 0
        if done.all():
            return _events(f'"ph":"X","dur":%de-3,{members}', *columns)
        finished = _events(f'"ph":"X","dur":%de-3,{members}', *(c[done] for c in columns))
        return finished + _events(f'"ph":"B",{members}', *(c[~done] for c in columns[1:]))

    def _marks(self, rows: Array) -> str:
        tables = self._tables
        return _events(
            f'"ph":"i","s":"t",{_HEAD},"cat":%s,"args":{{%s}}',
            *self._head(rows, tables.thread[rows]),
            self._domains[tables.domain[rows]],
            strings(context[1:] for context in self._context(rows)),
        )

    def _counters(self, rows: Array) -> str:
        tables = self._tables
        values = tables.duration[rows].view(float)
        columns, finite = (*self._head(rows, tables.thread[rows]), values), np.isfinite(values)
        # A counter track cannot show NaN or an infinity, so those become marks.
        samples = _events(f'"ph":"C",{_HEAD},"args":{{"value":%r}}', *(c[finite] for c in columns))
        marks = f'"ph":"i","s":"t",{_HEAD},"args":{{"value":"%r"}}'
        return samples + _events(marks, *(c[~finite] for c in columns))

    def _device_times(self, rows: Array, lengths: Array, lanes: Array) -> str:
        members = f'"ph":"X","dur":%de-3,{_HEAD},"cat":"device"'
        return _events(members, lengths, *self._head(rows, lanes))

    def _flows(self, rows: Array, ids: Iterator[int]) -> Iterator[str]:
        tables, lane = self._tables, self._lane
        parents = tables.range_parent[rows]
        apart = pick(lane, parents) != lane[rows]
        having, linked = tables.linked_ranges(rows)
        for name, sources, targets in (
            ("parent", parents[apart], rows[apart]),
            ("link", linked, rows[having]),
        ):
            shown = (pick(lane, sources) >= 0) & (tables.start[sources] <= tables.start[targets])
            flows = np.fromiter(ids, int, np.count_nonzero(shown))
            for phase, end in (('"s"', sources[shown]), ('"f","bp":"e"', targets[shown])):
                members = f'"ph":{phase},"name":"{name}","cat":"flow","id":%d,"ts":%de-3,%s'
                times = tables.start[end] - self._origin
                yield _events(members, flows, times, self._tracks[lane[end]])
