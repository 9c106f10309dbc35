"""Work that is dropped half-way is closed in the middle of someone else's."""

import asyncio
import contextlib
import contextvars
import gc

import pytest

import profstubs as ps
from profstubs.context import debug_info
from profstubs.context.debug_info import ChainGuard, current
from support import recording

GUARDS = {
    "debug_info": lambda: ps.debug_info(job=1),
    "restore": lambda: ps.restore(ps.capture()),
    "chain": lambda: ChainGuard(current()),
}


@pytest.fixture(autouse=True)
def _collect_on_request_only():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("decorate", [ps.annotate, lambda function: function])
@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_a_collected_task_leaves_another_request_alone(guard, decorate):
    @decorate
    async def forgotten():
        with guard(), ps.annotate("waiting"):
            await asyncio.get_running_loop().create_future()

    async def handle(request):
        with ps.debug_info(request=request), ps.annotate("handle"):
            if request == 1:
                asyncio.create_task(forgotten())  # noqa: RUF006
            await asyncio.sleep(0)
            if request == 2:
                gc.collect()
                with ps.annotate("query"):
                    pass

    async def main():
        for request in (1, 2):
            await asyncio.create_task(handle(request))

    with recording() as run:
        asyncio.run(main())
    assert run["waiting"].duration_ns is not None
    assert run["query"].info == run.parent("query").info == {"request": 2}


def clean_up():
    ps.set_fields(cleaned=True)
    with ps.annotate("clean-up"):
        pass


async def wait():
    await asyncio.get_running_loop().create_future()


async def in_finally():
    try:
        await wait()
    finally:
        clean_up()


async def after_except():
    with contextlib.suppress(GeneratorExit):
        await wait()
    clean_up()


async def after_a_pop():
    debug_info.push("job", 1)
    try:
        await wait()
    finally:
        debug_info.peek("job"), debug_info.pop("job")
        clean_up()


def rows():
    try:
        yield
    finally:
        clean_up()


async def in_a_generator():
    for _ in older_rows.pop():
        await wait()


async def in_an_async_generator():
    async def stream():
        try:
            yield
        finally:
            clean_up()

    async for _ in stream():
        await wait()


older_rows = []  # The collector closes the oldest first, so this is closed apart from its task.


@pytest.mark.parametrize("decorate", [ps.annotate("job"), lambda f: f], ids=["ours", "plain"])
@pytest.mark.parametrize(
    "job", [in_finally, after_except, after_a_pop, in_a_generator, in_an_async_generator]
)
def test_a_collected_task_takes_no_parent_or_label_from_another_request(job, decorate):
    async def main():
        older_rows[:] = [rows()]
        with ps.debug_info(request=1):
            asyncio.create_task(decorate(job)())  # noqa: RUF006
        await asyncio.sleep(0)
        with ps.debug_info(request=2), ps.annotate("other"):
            gc.collect()
            with ps.annotate("query"):
                await asyncio.sleep(0.001)

    with recording() as run:
        asyncio.run(main())
    assert (run.parent("clean-up"), run["clean-up"].info, run["other"].fields) == (None, {}, {})
    assert (run.parent("query").name, run["query"].info) == ("other", {"request": 2})


def test_a_collected_generator_keeps_what_it_has_open():
    def source():
        with ps.debug_info(file="a.csv"), ps.annotate("read"):
            try:
                yield
            finally:
                clean_up()

    with recording() as run:
        cycle = [source()]
        cycle.append(cycle), next(cycle[0])
        with ps.debug_info(request=2), ps.annotate("other"):
            del cycle
            gc.collect()
    assert (run.parent("clean-up").name, run["clean-up"].info) == ("read", {"file": "a.csv"})


def test_a_generator_that_its_consumer_drops_is_closed_in_that_consumers_context():
    with recording() as run, ps.debug_info(request=1), ps.annotate("consumer"):
        next(rows())
    assert (run.parent("clean-up").name, run["clean-up"].info) == ("consumer", {"request": 1})


def test_a_collected_coroutine_that_was_stepped_here_pops_its_own_label():
    async def job():
        debug_info.push("job", 1)
        try:
            await asyncio.sleep(0)
        finally:
            popped.append(debug_info.pop("job"))

    popped, cycle = [], [job()]
    cycle.append(cycle), cycle[0].send(None)
    del cycle
    gc.collect()
    assert (popped, current()) == ([1], None)


def test_a_collection_adds_no_variable_to_a_context():
    cycle, context = [(item for item in "ab")], contextvars.Context()
    cycle.append(cycle), next(cycle[0])
    del cycle
    context.run(gc.collect)
    assert len(context) == 0


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_a_generator_closed_late_leaves_another_request_alone(guard):
    def rows():
        with guard():
            yield

    with ps.debug_info(request=1):
        next(unfinished := rows())
    with ps.debug_info(request=2):
        unfinished.close()
        assert current().as_dict() == {"request": 2}
    assert current() is None


@pytest.mark.parametrize("guard", [ps.restore, lambda state: ChainGuard(state.info)])
def test_a_generator_closed_inside_a_range_takes_its_context_back(guard):
    def rows(state):
        with guard(state):
            ps.context.debug_info.push("row", 1)
            yield

    with ps.debug_info(request=1):
        unfinished = rows(ps.capture())
    with recording():
        next(unfinished)
        with ps.annotate("clean-up"):
            unfinished.close()
        assert (current(), ps.current_scope()) == (None, "")
