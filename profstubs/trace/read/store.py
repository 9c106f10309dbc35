"""Keeping a recording's bytes as they stood, whatever becomes of its folder.

A large file that will not change is held open. Other files are copied: into memory at first, and
then into one temporary file. Nothing is mapped, so a file that shrinks is an error and no SIGBUS.
"""

from __future__ import annotations

import os
import sys
import weakref
from typing import IO, NamedTuple

from profstubs.errors import TraceError

SMALL_FILE_BYTES = 1 << 20
MEMORY_BYTES = 64 << 20


class Stored(NamedTuple):
    size: int
    memory: bytes | None
    descriptor: int = -1
    offset: int = 0
    store: Store | None = None
    """Keeps the descriptor open: a store closes its descriptors when it is freed."""


def _spare_descriptors() -> int:
    """Only descriptors below this number are held open, which leaves half to the program."""
    if sys.platform == "win32":
        return 0
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return limit // 2 if limit > 0 else sys.maxsize


class Store:
    def __init__(self) -> None:
        self._memory_left = MEMORY_BYTES
        self._spool: int | None = None
        self._spare = _spare_descriptors()

    def keep(self, file: IO[bytes], size: int, may_change: bool) -> Stored:
        """The file's first `size` bytes, or as many as it has."""
        fits = size <= self._memory_left
        is_small = fits and size <= SMALL_FILE_BYTES
        if not may_change and not is_small:
            if (descriptor := os.dup(file.fileno())) < self._spare:
                return Stored(size, None, self._hold(descriptor), 0, self)
            os.close(descriptor)
        file.seek(0)
        if not fits:
            return self._spill(file, size)
        self._memory_left -= size
        data = file.read(size)
        return Stored(len(data), data)

    def _hold(self, descriptor: int) -> int:
        weakref.finalize(self, os.close, descriptor).atexit = False
        return descriptor

    def _spill(self, file: IO[bytes], size: int) -> Stored:
        import tempfile

        try:
            if self._spool is None:
                with tempfile.TemporaryFile() as new:
                    self._spool = self._hold(os.dup(new.fileno()))
            with open(self._spool, "ab", closefd=False) as spool:
                offset, left = spool.tell(), size
                while data := file.read(min(left, SMALL_FILE_BYTES)):
                    left -= spool.write(data)
        except OSError as error:
            raise TraceError(
                f"cannot copy {file.name} to a temporary file: {error.strerror}; see TMPDIR"
            ) from None
        return Stored(size - left, None, self._spool, offset, self)
