"""The keys that a recording can be filtered and grouped by, and the conditions on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from profstubs._core.text import Value, did_you_mean
from profstubs.errors import TraceError
from profstubs.trace.analyse.passes import Walk, whole_number
from profstubs.trace.read.recording import Recording

BUILT_IN = ("process", "thread", "pid", "host", "domain", "name", "duration")
_MOST_LISTED = 12


class Key(NamedTuple):
    name: str
    is_own: bool
    """Whether the key is the program's own field or debug info, and not a built-in one."""
    recording: Recording

    def is_built_in(self, name: str) -> bool:
        return self.name == name and not self.is_own

    def of(self, thread_number: int) -> tuple[Value, ...]:
        """The key's value for a thread's nodes, if any, then other spellings that select it."""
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
    wanted: frozenset[object] = frozenset()
    """The values as `str` spells them, or if `is_loose`, as `as_typed` and `loosely` do."""
    is_loose: bool = False
    is_negated: bool = False
    bounds: tuple[float, float] | None = None
    """If set, the least and the greatest number to accept, in place of `wanted`."""

    def accepts(self, value: Value) -> bool:
        """Whether the value matches, ignoring `is_negated`."""
        if self.bounds is not None:
            return isinstance(value, (int, float)) and self.bounds[0] <= value <= self.bounds[1]
        if not self.is_loose:
            return str(value) in self.wanted
        # Text is never a number: "1.10" is not the version 1.1.
        return (as_typed(value) if isinstance(value, str) else loosely(value)) in self.wanted

    def integers(self) -> Iterator[int]:
        """The 64-bit integers among the wanted values."""
        for wanted in self.wanted:
            whole = int(wanted) if isinstance(wanted, float) and wanted.is_integer() else wanted
            if (number := whole_number(str(whole))) is not None:
                yield number

    def bounds_in_64_bits(self) -> tuple[float, float]:
        assert self.bounds is not None
        least, most = (min(max(bound, -(2**63)), 2**63 - 1) for bound in self.bounds)
        return least, most

    def whole_bounds(self) -> tuple[int, int]:
        least, most = self.bounds_in_64_bits()
        return math.ceil(least), math.floor(most)


def as_typed(value: object) -> str:
    return str(value).strip().strip("\"'").casefold()


def loosely(value: object) -> object:
    text = as_typed(value)
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def choices(typed: object, lead_in: str, known: Sequence[object]) -> str:
    """The end of an error message about an unknown name: a near match, and the known names."""
    more = f" and {len(known) - _MOST_LISTED} more" if len(known) > _MOST_LISTED else ""
    listed = ", ".join(str(value)[:60] for value in known[:_MOST_LISTED])
    if hint := did_you_mean(str(typed), [value for value in known if isinstance(value, str)]):
        lead_in = f"{hint} {lead_in.capitalize()}"
    return f"; {lead_in} {listed}{more}" * bool(known)


def require_positive(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 1:
            raise TraceError(f"{name} must be 1 or more, not {number}")


def find(recording: Recording, name: str) -> Key:
    """The key with that name. The program's own keys hide the built-in ones.

    If the program has no key `rank`, that is the process's rank.
    """
    ranked = any("rank" in process.facts for process in recording.processes)
    known = list(dict.fromkeys([*sorted(recording.keys), *["rank"] * ranked, *BUILT_IN]))
    spellings = [k for k in known if k == name] or [k for k in known if loosely(k) == loosely(name)]
    if not spellings:
        raise TraceError(f"no range has the key {name!r}{choices(name, 'the keys are', known)}")
    return Key(spellings[0], spellings[0] in recording.keys, recording)


def find_for_groups(recording: Recording, name: str) -> Key:
    key = find(recording, name)
    if key.is_built_in("duration"):
        raise TraceError("cannot group by duration; select by it, as in 'duration>100ms'")
    return key


def values_present(key: Key, conditions: Sequence[Condition]) -> list[Value]:
    """The key's values in what the conditions select: sorted numbers, then the rest as found."""
    walk = Walk(key.recording, conditions, key)
    walk.copies_insides = False
    groups, values = walk.groups(), walk.tests[-1].values
    present = [values[group - 1] for group in groups if group]
    numbers = sorted(v for v in present if isinstance(v, (int, float)) and v == v)
    return [*numbers, *(v for v in present if not isinstance(v, (int, float)) or v != v)]
