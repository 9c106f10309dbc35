"""A blocked event loop and a pool's queue: who is named, and whose time it is."""

import asyncio
import contextlib
import contextvars
import multiprocessing.pool
import re
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest import mock

import pytest

import profstubs as ps
from support import MS, blocking, python, recording
from support.logs import Kind, Log2


@blocking.each_culprit
def test_who_blocks_the_loop_is_named(culprit, name):
    blocking.check_that_it_is_named(asyncio.run, culprit, name)


def test_a_callback_that_blocks_the_loop_is_named():
    async def main():
        with ps.debug_info(request=3):
            asyncio.get_running_loop().call_soon(blocking.block)
        await asyncio.sleep(0.001)

    with recording() as run:
        contextvars.copy_context().run(asyncio.run, main())
    wait = run.trace.summarize().waits[0]
    assert (wait.name, wait.count, wait.info) == ("block", 1, {"request": 3})


def test_slow_io_is_charged_only_the_blocks_that_can_have_held_it_up():
    async def main():
        @ps.annotate("db")
        async def db():
            await asyncio.sleep(0.4)

        task = asyncio.create_task(db())
        while not task.done():
            await asyncio.sleep(0)
            time.sleep(0.011)

    with recording() as run:
        asyncio.run(main())
    [blocks] = run.trace.summarize().waits
    assert blocks.count > 3 and 11 * MS <= run["db"].waiting_ns <= 3 * blocks.max_ns


def test_many_shorter_turns_in_one_round_are_a_block_and_taking_turns_is_none():
    async def work(name, turns):
        for _ in range(turns):
            with ps.annotate(name):
                time.sleep(0.002)
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(work("polite", 20), work("polite", 20))
        burst = asyncio.gather(*(work("parse", 1) for _ in range(30)))
        with ps.annotate("victim"):
            await asyncio.sleep(0.005)
        await burst

    with recording() as run:
        asyncio.run(main())
    counts = {wait.name: wait.count for wait in run.trace.summarize().waits}
    assert counts["parse"] >= 20 > counts.get("polite", 0) and run["victim"].waiting_ns >= 40 * MS


def test_a_task_with_no_range_is_named_with_the_range_that_it_works_for():
    async def main():
        for route in ("GET /a", "GET /b"):
            with ps.annotate(route):
                await asyncio.create_task(blocking.with_no_range())

    async def then_innocent():
        blocking.block()
        with ps.annotate("innocent"):
            await asyncio.sleep(0)

    with recording() as run:
        asyncio.run(main())
        asyncio.run(then_innocent())
    assert {w.name.rpartition(".")[2]: w.scope for w in run.trace.summarize().waits[:3]} == {
        "with_no_range in GET /a": "GET /a.1",
        "with_no_range in GET /b": "GET /b.2",
        "then_innocent": "",
    }
    assert run["GET /a"].self_ns >= blocking.BLOCK_NS
    assert "with_no_range in GET /a blocked" in run.trace.slowest("GET /a").summary()


def test_what_is_slow_outside_a_loops_turn_blocks_nothing():
    async def main():
        await asyncio.to_thread(blocking.block)
        await asyncio.sleep(0.06)

    with recording() as run:
        contextvars.copy_context().run(blocking.block)
        with pytest.raises(StopIteration):
            blocking.with_no_range().send(None)
        asyncio.run(main())
    assert [w for w in run.trace.summarize().waits if w.max_ns >= blocking.BLOCK_NS] == []


def test_a_blocking_task_keeps_its_result_and_its_traceback():
    async def fail():
        blocking.block()
        raise KeyError

    async def answer():
        blocking.block()
        return 42

    def outcome():
        with pytest.raises(KeyError) as raised:
            asyncio.run(fail())
        return asyncio.run(answer()), [f.name for f in traceback.extract_tb(raised.tb)]

    with recording() as run:
        recorded = outcome()
    assert recorded == outcome()
    assert {"fail", "answer"} <= {w.name.rpartition(".")[2] for w in run.trace.summarize().waits}


def test_a_loop_that_refuses_our_callback_does_not_fail_the_program():
    done = python("""
        import asyncio, signal, time

        class Strict(asyncio.SelectorEventLoop):
            def call_soon(self, callback, *args, context=None):
                if "profstubs" in type(callback).__module__:
                    raise ValueError("not one of mine")
                return super().call_soon(callback, *args, context=context)

        async def main():
            time.sleep(0.02)
            await asyncio.sleep(0)
            print("done")

        signal.alarm(20)
        with ps.profile("run"):
            Strict().run_until_complete(main())
    """)
    assert done.stdout == "done\n" and "not one of mine" in done.stderr


def test_a_worker_that_is_forked_in_a_task_times_its_own_loop():
    python("""
        import asyncio, multiprocessing, time

        async def child():
            time.sleep(0.03)

        async def main():
            fork = multiprocessing.get_context("fork")
            worker = fork.Process(target=lambda: asyncio.run(child()))
            worker.start(), worker.join()

        with ps.profile("run"):
            asyncio.run(main())
    """)
    assert "child" in [wait.name for wait in ps.load("run").summarize().waits]


