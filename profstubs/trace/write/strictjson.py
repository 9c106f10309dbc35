"""JSON that every parser takes: no NaN, no lone surrogate, and no integer past 64 bits."""

from __future__ import annotations

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any

# Not escaped to ASCII: Perfetto does not join the two escapes of an emoji.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False).encode


def utf8(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def strict(value: Any) -> Any:
    """The value, with what JSON cannot hold turned into text."""
    if isinstance(value, str):
        return utf8(value)
    if isinstance(value, dict):
        return {utf8(key): strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return str(value)
    if is_dataclass(value):
        return {field.name: strict(getattr(value, field.name)) for field in fields(value)}
    return value


def dumps(value: Any) -> str:
    value = strict(value)
    return repr(value) if type(value) is float else _encode(value)  # The encoder is slow to start.
