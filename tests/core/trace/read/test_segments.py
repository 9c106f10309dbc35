"""Format 2: what spans segments, lanes and processes, and what is left when some are gone."""

import fcntl
import json
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import profstubs as ps
from profstubs.trace.read import folder
from support import cli
from support.logs import COPIED, OPEN, Kind, Log1, Log2, control_file, each_format


def by_name(trace):
    return {r.name: r for r in trace.ranges()}


@pytest.fixture
def served():
    """`serve` is open through four segments, each of which has a `handle N` from 100 * N on."""
    log = Log2()
    serve = log.range("serve", 10, None, log.scope("app"), tenant="a")
    log.note(Kind.FIELD, "port", 80, serve)
    for i in range(4):
        if i:
            log.roll(100 * i, carry=[serve])
        handle = log.range(f"handle {i}", 100 * i + 20, 30, serve, request=i)
        log.range("query", 100 * i + 25, 10, handle, request=i)
        log.mark("tick", 100 * i + 60)
    log.note(Kind.FIELD, "state", "done", serve)
    log.end(serve, 380)
    return log


def test_a_range_is_one_range_through_all_its_segments(served):
    trace = ps.load(served.save("run"))
    serve = by_name(trace)["serve"]
    assert (serve.duration_ns, serve.self_ns, serve.scope) == (380, 260, "app.1/serve.1")
    assert serve.fields == {"port": 80, "state": "done"}
    assert [r.parent_id for r in trace.ranges() if "handle" in r.name] == [serve.id] * 4
    summary = trace.summarize()
    assert (summary.ranges, summary.threads, summary.problems, summary.holds) == (9, 1, [], None)


@pytest.mark.parametrize("sequence", range(4))
def test_each_segment_can_be_read_alone(served, sequence):
    whole = by_name(ps.load(served.save("whole")))
    trace = ps.load(served.save("run", without={0, 1, 2, 3} - {sequence}))
    serve, handle, _ = trace.ranges()
    assert handle == whole[f"handle {sequence}"]
    assert handle.scope == f"app.1/serve.1/handle {sequence}.1"
    assert (serve.id, serve.start_ns, serve.info) == (whole["serve"].id, 10, {"tenant": "a"})
    assert (serve.duration_ns, serve.self_ns) == (380 if sequence == 3 else None, None)
    assert len(trace.where(port=80).ranges()) == 3


@pytest.mark.parametrize(
    ("without", "problem"),
    [
        ({0}, "the segment before {1} is missing"),
        ({1, 2}, "2 segments after {0} are missing"),
        ({3}, "the segments after {2} are missing"),
    ],
)
def test_missing_segments_are_named_and_give_no_wrong_self_time(served, without, problem):
    other = Log2(pid=101, token=5)
    other.range("elsewhere", 0, 1000)
    other.save("run")
    trace = ps.load(served.save("run", without))
    assert trace.problems == [problem.format(*(served.path("", i) for i in range(4)))]
    own = {r.name: r.self_ns for r in trace.ranges() if r.name != "query"}
    handles = {f"handle {i}": 20 for i in range(4) if i not in without}
    assert own == {"serve": None, "elsewhere": None, **handles}


def test_damage_leaves_the_self_time_unknown_only_around_it(served):
    served.segments[1].slots[-2] = bytes(24)  # The query.
    del served.segments[2].slots[-1]
    served.save("run")
    os.truncate(path := served.path("run", 2), path.stat().st_size - 1)
    trace = ps.load("run")
    assert [by_name(trace)[f"handle {i}"].self_ns for i in range(4)] == [20, None, None, 20]
    assert len(trace.problems) == 2


def test_a_parent_in_another_process_is_the_range_itself_or_else_its_description():
    main, worker = Log2(token=1), Log2(pid=101, token=2)
    worker.range("job", 20, 30, main.range("submit", 10, 100, main.scope("epoch")))
    [job] = ps.load(worker.save("run")).ranges()
    assert (job.scope, job.parent_id) == ("epoch.1/submit.1/job.1", None)
    submit, joined = ps.load(main.save("run")).ranges()
    assert (joined.id, joined.scope, joined.parent_id) == (job.id, job.scope, submit.id)
    assert submit.self_ns == 70


def test_lanes_make_one_process_and_threads_differ_by_their_number():
    first, second = Log2(), Log2(lane=1)
    outer = first.range("outer", 0, 100)
    second.range("same thread", 10, 20, outer)
    second.thread = 2
    second.range("other thread", 20, 20, outer)
    first.range("last", 35, 15, outer)
    first.save("run")
    summary = ps.load(second.save("run")).summarize()
    assert (summary.processes, summary.threads, summary.rows[0].self_ns) == (1, 2, 60)


