"""One process's log file: creating it, growing it, and keeping only its tail in memory."""

from __future__ import annotations

import errno
import mmap
import os
import shutil
import struct
import sys
import threading
from contextlib import suppress
from io import FileIO

from profstubs._core import hot
from profstubs._core import format1 as fmt
from profstubs._core.text import Value
from profstubs.errors import warn_once
from profstubs.recorder import identity
from profstubs.recorder.control import Recording, new_token, owner_only

if sys.platform != "win32":
    import fcntl

_MIN_STEP_BYTES = 16 * 1024
_MAX_STEP_BYTES = 1024 * 1024
_LEAVE_FREE_BYTES = 64 * 1024 * 1024
_SPARE_AT_EXIT_SLOTS = 128


class LogFile(hot.Log):
    """The file is made at the first write, so a process that records nothing leaves none.

    It is opened by name each time, because a program may close descriptors that it does not know.
    A signal handler or a finalizer may come back into any method here while that one is running.
    """

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording.id, new_token(), recording)
        self._folder = recording.folder
        self._max_bytes = recording.options.max_bytes
        self._path = os.path.join(self._folder, f"{os.getpid()}-{self.token:016x}{fmt.LOG_SUFFIX}")
        self._lock = threading.RLock()
        self._created = False
        self._facts: dict[str, Value] = {}

    def identify_thread(self) -> tuple[str, int]:
        return identity.thread_facts()

    def grow(self, slots: int) -> None:
        """Make room for that many more slots, or set `full`."""
        with self._lock:
            if self.closed or self.full or self.count + slots <= self.capacity:
                return
            try:
                if not self._created:
                    self._create()
                self._extend((self.count + slots) * fmt.SLOT_BYTES)
            except OSError as error:
                if error.errno is None:  # A signal handler's TimeoutError is the program's.
                    raise
                self.full = True
                warn_once(
                    f"recording to {self._folder} stopped ({error.strerror}); "
                    "what is dropped from here on is counted"
                )
        self._write_facts()

    def _create(self) -> None:
        header = fmt.Identity(
            fmt.LOG_MAGIC,
            fmt.VERSION,
            os.getpid(),
            self.token,
            self.recording,
            identity.wall_offset_ns(),
        ).header()
        with FileIO(self._path, "r+", opener=lambda p, f: owner_only(p, f | os.O_CREAT)) as file:
            try:
                file.write(header)
            except OSError as error:
                if error.errno is not None:
                    os.remove(self._path)
                raise
            if sys.platform != "win32":
                # Held for as long as the mapping is. It tells readers that the writer is alive.
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            self.map_header(hot.Mapping(file, 0, fmt.HEADER_BYTES))
        self._created = True

    def _extend(self, needed_bytes: int) -> None:
        # Real zeros, not a hole: storing into a hole on a full disk is a SIGBUS.
        with FileIO(self._path, "a+", opener=lambda p, f: os.open(p, f & ~os.O_CREAT)) as file:
            size = file.tell()
            if needed_bytes > size:
                step = max(min(size // 4, _MAX_STEP_BYTES), _MIN_STEP_BYTES, needed_bytes - size)
                file.write(bytes(self._allowed(step, size)))
                size = file.tell()
            # The window reaches back, so that most open ranges can still be ended in memory.
            start = max(0, self.count * fmt.SLOT_BYTES - _MAX_STEP_BYTES)
            start -= start % mmap.ALLOCATIONGRANULARITY
            first = -(-start // fmt.SLOT_BYTES)
            window = hot.Mapping(file, start, size - start)
            self.map_window(window, first * fmt.SLOT_BYTES - start, first)

    def _allowed(self, step: int, size: int) -> int:
        disk = shutil.disk_usage(self._folder)
        limits = {
            "the disk is nearly full": disk.free - min(_LEAVE_FREE_BYTES, disk.total // 20),
            "the log is as long as its format allows": fmt.MAX_SLOTS * fmt.SLOT_BYTES - size,
        }
        if not disk.total:  # Some network file systems do not say.
            del limits["the disk is nearly full"]
        if self._max_bytes is not None:
            with os.scandir(self._folder) as files:
                used = sum(file.stat().st_size for file in files)
            limits["it reached max_bytes"] = int(self._max_bytes) - used
        reason = min(limits, key=limits.__getitem__)
        if limits[reason] < fmt.SLOT_BYTES:
            raise OSError(errno.ENOSPC, reason)
        return min(step, limits[reason])

    def patch(self, offset: int, word: int) -> bool:
        """End a range whose slot has left the window."""
        try:
            with FileIO(self._path, "r+") as file:
                file.seek(offset)
                file.write(struct.pack("<Q", word))
        except OSError as error:
            if error.errno is None:
                raise
            return False
        return True

    def _write_facts(self) -> None:
        # Again at each growth, because a worker learns its name only after it has begun.
        known, self._facts = self._facts, identity.process_facts()
        for key, value in self._facts.items():
            if known.get(key) != value:
                self.note(fmt.Kind.PROCESS, key, value, 0)

    def trim(self, spare_slots: int = _SPARE_AT_EXIT_SLOTS) -> None:
        """Give back the unused end of the file. The log stays usable."""
        if self._created and not self.closed:
            self._write_facts()
            with self._lock, suppress(OSError):
                self.shrink(spare_slots)
                os.truncate(self._path, max(self.capacity, self.count) * fmt.SLOT_BYTES)

    def close(self) -> None:
        if self._created and not self.closed:
            self._write_facts()
        with self._lock:
            self.unmap()
            if self._created:
                with suppress(OSError):
                    os.truncate(self._path, self.count * fmt.SLOT_BYTES)
