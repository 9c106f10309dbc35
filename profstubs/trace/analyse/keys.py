"""The keys that a recording can be filtered and grouped by, and their values."""

from __future__ import annotations

import difflib
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from profstubs._core.format1 import Kind
from profstubs._core.text import Value
from profstubs.errors import TraceError
from profstubs.trace.read import forest
from profstubs.trace.read.forest import Array, pick
from profstubs.trace.read.tables import Tables

_BUILT_IN = ("process", "thread", "pid", "host", "domain")
_MOST_LISTED = 12


class Key(NamedTuple):
    name: str
    values: list[Value]
    aliases: dict[int, tuple[object, ...]]
    """Other spellings that select a value, such as a thread's name without its id."""
    of_node: Array
    """Each node's own value as a place in `values`, or -1."""
    of_info: Array | None
    """The same for each debug-info note, unless the key is built in."""

    def matching(self, wanted: object) -> list[int]:
        """The values that `wanted` names: exactly if any does, or else as people type them."""
        for spell in (str, _loosely):
            text = spell(wanted)
            found = [i for i, value in enumerate(self.values) if spell(value) == text]
            found += [i for i, others in self.aliases.items() if text in map(spell, others)]
            if found:
                break
        return found


def _loosely(value: object) -> object:
    text = str(value).strip().strip("\"'").casefold()
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def listing(values: list[str]) -> str:
    more = f" and {len(values) - _MOST_LISTED} more" if len(values) > _MOST_LISTED else ""
    return ", ".join(value[:60] for value in values[:_MOST_LISTED]) + more


def find(tables: Tables, name: str) -> Key:
    """The program's own keys hide the built-in ones. `rank` falls back on the process's."""
    rows = tables.notes.of_kind(Kind.FIELD, Kind.INFO)
    own, code = tables.notes.intern(tables.notes.key[rows])
    ranked = any("rank" in process.facts for process in tables.processes)
    known = list(dict.fromkeys([*sorted(own), *["rank"] * ranked, *_BUILT_IN]))
    spellings = [k for k in known if k == name] or [
        k for k in known if _loosely(k) == _loosely(name)
    ]
    if not spellings:
        near = difflib.get_close_matches(name, known[:1000], n=1)
        hint = f" (did you mean {near[0]}?)" if near else ""
        raise TraceError(f"no range has the key {name!r}{hint}; the keys are {listing(known)}")
    name = spellings[0]
    if name in own:
        return _own_key(tables, name, rows[code == own.index(name)])
    return _built_in_key(tables, name)


def _own_key(tables: Tables, name: str, rows: Array) -> Key:
    notes = tables.notes
    places: dict[str, int] = {}
    values: list[Value] = []

    def place_of(value: Value) -> int:
        if (place := places.setdefault(str(value), len(values))) == len(values):
            values.append(value)
        return place

    is_field = notes.kind[rows] == Kind.FIELD
    fields = notes.latest(rows[is_field & (notes.owner[rows] >= 0)])
    rows = np.r_[rows[~is_field], fields]
    of_note = np.full(len(notes.kind), -1, np.int32)
    for value_type in np.unique(notes.type[rows]).tolist():
        typed = rows[notes.type[rows] == value_type]
        bits, place = forest.numbered(notes.value[typed])
        of_note[typed] = np.array([place_of(notes.decode(value_type, b)) for b in bits.tolist()])[
            place
        ]

    of_info = forest.inherit(np.where(notes.kind == Kind.INFO, notes.owner, -1), of_note)
    of_node = pick(of_info, tables.info)
    of_node[notes.owner[fields]] = of_note[fields]
    if name == "rank":
        ranks = [place_of(p.facts["rank"]) if "rank" in p.facts else -1 for p in tables.processes]
        of_process = np.array(ranks, np.int32)[tables.thread_process][tables.thread]
        of_node = np.where(of_node < 0, of_process, of_node)
    return Key(name, values, {}, of_node, of_info)


def _built_in_key(tables: Tables, name: str) -> Key:
    spellings: list[tuple[Value, ...]]
    if name == "domain":
        spellings, source = [(domain,) for domain in tables.domains], tables.domain
    elif name == "thread":
        spellings, source = [(f"{t.name} ({t.id})", *t) for t in tables.threads], tables.thread
    else:
        source = tables.thread_process[tables.thread]
        spellings = [
            {
                "process": (f"{p.name} ({p.identity.pid})", p.name, p.identity.pid),
                "pid": (p.identity.pid,),
            }.get(name, (p.facts.get(name),))
            for p in tables.processes
        ]
    places = {spelling: i for i, spelling in enumerate(dict.fromkeys(spellings))}
    codes = np.array([-1 if s == (None,) else places[s] for s in spellings], np.int32)
    aliases: dict[int, tuple[object, ...]] = {i: s[1:] for s, i in places.items()}
    return Key(name, [spelling[0] for spelling in places], aliases, codes[source], None)
