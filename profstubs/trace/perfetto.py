"""Chrome trace JSON, as Perfetto imports it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import IO

import numpy as np

from profstubs.logformat import Kind
from profstubs.trace import records
from profstubs.trace.forest import Array, blocks, pick
from profstubs.trace.lanes import Lanes
from profstubs.trace.strictjson import dumps
from profstubs.trace.tables import Tables

_MADE_UP_IDS = 1 << 30  # Above any real process or thread id, and within 32 bits.


def write(
    file: IO[bytes], tables: Tables, rows: dict[Kind, Array], advance: Callable[[int], None]
) -> None:
    writer = _Writer(tables, rows)
    file.write(f'{{"otherData":{writer.about()},"displayTimeUnit":"ns","traceEvents":[\n'.encode())
    separator = b""
    for events in writer.events(advance):
        if events:
            file.write(separator + ",\n".join(events).encode())
            separator = b",\n"
    file.write(b"\n]}\n")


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
        self._names = [dumps(name)[1:-1] for name in tables.names]
        self._domains = [dumps(domain) for domain in tables.domains]
        self._info = lru_cache(4096)(self._info_argument)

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
        self._tracks = [
            f'"pid":{self._pids[process]},"tid":{tid}'
            for (process, _), tid in zip(self._lanes, tids, strict=True)
        ]

    def about(self) -> str:
        tables = self._tables
        facts = {"start_unix_ns": str(self._origin), "dropped": tables.dropped}
        return dumps({**facts, "problems": tables.problems})

    def events(self, advance: Callable[[int], None]) -> Iterator[list[str]]:
        yield self._metadata()
        for kind, events in (
            (Kind.RANGE, self._ranges),
            (Kind.MARK, self._marks),
            (Kind.COUNTER, self._counters),
        ):
            for rows in blocks(self._rows[kind]):
                yield events(rows)
                advance(len(rows))
        for columns in self._on_devices:
            yield from map(self._device_times, *map(blocks, columns))
        # Last, because an arrow attaches to the slice that is already there at its time.
        ids = itertools.count()
        for rows in blocks(self._rows[Kind.RANGE]):
            yield self._flows(rows, ids)

    def _metadata(self) -> list[str]:
        tables = self._tables
        hosts = {process.facts.get("host") for process in tables.processes}
        events = []
        for process, pid in zip(tables.processes, self._pids, strict=True):
            name = process.name + (f" on {process.facts.get('host')}" if len(hosts) > 1 else "")
            events.append(
                dumps({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
            )
        for lane, ((_, name), track) in enumerate(zip(self._lanes, self._tracks, strict=True)):
            if lane >= len(tables.threads) or tables.threads[lane].id is not None:
                events.append(
                    f'{{"ph":"M","name":"thread_name",{track},"args":{dumps({"name": name})}}}'
                )
        return events

    def _times(self, rows: Array) -> list[int]:
        return (self._tables.start[rows] - self._origin).tolist()  # type: ignore[no-any-return]

    def _info_argument(self, info: int) -> str:
        return f',"info":{dumps(self._tables.notes.chain(info))}' if info >= 0 else ""

    def _context(self, rows: Array) -> list[str]:
        """Each row's further arguments, each with a comma before it."""
        tables = self._tables
        arguments = list(map(self._info, tables.info[rows].tolist()))
        for place, fields in records.fields(tables, rows).items():
            arguments[place] += f',"fields":{dumps(fields)}'
        for name, kind in (
            ("error", Kind.ERROR),
            ("location", Kind.LOCATION),
            ("busy_ns", Kind.BUSY),
        ):
            having, notes = tables.notes.first(kind, rows)
            for place, value in zip(having.tolist(), tables.notes.values(notes), strict=True):
                arguments[place] += f',"{name}":{dumps(value)}'
        having, device_us, _ = tables.device_us(rows)
        for place, value in zip(having.tolist(), device_us.tolist(), strict=True):
            arguments[place] += f',"device_us":{value}'
        return arguments

    # Times are microseconds. `1234e-3` is exact, and far cheaper to write than a float.

    def _ranges(self, rows: Array) -> list[str]:
        tables, names, domains, tracks = self._tables, self._names, self._domains, self._tracks
        ends = [f'"X","dur":{ns}e-3' if ns >= 0 else '"B"' for ns in tables.duration[rows].tolist()]
        return [
            f'{{"ph":{end},"ts":{start}e-3,"name":"{names[name]}","cat":{domains[domain]},'
            f'{tracks[lane]},"args":{{"id":"{own_id}","scope":"{scope}"{context}}}}}'
            for end, start, name, domain, lane, own_id, scope, context in zip(
                ends,
                self._times(rows),
                tables.name[rows].tolist(),
                tables.domain[rows].tolist(),
                self._lane[rows].tolist(),
                tables.ids(rows).tolist(),
                tables.scopes(rows, names),
                self._context(rows),
                strict=True,
            )
        ]

    def _heads(self, rows: Array, lanes: Array) -> Iterator[str]:
        columns = (self._times(rows), self._tables.name[rows].tolist(), lanes.tolist())
        for start, name, lane in zip(*columns, strict=True):
            yield f'"ts":{start}e-3,"name":"{self._names[name]}",{self._tracks[lane]}'

    def _marks(self, rows: Array) -> list[str]:
        tables = self._tables
        columns = (
            self._heads(rows, tables.thread[rows]),
            tables.domain[rows].tolist(),
            self._context(rows),
        )
        return [
            f'{{"ph":"i","s":"t",{head},"cat":{self._domains[domain]},"args":{{{context[1:]}}}}}'
            for head, domain, context in zip(*columns, strict=True)
        ]

    def _counters(self, rows: Array) -> list[str]:
        tables = self._tables
        rows = rows[np.isfinite(tables.duration[rows].view(float))]
        columns = (
            self._heads(rows, tables.thread[rows]),
            tables.duration[rows].view(float).tolist(),
        )
        return [
            f'{{"ph":"C",{head},"args":{{"value":{value}}}}}'
            for head, value in zip(*columns, strict=True)
        ]

    def _device_times(self, rows: Array, lengths: Array, lanes: Array) -> list[str]:
        return [
            f'{{"ph":"X","dur":{length}e-3,{head},"cat":"device"}}'
            for head, length in zip(self._heads(rows, lanes), lengths.tolist(), strict=True)
        ]

    def _flows(self, rows: Array, ids: Iterator[int]) -> list[str]:
        tables, lane = self._tables, self._lane
        parents = tables.range_parent[rows]
        apart = pick(lane, parents) != lane[rows]
        having, linked = tables.linked_ranges(rows)
        events: list[str] = []
        for name, sources, targets in (
            ("parent", parents[apart], rows[apart]),
            ("link", linked, rows[having]),
        ):
            shown = (pick(lane, sources) >= 0) & (tables.start[sources] <= tables.start[targets])
            ends = [
                zip(self._times(end[shown]), lane[end[shown]].tolist(), strict=True)
                for end in (sources, targets)
            ]
            for (left, from_lane), (right, to_lane), flow in zip(*ends, ids, strict=False):
                common = f'"name":"{name}","cat":"flow","id":{flow}'
                events += (
                    f'{{"ph":"s",{common},"ts":{left}e-3,{self._tracks[from_lane]}}}',
                    f'{{"ph":"f","bp":"e",{common},"ts":{right}e-3,{self._tracks[to_lane]}}}',
                )
        return events
