"""Parsing log files into columns. Nothing in a file is trusted, and no length sizes a buffer."""

from __future__ import annotations

import os
import sys
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from profstubs._core import format1 as fmt
from profstubs._core.format1 import Kind, ValueType
from profstubs._core.text import Value
from profstubs.errors import TraceError
from profstubs.trace.read.forest import Array

if sys.platform != "win32":
    import fcntl

PARENT_KINDS = (Kind.RANGE, Kind.SCOPE, Kind.REMOTE)
_BLOCK_SLOTS = 16384

COLUMNS: dict[str, dict[str, type]] = {
    "node": {
        "kind": np.uint8,
        "suspendable": np.bool_,
        "slot": np.int32,
        "label": np.int32,
        "start": np.int64,
        "duration": np.int64,
        "parent": np.int32,
        "info": np.int32,
        "thread": np.int32,
        "number": np.uint32,
    },
    "note": {
        "kind": np.uint8,
        "type": np.uint8,
        "key": np.int32,
        "value": np.int64,
        "owner": np.int32,
    },
    "piece": {"slot": np.int32, "size": np.uint32, "payload": np.uint64},
}


class DamagedError(Exception):
    """None of the file can be used."""


@dataclass
class Process:
    """One log, and the process that wrote it."""

    identity: fmt.Identity
    first_row: int
    live: bool
    dropped: int = 0
    lost: int = 0
    facts: dict[str, Value] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.facts.get("name", "python"))


def newer_format(path: Path, version: int) -> TraceError:
    return TraceError(
        f"{path} has format version {version}, and this profstubs reads up to {fmt.VERSION}: "
        "upgrade profstubs"
    )


def _fold16(words: Array) -> Array:
    words = words ^ words >> 32
    folded: Array = (words ^ words >> 16) & 0xFFFF
    return folded


def _unseal(words: Array) -> tuple[Array, Array]:
    """The values, and which of them are intact."""
    folded = _fold16(words)
    return (words >> 8).astype(np.int64), (folded ^ folded >> 8) & 0xFF == 0


def _is_being_written(file: BinaryIO) -> bool:
    if sys.platform != "win32":
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _identity(path: Path, header: bytes) -> fmt.Identity:
    if len(header) < fmt.HEADER_BYTES:
        raise DamagedError("is cut short inside its header")
    identity = fmt.Identity(*fmt.IDENTITY.unpack_from(header))
    if identity.magic != fmt.LOG_MAGIC:
        raise DamagedError("is not a profstubs log")
    crc = fmt.TALLIES.unpack_from(header, fmt.IDENTITY.size)[0]
    as_known = zlib.crc32(fmt.IDENTITY.pack(*identity._replace(version=fmt.VERSION)))
    if identity.version > fmt.VERSION and crc != as_known:
        raise newer_format(path, identity.version)
    if identity.version != fmt.VERSION or crc != as_known:
        raise DamagedError("has a damaged header")
    return identity


