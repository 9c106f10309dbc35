"""Waits under uvloop, AnyIO and FastAPI."""

import asyncio
import json
import time

import anyio
import anyio.to_thread
import uvloop

import profstubs as ps
from support import MS, ROOT, blocking, cli, python, recording


@blocking.each_culprit
def test_who_blocks_uvloop_is_named(culprit, name):
    blocking.check_that_it_is_named(uvloop.run, culprit, name)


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
