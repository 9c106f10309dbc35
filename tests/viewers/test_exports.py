"""Exports, as Perfetto's trace processor and DuckDB read them."""

import gzip
import json
import math
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import duckdb
import pytest

import profstubs as ps
from profstubs.trace.write import encoding
from support import ROOT, cli, recording
from support.logs import Kind, Log2, each_format, random_recording

SAMPLE = ROOT / "tests/data/format-1"


@pytest.fixture
def open_in_perfetto():
    for module in ("viztracer", "perfetto"):
        pytest.importorskip(module)
    if not shutil.which("node"):
        pytest.skip("Perfetto's trace processor needs Node.js")
    from support.trace_processor import IMPORT_PROBLEMS, TraceProcessor

    opened = []

    def imported(trace, name):
        """Export, and check that every range arrives with its start and its duration."""
        trace.export(name)
        opened.append(processor := TraceProcessor(name))

        def query(sql):
            return processor.query(
                sql if ".json" in name.lower() else sql.replace("'args.", "'debug.")
            )

        assert query(IMPORT_PROBLEMS) == []
        scope = "extract_arg(arg_set_id, 'args.scope')"
        slices = query(f"select ts, dur from slice where {scope} is not null order by ts")
        origin = trace.ranges()[0].start_ns - slices[0][0]
        assert Counter(slices) == Counter(
            (r.start_ns - origin, -1 if r.duration_ns is None else r.duration_ns)
            for r in trace.ranges()
        )
        return query

    yield imported
    for processor in opened:
        processor.close()


@pytest.fixture(params=["out.json", "out.pftrace"])
def perfetto(open_in_perfetto, request):
    return lambda trace: open_in_perfetto(trace, request.param)


@pytest.mark.parametrize("name", ["out.JSON.gz", "out.Perfetto-Trace"])
def test_perfetto_gets_tracks_arguments_counters_and_arrows(open_in_perfetto, name):
    query = open_in_perfetto(ps.load(SAMPLE), name)
    assert query("""
        select p.name as process, t.name, extract_arg(s.arg_set_id, 'args.info.request')
        from slice s join thread_track k on k.id = s.track_id
        join thread t using (utid) join process p using (upid)
        where s.name in ('request', 'rows', 'job') or s.category = 'device' order by ts
    """) == [
        ("make_recording.py", "MainThread", 17),
        ("make_recording.py", "async 1", 17),
        ("ForkProcess-1", "MainThread", 17),
        ("make_recording.py", "toy 1", None),
    ]
    assert query("select dur from slice where category = 'device'") == [(1_500_000,)]
    assert query("select value from counter") == [(2.5,)]
    assert query(
        "select extract_arg(arg_set_id, 'args.fields.step') from slice where name = 'checkpoint'"
    ) == [(7,)]
    arrows = query("""
        select a.name as source, b.name
        from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
    """)
    assert sorted(arrows) == [("request", "batch 🔥"), ("request", "job"), ("request", "rows")]


@each_format
def test_perfetto_gets_overlapping_ranges_from_hosts_with_the_same_pid(make_log, perfetto):
    chance = random.Random(3)
    for token in (1 << 40, 1 << 41):
        log = make_log(token=token, host=str(token))
        slots = [0, log.range("a", 0, 5), log.range("b", 3, 4)]
        for _ in range(500):
            length = chance.choice([None, *range(30)])
            slots.append(log.range("r", chance.randrange(200), length, chance.choice(slots)))
        log.range("a month later", 2_600_000_123_456_789, 1_000_001)
        log.save("run")
    query = perfetto(ps.load("run"))
    assert query("select count(*) from process where name like 'python on %'") == [(2,)]


def test_perfetto_gets_an_asyncio_service_whole_or_by_request(perfetto):
    cli("run", "-o", "run", ROOT / "examples/service.py")
    trace = ps.load("run")
    arrows = perfetto(trace)(
        "select count(*) from flow join slice on slice.id = slice_in where name = 'batch'"
    )
    assert arrows == [(24,)]
    assert perfetto(trace.where(request=17))(
        "select count(*) from slice where category = 'default'"
    ) == [(5,)]


