"""Keeping the messages of errors out of values that are to be sent to others."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from profstubs._core.text import Value

LONGEST_MESSAGE = 80
"""A longer message is known by its beginning."""
WITHHELD = "(message withheld)"

_SHORTEST_PART = 8  # A shorter message is withheld only where it is the whole value.
_LONGEST_SEARCH = 200  # Nothing shows more of a value than this.
_KEY_OF_ERROR = re.compile(r"(?<![a-z])(err|errmsg|exc|traceback)(?![a-z])|error|exception", re.I)
_TYPE_FIRST = re.compile(r"(?:\w+\.)*[A-Z]\w*(?=\(|: |:$|$)")
_ERROR_INSIDE = re.compile(r"(?:Error|Exception|Warning|Exit|Interrupt)(?=\(|: )")


class Messages:
    """Those of a recording's errors. A value may hold one as `str` or `repr` spells the error."""

    def __init__(self, messages: Iterable[str]) -> None:
        self._messages: set[str] = set()
        self._lengths: dict[str, set[int]] = defaultdict(set)  # By the messages' first characters.
        for message in messages:
            self.add(message)

    def add(self, message: str) -> None:
        if message := message[:LONGEST_MESSAGE]:
            self._messages.add(message)
            self._lengths[message[:_SHORTEST_PART]].add(len(message))

    def _start_in(self, text: str) -> int | None:
        if text in self._messages:
            return 0
        for start in range(min(len(text) - _SHORTEST_PART + 1, _LONGEST_SEARCH)):
            for length in self._lengths.get(text[start : start + _SHORTEST_PART], ()):
                if text[start : start + length] in self._messages:
                    return start
        return None

    def withheld(self, text: str, key: str = "") -> str:
        """The text up to the first message in it. Under a key such as `error`, only a type."""
        ends = [self._start_in(text) if self._messages else None]
        if inside := _ERROR_INSIDE.search(text):
            ends.append(inside.end())
        if _KEY_OF_ERROR.search(key):
            ends.append(kind.end() if (kind := _TYPE_FIRST.match(text)) else 0)
        end = min((end for end in ends if end is not None), default=len(text))
        return text if end == len(text) else f"{text[:end].rstrip()} {WITHHELD}".lstrip()

    def withheld_from(self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {
            key: self.withheld(value, key) if isinstance(value, str) else value
            for key, value in values.items()
        }