def test_a_wait_takes_only_the_time_that_nothing_else_covers():
    log = Log2()
    request = log.range("request", 0, 100 * MS, suspendable=True, request=1)
    other = log.range("other", 1 * MS, 98 * MS, suspendable=True, request=2)
    log.range("db", 2 * MS, 18 * MS, request, suspendable=True, request=1)
    culprit = log.range("render", 31 * MS, 18 * MS, other, suspendable=True, request=2)
    log.wait(Kind.BLOCKED, "render", 30 * MS, 50 * MS, culprit, request=2)
    for resumed in (request, other):
        log.wait(Kind.RESUMED, "", 30 * MS, 51 * MS, resumed)
    log.wait(Kind.QUEUED, "pool", 10 * MS, 70 * MS, request, request=1)
    log.thread = 2
    log.range("job", 70 * MS, 10 * MS, request, request=1)
    log.range("other loop", 70 * MS, 20 * MS, suspendable=True)
    log.thread = 1
    log.wait(Kind.BLOCKED, "late", 75 * MS, 85 * MS, other)
    log.wait(Kind.RESUMED, "", 75 * MS, 86 * MS, request)
    trace = ps.load(log.save("run"))
    assert {r.name: (r.self_ns // MS, r.waiting_ns // MS) for r in trace.ranges()} == {
        "request": (17, 55),
        "other": (80, 0),
        "db": (18, 0),
        "render": (18, 0),
        "job": (10, 0),
        "other loop": (20, 0),
    }
    assert [(w.name, w.waiting_ns // MS) for w in trace.where(request=1).summarize().waits] == [
        ("pool", 30),
        ("render", 20),
        ("late", 5),
    ]
    assert re.search(r"\n  \(waiting\) +55.0ms", trace.where(request=1).summary())
    assert trace.to_arrow()["waiting_ns"][0].as_py() == 55 * MS


def submit_to(pool, seconds):
    if isinstance(pool, multiprocessing.pool.Pool):
        return pool.apply_async(time.sleep, (seconds,)).get
    return pool.submit(time.sleep, seconds).result


@pytest.mark.parametrize(
    ("make_pool", "name"),
    [
        (lambda: ThreadPoolExecutor(1), "ThreadPoolExecutor (1 worker)"),
        (lambda: ThreadPoolExecutor(1, "db"), "db (1 worker)"),
        (lambda: multiprocessing.pool.ThreadPool(1), "ThreadPool (1 worker)"),
        (
            lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
            "ProcessPoolExecutor (1 worker)",
        ),
    ],
)
def test_time_in_a_pools_queue_is_waiting(make_pool, name):
    with recording() as run, make_pool() as pool:
        submit_to(pool, 0)()
        start_ns = time.perf_counter_ns()
        submit_to(pool, 0.1)
        with ps.debug_info(request=5), ps.annotate("handle"):
            result = submit_to(pool, 0.02)
            late_ns = time.perf_counter_ns() - start_ns
            result()
    handle = run["handle"]
    assert handle.waiting_ns >= 100 * MS - late_ns and handle.self_ns >= 20 * MS
    [wait] = run.trace.where(request=5).summarize().waits
    assert (wait.kind, wait.name, wait.count, wait.info) == ("queue", name, 1, {"request": 5})
    assert f"in the queue of {name}" in run.trace.summary()


def test_work_that_nobody_waits_for_is_not_its_submitters_waiting():
    with recording() as run, ThreadPoolExecutor(1) as pool:
        with ps.exclude("domain:waits"):
            pool.submit(time.sleep, 0.2)
            pool.submit(int)
        with ps.annotate("handle"):
            pool.submit(int)
            time.sleep(0.01)
    assert run["handle"].waiting_ns == 0
    assert [wait.count for wait in run.trace.summarize().waits] == [1]


def test_a_submitter_that_is_at_work_itself_is_not_waiting():
    with recording() as run, ThreadPoolExecutor(1) as pool, ps.annotate("step"):
        pool.submit(time.sleep, 0.02)
        pool.submit(int)
        time.sleep(0.2)
    assert run["step"].waiting_ns < 15 * MS <= run.trace.summarize().waits[0].max_ns


def test_what_a_submitter_computes_before_it_waits_is_its_own_time():
    with recording() as run, ThreadPoolExecutor(1) as pool, ps.annotate("step"):
        gate, start = threading.Event(), time.thread_time()
        pool.submit(gate.wait)
        item = pool.submit(int)
        while time.thread_time() < start + 0.05:
            pass
        threading.Timer(0.03, gate.set).start()
        item.result()
    assert run["step"].self_ns >= 45 * MS and run["step"].waiting_ns >= 20 * MS


def test_an_item_runs_though_its_submitter_may_not_be_looked_at():
    done = python("""
        import sys, time
        from concurrent.futures import ThreadPoolExecutor

        def refuse(event, _):
            if event == "sys._current_frames":
                raise RuntimeError

        sys.addaudithook(refuse)
        with ps.profile("run"), ThreadPoolExecutor(1) as pool, ps.annotate("step"):
            pool.submit(time.sleep, 0.02)
            print(pool.submit(int, "42").result())
    """)
    assert done.stdout == "42\n"


def test_a_spy_on_the_loop_sees_none_of_our_callbacks(caplog):
    async def main():
        loop.call_soon = mock.Mock(wraps=loop.call_soon)
        blocking.block()
        await asyncio.sleep(0)
        calls = loop.call_soon.call_count
        blocking.block()
        loop.stop()
        return calls

    with recording(), contextlib.closing(asyncio.new_event_loop()) as loop:
        task = loop.create_task(main())
        loop.run_forever()
        loop._run_once()  # With no loop running, as some test libraries do.
    assert task.result() == 1 and not caplog.records
