"""Building conditions from what people ask for: `KEY>VALUE`, a time span, or an export's limits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import inf, isnan, nextafter
from typing import NamedTuple

from profstubs._core import units
from profstubs.annotating.values import describe
from profstubs.errors import TraceError
from profstubs.trace.analyse import keys
from profstubs.trace.analyse.keys import Condition, Key
from profstubs.trace.analyse.passes import Walk
from profstubs.trace.read.recording import Recording

Seconds = float | str
"""A number of seconds, or a text such as `100ms`."""


class Comparison(NamedTuple):
    key: str
    operator: str
    value: object

    def __str__(self) -> str:
        return f"{self.key}{self.operator}{str(self.value).strip()}"


def parse(text: str) -> Comparison:
    match = re.fullmatch(r"(.*?)(>=|<=|!=|==|=|>|<)(.*)", text, re.DOTALL)
    if not match or not match[1].strip():
        raise TraceError(f"{text!r} is not KEY=VALUE or a comparison, such as duration>100ms")
    return Comparison(match[1].strip(), match[2].replace("==", "="), match[3])


def nanoseconds(time: Seconds, needs_unit: bool = False) -> int:
    try:
        if isinstance(time, str):
            return units.nanoseconds(time, needs_unit)
        if not 0 <= time < 1e18:
            raise ValueError(f"a duration must be a number of seconds from 0 up, not {time!r}")
    except ValueError as error:
        raise TraceError(str(error)) from None
    return round(time * 1e9)


def _selects_any(new: Condition, earlier: Sequence[Condition]) -> tuple[bool, bool]:
    """Whether `new` selects anything after the `earlier` ones, and whether any value matched."""
    walk = Walk(new.key.recording, [*earlier, new])
    return walk.selects_any(), walk.tests[-1].has_matched


def _bounded(key: Key, operator: str, number: float) -> Condition:
    least = most = number
    if operator in ("<", ">"):
        direction = 1 if operator == ">" else -1
        least = most = nextafter(number, direction * inf)
        if abs(number) >= 2**52:  # The next float is not the next integer.
            least = most = number + direction
    bounds = -inf if "<" in operator else least, inf if ">" in operator else most
    return Condition(key, is_negated=operator == "!=", bounds=bounds)


def _compared(key: Key, asked: Comparison) -> Condition:
    if key.is_built_in("duration"):
        time = asked.value if isinstance(asked.value, (int, float)) else str(asked.value)
        return _bounded(key, asked.operator, nanoseconds(time, needs_unit=True))
    number = keys.loosely(asked.value)
    if not isinstance(number, (int, float)) or (isinstance(number, float) and isnan(number)):
        raise TraceError(f"{asked} cannot be compared: {str(asked.value).strip()!r} is no number")
    return _bounded(key, asked.operator, number)


def _within(new: Condition, earlier: Sequence[Condition]) -> Condition:
    """Merge the earlier bounds on the same key into a new condition.

    Both bounds must hold for one value. Separately, a range could meet one and its child the other.
    """
    for other in earlier:
        is_alike = other.key == new.key and not (other.is_negated or new.is_negated)
        if is_alike and other.bounds and new.bounds:
            least, most = zip(other.bounds, new.bounds, strict=True)
            new = new._replace(bounds=(max(least), min(most)))
    return new


def _equal(key: Key, value: object, earlier: Sequence[Condition]) -> tuple[Condition, bool]:
    """A condition for `key=value`, and whether it selects anything.

    It matches exactly if any value does. Otherwise it ignores case, spaces and quotes.
    """
    described = describe(value)
    exact = Condition(key, frozenset([str(described)]))
    selects, has_matched = _selects_any(exact, earlier)
    if selects or has_matched:
        return exact, selects
    loose = Condition(key, frozenset([keys.as_typed(described), keys.loosely(described)]), True)
    return loose, _selects_any(loose, earlier)[0]


def _on_key(key: Key, asked: Comparison, earlier: Sequence[Condition]) -> Condition:
    if asked.operator not in ("=", "!=") or key.is_built_in("duration"):
        new = _within(_compared(key, asked), earlier)
        selects = _selects_any(new, earlier)[0]
    else:
        new, selects = _equal(key, asked.value, earlier)
        if asked.operator == "!=" and key.is_built_in("name") and not selects:
            _on_key(key, asked._replace(operator="="), [])  # This raises if the name is mistyped.
        if asked.operator == "!=":
            new = new._replace(is_negated=True)
            selects = _selects_any(new, earlier)[0]
    if selects:
        return new
    missing = f"no range{' that is left' * bool(earlier)} has {asked._replace(key=key.name)}"
    if key.is_built_in("duration"):
        raise TraceError(missing)
    present = keys.values_present(key, earlier)
    others = keys.choices(asked.value, "its values are", present) or "; none has that key"
    raise TraceError(missing + others)


def on_key(recording: Recording, asked: Comparison, earlier: Sequence[Condition]) -> Condition:
    """The condition for a comparison. Raises if it selects nothing.

    If the program has a key with a built-in key's name, the program's is tried first.
    """
    key = keys.find(recording, asked.key)
    try:
        return _on_key(key, asked, earlier)
    except TraceError as error:
        if not (key.is_own and key.name in keys.BUILT_IN):
            raise
        try:
            return _on_key(key._replace(is_own=False), asked, earlier)
        except TraceError:
            raise error from None


def on_time(
    recording: Recording, from_ns: int, to_ns: int | None, earlier: Sequence[Condition]
) -> Condition | None:
    """The condition for what begins in a span of time. None if nothing runs in that span."""
    most = inf if to_ns is None else recording.start_ns + to_ns - 1
    least = recording.start_ns + from_ns if from_ns else -inf
    new = Condition(Key("start", False, recording), bounds=(least, most))
    return new if _selects_any(with_overlap([new])[0], earlier)[0] else None


def with_overlap(conditions: Sequence[Condition]) -> list[Condition]:
    """Widen conditions on time to all that overlaps the span, as a timeline needs."""
    return [
        c._replace(key=c.key._replace(name="overlap")) if c.key.is_built_in("start") else c
        for c in conditions
    ]


def thinning(
    recording: Recording, min_duration: Seconds | None, depth: int | None
) -> list[Condition]:
    """Conditions that drop short or deep ranges. They must come after all other conditions."""
    found = []
    if min_duration is not None:
        least_ns = nanoseconds(min_duration, needs_unit=True)
        found.append(Condition(Key("size", False, recording), bounds=(least_ns, inf)))
    if depth is not None:
        keys.require_positive(depth=depth)
        found.append(Condition(Key("depth", False, recording), bounds=(0, depth)))
    return found
