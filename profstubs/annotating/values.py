"""Turning users' values into what is recorded, without raising and without touching array data."""

from __future__ import annotations

import sys

from profstubs._core.text import MAX_TEXT, Value, clip

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, SupportsFloat

_MAX_ITEMS = 16
_MAX_DEPTH = 3


class _Outline:
    """What is kept of an array or tensor. The text is built only if it is recorded."""

    __slots__ = ("device", "dtype", "shape")

    def __init__(self, array: Any) -> None:
        self.dtype = array.dtype
        self.shape = array.shape
        self.device = getattr(array, "device", "cpu")

    def __repr__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{dtype}[{', '.join(map(str, self.shape))}] on {self.device}"


def _is_array(value: object) -> bool:
    kind = type(value)
    if not hasattr(kind, "__dlpack__"):
        return False
    return not issubclass(kind, getattr(sys.modules.get("numpy"), "generic", ()))  # Not a scalar.


def without_data(value: Any, depth: int = 2) -> object:
    """The value with an outline in place of each array, so that none is kept alive."""
    kind = type(value)
    try:
        if _is_array(value) and not hasattr(kind, "__profstubs_describe__"):
            return _Outline(value)
        if depth and (kind is list or kind is tuple or kind is dict):
            items = value.values() if kind is dict else value
            first = zip(range(_MAX_ITEMS), items, strict=False)
            if any(without_data(item, depth - 1) is not item for _, item in first):
                outlined = (without_data(item, depth - 1) for item in items)
                return kind(zip(value, outlined, strict=True) if kind is dict else outlined)
    except Exception:
        return f"<{kind.__name__}>"
    return value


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
        return f"<{type(value).__name__}: describing it raised {type(error).__name__}>"


def _text(value: Any, depth: int) -> str:
    kind: Any = type(value)
    if _is_array(value):
        return repr(_Outline(value))
    if kind is bytes or kind is bytearray:
        more = f"… [cut from {len(value)} bytes]" if len(value) > 256 else ""
        return repr(value[:256]) + more
    if opened := _opened(value, depth - 1):
        opening, parts, closing, length = opened
        shown = [part for _, part in zip(range(_MAX_ITEMS if depth else 0), parts, strict=False)]
        if length > len(shown):
            shown.append(f"… [cut from {length} items]")
        return opening + ", ".join(shown) + closing
    if (
        depth == _MAX_DEPTH
        and kind.__str__ is not object.__str__
        and not isinstance(value, Exception)
    ):
        return str(value)  # A UUID or a path, as people would type it.
    # The default repr is an address, which would make each object a value of its own.
    return repr(value) if kind.__repr__ is not object.__repr__ else f"<{kind.__name__}>"


def _opened(value: Any, depth: int) -> tuple[str, Iterator[str], str, int] | None:
    """A container's brackets, items and length.

    Its own repr would print the tensors in it, which waits for the device and copies from it.
    """
    from collections import UserDict, deque

    kind = type(value)
    if not _has_standard_text(kind):  # Its own may well hide a secret.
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
    """Whether its text is a built-in type's, a named tuple's or a generated dataclass's."""
    generated = getattr(kind.__repr__, "__wrapped__", None)
    return kind.__str__ is object.__str__ and (
        getattr(kind.__repr__, "__module__", None) in (None, "collections")
        or "__create_fn__" in getattr(generated, "__qualname__", "")
    )


def is_failure(error: BaseException) -> bool:
    """False for the exceptions with which an iterator, a generator or a program simply ends."""
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return not isinstance(error, (GeneratorExit, StopIteration, StopAsyncIteration))


def to_float(number: SupportsFloat) -> float:
    try:
        return float(number.item() if hasattr(number, "item") else number)  # Tensors may warn.
    except Exception:
        return float("nan")
