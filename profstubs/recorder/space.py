"""Enforcing a recording's size limit, and under `keep_last`, deleting the oldest segments."""

from __future__ import annotations

import math
import os
import shutil
from contextlib import suppress

from profstubs._core import hot
from profstubs._core import logformat as fmt
from profstubs._core.logformat import Cause
from profstubs.recorder import files, identity
from profstubs.recorder.control import Recording

_LEAVE_FREE_BYTES = 64 * 2**20
_SEGMENT_BYTES = 4 * 2**20
_LEAST_SEGMENT_BYTES = 2048
_SEGMENTS_PER_LANE = 8
_MOST_FILES = 1024  # Under keep_last. Each file takes a disk block, and time to scan.
_MEASURE_EVERY_NS = 10**9


class NoRoomError(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause


class Space:
    """One lane's view of how much room the folder has left.

    The control file keeps a running total of the folder's size. Now and then that is checked by
    measuring the files.
    """

    def __init__(self, control: Recording) -> None:
        self._control, options = control, control.options
        self.is_ring = options.keep_last is not None
        self.limit_bytes = int(options.keep_last or options.max_bytes or control.default_bytes)
        self._cause = Cause.MAX_BYTES if options.max_bytes else Cause.DEFAULT_LIMIT
        self._least_file_bytes = 0
        if self.is_ring:
            self._cause = Cause.CROWDED
            self._least_file_bytes = min(self.limit_bytes // _MOST_FILES, _SEGMENT_BYTES)
        self._unmeasured_bytes = 0
        self._lanes = 1
        self._is_total_exact = False
        self._finished: dict[str, tuple[int, int]] = {}

    @property
    def segment_bytes(self) -> int:
        """The size of a segment. Under `keep_last` it is small, as open ones cannot be deleted."""
        if not self.is_ring:
            return _SEGMENT_BYTES
        share = self.limit_bytes // (_SEGMENTS_PER_LANE * max(self._lanes, 2))
        return min(max(share, self._least_file_bytes, _LEAST_SEGMENT_BYTES), _SEGMENT_BYTES)

    def add(self, size: int) -> None:
        self._control.add_bytes(size)
        self._unmeasured_bytes += max(size, 0)

    def doubt_total(self) -> None:
        """Have the folder measured again, as an exception may have left a change uncounted."""
        self._control.set_bytes(self._control.used_bytes, 0)

    def grant(self, least: int, wanted: int, lane: hot.Lane) -> int:
        """How many bytes the lane may add, in whole slots. Raises NoRoomError if under `least`."""
        try:
            return self._grant(least, wanted, lane)
        except NoRoomError:
            self._measure()  # The running total may be wrong, so measure before dropping anything.
            return self._grant(least, wanted, lane)

    def _grant(self, least: int, wanted: int, lane: hot.Lane) -> int:
        control = self._control
        may_be_off = not (self.is_ring and self._is_total_exact) and (
            self._unmeasured_bytes + wanted > self.limit_bytes // 256
            or control.used_bytes + wanted > self.limit_bytes
        )
        if may_be_off or hot.monotonic_ns() >= control.measure_after_ns:
            self._measure()
        disk = shutil.disk_usage(control.folder)
        free = disk.free - min(_LEAVE_FREE_BYTES, disk.total // 20) if disk.total else math.inf
        room = self.limit_bytes - control.used_bytes
        if self.is_ring:
            # Also leave room for the other lanes, which may be growing at the same time.
            short = wanted + min((self._lanes - 1) * wanted, self.limit_bytes // 8) - room
            # If something else has filled the disk, deleting only loses history.
            if free > -wanted:
                short = max(short, int(min(max(wanted - free, 0), 2 * wanted)))
            if short > 0:
                freed = self._delete_oldest(max(short, self.limit_bytes // 64), lane)
                room, free = room + freed, free + freed
        if min(free, room) < least:
            raise NoRoomError(self._cause if room <= free else Cause.DISK_FULL)
        return int(min(wanted, room, free)) // fmt.SLOT_BYTES * fmt.SLOT_BYTES

    def _measure(self) -> None:
        sizes, began_ns = {}, hot.monotonic_ns()
        with os.scandir(self._control.folder) as entries:
            for entry in entries:
                if entry.name.endswith((fmt.SEGMENT_SUFFIX, fmt.CONTROL_SUFFIX)):
                    with suppress(FileNotFoundError):
                        sizes[entry.name] = entry.stat().st_size
        segments = [name for name in sizes if name.endswith(fmt.SEGMENT_SUFFIX)]
        extra = sum(max(self._least_file_bytes - sizes[name], 0) for name in segments)
        now_ns = hot.monotonic_ns()
        next_ns = now_ns + max(_MEASURE_EVERY_NS, 100 * (now_ns - began_ns))
        self._control.set_bytes(sum(sizes.values()) + extra, next_ns)
        self._unmeasured_bytes, self._lanes = 0, _lanes_among(segments)
        self._is_total_exact = self._lanes == 1 and len(sizes) == len(segments) + 1 and not extra

    def _delete_oldest(self, wanted: int, lane: hot.Lane) -> int:
        names, freed = files.names_in(self._control.folder, fmt.SEGMENT_SUFFIX), 0
        self._is_total_exact &= _lanes_among(names) == 1
        known = self._finished
        ends = {name: end for name in names if (end := known.get(name) or self._end_of(name))}
        self._finished = ends
        for name in sorted(ends, key=ends.__getitem__):
            if freed >= wanted:
                break
            lane.raise_horizon(min(ends[name][0], hot.monotonic_ns()))
            path, size = os.path.join(self._control.folder, name), self._least_file_bytes
            with suppress(FileNotFoundError):  # Another lane was quicker.
                size = max(os.stat(path).st_size, size)
                os.remove(path)
                self._control.add_bytes(-size)
            freed += size
        return freed

    def _end_of(self, name: str) -> tuple[int, int] | None:
        """When a segment ended, on our clock, and its sequence. None while it is being written."""
        with suppress(FileNotFoundError):
            header, is_held = files.read_header(os.path.join(self._control.folder, name))
            if header and not is_held:
                return header.until_ns + identity.to_own_clock_ns(header), header.sequence
        return None


def _lanes_among(names: list[str]) -> int:
    return len({name.rpartition("-")[0] for name in names})
