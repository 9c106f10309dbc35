"""Keeping the messages of errors out of values that are to be sent to others."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from profstubs._core.text import Value

LONGEST_MESSAGE = 80
"""Each line of a message is known by itself, and a longer line by its beginning."""
WITHHELD = "(message withheld)"

_SHORTEST_PART = 8  # A shorter message is withheld only where it is the whole value.
_LONGEST_SEARCH = 200  # Nothing shows more of a value or a name than this.
_KEY_OF_ERROR = re.compile(r"(?<![a-z])(err|errmsg|exc|traceback)(?![a-z])|error|exception", re.I)
_TYPE_FIRST = re.compile(r"(?:\w+\.)*[A-Z]\w*(?=\(|: |:$|$)")
_ERROR_INSIDE = re.compile(r"(?:Error|Exception|Warning|Exit|Interrupt)(?=\(|: )")
# An error of any class has a `repr` such as `Denied(403, 'why')`: text, and no keywords before it.
_REPR = re.compile(r"""\b_*([A-Z][A-Z0-9]*[a-z]\w*)(?=\([^=)'"]{0,200}['"])""")
_NO_ERRORS = {
    *("Counter", "Decimal", "OrderedDict", "Path", "PosixPath", "PurePosixPath"),
    *("Timedelta", "Timestamp"),
}


class Messages:
    """Those of a recording's errors. A value may hold one as `str` or `repr` spells the error."""

    def __init__(self, messages: Iterable[str]) -> None:
        self._messages: set[str] = set()
        self._lengths: dict[str, set[int]] = defaultdict(set)  # By the messages' first characters.
        for message in messages:
            self.add(message)

    def add(self, message: str) -> None:
        for whole in message.splitlines():
            if line := whole.strip()[:LONGEST_MESSAGE]:
                self._messages.add(line)
                self._lengths[line[:_SHORTEST_PART]].add(len(line))

    def _start_in(self, text: str, longest: int) -> int | None:
        if text in self._messages:
            return 0
        for start in range(min(len(text) - _SHORTEST_PART + 1, longest)):
            for length in self._lengths.get(text[start : start + _SHORTEST_PART], ()):
                if text[start : start + length] in self._messages:
                    return start
        return None

    def withheld(self, text: str, key: str = "", longest: int = _LONGEST_SEARCH) -> str:
        """The text up to the first message in it. Under a key such as `error`, only a type."""
        ends = [self._start_in(text, longest) if self._messages else None]
        if inside := _ERROR_INSIDE.search(text):
            ends.append(inside.end())
        ends += [m.end() for m in _REPR.finditer(text) if m[1] not in _NO_ERRORS]
        if _KEY_OF_ERROR.search(key):
            ends.append(kind.end() if (kind := _TYPE_FIRST.match(text)) else 0)
        end = min((end for end in ends if end is not None), default=len(text))
        return text if end == len(text) else f"{text[:end].rstrip()} {WITHHELD}".lstrip()

    def of_name(self, name: str) -> str:
        """A name such as `load` or `db.query` stays, as a message may be just that name."""
        return name if name.replace(".", "_").isidentifier() else self.withheld(name)

    def of_path(self, path: str) -> str:
        """All of it is searched, as it is the end of a long path that shows."""
        return self.withheld(path, longest=len(path))

    def withheld_from(self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {
            key: self.withheld(value, key) if isinstance(value, str) else value
            for key, value in values.items()
        }
