"""The keys that a recording can be filtered and grouped by, and the conditions on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from profstubs._core.text import Value
from profstubs.annotating.values import describe
from profstubs.errors import TraceError
from profstubs.trace.analyse.passes import Walk, whole_number
from profstubs.trace.read.recording import Recording

_BUILT_IN = ("process", "thread", "pid", "host", "domain")
_MOST_LISTED = 12


class Key(NamedTuple):
    name: str
    is_own: bool
    """Whether the program gave it, as a field or as debug info."""
    recording: Recording

    def of(self, thread_number: int) -> tuple[Value, ...]:
        """The value that a thread gives its nodes, if any, and other spellings that select it."""
        thread = self.recording.threads[thread_number]
        process = self.recording.processes[thread.process]
        if self.is_own and self.name != "rank":
            return ()
        if self.name == "thread":
            return f"{thread.name} ({thread.id})", thread.name, thread.id
        if self.name == "process":
            return f"{process.name} ({process.pid})", process.name, process.pid
        value = process.pid if self.name == "pid" else process.facts.get(self.name)
        return () if value is None else (value,)


class Condition(NamedTuple):
    key: Key
    wanted: frozenset[object]
    """Values as `str` spells them, or if it is loose, as `_as_typed` and `_loosely` do."""
    is_loose: bool = False

    def accepts(self, value: Value) -> bool:
        if not self.is_loose:
            return str(value) in self.wanted
        # Text is never a number: "1.10" is not the version 1.1.
        return (_as_typed(value) if isinstance(value, str) else _loosely(value)) in self.wanted

    def integers(self) -> Iterator[int]:
        """The 64-bit integers that it accepts."""
        for wanted in self.wanted:
            whole = int(wanted) if isinstance(wanted, float) and wanted.is_integer() else wanted
            if (number := whole_number(str(whole))) is not None:
                yield number


def _as_typed(value: object) -> str:
    return str(value).strip().strip("\"'").casefold()


def _loosely(value: object) -> object:
    text = _as_typed(value)
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def _listing(values: Sequence[object]) -> str:
    more = f" and {len(values) - _MOST_LISTED} more" if len(values) > _MOST_LISTED else ""
    return ", ".join(str(value)[:60] for value in values[:_MOST_LISTED]) + more


def find(recording: Recording, name: str) -> Key:
    """The program's own keys hide the built-in ones. `rank` falls back on the process's."""
    ranked = any("rank" in process.facts for process in recording.processes)
    known = list(dict.fromkeys([*sorted(recording.keys), *["rank"] * ranked, *_BUILT_IN]))
    spellings = [k for k in known if k == name] or [
        k for k in known if _loosely(k) == _loosely(name)
    ]
    if not spellings:
        import difflib

        near = difflib.get_close_matches(name, known[:1000], n=1)
        hint = f" (did you mean {near[0]}?)" if near else ""
        raise TraceError(f"no range has the key {name!r}{hint}; the keys are {_listing(known)}")
    return Key(spellings[0], spellings[0] in recording.keys, recording)


def values_present(key: Key, conditions: Sequence[Condition]) -> list[Value]:
    """Those of what the conditions select: numbers in order, then the others as they came."""
    walk = Walk(key.recording, conditions, key)
    walk.copies_insides = False
    groups, values = walk.groups(), walk.tests[-1].values
    present = [values[group - 1] for group in groups if group]
    numbers = sorted(v for v in present if isinstance(v, (int, float)) and v == v)
    return [*numbers, *(v for v in present if not isinstance(v, (int, float)) or v != v)]


def condition(key: Key, value: object, earlier: Sequence[Condition]) -> Condition:
    """For the values that `value` names: exactly if any does, or else as people type them."""
    described = describe(value)
    exact, loose = [str(described)], [_as_typed(described), _loosely(described)]
    for new in (Condition(key, frozenset(exact)), Condition(key, frozenset(loose), True)):
        walk = Walk(key.recording, [*earlier, new])
        if walk.selects_any():
            return new
        if walk.tests[-1].has_matched:
            break
    present = values_present(key, earlier)
    others = f"its values are {_listing(present)}" if present else "none has that key"
    raise TraceError(f"no range has {key.name}={value}; {others}")