def test_awkward_text_gives_strict_json_and_valid_packets_and_parquet(open_in_perfetto):
    names = ['q"\\\n', "a\0b", "\ud800", "🔥训练", "x" * 2**20]
    with recording() as run:
        for name in names:
            with (
                ps.debug_info(**{name: name}),
                ps.annotate(name, nan=math.nan, big=2**70),
                ps.annotate("in"),
            ):
                ps.mark(name), ps.counter(name, math.nan)
    open_in_perfetto(run.trace, "out.json.gz")
    events = json.loads(
        gzip.decompress(Path("out.json.gz").read_bytes()), parse_constant=pytest.fail
    )
    outer = [event for event in events["traceEvents"] if event["ph"] == "X"][::2]
    expected = [*names[:2], "\\ud800", names[3], run.names[-2]]
    assert [event["name"] for event in outer] == expected
    assert outer[0]["args"]["fields"] == {"nan": "nan", "big": str(2**70)}
    assert open_in_perfetto(run.trace, "out.pftrace")("""
        select hex(name), extract_arg(arg_set_id, 'args.fields.big') from slice
        where extract_arg(arg_set_id, 'args.fields.nan') = 'nan' order by ts
    """) == [(name.partition("\0")[0].encode().hex().upper(), str(2**70)) for name in expected]
    run.trace.export("out.parquet")
    assert duckdb.sql("select name from 'out.parquet' where name != 'in'").fetchall() == [
        (n,) for n in expected
    ]


def test_a_loss_that_diverges_shows_in_perfetto(perfetto):
    with recording() as run, ps.annotate("step"):
        for loss in ("1.5", "inf", "nan"):
            ps.counter("loss", float(loss))
    query = perfetto(run.trace)
    assert query("select value from counter") == [(1.5,)]
    marks = (
        "select extract_arg(arg_set_id, 'args.value') from slice where name = 'loss' order by ts"
    )
    assert query(marks) == [("inf",), ("nan",)]


def all_that_is_shown(query):
    """Slices, arguments, arrows and counter samples, with nothing that depends on the format."""
    slices = {
        number: tuple(row)
        for number, *row in query("""
            select s.id, ts, dur, s.name, category, t.name, tid, p.name, pid, depth
            from slice s join thread_track k on k.id = track_id
            join thread t using (utid) join process p using (upid)
        """)
    }
    arguments = query("""
        select s.id, substr(key, instr(key, '.')), value_type, display_value
        from slice s join args using (arg_set_id) where value_type != 'null'
    """)
    arrows = query("select slice_out, slice_in from flow")
    samples = query("""
        select ts, round(value, 12), replace(k.name, ' value', ''), pid from counter
        join process_counter_track k on k.id = track_id join process using (upid)
    """)
    return (
        Counter(slices.values()),
        Counter((slices[number], *rest) for number, *rest in arguments),
        Counter((slices[source], slices[target]) for source, target in arrows),
        Counter(samples),
    )


@pytest.mark.parametrize(("seed", "room"), [(0, 1 << 20), (5, 2)])
def test_packets_show_all_that_json_shows(open_in_perfetto, seed, room, monkeypatch):
    trace = ps.load(random_recording(seed, Log2, "run", 3000))
    *expected, arrows, samples = all_that_is_shown(open_in_perfetto(trace, "out.json"))
    monkeypatch.setattr(encoding, "REMEMBERED_LANES", room)
    monkeypatch.setattr(encoding, "MOST_INTERNED", room)
    shown = all_that_is_shown(open_in_perfetto(trace, "out.pftrace"))
    assert shown == (*expected, shown[2], samples) and arrows and samples
    assert not shown[2] - arrows
    # Only an arrow that has waited for the second walk may be lost, if its target has no length.
    assert {target[1] for _, target in arrows - shown[2]} <= {0}


