"""Notes that are written after a range has begun: later fields, and an unknown busy time."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import profstubs as ps
from support.logs import INT, Kind, Log1, each_format


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def parsed(text):
    return json.loads(text, object_pairs_hook=without_repeats)


def exported(trace):
    """Each range's arguments in Perfetto's JSON, and its row in Parquet."""
    trace.export("out.json"), trace.export("out.parquet")
    events = parsed(Path("out.json").read_text())["traceEvents"]
    rows = pq.read_table("out.parquet").to_pylist()
    assert rows == trace.to_arrow().to_pylist()
    return [event["args"] for event in events if event["ph"] == "X"], rows


@pytest.fixture
def rewritten():
    log = Log1()
    first, second = log.range("first", 0, 10), log.range("second", 20, 10)
    log.note(Kind.FIELD, "rows", 1, first)  # Each note writes the text of its key afresh.
    log.note(Kind.FIELD, "state", "done", first)
    log.note(Kind.FIELD, "rows", 1, second)
    log.note(Kind.FIELD, "rows", "many", first)
    log.note(Kind.FIELD, "state", "Done", second)
    log.note(Kind.FIELD, "state", "late", first)
    key, two_integers = log.text("rows"), INT << 4 | INT
    log.put(Kind.FIELD, two_integers, key, 2, 3, first, key)
    return ps.load(log.save("run"))


def test_the_last_value_of_a_field_is_its_only_one_in_records_and_exports(rewritten):
    expected = [{"rows": 3, "state": "late"}, {"rows": 1, "state": "Done"}]
    arguments, rows = exported(rewritten)
    assert [r.fields for r in rewritten.ranges()] == expected
    assert [each["fields"] for each in arguments] == expected
    assert [parsed(row["fields"]) for row in rows] == expected


def test_a_replaced_value_selects_nothing(rewritten):
    groups = {rows: [r.name for r in part.ranges()] for rows, part in rewritten.by("rows").items()}
    assert groups == {3: ["first"], 1: ["second"]}
    with pytest.raises(ps.TraceError, match=r"its values are 1, 3$"):
        rewritten.where(rows="many")
    # Nor does it hide a value that is only spelt differently.
    assert [r.name for r in rewritten.where(state="done").ranges()] == ["second"]


@each_format
def test_a_busy_note_without_a_value_means_unknown(make_log):
    log = make_log()
    log.note(Kind.BUSY, None, None, log.range("unknown", 0, 30))
    log.note(Kind.BUSY, None, 0, log.range("idle", 100, 20))
    log.range("plain", 200, 10)
    trace, expected = ps.load(log.save("run")), [None, 0, 10]
    arguments, rows = exported(trace)
    assert [r.busy_ns for r in trace.ranges()] == expected
    assert [row.busy_ns for row in trace.rows()] == expected
    assert [row["busy_ns"] for row in rows] == expected
    assert [each.get("busy_ns") for each in arguments] == [None, 0, None]