def test_ids_stay_distinct_and_positive_however_large_the_serials():
    logs = [Log2(token=token, every=1) for token in (0, 1, 2**64 - 1)]
    for log in logs:
        for i, log.first_serial in enumerate([1, 2**39, 2**40 - 9]):
            log.range("a", i, 1)
        log.save("run")
    (old := Log1(token=0)).range("old", 0, 1)
    ids = {r.id for r in ps.load(old.save("run")).ranges()}
    assert len(ids) == 10 and all(0 <= each < 2**63 for each in ids)


def test_a_wall_clock_that_steps_reorders_nothing():
    first, second = Log2(token=1, offset_ns=10**18), Log2(token=2, offset_ns=10**18 - 10**12)
    first.range("first", 10, 1)
    second.segments.clear()
    second.roll(15)
    second.range("second", 20, 1)
    first.save("run")
    assert [r.start_ns - 10**18 for r in ps.load(second.save("run")).ranges()] == [10, 20]


def test_a_flight_recording_begins_at_its_horizon(served):
    served.offset_ns, served.last.horizon_ns = 10**18, 200
    idle = Log2(pid=101, token=5, offset_ns=10**18)
    idle.range("late child", 210, 5, idle.range("over", 0, 200))
    idle.mark("too old", 199)
    idle.segments[0].state = OPEN
    idle.save("run")
    trace = ps.load(served.save("run", without={0, 1}))
    found = by_name(trace)
    assert list(found) == ["serve", "late child", "handle 2", "query", "handle 3"]
    assert len(trace.ranges()) == 6 and [m.name for m in trace.marks()] == ["tick"] * 2
    assert (found["serve"].duration_ns, found["serve"].self_ns) == (380, None)
    assert (found["serve"].fields, found["serve"].thread_id) == ({"port": 80, "state": "done"}, 100)
    assert (found["late child"].scope, found["late child"].parent_id) == (
        "over.1/late child.1",
        None,
    )
    assert trace.problems == []

    holds = {"from_ns": 10**18 + 200, "to_ns": 10**18 + 360}
    trace.export("out.json"), trace.export("out.parquet")
    assert trace.to_dict()["holds"] == holds
    assert json.loads(Path("out.json").read_text())["otherData"]["holds"] == holds
    assert json.loads(pq.read_schema("out.parquet").metadata[b"holds"]) == holds
    text = cli("report", "run", env={"TZ": "UTC", "COLUMNS": 200}).stdout
    assert "It holds the last 160ns, from 01:46:40.000 to 01:46:40.000; older ranges" in text


def test_a_row_whose_self_time_is_partly_known_gives_the_least_that_it_has():
    log = Log2()
    log.range("child", 5, 15, log.range("a", 0, 900))
    for name, start, length in [("a", 1000, 50), ("b", 1100, 40)]:
        log.range(name, start, length)
    log.last.horizon_ns = 10
    trace = ps.load(log.save("run"))
    assert [(r.self_ns, r.least_self_ns) for r in trace.rows()] == [
        (None, 880 + 50),
        (None, 10),
        (40, None),
    ]
    assert " 930ns+ " in trace.summary() and "Most self time: a, 930ns+" in trace.summary()
    log.range("b", 1200, 1000)
    assert ps.load(log.save("run")).summarize().most_self_time.name == "b"


def test_a_group_that_lost_children_is_not_compared():
    for rank in range(2):
        log = Log2(token=rank + 1)
        log.note(Kind.PROCESS, "rank", rank)
        log.range("step", 20 * rank, 1000)
        log.range("step", 2000, 100)
        log.last.horizon_ns = 10
        log.save("run")
    assert ps.load("run").summarize(by="rank").gaps == []


def test_a_snapshot_gives_open_ranges_their_age():
    log = Log2()
    log.range("ended during the copy", 4000, 1101, log.range("hung", 100, None))
    log.range("hung too", 5000, None)
    log.range("ended", 5000, 100)
    log.last.state, log.last.until_ns = COPIED, 5100
    summary = ps.load(log.save("run")).summarize()
    assert [item.open_for_ns for item in summary.open] == [1100, 100] and not summary.live


def test_live_means_locked_and_not_stopped(served):
    served.last.state = OPEN
    served.save("run")
    assert not ps.load("run").summarize().live
    with served.path("run", 3).open("r+b") as segment:
        fcntl.flock(segment, fcntl.LOCK_EX)
        assert ps.load("run").summarize().live
        for stopped in (0, 1):
            control_file("run", stopped)
            assert ps.load("run").summarize().live == (not stopped)


