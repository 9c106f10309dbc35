"""Generators, coroutines and async generators, decorated or with a block inside."""

import asyncio
import contextlib
import gc
import inspect
import itertools
import random
import threading
import time
import types
import weakref

import greenlet
import pytest

import profstubs as ps
from profstubs.testing import capturing, listening
from support import MS, StackStubs, Stopwatch, recording


def block(name):
    with ps.annotate(name):
        return ps.current_scope()


@ps.annotate("generator")
def generator():
    time.sleep(0.01)
    yield
    time.sleep(0.01)


@ps.annotate("coroutine")
async def coroutine():
    time.sleep(0.02)
    await asyncio.sleep(0.03)


@ps.annotate("async generator")
async def async_generator():
    time.sleep(0.02)
    yield
    await asyncio.sleep(0.03)


async def drain(source):
    return [item async for item in source]


@pytest.mark.parametrize(
    "consume",
    [
        lambda: [time.sleep(0.03) for _ in generator()],
        lambda: asyncio.run(coroutine()),
        lambda: asyncio.run(drain(async_generator())),
    ],
)
def test_a_decorated_one_is_one_range_with_busy_time(consume):
    with recording() as run, Stopwatch() as whole:
        consume()
    [r] = run.ranges
    assert 50 * MS <= r.duration_ns <= whole.ns
    assert 20 * MS <= r.busy_ns <= r.duration_ns - 29 * MS


def test_each_keeps_its_kind_and_rejects_a_wrong_call_at_once():
    assert inspect.isgeneratorfunction(generator)
    assert inspect.iscoroutinefunction(coroutine)
    assert inspect.isasyncgenfunction(async_generator)
    for function in (generator, coroutine, async_generator):
        with pytest.raises(TypeError, match="takes 0 positional"):
            function(1)

    @ps.annotate
    @types.coroutine
    def old_style():
        yield
        return 5

    async def main():
        return await old_style()

    assert asyncio.run(main()) == 5


@pytest.mark.parametrize("listener", [capturing, contextlib.nullcontext])
def test_send_throw_close_and_return_pass_through(listener):
    cleaned = []

    @ps.annotate
    def echo():
        try:
            try:
                yield (yield "first")
            except KeyError:
                yield "caught"
            return "result"
        finally:
            cleaned.append(True)

    @ps.annotate
    async def async_echo():
        try:
            try:
                yield (yield "first")
            except KeyError:
                yield "caught"
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        a = async_echo()
        assert [await anext(a), await a.asend(7), await a.athrow(KeyError())] == [
            "first",
            7,
            "caught",
        ]
        await a.aclose()

    with listener():
        g = echo()
        assert [next(g), g.send(7), g.throw(KeyError())] == ["first", 7, "caught"]
        with pytest.raises(StopIteration, match="result"):
            next(g)
        g = echo()
        next(g)
        g.close()
        asyncio.run(main())
    assert cleaned == [True] * 3


def test_closing_is_no_error_and_cancellation_is_one():
    async def main():
        task = asyncio.create_task(coroutine())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    with recording() as run:
        next(generator())
        generator()  # Never started.
        asyncio.run(main())
    assert [(r.name, r.error) for r in run.ranges] == [
        ("generator", None),
        ("coroutine", "CancelledError"),
    ]
    assert None not in [r.duration_ns for r in run.ranges]


def test_an_abandoned_async_generator_is_cleaned_up_once(caplog):
    cleaned, kept = [], []

    @ps.annotate("stream")
    async def stream():
        try:
            yield
        finally:
            await asyncio.sleep(0.001)
            cleaned.append(True)

    async def main():
        await anext(stream())
        await asyncio.sleep(0.02)
        kept.append(stream())
        await anext(kept[0])

    with recording() as run:
        asyncio.run(main())
    assert cleaned == [True, True] and not caplog.records
    assert None not in [r.duration_ns for r in run.ranges]


def test_a_yielded_value_is_not_kept_alive():
    class Item:
        pass

    @ps.annotate
    async def items():
        yield Item()

    async def main():
        source = items()
        alive = weakref.ref(await anext(source))
        assert alive() is None

    with capturing():
        asyncio.run(main())


@pytest.mark.parametrize("listener", [capturing, contextlib.nullcontext])
def test_a_decorated_generator_keeps_its_context_to_itself(listener):
    @ps.annotate
    def rows():
        yield ps.get_debug_info("step")
        yield ps.get_debug_info("step")
        with ps.debug_info(shard=1), ps.scope("inside"):
            yield
            yield ps.get_debug_info("shard")

    with listener():
        source = rows()
        for step in (1, 2):
            with ps.debug_info(step=step):
                assert next(source) == step
        next(source)
        assert (ps.get_debug_info("shard"), ps.current_scope()) == (None, "")
        assert list(source) == [1]
        assert ps.context.debug_info.current() is None