class Reader:
    """Gathers any number of logs into three tables. References become rows, or -1."""

    def __init__(self) -> None:
        self.processes: list[Process] = []
        self.problems: list[str] = []
        self._parts: dict[tuple[str, str], bytearray] = defaultdict(bytearray)
        self._rows = dict.fromkeys(COLUMNS, 0)

    def column(self, table: str, name: str) -> Array:
        """Hand a whole column over."""
        return np.frombuffer(self._parts.pop((table, name), bytearray()), COLUMNS[table][name])

    def read(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                self._read(path, file)
        except DamagedError as error:
            self.problems.append(f"{path.name} {error}, and was left out")
        except OSError as error:
            self.problems.append(f"{path.name} cannot be read: {error.strerror}")

    def _read(self, path: Path, file: BinaryIO) -> None:
        live = _is_being_written(file)
        header = file.read(fmt.HEADER_BYTES)
        process = Process(_identity(path, header), self._rows["node"], live)
        if any(process.identity == other.identity for other in self.processes):
            raise DamagedError("is a copy of another log")
        self.processes.append(process)
        tallies, intact = _unseal(np.frombuffer(header, "<u8", 3, fmt.IDENTITY.size + 8))
        count, process.dropped, process.lost = (tallies * intact).tolist()
        if not intact.all() and not live:
            self.problems.append(f"{path.name} has damaged counts: what it dropped is unknown")

        present = min(os.fstat(file.fileno()).st_size // fmt.SLOT_BYTES, fmt.MAX_SLOTS)
        if present < count:
            missing = count - present
            self.problems.append(f"{path.name} is cut short: its last {missing} slots are missing")
        if live and intact[0]:
            present = min(present, count)
        self._kind = np.zeros(present + 1, np.uint8)
        self._row = np.zeros(present + 1, np.int32)
        damaged = 0
        for first in range(2, present, _BLOCK_SLOTS):
            data = file.read(min(_BLOCK_SLOTS, present - first) * fmt.SLOT_BYTES)
            words = np.frombuffer(data, "<u8", len(data) // fmt.SLOT_BYTES * 5).reshape(-1, 5)
            damaged += self._block(words, first, count)
        del self._kind, self._row
        if damaged:
            self.problems.append(f"{path.name} is damaged: {damaged} slots were left out")

    def _block(self, words: Array, first: int, count: int) -> int:
        slot = np.arange(first, first + len(words), dtype=np.uint64)
        kind = (words[:, 0] & 0xFF).astype(np.uint8)
        is_range = kind == Kind.RANGE
        checked = words[:, 0] ^ words[:, 1] ^ words[:, 3] ^ words[:, 4] ^ slot
        whole = _fold16(checked ^ np.where(is_range, np.uint64(0), words[:, 2])) == 0
        whole &= (kind >= min(Kind)) & (kind <= max(Kind)) & (~is_range | _unseal(words[:, 2])[1])
        kind[~whole] = 0
        self._kind[first : first + len(words)] = kind

        pieces = np.flatnonzero(whole & (kind <= Kind.MORE))
        nodes = np.flatnonzero((kind > Kind.MORE) & (kind <= Kind.REMOTE))
        notes = np.flatnonzero(kind > Kind.REMOTE)
        # A slot with two fields becomes two rows.
        notes = np.repeat(notes, 1 + ((kind[notes] == Kind.FIELD) & (words[notes, 4] != 0)))
        for table, places in (("piece", pieces), ("node", nodes), ("note", notes)):
            self._row[first + places] = self._rows[table] + np.arange(len(places))
        self._add(
            "piece",
            slot=slot[pieces],
            size=words[pieces, 0] >> 32,
            payload=words[pieces, 1:].ravel(),
        )
        self._nodes(words.take(nodes, axis=0), slot[nodes], kind[nodes])
        self._notes(words.take(notes, axis=0), slot[notes], kind[notes])
        return int(np.count_nonzero(~whole & (slot < count)))

    def _add(self, table: str, **columns: Array) -> None:
        self._rows[table] += len(next(iter(columns.values())))
        for name, values in columns.items():
            self._parts[table, name] += values.astype(COLUMNS[table][name]).data

    def _resolve(self, target: Array, source: Array, *kinds: Kind) -> Array:
        """The rows of the slots referred to. A reference only ever points back."""
        target = np.where(target < source, target, 0).astype(np.intp)
        allowed = np.zeros(256, bool)
        allowed[list(kinds)] = True
        return np.where(allowed[self._kind[target]], self._row[target], -1)

    def _nodes(self, words: Array, slot: Array, kind: Array) -> None:
        head, start, end, context, place = words.T
        self._add(
            "node",
            kind=kind,
            suspendable=head >> 8 & fmt.SUSPENDABLE,
            slot=slot,
            label=self._resolve(head >> 32, slot, Kind.LABEL),
            start=start,
            duration=np.where(kind == Kind.COUNTER, end, (end >> 8) - np.uint64(1)),
            parent=self._resolve(context & 0xFFFFFFFF, slot, *PARENT_KINDS),
            info=self._resolve(context >> 32, slot, Kind.INFO),
            thread=self._resolve(place & 0xFFFFFFFF, slot, Kind.THREAD),
            number=place >> 32,
        )

    def _notes(self, words: Array, slot: Array, kind: Array) -> None:
        head, value, second_value, owner_slot, second_key = words.T
        second = np.r_[False, slot[1:] == slot[:-1]][: len(slot)]
        value_type = np.where(second, head >> 12, head >> 8) & 0xF
        bits = np.where(second, second_value, value)
        key = self._resolve(np.where(second, second_key, head >> 32), slot, Kind.TEXT)
        value = bits.astype(np.int64)
        text = value_type >= ValueType.TEXT
        value[text] = self._resolve(bits[text], slot[text], Kind.TEXT)

        owner = self._resolve(owner_slot, slot, Kind.RANGE, Kind.MARK, Kind.COUNTER)
        info, link = kind == Kind.INFO, kind == Kind.LINK
        owner[info] = self._resolve(owner_slot[info], slot[info], Kind.INFO)
        owner[(kind == Kind.THREAD) | (kind == Kind.PROCESS)] = len(self.processes) - 1
        value[link] = self._resolve(bits[link] & 0xFFFFFFFF, slot[link], *PARENT_KINDS)
        key[link] = self._resolve(bits[link] >> 32, slot[link], Kind.INFO)
        self._add("note", kind=kind, type=value_type, key=key, value=value, owner=owner)
