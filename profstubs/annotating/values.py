"""Turning users' values into what is recorded, without raising and without touching array data."""

from __future__ import annotations

import sys

from profstubs._core.hot import MAX_ITEMS, outline_of
from profstubs._core.text import MAX_TEXT, Value, clip, cut_notice
from profstubs.errors import raise_if_signalled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_MAX_DEPTH = 3


def describe(value: Any, use_hook: bool = True) -> Value:
    """The value as it is recorded: None, a bool, an int, a float or text."""
    try:
        if use_hook and hasattr(type(value), "__profstubs_describe__"):
            value = value.__profstubs_describe__()
        numpy = sys.modules.get("numpy")
        if numpy is not None and isinstance(value, (numpy.number, numpy.bool_)):
            value = value.item()
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return clip(str.__str__(value))
        if isinstance(value, float):
            return float(value)
        if isinstance(value, int):
            bits = value.bit_length()
            return int(value) if bits <= MAX_TEXT else f"<int of {bits} bits>"
        return clip(_text(value, _MAX_DEPTH))
    except Exception as error:
        raise_if_signalled(error)
        return f"<{type(value).__name__}: describing it raised {type(error).__name__}>"


def _text(value: Any, depth: int) -> str:
    kind: Any = type(value)
    if outline := outline_of(value):
        return repr(outline)
    if kind is bytes or kind is bytearray:
        more = cut_notice(len(value), "bytes", value) if len(value) > 256 else ""
        return repr(value[:256]) + more
    if opened := _opened(value, depth - 1):
        opening, parts, closing, length = opened
        shown = [part for _, part in zip(range(MAX_ITEMS if depth else 0), parts, strict=False)]
        if length > len(shown):
            shown.append(f"… [cut from {length} items]")
        return opening + ", ".join(shown) + closing
    if (
        depth == _MAX_DEPTH
        and kind.__str__ is not object.__str__
        and not isinstance(value, Exception)
    ):
        return str(value)  # Such as a UUID or a path, whose str() is what people would type.
    # The default repr has an address, so objects of one class would never have equal values.
    return repr(value) if kind.__repr__ is not object.__repr__ else f"<{kind.__name__}>"


def _opened(value: Any, depth: int) -> tuple[str, Iterator[str], str, int] | None:
    """A container's opening bracket, item texts, closing bracket and length. None for other values.

    The container's own repr would print the tensors in it, which waits for the device and copies
    data from it.
    """
    from collections import UserDict, deque

    kind = type(value)
    if not _has_standard_text(kind):  # A custom repr may be there to hide a secret, so respect it.
        return None
    if isinstance(value, (dict, UserDict)):
        entries = dict.items(value if isinstance(value, dict) else value.data)
        pairs = (f"{_text(key, depth)}: {_text(item, depth)}" for key, item in entries)
        return "{", pairs, "}", len(entries)
    if hasattr(kind, "__dataclass_fields__"):
        names = [field.name for field in sys.modules["dataclasses"].fields(value) if field.repr]
    elif isinstance(value, tuple) and hasattr(kind, "_fields"):
        names = list(kind._fields)
    elif isinstance(value, (list, deque, tuple, set, frozenset)):
        items = (_text(item, depth) for item in value)
        if isinstance(value, tuple):
            return "(", items, ",)" if len(value) == 1 else ")", len(value)
        opening, closing = "{}" if isinstance(value, (set, frozenset)) else "[]"
        return opening, items, closing, len(value)
    else:
        return None
    members = (f"{name}={_text(getattr(value, name), depth)}" for name in names)
    return f"{kind.__name__}(", members, ")", len(names)


def _has_standard_text(kind: Any) -> bool:
    """Whether the type prints as a built-in type, a named tuple or a plain dataclass does."""
    generated = getattr(kind.__repr__, "__wrapped__", None)
    return kind.__str__ is object.__str__ and (
        getattr(kind.__repr__, "__module__", None) in (None, "collections")
        or "__create_fn__" in getattr(generated, "__qualname__", "")
    )