def test_a_generator_may_move_between_threads():
    @ps.annotate("source")
    def source():
        with ps.annotate("block"):
            yield
            block("late")

    with recording() as run:
        g = source()
        next(g)
        thread = threading.Thread(target=list, args=[g])
        thread.start()
        thread.join()
        block("after")
    assert [r.scope for r in run.ranges] == [
        "source.1",
        "source.1/block.1",
        "source.1/block.1/late.1",
        "after.2",
    ]
    assert None not in [r.duration_ns for r in run.ranges]


def held_open(name="held"):
    with ps.annotate(name):
        yield
        block(f"in {name}")
        yield


def test_a_suspended_block_is_not_the_consumers_parent():
    with recording() as run, listening(StackStubs()) as stubs, ps.annotate("outer"):
        one, two = held_open("one"), held_open("two")
        next(one), next(two)
        block("consumer")
        next(one), next(two)
        with ps.annotate("closing"):
            list(one)
            block("still closing")
        two.close()
        block("after")
    assert {r.name: run.parent(r).name for r in run.ranges[1:]} == {
        **dict.fromkeys(["one", "two", "consumer", "closing", "after"], "outer"),
        "in one": "one",
        "in two": "two",
        "still closing": "closing",
    }
    assert stubs.calls[:5] == [
        "push outer",
        "mark one [start]",
        "mark two [start]",
        "push consumer",
        "pop",
    ]
    assert stubs.calls.count("pop") == sum(call.startswith("push") for call in stubs.calls)


def test_a_block_may_outlive_the_range_that_first_resumed_it():
    with recording() as run:
        source = held_open()
        with ps.annotate("first"):
            next(source)
        assert block("between") == "between.2"
        list(source)
        assert block("after") == "after.3"
    assert run.parent("in held").name == "held"


def test_a_block_closed_by_another_task_is_no_longer_a_parent():
    async def stream():
        with ps.annotate("stream"):
            yield

    async def main():
        await anext(stream())
        gc.collect()
        await asyncio.sleep(0.01)
        return block("after")

    with recording() as run:
        assert asyncio.run(main()) == "after.2"
    assert run["stream"].duration_ns is not None


def test_a_contextmanager_and_an_exit_stack_do_enclose_their_body():
    @contextlib.contextmanager
    def timed(name):
        with ps.annotate(name):
            yield

    shared = ps.annotate("stacked")

    async def request(i):
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(ps.debug_info(request=i))
            stack.enter_context(shared)
            with timed("shim"):
                await asyncio.sleep(0.01 + 0.03 * i)
                block("body")
        assert (ps.current_scope(), ps.get_debug_info("request")) == ("", None)

    async def main():
        await asyncio.gather(*map(request, range(3)))

    with recording() as run:
        asyncio.run(main())
    for body in run.all("body"):
        stacked = run.parent(run.parent(body))
        assert (stacked.name, stacked.info) == ("stacked", body.info)
        assert stacked.duration_ns >= run.parent(body).duration_ns


def test_debug_info_in_a_plain_generator_does_not_come_back():
    def labelled():
        with ps.debug_info(inner=1):
            yield

    source = labelled()
    with ps.debug_info(first=1):
        next(source)
    with ps.debug_info(second=2):
        source.close()
        assert ps.context.debug_info.current().as_dict() == {"second": 2}
    source = labelled()
    next(source)
    with ps.debug_info(third=3):
        source.close()
    assert ps.context.debug_info.current() is None


def test_busy_time_of_a_block_is_known_only_directly_inside_a_decorated_one():
    async def body():
        with ps.annotate("block"):
            time.sleep(0.01)
            await asyncio.sleep(0.03)

    with recording() as run:
        asyncio.run(body())
        asyncio.run(ps.annotate(body)())
    plain, decorated = run.all("block")
    assert plain.busy_ns is None
    assert 10 * MS <= decorated.busy_ns <= decorated.duration_ns - 29 * MS


def test_a_thousand_interleaved_tasks():
    shared, clocks, chance = ps.annotate("wait"), {}, random.Random(1)

    async def request(i):
        with ps.debug_info(request=i):
            ps.range_push("request")
            with Stopwatch() as outer, shared, Stopwatch() as inner:
                await asyncio.sleep(chance.uniform(0, 0.1))
            ps.range_pop()
        clocks[i] = inner.ns, outer.ns

    async def main():
        with ps.annotate("serve"):
            await asyncio.gather(*map(request, range(1000)))

    with recording() as run:
        asyncio.run(main())
    assert len(run.all("wait")) == 1000
    for r in run.all("wait"):
        least, most = clocks[r.info["request"]]
        assert least <= r.duration_ns <= most
        assert run.parent(r).info == r.info and run.parent(run.parent(r)).name == "serve"
    assert 0 <= run["serve"].self_ns < run["serve"].duration_ns / 2