def test_packets_have_each_type_of_value_and_say_what_is_missing(open_in_perfetto):
    fields = {
        "none": None,
        "yes": True,
        "least": -(2**63),
        "real": 0.1,
        "empty": "",
        "inf": -math.inf,
    }
    log = Log2()
    node = log.range("a", 1000, 5)
    for key, value in fields.items():
        log.note(Kind.FIELD, key, value, node)
    log.save("run")
    Path("run/junk.pslog").write_bytes(b"junk" * 100)
    trace = ps.load("run")
    query = open_in_perfetto(trace, "out.pftrace")
    assert query("select value_type, display_value from args where key glob 'args.fields.*'") == [
        ("string", "None"),
        ("bool", "true"),
        ("int", str(-(2**63))),
        ("real", "0.1"),
        ("string", ""),
        ("string", "-inf"),
    ]
    trace.export("out.json")
    facts = query("select substr(name, 4), str_value from metadata where name glob 'cr-*'")
    about = json.loads(Path("out.json").read_text())["otherData"]
    assert {name: json.loads(text) for name, text in facts} == about and about["problems"]
    assert query("select to_realtime(ts) from slice") == [(trace.ranges()[0].start_ns,)]


def test_what_happens_at_one_time_nests_in_packets_as_it_ran(open_in_perfetto):
    log = Log2()
    outer = log.range("outer", 0, 10)
    first = log.range("first", 0, 5, outer)
    log.range("at its start", 0, 0, first)
    log.range("at its end", 5, 0, first)
    empty = log.range("empty", 5, 0, outer)
    log.range("in empty", 5, 0, empty)
    log.mark("mark in empty", 5, empty)
    log.range("also empty", 5, 0, outer)
    log.mark("mark", 5, outer)
    second = log.range("second", 5, 5, outer)
    log.range("all of second", 5, 5, second)
    log.range("next", 10, 1)
    for name, start in ("task", 20), ("another task", 21):
        log.range(name, start, 0, empty, suspendable=True)
    query = open_in_perfetto(ps.load(log.save("run")), "out.pftrace")
    assert query("""
        select s.name, p.name as parent from slice s left join slice p on p.id = s.parent_id
        where s.ts < 20 order by s.id
    """) == [
        ("outer", None),
        ("first", "outer"),
        ("at its start", "first"),
        ("at its end", "first"),
        ("empty", "outer"),
        ("in empty", "empty"),
        ("mark in empty", "empty"),
        ("also empty", "outer"),
        ("mark", "outer"),
        ("second", "outer"),
        ("all of second", "second"),
        ("next", None),
    ]
    assert query("""
        select a.name as source, b.name
        from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
    """) == [("empty", "task"), ("empty", "another task")]


def test_ranges_deeper_than_perfetto_allows_go_on_further_lanes(perfetto):
    log, parent = Log2(), 0
    for level in range(1200):
        parent = log.range("level", level, 5000 - 2 * level, parent)
    assert perfetto(ps.load(log.save("run")))("select count(*) from flow") == [(2,)]


def test_packets_take_under_a_third_of_the_json(open_in_perfetto):
    with recording() as run:
        for request in range(4000):
            with ps.debug_info(request=request), ps.annotate("handle"), ps.annotate("query"):
                pass
    open_in_perfetto(run.trace, "out.pftrace")
    run.trace.export("out.json")
    assert os.path.getsize("out.pftrace") < os.path.getsize("out.json") / 3


def test_perfetto_gets_each_wait_as_a_slice_from_its_start(perfetto):
    log = Log2()
    request = log.range("request", 0, 1000, suspendable=True)
    log.wait(Kind.QUEUED, "pool", 300, 400, request, request=1)
    log.skipped("hot", 450, 3, 30, request)
    log.wait(Kind.QUEUED, "pool", 100, 500, request, request=2)
    log.wait(Kind.BLOCKED, "render", 200, 600, request=3)
    assert perfetto(ps.load(log.save("run")))("""
        select t.name as track, s.name, ts, dur, extract_arg(s.arg_set_id, 'args.info.request')
        from slice s join thread_track k on k.id = s.track_id join thread t using (utid)
        where s.name != 'request' order by ts
    """) == [
        ("queued 2", "pool", 100, 400, 2),
        ("blocked 1", "render", 200, 400, 3),
        ("queued 1", "pool", 300, 100, 1),
    ]
