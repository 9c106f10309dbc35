"""JSON that every parser takes: no NaN, no lone surrogate, and no integer past 64 bits."""

from __future__ import annotations

import json
import math
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

_LEAST, _MOST = -(2**63), 2**63 - 1
# Not escaped to ASCII: Perfetto does not join the two escapes of an emoji.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False).encode


def utf8(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


@cache
def _field_names(kind: type) -> list[str] | None:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else None


def _strict_fields(record: object, names: list[str]) -> dict[str, Any]:
    """A report can have millions of figures, so the usual ones are spared a call of `strict`."""
    found = {}
    for name in names:
        value = getattr(record, name)
        is_plain = value is None or (type(value) is int and _LEAST <= value <= _MOST)
        found[name] = value if is_plain else strict(value)
    return found


def strict(value: Any) -> Any:
    """The value as dicts and lists, with what JSON cannot hold turned into text."""
    if isinstance(value, str):
        return utf8(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int):
        return value if _LEAST <= value <= _MOST else str(value)
    if isinstance(value, (list, tuple)):
        return list(map(strict, value))
    if isinstance(value, dict):
        return {utf8(key): strict(item) for key, item in value.items()}
    kind: type = type(value)
    return value if (names := _field_names(kind)) is None else _strict_fields(value, names)


def dumps(value: Any) -> str:
    return _encode(strict(value))
