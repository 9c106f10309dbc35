"""Comparisons, stretches of time, thinned exports, and watching a live recording."""

import json
import sys

import pyarrow.parquet as pq

import profstubs as ps
from support import MS, cli, started
from support.logs import Kind, Log2, each_format


def requests(make_log=Log2):
    log = make_log()
    main = log.range("main", 0, 5000 * MS)
    for i, (status, size) in enumerate([(200, 1), (200, 2.5), (500, 2**62 + 1), (404, "7")]):
        start = (i + 1) * 1000 * MS
        handle = log.range("handle", start, 200 * MS, main, request=i)
        log.note(Kind.FIELD, "status", status, handle)
        log.note(Kind.FIELD, "size", size, handle)
        log.range("send", start, MS, log.range("query", start, 50 * MS * i, handle, request=i))
    log.counter("depth", 4500 * MS, 1.0)
    log.range("hang", 4600 * MS, None, main)
    return ps.load(log.save("run"))


def names(trace):
    return " ".join(f"{r.name}{r.info.get('request', '')}" for r in trace.ranges())


@each_format
def test_comparisons_select(make_log):
    trace = requests(make_log)
    for comparisons, expected in [
        (["request = 1"], "handle1 query1 send"),
        (["request>=3"], "handle3 query3 send"),
        (["status != 200", "request<3"], "handle2 query2 send"),
        (["size>1", "size<=2.5"], "handle1 query1 send"),
        ([f"size>{2**62}"], "handle2 query2 send"),
        (["duration > 100 MS", "name=Query"], "query3"),
        (["name=query", "duration>=0.1 sec"], "query2 query3"),
        (["duration>1s"], "main hang"),
        (["duration<1ms"], "query0"),
        (["request==0", "name!=query"], "handle0 send"),
        (["name=query", "request=2"], "query2 send"),
    ]:
        assert names(trace.where(*comparisons)) == expected, comparisons
    assert list(trace.by("name")) == ["main", "handle", "query", "send", "depth", "hang"]


def test_two_bounds_on_a_key_are_for_one_value():
    log = Log2()
    for name, size, inner in (("large", 3000, 5), ("middle", 1100, 6)):
        outer = log.range(name, size, 10)
        log.note(Kind.FIELD, "size", size, outer)
        log.note(Kind.FIELD, "size", inner, log.range(f"in_{name}", size, 5, outer))
    assert names(ps.load(log.save("run")).where("size>=1000", "size<1200")) == "middle in_middle"


def test_thinning_leaves_out_short_waits_of_long_ranges():
    log = Log2()
    log.wait(Kind.QUEUED, "pool", MS, 3 * MS, log.range("request", 0, 100 * MS))
    log.save("run")
    assert (exported(), exported("--min-duration", "50ms")) == (["pool", "request"], ["request"])


def test_a_field_called_name_or_duration_comes_before_the_built_in_one():
    log = Log2()
    log.note(Kind.FIELD, "name", "a.csv", log.range("load", 0, 5 * MS))
    log.note(Kind.FIELD, "duration", 30, log.range("play", 0, MS))
    trace = ps.load(log.save("run"))
    asked = ["name=a.csv", "name=play", "duration>20", "duration>2ms"]
    assert [names(trace.where(text)) for text in asked] == ["load", "play", "play", "load"]


def test_a_stretch_has_what_begins_in_it_and_a_timeline_also_what_runs_in_it():
    trace = requests()
    assert names(trace.between(2, "3s")) == "handle1 query1 send"
    report = json.loads(cli("report", "run", "--from", "2.1", "--to", "4s", "--json").stdout)
    assert (report["ranges"], report["where"]) == (3, ["2.10s<=start<4.00s"])
    assert exported("--from", "2.1", "--to", "3s") == ["handle", "main"]


def exported(*options):
    cli("export", "run", "-o", "out.json", *options)
    with open("out.json") as file:
        return sorted(e["name"] for e in json.load(file)["traceEvents"] if e["ph"] in "XBC")


def test_an_export_can_be_thinned():
    trace = requests()
    assert exported("--min-duration", "150ms") == [
        "depth",
        *["handle"] * 4,
        "hang",
        "main",
        "query",
    ]
    assert exported("--depth", 1) == ["depth", "main"]
    assert exported("--depth", 2, "--where", "request=1") == ["handle", "query"]
    trace.export("out.parquet", min_duration=0.1, depth=2)

    assert pq.read_table("out.parquet")["name"].to_pylist() == ["main", *["handle"] * 4, "hang"]


def test_watching_follows_a_live_recording_to_its_end():
    command = sys.executable, "-m", "profstubs", "report", "run", "--watch", "--json"
    with ps.profile("run") as running, started(*command, "--where", "name=late") as watch:
        assert "so far, no range has name=late" in watch.stderr.readline()
        with ps.annotate("late"):
            pass
        assert json.loads(watch.stdout.readline())["live"]
        with ps.annotate("late"):
            pass
        running.stop()
        last = json.loads(watch.stdout.readlines()[-1])
        assert (last["live"], last["ranges"], watch.wait()) == (False, 2, 0)
