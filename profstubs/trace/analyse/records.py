"""Ranges, marks and counter samples as Python objects, made only as they are looked at."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, overload

from profstubs._core.format1 import Kind
from profstubs._core.text import Value
from profstubs.trace.read.forest import Array, blocks
from profstubs.trace.read.tables import Tables

T = TypeVar("T")


@dataclass(slots=True)
class _Record:
    name: str
    domain: str
    parent_id: int | None
    pid: int
    thread_id: int | None
    info: dict[str, Value]


@dataclass(slots=True)
class Range(_Record):
    """What is unknown is None. `start_ns` counts from the Unix epoch."""

    id: int
    start_ns: int
    duration_ns: int | None
    self_ns: int | None
    busy_ns: int | None
    device_us: float | None
    device: str | None
    fields: dict[str, Value]
    links: list[int]
    error: str | None
    location: str | None
    _scope: Callable[[], str] = field(repr=False, compare=False)

    @property
    def scope(self) -> str:
        return self._scope()


@dataclass(slots=True)
class Mark(_Record):
    time_ns: int
    fields: dict[str, Value]


@dataclass(slots=True)
class CounterSample(_Record):
    time_ns: int
    value: float


class Records(Sequence[T]):
    """A sequence in order of time."""

    def __init__(self, tables: Tables, rows: Array, make: Callable[[Tables, Array], Iterator[T]]):
        self._rows = rows
        self._make = partial(make, tables)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[T]:
        for rows in blocks(self._rows):
            yield from self._make(rows)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(self._make(self._rows[index]))
        return next(self._make(self._rows[[index]]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} records>"


def _optional(values: Array) -> list[int | None]:
    return [None if value < 0 else value for value in values.tolist()]


def spread(size: int, having: Array, values: Any) -> list[Any]:
    """A list with the values at the places in `having`, and None elsewhere."""
    result: list[Any] = [None] * size
    for place, value in zip(having.tolist(), values, strict=True):
        result[place] = value
    return result


def texts(tables: Tables, kind: Kind, rows: Array) -> list[str | None]:
    having, notes = tables.notes.first(kind, rows)
    return spread(len(rows), having, map(str, tables.notes.values(notes)))


def fields(tables: Tables, rows: Array) -> dict[int, dict[str, Value]]:
    """The fields by place in `rows`, for the rows that have any."""
    having, notes = tables.notes.every(Kind.FIELD, rows)
    found: dict[int, dict[str, Value]] = {}
    for place, (key, value) in zip(having.tolist(), tables.notes.pairs(notes), strict=True):
        found.setdefault(place, {})[key] = value
    return found


def links(tables: Tables, rows: Array) -> dict[int, list[int]]:
    having, ranges = tables.linked_ranges(rows)
    found: dict[int, list[int]] = {}
    for place, linked in zip(having.tolist(), tables.ids(ranges).tolist(), strict=True):
        found.setdefault(place, []).append(linked)
    return found


def _common(tables: Tables, rows: Array) -> list[list[Any]]:
    return [
        [tables.names[name] for name in tables.name[rows].tolist()],
        [tables.domains[domain] for domain in tables.domain[rows].tolist()],
        _optional(tables.ids(tables.range_parent[rows])),
        [tables.processes[i].identity.pid for i in tables.process_of(rows).tolist()],
        [tables.threads[thread].id for thread in tables.thread[rows].tolist()],
        [dict(tables.notes.chain(info)) for info in tables.info[rows].tolist()],
    ]


def ranges(tables: Tables, rows: Array) -> Iterator[Range]:
    timed, device_us, notes = tables.device_us(rows)
    own_fields, own_links = fields(tables, rows), links(tables, rows)
    return map(
        Range,
        *_common(tables, rows),
        tables.ids(rows).tolist(),
        tables.start[rows].tolist(),
        _optional(tables.duration[rows]),
        _optional(tables.self_ns[rows]),
        _optional(tables.busy_ns(rows)),
        spread(len(rows), timed, device_us.tolist()),
        spread(len(rows), timed, map(tables.notes.text, tables.notes.key[notes].tolist())),
        (own_fields.get(i, {}) for i in range(len(rows))),
        (own_links.get(i, []) for i in range(len(rows))),
        texts(tables, Kind.ERROR, rows),
        texts(tables, Kind.LOCATION, rows),
        (partial(tables.scope, row) for row in rows.tolist()),
    )


def marks(tables: Tables, rows: Array) -> Iterator[Mark]:
    own = fields(tables, rows)
    each = (own.get(i, {}) for i in range(len(rows)))
    return map(Mark, *_common(tables, rows), tables.start[rows].tolist(), each)


def counters(tables: Tables, rows: Array) -> Iterator[CounterSample]:
    values = tables.duration[rows].view(float).tolist()
    return map(CounterSample, *_common(tables, rows), tables.start[rows].tolist(), values)
