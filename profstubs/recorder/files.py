"""Creating, locking and listing the recorder's files, without keeping any descriptor open."""

from __future__ import annotations

import itertools
import os
import sys
import time
from contextlib import suppress
from typing import IO

from profstubs._core import hot
from profstubs._core import logformat as fmt

if sys.platform != "win32":
    import fcntl

# A program's mock of `os.open` may return one of its own descriptors, which we would write to.
_open = os.open


def owner_only(path: str, flags: int) -> int:
    return _open(path, flags, 0o600)


def existing_only(path: str, flags: int) -> int:
    return _open(path, flags & ~os.O_CREAT)


def hold(file: IO[bytes], size: int) -> hot.Mapping:
    """Map a new file and lock it.

    The lock lasts as long as the mapping, and shows a live writer.
    """
    if sys.platform != "win32":
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:  # Some file systems have no locks.
            if error.errno is None:
                raise
    return hot.Mapping(file, size)


def write(path: str, data: bytes) -> None:
    with open(path, "wb", opener=owner_only) as file:
        file.write(data)


def names_in(folder: str, suffix: str) -> list[str]:
    return [name for name in os.listdir(folder) if name.endswith(suffix)]


def read_header(path: str) -> tuple[fmt.Header | None, bool]:
    """A segment's header if it has one, and whether it is being written."""
    with open(path, "rb", buffering=0) as file:
        header = fmt.unpack_header(file.read(fmt.HEADER_BYTES))
        return header, (header is None or header.state == fmt.State.OPEN) and fmt.is_held(file)


def dated_folder(kind: str) -> str:
    """Make a new folder that is named after `kind` and the current time."""
    stem = time.strftime(f"{kind}-%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        folder = f"{stem}.profstubs" if attempt == 1 else f"{stem}-{attempt}.profstubs"
        with suppress(FileExistsError):
            os.mkdir(folder, mode=0o700)
            break
    return folder
