"""Choosing an export's format, and putting the file in place whole or not at all."""

from __future__ import annotations

import gzip
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from profstubs._core.format1 import Kind
from profstubs.errors import TraceError
from profstubs.trace.read.forest import Array
from profstubs.trace.read.tables import Tables
from profstubs.trace.write import perfetto

_FORMATS = (".json", ".json.gz", ".parquet")
_SYNC_SECONDS = 0.1


def format_of(path: str | os.PathLike[str]) -> str:
    for suffix in _FORMATS:
        if os.fspath(path).lower().endswith(suffix):
            return suffix
    raise TraceError(f"cannot tell the format of {path}: end its name in {', '.join(_FORMATS)}")


@contextmanager
def _syncing(descriptor: int) -> Iterator[None]:
    """Keep the disk busy during the block, so that little is left for the sync at its end."""
    finished = threading.Event()

    def keep_up() -> None:
        while not finished.wait(_SYNC_SECONDS):
            os.fsync(descriptor)

    with ThreadPoolExecutor(1) as pool:
        syncs = pool.submit(keep_up)
        try:
            yield
        finally:
            finished.set()
    syncs.result()
    os.fsync(descriptor)


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    # mkstemp makes the file its owner's alone, like the recording that it comes from.
    descriptor, partial = tempfile.mkstemp(".partial", ".profstubs-", target.parent)
    try:
        with open(descriptor, "wb") as file, _syncing(descriptor):
            yield file
            file.flush()
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def export(
    path: str | os.PathLike[str],
    tables: Tables,
    rows: dict[Kind, Array],
    progress: Callable[[int, int], object] | None,
) -> None:
    suffix = format_of(path)
    done, total = 0, sum(map(len, rows.values()))

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if progress is not None:
            progress(done, total)

    with _replacing(Path(path).expanduser().resolve()) as file:
        if suffix == ".parquet":
            from profstubs.trace.write import arrow

            arrow.write(file, tables, rows, advance)
        elif suffix == ".json.gz":
            with gzip.GzipFile("", "wb", 1, file) as packed:
                perfetto.write(cast("IO[bytes]", packed), tables, rows, advance)
        else:
            perfetto.write(file, tables, rows, advance)
