"""Ranges as Arrow batches, in the schema that docs/exports.md gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import IO, Any

from profstubs.errors import TraceError
from profstubs.trace.analyse import passes
from profstubs.trace.analyse.keys import Condition
from profstubs.trace.read.recording import Recording
from profstubs.trace.write.encoding import Columns
from profstubs.trace.write.strictjson import dumps, utf8

try:
    import pyarrow as pa
except ImportError:
    raise TraceError("Arrow and Parquet need PyArrow: pip install pyarrow") from None

_TEXT, _INT = pa.large_string(), pa.int64()

SCHEMA = pa.schema(
    {
        "id": _INT,
        "parent_id": _INT,
        "name": _TEXT,
        "domain": _TEXT,
        "scope": _TEXT,
        "host": _TEXT,
        "process": _TEXT,
        "rank": _INT,
        "pid": _INT,
        "thread": _TEXT,
        "thread_id": _INT,
        "start_ns": _INT,
        "duration_ns": _INT,
        "self_ns": _INT,
        "waiting_ns": _INT,
        "busy_ns": _INT,
        "device_us": pa.float64(),
        "device": _TEXT,
        "fields": _TEXT,
        "info": _TEXT,
        "links": pa.list_(_INT),
        "error": _TEXT,
        "location": _TEXT,
    }
)

# Trying a dictionary and keeping statistics for every column would double the time of an export.
_REPEATING = ["name", "domain", "host", "process", "thread", "device", "error", "location"]
_CLOSE_TOGETHER = [
    *("id", "parent_id", "rank", "pid", "thread_id"),
    *("start_ns", "duration_ns", "self_ns", "waiting_ns", "busy_ns"),
]
_OFTEN_FILTERED = ["name", "id", "rank", "pid", "start_ns", "duration_ns"]


def _texts(values: Any) -> Any:
    return pa.array([None if value is None else utf8(str(value)) for value in values], _TEXT)


def _of_threads(recording: Recording) -> dict[str, Any]:
    """The columns that depend on the thread alone, with a row for each thread."""
    threads = recording.threads
    processes = [recording.processes[thread.process] for thread in threads]
    ranks = (process.facts.get("rank") for process in processes)
    return {
        "host": _texts(process.facts.get("host") for process in processes),
        "process": _texts(process.name for process in processes),
        "rank": pa.array([r if type(r) is int and abs(r) < 2**63 else None for r in ranks], _INT),
        "pid": pa.array([process.pid for process in processes], _INT),
        "thread": _texts(thread.name for thread in threads),
        "thread_id": pa.array([thread.id for thread in threads], _INT),
    }


def _array(kind: Any, size: int, buffers: list[bytes | None], children: Any = None) -> Any:
    wrapped = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return pa.Array.from_buffers(kind, size, wrapped, children=children)


def batches(recording: Recording, conditions: Sequence[Condition]) -> Iterator[Any]:
    listing = passes.Listing(recording, conditions, passes.RANGES)
    columns, of_threads = Columns(listing.walk.reader), _of_threads(recording)
    for block in listing:
        buffers, size = columns.encode(block), len(block)
        threads = _array(_INT, size, buffers["thread"])
        links = _array(_INT, len(buffers["link_ids"][1] or b"") // 8, buffers["link_ids"])
        arrays = [
            of_threads[name].take(threads)
            if name in of_threads
            else _array(kind, size, buffers[name], [links] if name == "links" else None)
            for name, kind in zip(SCHEMA.names, SCHEMA.types, strict=True)
        ]
        yield pa.RecordBatch.from_arrays(arrays, schema=SCHEMA)


def _schema(recording: Recording) -> Any:
    return SCHEMA.with_metadata({key: dumps(value) for key, value in recording.about().items()})


def table(recording: Recording, conditions: Sequence[Condition]) -> Any:
    return pa.Table.from_batches(batches(recording, conditions), _schema(recording))


def parquet_writer(file: IO[bytes], recording: Recording) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetWriter(
        file,
        _schema(recording),
        compression="zstd",
        use_dictionary=_REPEATING,
        column_encoding=dict.fromkeys(_CLOSE_TOGETHER, "DELTA_BINARY_PACKED"),
        write_statistics=_OFTEN_FILTERED,
    )
