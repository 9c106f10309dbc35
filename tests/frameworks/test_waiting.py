"""Waits under uvloop, AnyIO and FastAPI."""

import asyncio
import contextlib
import contextvars
import json
import selectors
import socket
import time

import anyio
import anyio.to_thread
import pytest
import uvloop

import profstubs as ps
from support import MS, ROOT, blocking, cli, python, recording


@blocking.each_culprit
def test_who_blocks_uvloop_is_named(culprit, name):
    blocking.check_that_it_is_named(uvloop.run, culprit, name)


def parse():
    with ps.annotate("callback"), ps.scope("part"), ps.annotate("parse"):
        blocking.block()


def parse_in_steps():
    with ps.annotate("callback"):
        for _ in range(5):
            with ps.annotate("step"):
                time.sleep(0.012)


def parse_in_overlapping_ranges():
    first, second = ps.range_start("first"), ps.range_start("second")
    blocking.block()
    ps.range_end(first), ps.range_end(second)


async def soon(callback):
    asyncio.get_running_loop().call_soon(callback)


async def later(callback):
    asyncio.get_running_loop().call_later(0.001, callback)


async def on_data(callback):
    class Protocol(asyncio.Protocol):
        def data_received(self, data):
            callback()
            transport.close()

    ours, theirs = socket.socketpair()
    transport, _ = await asyncio.get_running_loop().create_connection(Protocol, sock=ours)
    with theirs:
        theirs.send(b"x")


@pytest.mark.parametrize("run_loop", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize(
    ("schedule", "callback", "name", "options"),
    [
        (soon, parse, "parse", {}),
        (later, parse, "parse", {}),
        (on_data, parse, "parse", {}),
        (later, parse_in_steps, "callback", {}),
        (later, parse_in_overlapping_ranges, "first", {}),
        (later, blocking.block, "block", {"functions": ["*.blocking.block"]}),
    ],
)
def test_a_range_in_a_callback_blocks_the_loop_once(run_loop, schedule, callback, name, options):
    async def main():
        done = asyncio.Event()
        with ps.debug_info(request=17):
            await schedule(lambda: (callback(), done.set()))
        with ps.annotate("victim"):
            await done.wait()

    with recording(**options) as run:
        run_loop(main())
    (wait,) = [wait for wait in run.trace.summarize().waits if wait.info == {"request": 17}]
    assert (wait.kind, wait.name, wait.count) == ("event loop", name, 1)
    victim = run["victim"]
    assert blocking.BLOCK_NS <= victim.waiting_ns == victim.duration_ns - victim.self_ns


def test_a_range_from_one_of_uvloops_callbacks_to_another_blocks_nothing():
    async def main():
        loop = asyncio.get_running_loop()
        loop.call_soon(lambda: loop.call_later(0.2, ps.range_end, ps.range_start("timer")))
        await asyncio.sleep(0.25)

    with recording() as run:
        uvloop.run(main())
    assert run["timer"].duration_ns >= 190 * MS
    assert [wait for wait in run.trace.summarize().waits if wait.max_ns >= 190 * MS] == []


def test_a_range_around_asyncios_polling_blocks_nothing():
    class Selector(selectors.DefaultSelector):
        select = ps.annotate("poll")(lambda self, timeout: time.sleep(timeout or 0) or [])

    with recording() as run, contextlib.closing(asyncio.SelectorEventLoop(Selector())) as loop:
        contextvars.Context().run(loop.run_until_complete, asyncio.sleep(0.2))
    assert max(poll.duration_ns for poll in run.all("poll")) >= 100 * MS
    assert [wait for wait in run.trace.summarize().waits if wait.max_ns >= 100 * MS] == []


def test_a_loop_that_runs_inside_a_task_is_not_blocked_by_it():
    python("""
        import asyncio, nest_asyncio

        async def main():
            nest_asyncio.apply()
            asyncio.get_running_loop().run_until_complete(asyncio.sleep(0.2))

        with ps.profile("run"):
            asyncio.run(main())
    """)
    assert [w for w in ps.load("run").summarize().waits if w.max_ns >= 200 * MS] == []


def test_waiting_for_one_of_anyios_threads_is_named():
    async def handle():
        with ps.annotate("handle"):
            await anyio.to_thread.run_sync(ps.annotate("work")(time.sleep), 0.05)

    async def main():
        anyio.to_thread.current_default_thread_limiter().total_tokens = 1
        await asyncio.gather(handle(), handle())

    plain = anyio.to_thread.run_sync
    with recording() as run:
        asyncio.run(main())
    assert anyio.to_thread.run_sync is plain
    assert run.all("handle")[1].waiting_ns >= 30 * MS
    assert [run.parent(work) for work in run.all("work")] == run.all("handle")
    assert "in the queue of AnyIO's threads (1 worker)" in run.trace.summary()


def test_a_call_that_finds_a_free_thread_of_anyios_has_not_been_queued():
    async def hold_the_loop():
        time.sleep(0.005)

    async def main():
        await asyncio.gather(anyio.to_thread.run_sync(int), hold_the_loop())

    with recording() as run:
        asyncio.run(main())
    assert [wait for wait in run.trace.summarize().waits if wait.kind == "queue"] == []


def test_the_three_faults_of_a_service_under_load_are_named():
    cli("run", "-o", "run", "--source", "asgi", ROOT / "examples/shop.py", "--requests", 1300)
    found = json.loads(cli("report", "run", "--slowest", "GET /orders/{id}", "--json").stdout)
    causes = {(cause["kind"], cause["name"]): cause for cause in found["causes"]}
    assert {("event loop", "render"), ("queue", "thumbnails (1 worker)")} <= causes.keys()
    assert ("tenant", "acme") in [
        (t["key"], t["value"]) for t in causes["range", "query"]["traits"]
    ]
    assert "so it counts for GET /orders/{id}" in ps.load("run").summary()
