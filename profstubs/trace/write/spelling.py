"""Scopes, debug info and fields as text, a block of rows at a time, for the exports."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from profstubs._core.format1 import Kind, ValueType
from profstubs.trace.read.forest import Array, numbered
from profstubs.trace.read.tables import Tables
from profstubs.trace.write.strictjson import dumps

_LONGEST_SCOPE = 1000


def strings(values: Iterable[str]) -> Array:
    return np.fromiter(values, object)


class Speller:
    """Makes each distinct string of a block only once."""

    def __init__(self, tables: Tables, escape: Callable[[str], str]) -> None:
        self._tables, self._notes = tables, tables.notes
        self._names = [escape(name) for name in tables.names]
        self.names = strings(self._names)
        self._json = lru_cache(4096)(lambda kind, bits: dumps(self._notes.decode(kind, bits)))

    def scopes(self, rows: Array) -> Array:
        names = self.names.take(self._tables.name[rows])
        numbers = strings(f".{number}" for number in self._tables.number[rows].tolist())
        return self.scopes_above(rows) + names + numbers  # type: ignore[no-any-return]

    def scopes_above(self, rows: Array) -> Array:
        """The path of each row's parent with a last slash, its outer parts left out if long."""
        tables, known = self._tables, {-1: ""}
        parents, place = numbered(tables.parent[rows])
        real = parents[parents >= 0].astype(np.intp)
        columns = (real, tables.parent[real], self.names[tables.name[real]], tables.number[real])
        for row, parent, name, number in zip(*(c.tolist() for c in columns), strict=True):
            if (above := known.get(parent)) is None:
                above = known[parent] = tables.scope(parent, self._names, _LONGEST_SCOPE) + "/"
            if len(above) > _LONGEST_SCOPE:
                above = "…/" + above[-_LONGEST_SCOPE:].partition("/")[2]
            known[row] = f"{above}{name}.{number}/" if number else f"{above}{name}/"
        return strings(map(known.__getitem__, parents.tolist())).take(place)

    def values(self, notes: Array) -> list[str]:
        """The values of those notes, as JSON."""
        kinds, bits = self._notes.type[notes].tolist(), self._notes.value[notes].tolist()
        whole, json = int(ValueType.INT), self._json
        return [str(b) if k == whole else json(k, b) for k, b in zip(kinds, bits, strict=True)]

    def _members(self, notes: Array) -> tuple[Array, Array]:
        pieces, place = numbered(self._notes.key[notes])
        keys = strings(self._json(ValueType.TEXT, piece) for piece in pieces.tolist())[place]
        return keys, keys + ":" + strings(self.values(notes))

    def info(self, rows: Array, template: str, empty: str) -> Array:
        """The members of each row's debug info as JSON, put in the template's `%s`."""
        chains, place = numbered(self._tables.info[rows])
        outer, needed = self._notes.owner.data, {-1}
        for entry in chains.tolist():
            while entry not in needed:
                needed.add(entry)
                entry = outer[entry]
        entries = sorted(needed)[1:]  # An entry always comes after the one outside it.
        members: dict[int, dict[str, str]] = {-1: {}}
        for entry, key, member in zip(entries, *self._members(np.array(entries, int)), strict=True):
            members[entry] = {**members[outer[entry]], key: member}
        texts = (
            template % ",".join(members[c].values()) if c >= 0 else empty for c in chains.tolist()
        )
        return strings(texts).take(place)

    def fields(self, rows: Array) -> tuple[Array, Array]:
        """Which of those rows have fields, and the members of each one's JSON object."""
        having, notes = self._notes.every(Kind.FIELD, rows)
        _, members = self._members(notes)
        first = np.diff(having, prepend=-1) > 0
        members[~first] = "," + members[~first]
        return having[first], np.add.reduceat(members, np.flatnonzero(first))
