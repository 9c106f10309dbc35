"""Totals in the flat view, in groups, under sampling and in a stretch of time."""

import asyncio
import tempfile
import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import profstubs as ps
from support import MS, Stopwatch, cli, python, recording, script
from support.logs import Kind, Log2, each_format

NODES = st.lists(
    st.tuples(
        st.sampled_from([Kind.RANGE] * 6 + [Kind.SKIPPED, Kind.BLOCKED, Kind.RESUMED, Kind.QUEUED]),
        st.sampled_from("ab"),
        st.integers(0, 9),
        st.none() | st.integers(0, 60),
        st.integers(0, 99),
        st.sampled_from([None, 0, 0.0, 1, "x"]),
    ),
    min_size=1,
    max_size=30,
)


@settings(max_examples=200)
@given(drawn=NODES, cut=st.integers(1, 100))
def test_no_total_is_too_small_and_no_view_loses_a_range(drawn, cut):
    log, now, made, calls, skips = Log2(), 0, [0], Counter(), 0
    for kind, name, step, length, choice, value in [(Kind.RANGE, "a", 0, 1, 0, 0), *drawn]:
        now, parent = now + step * 100_000, made[choice % len(made)]
        length, info = length and length * 100_000, {} if value is None else {"key": value}
        if kind == Kind.RANGE:
            made.append(log.range(name, now, length, parent, choice % 2, **info))
            calls[name] += 1
        elif kind == Kind.SKIPPED:
            log.skipped(name, now, choice % 5, length or 0, parent, **info)
            skips += choice % 5
        else:
            log.wait(kind, name, now - (length or 0), now, parent, **info)
    with tempfile.TemporaryDirectory() as folder:
        whole = ps.load(log.save(folder))
    parts = [whole.between(None, cut / 1e4)]
    if whole.ranges()[-1].start_ns >= cut * 100_000:
        parts.append(whole.between(cut / 1e4))

    for options in ({}, {"flat": True}, {"by": "key"}, {"by": "key", "flat": True}):
        recorded = Counter()
        for trace in (whole, *parts):
            for row in trace.rows(**options):
                own = (row.self_ns or 0) + (row.waiting_ns or 0)
                assert (row.total_ns or 0) + 1 >= max(own, row.max_ns or 0), (options, row)
                if row.depth or not row.group:
                    number = row.calls if row.recorded_calls is None else row.recorded_calls
                    recorded[trace is whole, row.name] += number
        for is_whole in (True, False):
            assert {name: recorded[is_whole, name] for name in calls} == calls
    assert whole.summarize().skipped == skips
    assert sum(len(trace.ranges()) for trace in parts) == calls.total()
    flat = {row.name: row for row in whole.rows(flat=True)}
    for name, row in flat.items():
        tree = [r for r in whole.rows() if r.name == name]
        assert row.calls == pytest.approx(sum(r.calls for r in tree), abs=len(tree))
        assert (row.total_ns or 0) <= sum(r.total_ns or 0 for r in tree) + len(tree)


@each_format
def test_only_what_runs_inside_its_own_name_is_recursion(make_log):
    log, tick = make_log(), 0
    for i in range(4):  # Each starts the next, and ends 2 later.
        tick = log.range("tick", 10 * i, 12, tick, request=1)
    fan = log.range("fan", 100, 50)
    for _ in range(3):
        log.range("fan", 110, 40, fan)
    log.range("main", 220, 30, log.range("spawn", 200, 5, log.range("main", 200, 100)))
    trace = ps.load(log.save("run"))
    assert {row.name: row.total_ns for row in trace.rows(flat=True)} == {
        "tick": 42,
        "fan": 10 + 3 * 40,
        "main": 130,
        "spawn": 5,
    }


@each_format
def test_a_group_counts_work_that_begins_after_its_starter_has_ended(make_log):
    log, tick = make_log(), 0
    for i in range(4):
        tick = log.range("tick", 11 * i, 10, tick, request=1)
    heading = ps.load(log.save("run")).rows(by="request")[0]
    assert (heading.calls, heading.total_ns) == (4, 40)