def test_a_task_keeps_the_parent_that_it_was_created_under():
    async def job(name):
        await asyncio.sleep(0.001)
        block(name)

    async def main():
        with ps.annotate("spawner"):
            early = asyncio.create_task(job("early"))
            with ps.annotate("sibling"):
                pass
        late = asyncio.create_task(job("late"))
        with ps.annotate("unrelated"):
            await early, await late

    with recording() as run:
        asyncio.run(main())
    assert run.parent("early").name == "spawner"
    assert run.parent("late") is None


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_greenlets_can_share_an_annotation(order):
    shared, main = ps.annotate("shared"), greenlet.getcurrent()

    def job(number):
        with ps.annotate("job", number=number), shared:
            main.switch()

    jobs = [greenlet.greenlet(job) for _ in order]
    with recording() as run:
        for number, each in enumerate(jobs):
            each.switch(number)
        for number in order:
            jobs[number].switch()
    by_end = sorted(run.all("shared"), key=lambda r: r.start_ns + r.duration_ns)
    assert tuple(run.parent(r).fields["number"] for r in by_end) == order


@pytest.mark.parametrize("driver", ["a range", "a pool", "a task"])
def test_a_generators_block_keeps_its_children_however_it_is_resumed(driver):
    elsewhere = ps.capture()

    @contextlib.contextmanager
    def managed():
        with ps.annotate("managed"):
            yield

    def rows():
        with ps.annotate("read"):
            for _ in range(3):
                with managed(), ps.annotate("parse"):
                    pass
                with ps.restore(elsewhere), ps.annotate("restored"):
                    pass
                yield

    async def step(items):
        next(items, None)

    async def consume(items):
        for _ in range(4):
            if driver == "a range":
                with ps.annotate("fetch"):
                    next(items, None)
            elif driver == "a pool":
                await asyncio.get_running_loop().run_in_executor(None, next, items, None)
            else:
                await asyncio.create_task(step(items))

    with recording() as run, ps.annotate("consumer"):
        asyncio.run(consume(rows()))
    assert [run.parent(r).name for r in run.all("managed")] == ["read"] * 3
    assert [run.parent(r).name for r in run.all("parse")] == ["managed"] * 3
    assert [r.parent_id for r in run.all("restored")] == [None] * 3
    assert all(run.parent(r).name == "consumer" for r in run.all("fetch"))


@contextlib.contextmanager
def shim():
    with ps.debug_info(file="a.csv"), ps.annotate("held"):
        yield


class Shim(contextlib.ExitStack):
    def __enter__(self):
        self.enter_context(ps.debug_info(file="a.csv")), self.enter_context(ps.annotate("held"))


@pytest.mark.parametrize("manager", [shim, Shim, ps.annotate(shim)])
def test_what_a_generator_holds_through_a_shim_is_not_its_consumers(manager):
    def rows():
        with manager():
            yield
            ps.range_end(ps.range_start("own"))

    with recording() as run:
        next(items := rows())
        with ps.debug_info(request=2), ps.annotate("consumer"):
            next(items, None)
            assert ps.get_debug_info("request") == 2
        assert ps.get_debug_info("file") is None
    assert run.parent("consumer") is None and run.parent("own").name == "held"


def test_a_generator_that_runs_a_loop_does_not_adopt_its_tasks():
    async def other():
        with ps.annotate("other"):
            await asyncio.sleep(0), await asyncio.sleep(0), await asyncio.sleep(0)
            ps.range_end(ps.range_start("child"))

    def stream(loop, task):
        with ps.annotate("stream"):
            yield loop.run_until_complete(task)

    with recording() as run, contextlib.closing(asyncio.new_event_loop()) as loop:
        list(stream(loop, loop.create_task(other())))
    assert run.parent("other") is None and run.parent("child").name == "other"


def test_tasks_can_share_a_guard_through_exit_stacks():
    quiet = ps.exclude("record")

    async def handle():
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(quiet)
            await asyncio.sleep(0)
        ps.range_end(ps.range_start("reply"))

    async def main():
        await asyncio.gather(*(handle() for _ in range(4)))

    with recording() as run:
        asyncio.run(main())
    assert run.names == ["reply"] * 4
