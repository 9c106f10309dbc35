"""The headers of format 1, which docs/log-format-1.md defines. `slots.pxi` reads its slots."""

from __future__ import annotations

import struct
import zlib
from functools import reduce
from operator import xor

from profstubs._core import logformat

SLOT_BYTES = 40
HEADER_SLOTS = 2
MOST_SLOTS = 2**31 - 1
CONTROL_FILE = "control"

_IDENTITY = struct.Struct("<8sIIQQq")
_TALLIES = struct.Struct("<4Q")
_CONTROL = struct.Struct("<8sQqqqQ")


def unpack_header(data: bytes) -> logformat.Header | None:
    """None if it is damaged. Format 1 has one count of drops, and does not give their cause."""
    if len(data) < HEADER_SLOTS * SLOT_BYTES:
        return None
    _, version, pid, token, recording, wall_offset_ns = _IDENTITY.unpack_from(data)
    crc, *words = _TALLIES.unpack_from(data, _IDENTITY.size)
    if version != 1 or crc != zlib.crc32(data[: _IDENTITY.size]):
        return None
    intact = [reduce(xor, word.to_bytes(8)) == 0 for word in words]
    count, dropped, lost = (good * word >> 8 for good, word in zip(intact, words, strict=True))
    header = logformat.Header(pid, token, recording, wall_offset_ns, 0, 0, 0, 0, 0)
    return header._replace(count=count, dropped=(dropped,), lost=lost, is_intact=all(intact))


def unpack_control(data: bytes) -> logformat.Control | None:
    if len(data) < _CONTROL.size:
        return None
    _, version, stopped, windows_open, dropped, recording = _CONTROL.unpack_from(data)
    control = logformat.Control(recording, 0, stopped, windows_open, 0, (dropped,))
    return control if version == 1 else None