def test_a_flat_busy_time_has_each_task_once_and_each_awaited_call_once():
    @ps.annotate("walk")
    async def walk(depth, start):
        time.sleep(0.002 * (depth + 1))
        if depth:
            await start(walk(depth - 1, start))

    for name, start in (("tasks", asyncio.create_task), ("calls", lambda inner: inner)):
        with recording(name) as run:
            asyncio.run(walk(2, start))
        counted = run.ranges if name == "tasks" else run.ranges[:1]
        assert run.trace.rows(flat=True)[0].busy_ns == pytest.approx(
            sum(r.busy_ns for r in counted), rel=0.02
        )


def test_what_never_ends_does_not_take_its_parents_time():
    with recording() as run, ps.annotate("parent"):
        ps.range_start("never ended")
        time.sleep(0.02)
    assert run["parent"].self_ns == run["parent"].duration_ns >= 20 * MS


def test_each_domain_has_its_own_rows_marks_and_counters():
    with recording() as run:
        for number, name in enumerate(("default", "a", "b")):
            domain = ps.Domain(name)
            with domain.annotate("load"), ps.annotate("read"):
                domain.mark("ready"), domain.counter("depth", number)
    assert sorted((r.domain, r.calls) for r in run.trace.rows(flat=True) if r.name == "load") == [
        ("a", 1),
        ("b", 1),
        ("default", 1),
    ]
    text = run.trace.summary()
    assert "\nload [a] " in text and "\nload  " in text and text.count("\n  read  ") == 3
    assert "ready [b] (1)" in text and "Counter depth [b]: last 2, min 2" in text


@each_format
def test_sorted_groups_come_in_that_order_and_rare_work_is_compared_with_its_like(make_log):
    log = make_log()
    for request in range(40):
        start = 1000 * request
        handle = log.range("handle", start, {7: 900, 30: 500}.get(request, 400), request=request)
        for step in range(3 * (request == 7)):
            log.range(f"step {step}", start + 300 * step, 300, handle)
        if request % 10 == 0:
            log.range("query", start, 450 if request == 30 else 20, handle)
    trace = ps.load(log.save("run"))
    for limit in (24, None):
        rows = trace.rows(by="request", sort="max", limit=limit)
        assert [row.name for row in rows if not row.depth][:2] == ["request=7", "request=30"]
    text = trace.summary(by="request")
    assert "request=30 spends 450ns in handle/query, the others 20ns" in text
    assert "as no other does" in text and "others 0ns" not in text


def test_values_that_differ_past_the_cut_stay_apart_or_are_said_to_be_cut():
    values = ["x" * 5000 + end for end in "ab"] + [b"x" * 300 + end for end in (b"a", b"b")]
    with recording() as run:
        for value in values:
            with ps.annotate("a", text=value, items=[0] * 20 + [value]):
                pass
    assert [len(trace.ranges()) for trace in run.trace.by("text").values()] == [1] * 4
    assert len(run.trace.where(text=values[1]).ranges()) == 1
    assert "may stand for several" not in run.trace.summary(by="text")
    assert "may stand for several" in run.trace.summary(by="items")


# Sampling.


def test_sampled_ranges_have_true_calls_and_totals_and_are_not_their_parents_time():
    with recording() as run, ps.annotate("main"), ps.Sample(every=10), Stopwatch() as clock:
        for i in range(25):
            with ps.annotate("hot"), ps.annotate("inner"):
                time.sleep(0.001 if i else 0.03)  # The first one, which is kept, warms up.
    main, hot, inner = run.trace.rows()
    assert (hot.calls, hot.recorded_calls, inner.calls, len(run.ranges)) == (25, 3, 25, 7)
    assert 54 * MS <= hot.total_ns <= clock.ns and 0.5 * hot.total_ns < inner.total_ns
    assert main.self_ns <= main.total_ns - 0.9 * hot.total_ns
    assert "total_ns" in inner.estimated and "self_ns" in main.estimated
    assert "calls" not in hot.estimated and "p50_ns" in hot.estimated
    text = run.trace.summary()
    assert "Sampling left out 22 ranges" in text and " ~25 ~" in text
    assert {r.name: r.calls for r in run.trace.rows(flat=True)} == {
        "main": 1,
        "hot": 25,
        "inner": 25,
    }
    assert run.trace.where(name="inner").rows(flat=True)[0].calls == 25


