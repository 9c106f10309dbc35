"""Ranges as Arrow batches, in the schema that docs/reports.md gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from profstubs._core.format1 import Kind
from profstubs.errors import TraceError
from profstubs.trace.analyse import records
from profstubs.trace.read import forest
from profstubs.trace.read.forest import Array
from profstubs.trace.read.tables import Tables
from profstubs.trace.write.spelling import Speller
from profstubs.trace.write.strictjson import dumps, utf8

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise TraceError("Arrow and Parquet need PyArrow: pip install pyarrow") from None

_TEXT = pa.large_string()

SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "parent_id": pa.int64(),
        "name": _TEXT,
        "domain": _TEXT,
        "scope": _TEXT,
        "host": _TEXT,
        "process": _TEXT,
        "rank": pa.int64(),
        "pid": pa.int64(),
        "thread": _TEXT,
        "thread_id": pa.int64(),
        "start_ns": pa.int64(),
        "duration_ns": pa.int64(),
        "self_ns": pa.int64(),
        "busy_ns": pa.int64(),
        "device_us": pa.float64(),
        "device": _TEXT,
        "fields": _TEXT,
        "info": _TEXT,
        "links": pa.list_(pa.int64()),
        "error": _TEXT,
        "location": _TEXT,
    }
)


def _texts(values: Any) -> Any:
    return pa.array([None if value is None else utf8(str(value)) for value in values], _TEXT)


def _optional(values: Array) -> Any:
    return pa.array(values, mask=values < 0)


def _batches(tables: Tables, ranges: Array) -> Iterator[Any]:
    spell = Speller(tables, utf8)
    processes, threads = tables.processes, tables.threads
    lookups = {"name": pa.array(spell.names, _TEXT), "domain": _texts(tables.domains)}
    of_process = {
        "host": _texts(p.facts.get("host") for p in processes),
        "process": _texts(p.name for p in processes),
        "rank": pa.array([p.facts.get("rank") for p in processes], pa.int64()),
        "pid": pa.array([p.identity.pid for p in processes], pa.int64()),
    }
    of_thread = {
        "thread": _texts(thread.name for thread in threads),
        "thread_id": pa.array([thread.id for thread in threads], pa.int64()),
    }
    for rows in forest.blocks(ranges):
        size, process = len(rows), tables.process_of(rows)
        links, fields = records.links(tables, rows), np.full(size, "{}", object)
        having, members = spell.fields(rows)
        fields[having] = "{" + members + "}"
        timed, device_us, notes = tables.device_us(rows)
        devices = map(tables.notes.text, tables.notes.key[notes].tolist())
        times = np.full(size, -1.0)
        times[timed] = device_us
        columns = {
            "id": tables.ids(rows),
            "parent_id": _optional(tables.ids(tables.range_parent[rows])),
            "name": lookups["name"].take(tables.name[rows]),
            "domain": lookups["domain"].take(tables.domain[rows]),
            "scope": spell.scopes(rows),
            **{name: values.take(process) for name, values in of_process.items()},
            **{name: values.take(tables.thread[rows]) for name, values in of_thread.items()},
            "start_ns": tables.start[rows],
            "duration_ns": _optional(tables.duration[rows]),
            "self_ns": _optional(tables.self_ns[rows]),
            "busy_ns": _optional(tables.busy_ns(rows)),
            "device_us": _optional(times),
            "device": _texts(records.spread(size, timed, devices)),
            "fields": fields,
            "info": spell.info(rows, "{%s}", "{}"),
            "links": [links.get(i, ()) for i in range(size)],
            "error": _texts(records.texts(tables, Kind.ERROR, rows)),
            "location": _texts(records.texts(tables, Kind.LOCATION, rows)),
        }
        yield pa.RecordBatch.from_pydict(columns, SCHEMA)


def _schema(tables: Tables) -> Any:
    return SCHEMA.with_metadata(
        {"dropped": str(tables.dropped), "problems": dumps(tables.problems)}
    )


def table(tables: Tables, ranges: Array) -> Any:
    return pa.Table.from_batches(_batches(tables, ranges), _schema(tables))


def write(
    file: IO[bytes], tables: Tables, rows: dict[Kind, Array], advance: Callable[[int], None]
) -> None:
    with pq.ParquetWriter(file, _schema(tables), compression="zstd") as writer:
        for batch in _batches(tables, rows[Kind.RANGE]):
            writer.write_batch(batch)
            advance(len(batch))
