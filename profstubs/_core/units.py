"""Parsing durations and sizes as people type them. Bad input raises ValueError."""

from __future__ import annotations

import re
from collections.abc import Mapping

from profstubs._core.text import did_you_mean

_NUMBER = r"(\d{1,20}\.?\d*|\.\d+)(e[-+]?\d{1,2})?"
_AMOUNT = re.compile(rf"{_NUMBER}\s*([^\W\d]*)[\s,]*")
_LONGEST = 100
_NANOSECONDS = {
    unit: size
    for size, units in {
        1: "ns nsec nanosecond",
        10**3: "us μs usec microsecond",
        10**6: "ms msec millisecond",
        10**9: "s sec second",
        60 * 10**9: "m min minute",
        3600 * 10**9: "h hr hour",
        86400 * 10**9: "d day",
    }.items()
    for short in units.split()
    for unit in (short, short + "s" * (not short.endswith("s") and len(short) > 1))
}
_BYTES = {"": 1, "b": 1} | {
    prefix + unit: base**power
    for power, prefix in enumerate("kmgt", 1)
    for unit, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _total(text: str, units: Mapping[str, int], what: str) -> float:
    """The sum of one or more amounts, as in `1m30s`."""
    typed = text.strip().casefold()
    amounts = [] if len(typed) > _LONGEST or _AMOUNT.sub("", typed) else _AMOUNT.findall(typed)
    for _, _, unit in amounts:
        if unit and unit not in units:
            hint = did_you_mean(unit, filter(None, units))
            raise ValueError(f"{text!r} is not {what}" + f"; {hint}" * bool(hint))
    if not amounts or any(
        not unit and (len(amounts) > 1 or "" not in units) for *_, unit in amounts
    ):
        raise ValueError(f"{text[:_LONGEST]!r} is not {what}")
    return sum(float(number + exponent) * units[unit] for number, exponent, unit in amounts)


def nanoseconds(text: str, needs_unit: bool = False) -> int:
    """Parse a duration. A number with no unit is seconds, unless `needs_unit` forbids that."""
    if needs_unit and text.strip() != "0":
        return round(_total(text, _NANOSECONDS, "a duration with its unit, such as 100ms"))
    return round(_total(text, {"": 10**9, **_NANOSECONDS}, "an amount such as 30s, 5ms or 1m30s"))


def size_bytes(text: str) -> int:
    return int(_total(text, _BYTES, "an amount such as 500MB"))
