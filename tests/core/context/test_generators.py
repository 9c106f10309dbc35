"""What a generator holds open is its own, unless its yield stands for a body."""

import asyncio
import contextlib
import contextvars
import functools
import gc
import inspect
import pickle
import sys
import traceback
import types
import weakref

import pluggy
import pytest

import profstubs as ps
from profstubs.context import keys, modes
from support import python, recording

DECORATORS = pytest.mark.parametrize("decorate", [lambda f: f, ps.annotate], ids=["plain", "ours"])


def label():
    return ps.get_debug_info("file")


def block(name):
    with ps.annotate(name):
        pass


def rows():
    with ps.debug_info(file="a.csv"):
        yield label()
        yield label()


@DECORATORS
def test_no_part_of_its_context_is_its_consumers(decorate):
    def look():
        return label(), "held" in ps.current_scope(), keys.is_excluded("itt"), modes.stack_len()

    @decorate
    def source():
        with ps.debug_info(file="a.csv"), ps.scope("held"), ps.exclude("itt"), ps.Sample(1):
            yield look()
            yield look()

    with recording():
        seen = [(own, look()) for own in source()]
    assert seen == [(("a.csv", True, True, 1), (None, False, False, 0))] * 2


@DECORATORS
def test_breaking_out_of_an_async_generator_leaves_nothing(decorate):
    @decorate
    async def stream():
        with ps.exclude("record"):
            yield

    async def main():
        async for _ in stream():
            break
        block("at once")
        await asyncio.sleep(0.01)
        block("later")

    with recording() as run:
        asyncio.run(main())
    assert (run.parent("at once"), run.parent("later")) == (None, None)


class OwnTask(asyncio.Task):
    def __init__(self, coroutine):
        super().__init__(coroutine)


async def async_label():
    return label()


def called_soon():
    future = asyncio.get_running_loop().create_future()
    asyncio.get_running_loop().call_soon(lambda: future.set_result(label()))
    return future


def called_back(awaitable):
    future = asyncio.get_running_loop().create_future()
    asyncio.ensure_future(awaitable).add_done_callback(lambda _: future.set_result(label()))
    return future


STARTERS = {
    "future's callback": lambda: called_back(called_soon()),
    "task's callback": lambda: called_back(async_label()),
    "create_task": lambda: asyncio.create_task(async_label()),
    "subclass": lambda: OwnTask(async_label()),
    "to_thread": lambda: asyncio.to_thread(label),
    "call_soon": called_soon,
}


@pytest.mark.parametrize("start", STARTERS.values(), ids=STARTERS)
def test_work_gets_the_context_of_whoever_starts_it(start):
    async def stream():
        with ps.debug_info(file="a.csv"):
            for _ in range(3):
                yield await start()

    async def main():
        return [(own, await start()) async for own in stream()]

    assert asyncio.run(main()) == [("a.csv", None)] * 3


def test_tasks_are_seen_if_asyncio_is_imported_last():
    python("""
        def source():
            with ps.debug_info(file="a.csv"):
                import asyncio

                async def label():
                    return ps.get_debug_info("file")

                loop = asyncio.new_event_loop()
                yield loop.run_until_complete(label())

        assert list(source()) == ["a.csv"]
    """)


def test_a_context_that_it_runs_has_only_its_own_snapshot():
    earlier = contextvars.copy_context()

    def source():
        with ps.debug_info(file="a.csv"), ps.Sample(1):
            yield earlier.run(label), contextvars.copy_context().run(modes.stack_len)

    assert list(source()) == [(None, 1)]


def test_the_hooks_on_contexts_do_not_show():
    assert inspect.isbuiltin(contextvars.copy_context)
    assert pickle.loads(pickle.dumps(contextvars.copy_context)) is contextvars.copy_context

    def source():
        try:
            raise KeyError
        except KeyError as error:
            assert contextvars.copy_context().run(sys.exception) is error
            with pytest.raises(ValueError) as caught:
                contextvars.copy_context().run(int, "x")
            assert caught.value.__context__ is error and sys.exception() is error
            yield [frame.name for frame in traceback.extract_tb(caught.tb)]

    assert list(source()) == [["source"]]


if sys.version_info >= (3, 12):

    def test_an_eager_task_is_no_part_of_the_generator_that_starts_it():
        async def job():
            with ps.debug_info(job=1):
                await asyncio.sleep(0)
                return label(), ps.get_debug_info("job")

        async def stream():
            with ps.debug_info(file="a.csv"):
                task = asyncio.Task(job(), loop=asyncio.get_running_loop(), eager_start=True)
                yield ps.get_debug_info("job"), await task

        async def main():
            return [item async for item in stream()]

        assert asyncio.run(main()) == [(None, ("a.csv", 1))]


@DECORATORS
def test_a_timeout_inside_an_async_generator_is_handled_in_its_context(decorate):
    @decorate
    async def call():
        try:
            async with asyncio.timeout(0):
                await asyncio.sleep(1)
        except TimeoutError:
            with ps.annotate("retry"):
                await asyncio.sleep(0)
                block("attempt")

    async def stream():
        with ps.debug_info(file="a.csv"), ps.annotate("stream"):
            yield await call()

    async def main():
        async for _ in stream():
            block("consumer")

    with recording() as run:
        asyncio.run(main())
    assert run["retry"].scope.startswith("stream.1/") and run["retry"].info == {"file": "a.csv"}
    assert (run.parent("attempt").name, run.parent("consumer")) == ("retry", None)


def delegating():
    yield from rows()


