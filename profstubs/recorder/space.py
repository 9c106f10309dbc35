"""How much more a folder may hold, and under `keep_last`, making room in it."""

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
_SEGMENT_BYTES = 6 * 2**20
_LEAST_SEGMENT_BYTES = 2048
_SEGMENTS_PER_LANE = 8
_MOST_FILES = 1024  # Under keep_last. Each takes a block of the disk, and time to look at.
_MEASURE_EVERY_NS = 10**9


class NoRoomError(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause


class Space:
    """The control file has a running total, which now and then is checked against the folder."""

    def __init__(self, control: Recording) -> None:
        self._control, options = control, control.options
        self.is_ring = options.keep_last is not None
        self.limit_bytes = int(options.keep_last or options.max_bytes or control.default_bytes)
        self._cause = Cause.MAX_BYTES if options.max_bytes else Cause.DEFAULT_LIMIT
        self._least_file_bytes = 0
        if self.is_ring:
            self._cause = Cause.CROWDED
            if self.limit_bytes > _SEGMENT_BYTES * _MOST_FILES:
                self._least_file_bytes = _SEGMENT_BYTES
            else:
                self._least_file_bytes = self.limit_bytes // _MOST_FILES
        self._unmeasured_bytes = 0
        self._lanes = 1

    @property
    def segment_bytes(self) -> int:
        """Open segments cannot be deleted, so under `keep_last` they stay a small share."""
        if not self.is_ring:
            return _SEGMENT_BYTES
        share = self.limit_bytes // (_SEGMENTS_PER_LANE * max(self._lanes, 2))
        return min(max(share, self._least_file_bytes, _LEAST_SEGMENT_BYTES), _SEGMENT_BYTES)

    def add(self, size: int) -> None:
        self._control.add_bytes(size)
        self._unmeasured_bytes += max(size, 0)

    def grant(self, least: int, wanted: int, lane: hot.Lane) -> int:
        """How many bytes the lane may add, in whole slots."""
        control = self._control
        if (
            hot.monotonic_ns() >= control.measure_after_ns
            or self._unmeasured_bytes + wanted > self.limit_bytes // 256
            or control.used_bytes + wanted > self.limit_bytes
        ):
            self._measure()
        disk = shutil.disk_usage(control.folder)
        free = disk.free - min(_LEAVE_FREE_BYTES, disk.total // 20) if disk.total else math.inf
        room = self.limit_bytes - control.used_bytes
        if self.is_ring:
            # The other lanes may be growing just now.
            short = wanted + min((self._lanes - 1) * wanted, self.limit_bytes // 8) - room
            if free > -wanted:  # If others have filled the disk, deleting would only lose history.
                short = max(short, int(min(max(wanted - free, 0), 2 * wanted)))
            if short > 0:
                freed = self._delete_oldest(max(short, self.limit_bytes // 64), lane)
                room, free = room + freed, free + freed
        if min(free, room) < least:
            raise NoRoomError(self._cause if room <= free else Cause.DISK_FULL)
        return int(min(wanted, room, free)) // fmt.SLOT_BYTES * fmt.SLOT_BYTES

    def _measure(self) -> None:
        used, lanes, began_ns = 0, set(), hot.monotonic_ns()
        with os.scandir(self._control.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.name.endswith(fmt.SEGMENT_SUFFIX):
                        used += max(entry.stat().st_size, self._least_file_bytes)
                        lanes.add(entry.name.rpartition("-")[0])
                    elif entry.name.endswith(fmt.CONTROL_SUFFIX):
                        used += entry.stat().st_size
        now_ns = hot.monotonic_ns()
        self._control.set_bytes(used, now_ns + max(_MEASURE_EVERY_NS, 100 * (now_ns - began_ns)))
        self._unmeasured_bytes, self._lanes = 0, len(lanes)

    def _delete_oldest(self, wanted: int, lane: hot.Lane) -> int:
        folder, offset_ns = self._control.folder, hot.wall_offset_ns()
        finished, freed = [], 0
        for name in files.names_in(folder, fmt.SEGMENT_SUFFIX):
            with suppress(FileNotFoundError):
                header, is_held = files.read_header(path := os.path.join(folder, name))
                if header and not is_held:
                    until_ns = header.until_ns
                    if header.clock != identity.clock_id():
                        until_ns += header.wall_offset_ns - offset_ns
                    finished.append((until_ns, header.sequence, path))
        for until_ns, _, path in sorted(finished):
            if freed >= wanted:
                break
            lane.raise_horizon(min(until_ns, hot.monotonic_ns()))
            with suppress(FileNotFoundError):  # Another lane was quicker, which frees as much.
                freed += self._least_file_bytes
                size = max(os.stat(path).st_size, self._least_file_bytes)
                freed += size - self._least_file_bytes
                os.remove(path)
                self._control.add_bytes(-size)
        return freed
