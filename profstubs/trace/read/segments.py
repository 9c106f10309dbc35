"""Opening one segment. A log of format 1 counts as its process's only segment."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from profstubs._core import logformat
from profstubs._core.logformat import Header, State
from profstubs.errors import TraceError
from profstubs.trace.read import format1
from profstubs.trace.read.store import Store, Stored


class DamagedError(Exception):
    """None of the file can be used."""


@dataclass
class Segment:
    path: Path
    version: int
    header: Header
    stored: Stored
    slots: int
    is_held: bool
    """Its writer is alive, and has it locked."""
    has_grown: bool
    """Its writer added slots while it was being copied."""
    # The recording fills these in.
    process: int = 0
    first_id: int = 0
    wall_offset_ns: int = 0
    # The scan fills these in. Their times count from `base_ns`.
    damaged_slots: int = 0
    latest_ns: int = 0
    gaps: list[tuple[int, int | None]] = field(default_factory=list)
    """The stretches of time in which damage may have lost nodes. None is the segment's end."""

    @property
    def base_ns(self) -> int:
        return self.header.opened_ns + self.wall_offset_ns

    @property
    def until_ns(self) -> int:
        """The wall-clock time at which it was closed or copied, or else that of its last node."""
        if self.header.state == State.OPEN:
            return self.base_ns + self.latest_ns
        return self.header.until_ns + self.wall_offset_ns

    @property
    def cut_ns(self) -> int | None:
        """If it was copied while it was written, the time up to which it has every node.

        A range that ended later counts as open, since the copy may lack its last children.
        """
        if self.header.state == State.COPIED:
            return self.header.until_ns - self.header.opened_ns
        return self.latest_ns if self.has_grown else None

    def problems(self) -> Iterator[str]:
        name = self.path.name
        if not self.header.is_intact and not self.is_held:
            yield f"{name} has damaged counts: what it dropped is unknown"
        if (missing := self.header.count - self.slots) > 0:
            yield f"{name} is cut short: its last {missing} slots are missing"
        if self.damaged_slots:
            yield f"{name} is damaged: {self.damaged_slots} slots were left out"


def refuse_if_newer(path: Path, version: int) -> None:
    if version > logformat.VERSION:
        raise TraceError(
            f"{path} has format version {version}, and this profstubs reads up to "
            f"{logformat.VERSION}: upgrade profstubs"
        )


def _header(path: Path, data: bytes) -> tuple[int, Header]:
    version = int.from_bytes(data[8:12], "little")
    least_bytes = logformat.HEADER_BYTES if version == 2 else 2 * format1.SLOT_BYTES
    if len(data) < least_bytes:
        raise DamagedError("is cut short inside its header")
    if not data.startswith(logformat.SEGMENT_MAGIC):
        raise DamagedError("is not a profstubs log")
    for known, unpack in ((1, format1.unpack_header), (2, logformat.unpack_header)):
        if header := unpack(data[:8] + known.to_bytes(4, "little") + data[12:]):
            if version == known:
                return version, header
            break  # Only the version is damaged.
    else:
        refuse_if_newer(path, version)
    raise DamagedError("has a damaged header")


def open_segment(path: Path, store: Store, is_running: bool) -> Segment | None:
    """None if its process has created the file, and has yet to write the header."""
    # No buffer: the slots must be read after the count, and one read is in no particular order.
    with path.open("rb", buffering=0) as file:
        data = file.read(logformat.HEADER_BYTES)
        if not any(data) and (is_running or logformat.is_held(file)):
            return None
        version, header = _header(path, data)
        if version == 1:
            slot_bytes, most = format1.SLOT_BYTES, format1.MOST_SLOTS
            may_change = is_held = logformat.is_held(file, writer_shares=True)
        else:
            slot_bytes, most = logformat.SLOT_BYTES, logformat.SEGMENT_BYTES // logformat.SLOT_BYTES
            may_change = header.state == State.OPEN
            is_held = may_change and logformat.is_held(file)
        slots = min(os.fstat(file.fileno()).st_size // slot_bytes, most)
        if header.count and (is_held or version != 1):
            slots = min(slots, header.count)
        stored = store.keep(file, slots * slot_bytes, may_change)
        has_grown = False
        if is_held:
            file.seek(0)
            has_grown = _header(path, file.read(len(data)))[1].count > header.count
    return Segment(path, version, header, stored, stored.size // slot_bytes, is_held, has_grown)
