"""Programs that block an event loop, to be run under each kind of loop."""

import asyncio
import contextlib
import time

import pytest

import profstubs as ps
from support import MS, recording

BLOCK_NS = 60 * MS


def block():
    time.sleep(BLOCK_NS / 1e9)


@ps.annotate("decorated")
async def decorated():
    await asyncio.sleep(0.001)
    block()


async def before_its_next_range():
    with ps.annotate("outer"):
        await asyncio.sleep(0.001)
        block()
        with ps.annotate("innocent"):
            await asyncio.sleep(0.001)


async def in_a_range_that_has_ended():
    with ps.annotate("outer"), ps.annotate("parse"):
        block()


async def in_many_short_ranges():
    with ps.annotate("outer"):
        for _ in range(60):
            with ps.annotate("short"):
                time.sleep(0.001)


async def after_an_exception():
    failure = asyncio.get_running_loop().create_future()
    asyncio.get_running_loop().call_later(0.001, failure.set_exception, ValueError())
    with ps.annotate("outer"), contextlib.suppress(ValueError):
        try:
            await failure
        finally:
            block()


async def in_a_generator():
    @ps.annotate("rows")
    async def rows():
        block()
        await asyncio.sleep(0.001)
        yield

    async for _ in rows():
        pass


async def with_no_range():
    block()


each_culprit = pytest.mark.parametrize(
    ("culprit", "name"),
    [
        (decorated, "decorated"),
        (before_its_next_range, "outer"),
        (in_a_range_that_has_ended, "parse"),
        (in_many_short_ranges, "outer"),
        (after_an_exception, "outer"),
        (in_a_generator, "rows"),
        (with_no_range, "with_no_range"),
    ],
)


def check_that_it_is_named(run_loop, culprit, name):
    async def victim(name, seconds):
        with ps.annotate(name):
            await asyncio.sleep(seconds)

    @ps.annotate("victim")
    async def stream():
        await asyncio.sleep(0.03)
        yield

    async def consume():
        async for _ in stream():
            pass

    async def wait_for_much_longer(done):
        with ps.annotate("bystander"):
            await done.wait()

    async def main():
        done = asyncio.Event()
        victims = asyncio.gather(victim("victim", 0.03), consume())
        bystander = asyncio.create_task(wait_for_much_longer(done))
        await asyncio.sleep(0)
        with ps.debug_info(request=17):
            await asyncio.create_task(culprit())
        await victims
        for _ in range(5):
            await asyncio.sleep(0)
        done.set()
        await bystander

    with recording() as run, ps.annotate("main"):
        run_loop(main())
    wait = max(run.trace.summarize().waits, key=lambda wait: wait.max_ns)
    assert (wait.kind, wait.name, wait.info) == ("event loop", name, {"request": 17})
    assert wait.max_ns >= BLOCK_NS and wait.waiting_ns >= 2 * BLOCK_NS
    for r in run.ranges:
        if r.name == "victim":
            assert r.waiting_ns >= BLOCK_NS and r.self_ns == r.duration_ns - r.waiting_ns
        elif r.name in ("main", "bystander", name):
            assert r.waiting_ns <= max(r.duration_ns - BLOCK_NS, 0)
    assert f"{name} blocked the event loop" in run.trace.summary()
