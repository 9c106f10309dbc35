"""Colours as the ARGB words that NVTX takes."""

import re

_DEFAULT = "blue"
_OPAQUE = 0xFF000000
_NAMED = {
    "black": 0x000000,
    "blue": 0x0000FF,
    "brown": 0xA52A2A,
    "cyan": 0x00FFFF,
    "darkgreen": 0x006400,
    "gray": 0x808080,
    "green": 0x008000,
    "grey": 0x808080,
    "magenta": 0xFF00FF,
    "orange": 0xFFA500,
    "pink": 0xFFC0CB,
    "purple": 0x800080,
    "red": 0xFF0000,
    "teal": 0x008080,
    "white": 0xFFFFFF,
    "yellow": 0xFFFF00,
}


def argb(color: str | int | None) -> int:
    """A colour that is not understood is the default one: it must not fail only under a tool."""
    if isinstance(color, int):
        return color & 0xFFFFFFFF if color & _OPAQUE else _OPAQUE | color & 0xFFFFFF
    text = "".join((color or _DEFAULT).lower().split())
    if match := re.fullmatch(r"(?:#|0x)?([0-9a-f]{6}|[0-9a-f]{3})", text):
        digits = match[1] if len(match[1]) == 6 else "".join(digit * 2 for digit in match[1])
        return _OPAQUE | int(digits, 16)
    return _OPAQUE | _NAMED.get(text, _NAMED[_DEFAULT])
