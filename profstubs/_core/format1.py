"""The recording's format, as docs/log-format.md defines it. `log.pxi` writes the slots."""

import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

VERSION = 1

LOG_SUFFIX = ".pslog"
LOG_MAGIC = b"PSTUBLOG"
SLOT_BYTES = 40
HEADER_BYTES = 2 * SLOT_BYTES
MAX_SLOTS = 2**31 - 1
TEXT_BYTES = 32

CONTROL_FILE = "control"
CONTROL_MAGIC = b"PSTUBCTL"
CONTROL = struct.Struct("<8sQqqqQ")
"""Magic, version, stopped, windows open, ranges dropped with no log, recording id."""
STOPPED, WINDOWS_OPEN, UNLOGGED = 2, 3, 4

SUSPENDABLE = 1


class Kind(IntEnum):
    TEXT = 1
    MORE = 2
    RANGE = 3
    SCOPE = 4
    MARK = 5
    COUNTER = 6
    REMOTE = 7
    LABEL = 8
    THREAD = 9
    PROCESS = 10
    INFO = 11
    FIELD = 12
    ERROR = 13
    BUSY = 14
    DEVICE = 15
    LINK = 16
    LOCATION = 17


class ValueType(IntEnum):
    NONE = 0
    BOOL = 1
    INT = 2
    FLOAT = 3
    TEXT = 4
    BIG_INT = 5


IDENTITY = struct.Struct("<8sIIQQq")
"""The part of a log's header that never changes."""
TALLIES = struct.Struct("<QQQQ")
"""What follows it: its CRC-32, then the sealed counts of slots, drops and lost details."""


class Identity(NamedTuple):
    magic: bytes
    version: int
    pid: int
    token: int
    recording: int
    wall_offset_ns: int

    def header(self) -> bytes:
        packed = IDENTITY.pack(*self)
        return (packed + TALLIES.pack(zlib.crc32(packed), 0, 0, 0)).ljust(HEADER_BYTES, b"\0")
