"""The file of an export: which format its name asks for, and putting it in place whole."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from profstubs.errors import TraceError

PAGE_FORMATS = (".html", ".htm")
_FORMATS = (*PAGE_FORMATS, ".pftrace", ".perfetto-trace", ".json", ".json.gz", ".parquet")


def format_of(path: str | os.PathLike[str], formats: Sequence[str] = _FORMATS) -> str:
    for suffix in formats:
        if os.fspath(path).lower().endswith(suffix):
            return suffix
    raise TraceError(f"cannot tell the format of {path}: end its name in {', '.join(formats)}")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """The file takes that name only once all of it is on the disk."""
    import tempfile

    target = Path(path).expanduser().resolve()
    # mkstemp makes the file its owner's alone, like the recording that it comes from.
    descriptor, partial = tempfile.mkstemp(".partial", ".profstubs-", target.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)
