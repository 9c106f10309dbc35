"""Ranges, marks and counter samples as Python objects, which are made on demand."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf
from typing import Any, TypeVar, overload

from profstubs._core.text import Value
from profstubs.trace.analyse import passes
from profstubs.trace.analyse.keys import Condition
from profstubs.trace.read.reading import Reader
from profstubs.trace.read.recording import Recording

T = TypeVar("T")

_MADE_AT_ONCE = 256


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
    """One recorded range. Unknown values are None. `start_ns` counts from the Unix epoch."""

    id: int
    start_ns: int
    duration_ns: int | None
    self_ns: int | None
    waiting_ns: int | None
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
    """A sequence of records in order of time.

    Iterating streams them. Indexing first builds an index, which takes 40 bytes for each record.
    """

    def __init__(self, recording: Recording, conditions: Sequence[Condition], kind: int) -> None:
        self._recording, self._conditions, self._kind = recording, conditions, kind
        self._lock = threading.RLock()  # Guards the reader.

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._recording.index)

    @cached_property
    def _blocks(self) -> list[passes.Block]:
        return list(passes.Listing(self._recording, self._conditions, self._kind))

    @cached_property
    def _length(self) -> int:
        recording = self._recording
        is_all = not (self._conditions or recording.index.has_functions)
        if self._kind == passes.RANGES and is_all and recording.horizon_ns is None:
            return recording.index.ranges
        return passes.Walk(recording, self._conditions).count(self._kind)

    def _scope(self, position: int) -> str:
        with self._lock:
            return self._reader.scope(position, inf)

    def _range(self, *figures: Any) -> Range:
        arguments: Any = (*figures[:-1], partial(self._scope, figures[-1]))
        return Range(*arguments)

    def _records(self, block: passes.Block, first: int, count: int) -> list[T]:
        make = {passes.MARKS: Mark, passes.COUNTERS: CounterSample}.get(self._kind, self._range)
        with self._lock:
            return block.records(self._reader, self._recording, make, first, first + count)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        for block in passes.Listing(self._recording, self._conditions, self._kind):
            for first in range(0, len(block), _MADE_AT_ONCE):
                yield from self._records(block, first, _MADE_AT_ONCE)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        blocks = self._blocks
        places = range((len(blocks) - 1) * len(blocks[0]) + len(blocks[-1]) if blocks else 0)[index]
        if isinstance(places, range):
            return [self[place] for place in places]
        block, place = divmod(places, len(blocks[0]))
        return self._records(blocks[block], place, 1)[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} records>"