def test_skipped_ranges_that_overlap_cover_their_parent_once():
    @ps.annotate("hot")
    async def hot():
        await asyncio.sleep(0.03)

    async def main():
        with ps.annotate("main"):
            await asyncio.sleep(0.03)
            with ps.Sample(every=10):
                await asyncio.gather(*(hot() for _ in range(40)))

    with recording() as run:
        asyncio.run(main())
    own_ns = run["main"].self_ns + run["main"].waiting_ns
    assert 30 * MS <= own_ns <= run["main"].duration_ns - 30 * MS


def test_waiting_for_skipped_work_is_not_taken_from_the_parent_twice():
    log = Log2()
    main = log.range("main", 0, 100 * MS)
    log.wait(Kind.QUEUED, "pool", 50 * MS, 90 * MS, main)
    log.skipped("", 99 * MS, 0, 50 * MS, main)
    assert ps.load(log.save("run")).ranges()[0].self_ns == 50 * MS


def test_skipped_ranges_count_under_their_own_parents_and_shared_debug_info():
    sample = ps.Sample(every=1000)

    async def client(name, times):
        with ps.annotate(name), sample:
            for request in range(times):
                with ps.debug_info(request=request), ps.annotate("hot"):
                    await asyncio.sleep(0)

    async def main():
        await asyncio.gather(client("a", 30), client("b", 7))

    with recording() as run, ps.debug_info(job="j"):
        asyncio.run(main())
    rows = {row.path: row for row in run.trace.where(job="j").rows()}
    assert (rows["a/hot"].calls, rows["b/hot"].calls) == (30, 7)
    assert (rows["b/hot"].recorded_calls, rows["b/hot"].self_ns, rows["b/hot"].max_ns) == (
        0,
        None,
        None,
    )
    assert "only the debug info" in run.trace.summary(by="request", width=200)


@pytest.mark.parametrize("ending", ["exit", "window", "snapshot", "worker"])
def test_skipped_ranges_are_counted_however_the_recording_ends(ending):
    python(
        """
        import multiprocessing, sys

        def work():
            with ps.Sample(every=1000):
                for _ in range(70_500):
                    with ps.annotate("hot"):
                        pass

        ending = sys.argv[1]
        window = ("step", 1, 1) if ending == "window" else None
        running = ps.profile("live" if ending == "snapshot" else "run", window=window).start()
        step = ps.range_start("step")
        if ending == "worker":
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start(), worker.join()
        else:
            work()
        ps.range_end(step)
        if ending == "snapshot":
            running.snapshot("run")
        """,
        ending,
    )
    assert {row.name: row.calls for row in ps.load("run").rows()}["hot"] == 70_500


# Windows.


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--window", "Step:2-3"], "asked for: Step:2-3 (did you mean step?)"),
        (["--window", "step:8:9"], "asked for: step:8-9 (the last step was number 5)"),
        (["--window", "step:2:3"], "only a window of the run: step:2-3"),
        (["--delay", "1m30s", "--duration", "30 sec"], "asked for: after 90.0s, for 30.0s"),
    ],
)
def test_a_report_says_what_window_it_holds_and_why_that_never_opened(options, said):
    program = script("for _ in range(5):\n    with ps.annotate('step'): pass")
    assert said in " ".join(cli("run", "-o", "run", *options, program).stderr.split())
    cli("snapshot", "run", "-o", "copy")
    assert said in ps.load("copy").summary(width=200)
