"""The key-and-value records of a recording, and its text. Both are decoded only when asked for."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from profstubs._core.format1 import TEXT_BYTES, Kind, ValueType
from profstubs._core.text import Value
from profstubs.trace.read.forest import Array, numbered, pick, rows_where, runs
from profstubs.trace.read.reader import Reader

DAMAGED = "<damaged>"


class Notes:
    def __init__(self, reader: Reader) -> None:
        self.kind, self.type, self.key, self.value, self.owner = (
            reader.column("note", name) for name in ("kind", "type", "key", "value", "owner")
        )
        self._bytes = reader.column("piece", "payload").tobytes()
        slot = reader.column("piece", "slot")
        size = reader.column("piece", "size").astype(np.int64)
        more = np.maximum(size - 1, 0) // TEXT_BYTES
        last = np.arange(len(slot)) + more
        whole = pick(slot, np.where(last < len(slot), last, -1)) == slot + more
        self._sizes = np.where(whole, size, -1)
        self._by_owner: dict[Kind, tuple[Array, Array]] = {}
        self.text = lru_cache(4096)(self._text)
        self._chain = lru_cache(1024)(self._read_chain)

    def _text(self, piece: int) -> str:
        return self._decode(piece, int(self._sizes[piece]) if piece >= 0 else -1)

    def _decode(self, piece: int, size: int) -> str:
        try:
            data = self._bytes[piece * TEXT_BYTES : piece * TEXT_BYTES + max(size, 0)]
            return data.decode("utf-8", "surrogatepass") if size >= 0 else DAMAGED
        except UnicodeDecodeError:
            return DAMAGED

    def intern(self, pieces: Array) -> tuple[list[str], Array]:
        """The distinct strings among those texts, and each text's place among them."""
        distinct, place = numbered(pieces)
        ids: dict[str, int] = {}
        texts = map(self._decode, distinct.tolist(), pick(self._sizes, distinct).tolist())
        codes = np.fromiter((ids.setdefault(text, len(ids)) for text in texts), np.int32)
        return list(ids), codes[place]

    def decode(self, value_type: int, bits: int) -> Value:
        if value_type == ValueType.INT:
            return bits
        if value_type == ValueType.FLOAT:
            return float(struct.unpack("d", struct.pack("q", bits))[0])
        if value_type < ValueType.INT:
            return bool(bits) if value_type else None
        if value_type == ValueType.TEXT:
            return self.text(bits)
        try:
            return int(self.text(bits)[:2000], 16)
        except ValueError:
            return DAMAGED

    def values(self, rows: Array) -> Iterator[Value]:
        return map(self.decode, self.type[rows].tolist(), self.value[rows].tolist())

    def pairs(self, rows: Array) -> Iterator[tuple[str, Value]]:
        return zip(map(self.text, self.key[rows].tolist()), self.values(rows), strict=True)

    def of_kind(self, *kinds: Kind) -> Array:
        return rows_where(np.isin(self.kind, kinds))

    def latest(self, fields: Array) -> Array:
        """Those FIELD notes, less each that a later one of the same owner and key replaces."""
        pairs = self.owner[fields].astype(np.int64) << 32 | self.intern(self.key[fields])[1]
        if np.diff(np.sort(pairs)).all():
            return fields
        from_end = np.unique(pairs[::-1], return_index=True)[1]
        return np.sort(fields[::-1][from_end])

    def chain(self, row: int) -> dict[str, Value]:
        """The debug info in force under an INFO note. The dict is shared: do not change it."""
        return self._chain(row)

    def _read_chain(self, row: int) -> dict[str, Value]:
        rows = []
        while row >= 0:
            rows.append(row)
            row = int(self.owner[row])
        return dict(self.pairs(np.array(rows[::-1], np.intp)))

    def _index(self, kind: Kind) -> tuple[Array, Array]:
        if kind not in self._by_owner:
            rows = rows_where((self.kind == kind) & (self.owner >= 0))
            rows = self.latest(rows) if kind == Kind.FIELD else rows
            rows = rows[np.argsort(self.owner[rows], kind="stable")]
            # As wide as any query, or searchsorted would widen all of it for each block.
            self._by_owner[kind] = self.owner[rows].astype(np.int64), rows
        return self._by_owner[kind]

    def first(self, kind: Kind, nodes: Array) -> tuple[Array, Array]:
        """Which of those nodes have a note of that kind, and the first such note of each."""
        owners, rows = self._index(kind)
        if not len(rows):
            return rows, rows
        place = np.searchsorted(owners, nodes).clip(max=len(rows) - 1)
        having = rows_where(owners[place] == nodes)
        return having, rows[place[having]]

    def every(self, kind: Kind, nodes: Array) -> tuple[Array, Array]:
        """Like `first`, with a node once for each of its notes."""
        owners, rows = self._index(kind)
        begin = np.searchsorted(owners, nodes)
        count = np.searchsorted(owners, nodes, side="right") - begin
        return np.repeat(np.arange(len(nodes)), count), rows[runs(begin, count)]
