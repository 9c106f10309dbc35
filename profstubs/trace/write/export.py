"""Choosing an export's format, and putting the file in place whole or not at all."""

from __future__ import annotations

import os
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib  # Four times as quick as zlib, which would be the slowest part.

from profstubs.errors import ProfstubsWarning, TraceError
from profstubs.trace.analyse.keys import Condition
from profstubs.trace.read.recording import Recording
from profstubs.trace.write.encoding import Json, Packets, packed
from profstubs.trace.write.perfetto import Timeline

_FORMATS = (".pftrace", ".perfetto-trace", ".json", ".json.gz", ".parquet")
_SYNC_SECONDS = 0.1
_WAITING_PARTS = 2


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


def _write_all(parts: Iterable[Any], write: Callable[[Any], object]) -> None:
    """Another thread compresses and writes each part while the next ones are made."""
    with ThreadPoolExecutor(1) as disk:
        writes: deque[Future[object]] = deque()
        for part in parts:
            writes.append(disk.submit(write, part))
            if len(writes) > _WAITING_PARTS:
                writes.popleft().result()
        for waiting in writes:
            waiting.result()


def export(
    path: str | os.PathLike[str], recording: Recording, conditions: Sequence[Condition]
) -> None:
    suffix = format_of(path)
    with _replacing(Path(path).expanduser().resolve()) as file:
        if suffix == ".parquet":
            from profstubs.trace.write import arrow

            with arrow.parquet_writer(file, recording) as writer:
                _write_all(arrow.batches(recording, conditions), writer.write_batch)
            return
        timeline = Timeline(recording, conditions, Json if ".json" in suffix else Packets)
        if suffix == ".json.gz":
            with igzip.IGzipFile("", "wb", 1, file) as zipped:  # type: ignore[no-untyped-call]
                _write_all(timeline, zipped.write)
        elif suffix == ".json":
            _write_all(timeline, file.write)
        else:
            _write_all(timeline, lambda packets: file.write(packed(isal_zlib.compress(packets, 1))))
    if advice := timeline.too_large():
        warnings.warn(f"profstubs: {advice}", ProfstubsWarning, stacklevel=3)
