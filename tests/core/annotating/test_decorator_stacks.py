"""`annotate` above and below other decorators."""

import asyncio
import contextlib
import functools
import inspect
import time

import pytest

import profstubs as ps
from support import MS, recording


def passing(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def work():
    with ps.annotate("work"):
        time.sleep(0.02)
    return 7


async def coroutine():
    await asyncio.sleep(0)
    return work()


def generator():
    yield work()


async def async_generator():
    yield work()


async def first(items):
    [item] = [item async for item in items]
    return item


@pytest.mark.parametrize(
    ("function", "drive"),
    [
        (coroutine, asyncio.run),
        (generator, sum),
        (async_generator, lambda items: asyncio.run(first(items))),
    ],
)
@pytest.mark.parametrize("driven_inside", [False, True])
def test_a_hidden_generator_or_coroutine_is_timed_to_its_end(function, drive, driven_inside):
    hidden = passing(function)
    if driven_inside:
        hidden, drive = functools.wraps(function)(lambda drive=drive: drive(function())), int
    decorated = ps.annotate("outer")(hidden)
    assert drive(decorated()) == 7
    with recording() as run:
        assert drive(decorated()) == 7 and ps.current_scope() == ""
    assert run["outer"].duration_ns >= 20 * MS and run.parent("work") == run["outer"]


def test_a_hidden_coroutine_that_never_starts_ends_its_range_and_warns_of_nothing(recwarn):
    with recording() as run:
        unstarted = ps.annotate("outer")(passing(coroutine))()
        assert inspect.iscoroutine(unstarted) and unstarted.__qualname__ == "coroutine"
        unstarted.close()
        del unstarted
    assert run["outer"].duration_ns is not None and not recwarn.list


@pytest.mark.parametrize("above", [False, True])
def test_the_body_of_a_context_manager_is_inside_it(above):
    def stacked(manager, function):
        decorators = [manager, ps.annotate("manager")][:: 1 if above else -1]
        return decorators[1](decorators[0](function))

    def plain():
        with ps.debug_info(transaction=1):
            yield 7

    async def asynchronous():
        with ps.debug_info(transaction=1):
            await asyncio.sleep(0)
            yield 7

    async def main():
        with stacked(contextlib.contextmanager, plain)() as value:
            assert value == work()
        async with stacked(contextlib.asynccontextmanager, asynchronous)() as value:
            assert value == work()
        assert (ps.current_scope(), ps.get_debug_info("transaction")) == ("", None)

    with recording() as run:
        asyncio.run(main())
    assert [(run.parent(r), r.info) for r in run.all("work")] == [
        (manager, {"transaction": 1}) for manager in run.all("manager")
    ]
    assert all(r.duration_ns >= 20 * MS and r.error is None for r in run.ranges)


def test_a_cache_keeps_its_methods():
    cached = ps.annotate(functools.lru_cache(abs))
    assert (cached(-1), cached(-1), cached.cache_info().hits) == (1, 1, 1)


def test_a_primed_or_cached_generator_is_left_as_it_is():
    def echo():
        yield (yield 1)

    @functools.wraps(echo)
    def primed():
        next(started := echo())
        return started

    cached = ps.annotate(functools.cache(echo))
    with recording() as run:
        assert ps.annotate(primed)().send(5) == 5
        assert (next(cached()), cached().send(5)) == (1, 5)
    assert [r.duration_ns is not None for r in run.ranges] == [True] * 3


class Database:
    def transaction(self, name):
        with ps.debug_info(transaction=name):
            yield self

    managed = contextlib.contextmanager(transaction)
    hidden = ps.annotate(passing(managed))
    hidden_inside = contextlib.contextmanager(ps.annotate(passing(transaction)))


@pytest.mark.parametrize("method", ["managed", "hidden", "hidden_inside"])
def test_a_bound_or_hidden_context_manager_holds_its_body(method):
    database = Database()
    manager = getattr(database, method)
    if method == "managed":
        manager = ps.annotate(manager)
    with recording() as run, manager("t") as given:
        work()
    assert given is database and run["work"].info == {"transaction": "t"}
    assert run.parent("work").duration_ns >= 20 * MS