def test_what_a_running_writer_is_just_making_is_no_problem(served):
    served.save("run", without={3})
    served.path("run", 3).touch()
    with control_file("run", stopped=0).open("r+b") as control:
        fcntl.flock(control, fcntl.LOCK_EX)
        assert ps.load("run").problems == [] and ps.load("run").summarize().live
        control_file("run", stopped=1)
        assert len(ps.load("run").problems) == 2


def go_on_as_the_first_segment_is_opened(served, monkeypatch):
    real = folder.open_segment

    def open_too_late(path, *arguments):
        if path == served.path("run", 0):
            served.last.horizon_ns = 100
            served.save("run")
            path.unlink()
        return real(path, *arguments)

    monkeypatch.setattr(folder, "open_segment", open_too_late)


def test_a_segment_deleted_between_listing_and_opening_moves_the_horizon(served, monkeypatch):
    served.save("run", without={3})
    Log2(token=9).save("run")
    go_on_as_the_first_segment_is_opened(served, monkeypatch)
    with control_file("run", stopped=0).open("r+b") as control:
        fcntl.flock(control, fcntl.LOCK_EX)
        summary = ps.load("run").summarize()
    assert (summary.problems, summary.holds.from_ns, summary.ranges) == ([], 100, 5)


def test_a_folder_that_turns_over_while_it_is_opened_is_listed_again(served, monkeypatch):
    served.save("run", without={1, 2, 3})
    go_on_as_the_first_segment_is_opened(served, monkeypatch)
    assert len(ps.load("run").ranges()) == 7


def test_each_drop_has_its_cause():
    log, old = Log2(), Log1(token=9)
    log.last.dropped, old.dropped = {0: 5, 2: 1}, 2
    log.save("run"), old.save("run")
    control_file("run", 1, dropped=(0, 0, 10, 3, 0, 0, 0, 0))
    drops = {
        "the disk was full or nearly so": 11,
        "the recording reached max_bytes": 5,
        "the process had no file descriptor left": 3,
        "the disk ran short or the recording reached max_bytes": 2,
    }
    trace, note = ps.load("run"), cli("export", "run", "-o", "out.json").stderr
    assert (trace.dropped, trace.summarize().drops) == (21, drops)
    for cause, count in drops.items():
        assert f"{count} dropped: {cause}." in trace.summary()
        assert f"{count} were dropped while recording: {cause}\n" in note


def test_a_second_copy_of_a_segment_is_left_out(served):
    shutil.copy(served.path(served.save("run"), 1), "run/copy.pslog")
    trace = ps.load("run")
    assert len(trace.ranges()) == 9
    assert trace.problems == ["copy.pslog is a copy of another log, and was left out"]


def test_the_newest_recording_may_be_of_either_format():
    Log1().save("old"), Log2().save("new"), os.mkdir("empty"), control_file("empty", 1)
    for time, name in enumerate(["old", "new", "empty", "old"]):
        for path in Path(name).iterdir():
            os.utime(path, (2**32 + time, 2**32 + time))
        assert folder.newest(Path()) == Path(name)


def test_a_segment_from_before_the_horizon_leaves_no_range_open_for_ever():
    """A snapshot may catch a segment whose successor, with the range's end, is deleted at once."""
    log = Log2()
    short = log.range("short", 10, None)
    log.roll(100, carry=[short])
    log.end(short, 100)
    log.roll(200)
    log.range("kept", 210, 5)
    log.last.horizon_ns = 200
    assert list(by_name(ps.load(log.save("run", without={1})))) == ["kept"]


def test_drops_leave_the_self_time_unknown_only_while_they_went_on(served):
    served.segments[1].dropped = {3: 7}
    found = by_name(ps.load(served.save("run")))
    assert [found[f"handle {i}"].self_ns for i in range(4)] == [20] * 4
    assert found["serve"].self_ns is None


def test_a_count_of_drops_that_could_not_be_saved_is_named(served):
    served.save("run")
    Path("run/7-1-100.control").touch()
    [problem] = ps.load("run").problems
    assert "7-1-100.control" in problem and "dropped is unknown" in problem


@each_format
def test_logs_from_hosts_with_different_boot_times_line_up(make_log):
    for i, (host, boot) in enumerate([("a", 10**18), ("b", 10**18 + 86_400 * 10**9)]):
        log = make_log(token=(1 << 40) + i, host=host, offset_ns=boot)
        log.mark("noon", 2 * 10**18 - boot)
        log.range("work", 0, 5)
        log.save("fleet")
    trace = ps.load("fleet")
    assert [mark.time_ns for mark in trace.marks()] == [2 * 10**18] * 2
    assert len({r.id for r in trace.ranges()}) == 2 and list(trace.by("host")) == ["a", "b"]
