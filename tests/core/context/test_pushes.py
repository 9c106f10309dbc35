"""Pushes whose pops come late, elsewhere or never."""

import asyncio
import contextlib
import gc
import time

import pytest

import profstubs as ps
from profstubs.context import debug_info, keys
from profstubs.testing import listening
from support import StackStubs, recording

pytestmark = pytest.mark.filterwarnings("error::profstubs.ProfstubsWarning")

SILENT = ps.Domain("silent", default=False)


def block(name):
    with ps.annotate(name):
        pass


def fail():
    ps.range_push("db")
    raise ValueError("lost")


def fail_inside(manager):
    with contextlib.suppress(ValueError), manager:
        fail()


@pytest.mark.parametrize(
    "manager", [ps.annotate("a"), SILENT.annotate("a"), ps.debug_info(a=1), ps.Sample(1)]
)
def test_an_exception_ends_the_pushes_inside_any_block(manager):
    with recording() as run, listening(StackStubs()) as stubs:
        fail_inside(manager)
        block("next")
    assert run["db"].error == "ValueError: lost" and run.parent("next") is None
    assert stubs.calls.count("pop") == len(run.ranges)


def test_so_does_a_decorated_call():
    with recording() as run:
        with pytest.raises(ValueError):
            ps.annotate(fail)()
        block("next")
    assert run["db"].duration_ns <= run["fail"].duration_ns and run.parent("next") is None


def test_a_late_pop_does_not_end_the_push_outside():
    with recording() as run:
        ps.range_push("outer")
        with contextlib.suppress(ValueError), ps.annotate("block"):
            ps.range_push("inner")
            raise ValueError
        ps.range_pop()
        block("inside")
        ps.range_pop()
        block("after")
    assert (run.parent("inside").name, run.parent("after")) == ("outer", None)


def test_a_pop_that_was_skipped_does_not_cost_the_push_outside_its_own():
    with recording() as run:
        for _ in range(3):
            ps.range_push("step")
            fail_inside(ps.annotate("block"))
            ps.range_pop()
    assert [(r.parent_id, r.duration_ns > 0) for r in run.all("step")] == [(None, True)] * 3


def test_a_push_in_a_decorated_aenter_is_the_parent_of_the_body():
    class Transaction:
        @ps.annotate("enter")
        async def __aenter__(self):
            ps.range_push("transaction")

        async def __aexit__(self, *_):
            ps.range_pop()

    async def main():
        async with Transaction():
            block("body")
            time.sleep(0.01)

    with recording() as run:
        asyncio.run(main())
    assert run.parent("body").name == "transaction" and run["transaction"].busy_ns is None


def test_a_generator_and_its_consumer_each_pop_their_own():
    def source():
        ps.range_push("source")
        yield
        ps.range_pop()
        ps.range_push("left to the consumer")

    with recording() as run:
        next(items := source())
        ps.range_push("consumer")
        list(items)
        block("inside")
        ps.range_pop(), ps.range_pop()
    assert run.parent("inside").name == "consumer" and run.parent("consumer") is None
    assert None not in [r.duration_ns for r in run.ranges]


def test_an_abandoned_task_takes_nothing_from_the_request_that_collects_it():
    sample = ps.Sample(every=10)

    async def abandoned():
        ps.range_push("lost"), debug_info.push("request", 1)
        try:
            async with contextlib.AsyncExitStack() as stack:
                stack.enter_context(sample)
                await asyncio.get_running_loop().create_future()
        finally:
            ps.range_pop(), debug_info.pop("request"), keys.set_excluded("record", True)

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        task = asyncio.create_task(abandoned())
        await asyncio.sleep(0)
        ps.range_push("request"), debug_info.push("request", 2)
        with sample:
            del task
            gc.collect()
            for _ in range(100):
                block("sampled")
        ps.range_pop()

    with recording() as run:
        asyncio.run(main())
    assert [(run.parent(r).name, r.info) for r in run.all("sampled")] == [
        ("request", {"request": 2})
    ] * 10


def test_past_the_limit_old_pushes_are_forgotten_and_new_ones_pair_up():
    with recording() as run, pytest.warns(ps.ProfstubsWarning, match="more than 1000") as warned:
        debug_info.push("gpu", 3)
        for i in range(5000):
            debug_info.push("request", i)
            ps.range_push("never popped")
            ps.range_push("outer"), ps.range_push("inner"), ps.range_pop(), ps.range_pop()
    assert len(warned) == 1 and run.ranges[-1].info == {"gpu": 3, "request": 4999}
    assert {r.name for r in run.ranges if r.duration_ns is None} == {"never popped"}


def test_up_to_the_limit_none_is_forgotten():
    with recording() as run:
        for i in range(1000):
            ps.range_push("level"), debug_info.push("level", i), debug_info.push("other", i)
        for i in reversed(range(1000)):
            ps.range_pop(), debug_info.pop("other")
            assert debug_info.pop("level") == i
    assert None not in [r.duration_ns for r in run.ranges]
