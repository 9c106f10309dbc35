"""Writing a recording range by range: for Perfetto, or as Parquet."""

from __future__ import annotations

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from isal import igzip, isal_zlib  # Four times as quick as zlib, which would be the slowest part.

from profstubs.errors import ProfstubsWarning
from profstubs.trace.analyse.keys import Condition
from profstubs.trace.read.recording import Recording
from profstubs.trace.write.encoding import Json, Packets, packed
from profstubs.trace.write.perfetto import Timeline
from profstubs.trace.write.target import format_of, replacing

_WAITING_PARTS = 2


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
    with replacing(path) as file:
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
