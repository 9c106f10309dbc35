# cython: language_level=3, auto_pickle=False, freethreading_compatible=True
"""Packing and unpacking the headers of a recording's files. logformat.pxd defines their layout."""

from libc.string cimport memcpy, memset

import os
import sys
import zlib
from collections import namedtuple
from enum import IntEnum

cdef const char* segment_magic = b"PSTUBLOG"
cdef const char* control_magic = b"PSTUBCTL"

VERSION = FORMAT_VERSION
SEGMENT_SUFFIX = ".pslog"
SEGMENT_MAGIC = segment_magic
CONTROL_SUFFIX = ".control"
FAILED_RUN_SUFFIX = ".failed"  # Added to the folder of a failed run of `run --repeat`.
COST_FACT, CAVEAT_FACT = "cost of ", "caveat of "  # Each is followed by a source's name.
MISSED_WINDOW_FACT = "missed window"
CONTROL_MAGIC = control_magic
SLOT_BYTES = SLOT_SIZE
HEADER_BYTES = sizeof(SegmentHeader)
SEGMENT_BYTES = SEGMENT_SLOTS * SLOT_SIZE
CONTROL_BYTES = sizeof(ControlWords)

State = IntEnum("State", {"OPEN": OPEN, "CONTINUED": CONTINUED, "ENDED": ENDED, "COPIED": COPIED})
Cause = IntEnum("Cause", {
    "MAX_BYTES": AT_MAX_BYTES, "DEFAULT_LIMIT": AT_DEFAULT_LIMIT, "DISK_FULL": DISK_FULL,
    "NO_DESCRIPTORS": NO_DESCRIPTORS, "FAULTED": FAULTED, "CROWDED": CROWDED,
    "TOO_LARGE": TOO_LARGE, "REFUSED": REFUSED,
})

_EXPLANATIONS = {
    AT_MAX_BYTES: "the recording reached max_bytes",
    AT_DEFAULT_LIMIT: "the recording reached its default limit, a quarter of the free space or "
                      "16 GiB; set max_bytes or keep_last",
    DISK_FULL: "the disk was full or nearly so",
    NO_DESCRIPTORS: "the process had no file descriptor left",
    FAULTED: "its log was truncated, or the disk failed to store it",
    CROWDED: "keep_last was too small for so many processes or so much context",
    TOO_LARGE: "one range with its context was larger than a segment",
    REFUSED: "the system refused to write the log",
}


def explain(cause, errno):
    """Why records were dropped, as a clause."""
    detail = f" ({os.strerror(errno)})" if cause == REFUSED and 0 < errno < 4096 else ""
    return _EXPLANATIONS[cause] + detail


Header = namedtuple(
    "Header",
    "pid token recording wall_offset_ns clock serial lane sequence opened_ns "
    "count state until_ns horizon_ns lost errno dropped is_intact",
    defaults=[HEADER_SLOTS, OPEN, None, None, 0, 0, (0,) * DROP_CAUSES, True],
)
Control = namedtuple(
    "Control", "recording clock stopped windows_open errno dropped",
    defaults=[0, 0, 0, (0,) * DROP_CAUSES],
)


cdef uint64_t crc_of(SegmentHeader* header):
    return zlib.crc32((<char*>header)[:<size_t>&header.crc - <size_t>header])


def pack_header(header):
    cdef SegmentHeader h
    memset(&h, 0, sizeof(h))
    memcpy(h.magic, segment_magic, 8)
    h.version = FORMAT_VERSION
    h.pid, h.token, h.recording, h.wall_offset_ns, h.clock = header[:5]
    h.serial, h.lane, h.sequence, h.opened_ns = header[5:9]
    h.crc = crc_of(&h)
    h.count, h.state = sealed(header.count), sealed(header.state)
    h.lost, h.errno_ = sealed(header.lost), sealed(header.errno)
    if header.until_ns is not None:
        h.until = sealed(header.until_ns - header.opened_ns)
    if header.horizon_ns is not None:
        h.horizon = sealed_horizon(header.horizon_ns - header.opened_ns)
    for cause in range(<int>DROP_CAUSES):
        h.dropped[cause] = sealed(header.dropped[cause])
    return (<char*>&h)[:sizeof(h)]


def unpack_header(bytes data not None):
    """Parse a segment's header. None unless the data begins with a whole one of this version.

    A sealed word that is damaged is read as 0, and then `is_intact` is false.
    """
    cdef SegmentHeader h
    cdef uint64_t* word
    if <size_t>len(data) < sizeof(h) or not data.startswith(SEGMENT_MAGIC):
        return None
    memcpy(&h, <char*>data, sizeof(h))
    if h.version != FORMAT_VERSION or h.crc != crc_of(&h):
        return None
    is_intact, word = True, &h.count
    while word < <uint64_t*>(&h + 1):
        if not is_sealed(word[0]):
            is_intact, word[0] = False, 0
        word += 1
    opened_ns = <object>h.opened_ns
    return Header(
        h.pid, h.token, h.recording, h.wall_offset_ns, h.clock, h.serial, h.lane, h.sequence,
        opened_ns, h.count >> 8, h.state >> 8, opened_ns + (h.until >> 8),
        opened_ns + horizon_after_opening_ns(h.horizon) if h.horizon else None,
        h.lost >> 8, h.errno_ >> 8, tuple([count >> 8 for count in h.dropped]), is_intact,
    )


def pack_control(control):
    cdef ControlWords words
    memset(&words, 0, sizeof(words))
    memcpy(words.magic, control_magic, 8)
    words.version = FORMAT_VERSION
    words.recording, words.clock, words.stopped, words.windows_open, words.errno_ = control[:5]
    words.dropped = control.dropped
    return (<char*>&words)[:sizeof(words)]


def unpack_control(bytes data not None):
    """Parse a control file's words. None unless the data begins with those of this version."""
    cdef ControlWords words
    if <size_t>len(data) < sizeof(words) or not data.startswith(CONTROL_MAGIC):
        return None
    memcpy(&words, <char*>data, sizeof(words))
    if words.version != FORMAT_VERSION:
        return None
    return Control(
        words.recording, words.clock, words.stopped, words.windows_open, words.errno_,
        tuple(words.dropped),
    )


def is_held(file, writer_shares=False):
    """Whether a live writer holds the lock on a segment or control file, which may be read-only.

    Pass `writer_shares` for format 1. Its writers take a shared lock, which only an attempt at an
    exclusive lock detects.
    """
    if sys.platform == "win32":
        return False
    import fcntl
    try:
        fcntl.flock(file, (fcntl.LOCK_EX if writer_shares else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