def passing(function):
    @functools.wraps(function)
    def wrapper():
        for item in function():  # noqa: UP028
            yield item

    return wrapper


class HandMade:
    def __enter__(self):
        self.generator = rows()
        return next(self.generator)

    def __exit__(self, *_):
        self.generator.close()


@pytest.mark.parametrize("source", [rows, delegating, passing(rows)])
def test_a_context_manager_applies_to_its_body(source):
    manager = contextlib.contextmanager(source)()
    with pytest.raises(KeyError), manager:
        assert label() == "a.csv"
        raise KeyError
    assert label() is None


def test_so_does_one_that_is_made_by_hand():
    with HandMade():
        assert label() == "a.csv"
    assert label() is None


def test_a_generator_that_a_context_manager_reads_is_still_its_own():
    @contextlib.contextmanager
    def manager():
        source = rows()
        yield next(source), label()

    with manager() as seen:
        assert (*seen, label()) == ("a.csv", None, None)


@pytest.fixture
def labelled():
    with ps.debug_info(file="a.csv"):
        yield


def test_a_fixture_applies_to_its_test(labelled):
    assert label() == "a.csv"


def test_a_hook_wrapper_applies_to_the_hooks_inside_it():
    class Plugin:
        @pluggy.HookimplMarker("x")(wrapper=True, specname="ask")
        def around(self):
            with ps.debug_info(file="a.csv"):
                return (yield)

        @pluggy.HookimplMarker("x")
        def ask(self):
            return label()

    manager = pluggy.PluginManager("x")
    manager.register(Plugin())
    assert (manager.hook.ask(), label()) == (["a.csv"], None)


def test_a_generator_expression_and_an_awaited_generator_are_part_of_their_caller():
    @types.coroutine
    def old_style(stack):
        stack.enter_context(ps.debug_info(b=1))
        yield

    class Awaitable:
        def __await__(self):
            return self.steps()

        def steps(self):
            stack.enter_context(ps.debug_info(c=1))
            yield

    async def main():
        with stack:
            tuple(stack.enter_context(ps.debug_info(a=value)) for value in [1])
            await old_style(stack), await Awaitable()
            return ps.capture().info.as_dict()

    stack = contextlib.ExitStack()
    assert asyncio.run(main()) == {"a": 1, "b": 1, "c": 1}


def test_decorated_coroutines_that_are_stepped_by_hand_keep_apart():
    @ps.annotate("job")
    async def job(name):
        await asyncio.sleep(0)
        block(name)

    with recording() as run:
        jobs = [job("one"), job("two")]
        for each in jobs * 2:
            with contextlib.suppress(StopIteration):
                each.send(None)
    assert [r.scope for r in run.ranges] == ["job.1", "job.2", "job.1/one.1", "job.2/two.1"]


def test_plain_coroutines_that_are_stepped_in_their_own_contexts_keep_apart():
    async def job(name):
        with ps.debug_info(file=name):
            await asyncio.sleep(0)
            seen.append(label())

    seen, jobs = [], [(job(name), contextvars.copy_context()) for name in "ab"]
    for each, context in jobs * 2:
        with contextlib.suppress(StopIteration):
            context.run(each.send, None)
    assert seen == ["a", "b"]


def test_it_keeps_its_name_and_is_collected_with_a_label_that_refers_to_it():
    class Request:
        def body(self):
            with ps.debug_info(request=self):
                yield

    request = Request()
    next(source := request.body())
    request.source, alive = source, weakref.ref(request)
    assert pickle.loads(pickle.dumps(source.__name__)) == source.__name__ == "body"
    del request, source
    gc.collect()
    assert alive() is None


@DECORATORS
@pytest.mark.parametrize("kind", ["generator", "async generator"])
def test_renaming_it_loses_nothing(kind, decorate):
    def source():
        with ps.debug_info(file="a.csv"), ps.annotate("held"):
            yield
            yield block("later")

    async def stream():
        with ps.debug_info(file="a.csv"), ps.annotate("held"):
            yield
            yield block("later")

    def step(items):
        with contextlib.suppress(StopIteration, StopAsyncIteration):
            (items if kind == "generator" else anext(items)).send(None)

    with recording() as run:
        step(items := decorate(source if kind == "generator" else stream)())
        next(other := rows())
        items.__name__ = other.__name__
        with pytest.raises(TypeError, match="string"):
            items.__name__ = 1
        with pytest.raises(TypeError, match="string"):
            del items.__name__
        step(items), step(items)
    assert (type(items.__name__), items.__name__, next(other)) == (str, "rows", "a.csv")
    assert (run.parent("later").name, run["later"].info) == ("held", {"file": "a.csv"})


def test_renaming_a_coroutine_does_not_end_its_range():
    @ps.annotate("job")
    async def job():
        await asyncio.sleep(0)
        block("later")

    with recording() as run:
        (steps := job()).send(None)
        assert type(steps.__name__) is str
        steps.__name__ = "renamed"
        with pytest.raises(StopIteration):
            steps.send(None)
    assert (steps.__name__, run.parent("later").name) == ("renamed", "job")


def test_a_generator_far_out_in_a_chain_of_awaits_still_counts():
    async def down(levels):
        block("level")
        return await down(levels - 1) if levels else label()

    async def stream():
        with ps.debug_info(file="a.csv"):
            yield await down(40)

    async def outer(levels):
        block("level")
        return await outer(levels - 1) if levels else [(x, await down(40)) async for x in stream()]

    with recording():
        assert asyncio.run(outer(40)) == [("a.csv", None)]
