"""A decorator changes nothing about what it decorates."""

import asyncio
import contextlib
import copy
import functools
import gc
import inspect
import logging
import pickle
import sys
import time
import traceback
import types
import warnings
import weakref

import cloudpickle
import pytest

import profstubs as ps
from profstubs.testing import capturing
from support import MS, python, recording

LISTENING = pytest.mark.parametrize("listener", [contextlib.nullcontext, capturing])


def echo(*arguments):
    return arguments


class Helper:
    def echo(self, *arguments):
        return arguments


@ps.annotate
@functools.lru_cache
def cached(value):
    """Its docstring."""
    return value


def test_what_did_not_bind_still_does_not():
    class Owner:
        bound = ps.annotate(Helper().echo)
        builtin = ps.annotate(abs)
        partial = staticmethod(ps.annotate(functools.partial(echo, 0)))

    with capturing() as seen:
        assert (Owner().bound(1), Owner().builtin(-1), Owner().partial(1)) == ((1,), 1, (0, 1))
    assert seen.names == ["Helper.echo", "abs", "echo"]
    assert isinstance(Owner.bound.__self__, Helper) and Owner.partial.args == (0,)


def test_descriptors_stay_what_they_were():
    class Owner:
        @ps.annotate("get")
        @property
        def value(self):
            return self._value

        @ps.annotate("set")
        @value.setter
        def value(self, value):
            self._value = value

        @ps.annotate("once")
        @functools.cached_property
        def once(self):
            return []

        @ps.annotate("memo")
        @functools.cache  # noqa: B019
        def memo(self):
            return self

        first = ps.annotate("first")(functools.partialmethod(Helper.echo, 1))

    with capturing() as seen:
        owner = Owner()
        owner.value = 1
        assert (owner.value, owner.first(2), owner.memo()) == (1, (1, 2), owner)
        assert owner.once is owner.once and Owner.memo.cache_info().misses == 1
    assert seen.names == ["set", "get", "first", "memo", "once"]


def test_an_object_like_a_function_is_kept_whole():
    assert pickle.loads(pickle.dumps(cached)) is copy.deepcopy(cached) is cached
    assert (cached.__name__, cached.__doc__) == ("cached", "Its docstring.")
    assert list(inspect.signature(cached).parameters) == ["value"]
    with capturing() as seen:
        assert pickle.loads(pickle.dumps(ps.annotate("renamed")(abs)))(-1) == 1
    assert seen.names == ["renamed"]


class Model:
    def __call__(self):
        pass


@pytest.mark.parametrize(
    ("target", "remedy"),
    [
        (Model(), "`__call__` or `forward`"),
        (Model, "only its methods"),
        (functools.singledispatchmethod(echo), "directly above the `def`"),
    ],
)
def test_what_cannot_be_kept_whole_is_refused_with_the_remedy(target, remedy):
    with pytest.raises(TypeError, match=remedy):
        ps.annotate("name")(target)


def test_the_original_and_other_closures_of_its_code_are_left_alone():
    def make(value):
        return lambda: value

    plain = make(1)
    one, two = ps.annotate("one")(plain), ps.annotate("two")(make(2))
    both = ps.annotate("outer")(one)
    with capturing() as seen:
        assert (plain(), one(), two(), both(), make(3)()) == (1, 1, 2, 1, 3)
    assert [r.scope for r in seen.ranges] == ["one.1", "two.2", "outer.3", "outer.3/one.1"]
    assert one.__globals__ is plain.__globals__
    assert inspect.getclosurevars(one).nonlocals["value"] == 1


def test_a_function_that_goes_by_value_is_timed_in_another_process():
    def rows():
        yield 1

    done = python(
        """
        import pickle, sys
        from profstubs.testing import capturing

        rows = pickle.loads(bytes.fromhex(sys.argv[1]))
        with capturing() as seen:
            print(list(rows()), seen.names)
        """,
        cloudpickle.dumps(ps.annotate("rows")(rows)).hex(),
    )
    assert done.stdout == "[1] ['rows']\n"


def test_a_call_may_span_the_start_or_the_end_of_listening():
    @ps.annotate("call")
    def call(function):
        return function()

    profile = call(ps.profile("run").start)
    call(profile.stop)
    assert ps.current_scope() == "" and len(ps.load("run").ranges()) == 1


class Buffer:
    pass


@LISTENING
def test_an_argument_that_the_function_lets_go_of_is_freed(listener):
    @ps.annotate
    def function(buffer):
        alive, buffer = weakref.ref(buffer), None
        return alive()

    @ps.annotate
    def generator(*, buffer):
        alive = weakref.ref(buffer)
        del buffer
        yield alive()

    with listener():
        results = function(Buffer()), next(generator(buffer=Buffer()))
    assert results == (None, None)


@LISTENING
def test_closing_an_async_generator_frees_its_locals(listener):
    @ps.annotate
    async def stream():
        buffer = Buffer()
        yield weakref.ref(buffer)

    async def main():
        source = stream()
        alive = await anext(source)
        await source.aclose()
        return alive()

    gc.disable()
    try:
        with listener():
            assert asyncio.run(main()) is None
    finally:
        gc.enable()


@pytest.mark.parametrize("recorded", [False, True])
def test_deep_recursion(recorded):
    python(f"""
        import asyncio, sys, threading
        from concurrent.futures import ThreadPoolExecutor
        sys.setrecursionlimit(10**6)

        @ps.annotate
        async def down(n):
            return n and 1 + await down(n - 1)

        @ps.annotate
        def plain(n):
            return n and 1 + plain(n - 1)

        if {recorded}:
            ps.profile("run").start()
        threading.stack_size(9 * 2**20)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(asyncio.run, down(10_000)).result() == 10_000
        assert plain(100_000) == 100_000
        if {recorded}:
            assert sum(r.duration_ns is not None for r in ps.load("run").ranges()) == 110_002
    """)


@LISTENING
def test_warnings_and_log_records_name_the_caller(listener, caplog):
    @ps.annotate
    def old():
        warnings.warn("going away", DeprecationWarning, stacklevel=2)
        logging.getLogger().error("going away", stacklevel=2)

    with listener(), pytest.warns(DeprecationWarning) as warned:
        old()
    assert (warned[0].filename, caplog.records[0].pathname) == (__file__, __file__)


def test_a_generator_that_is_closed_ends_then_and_not_when_it_is_freed():
    @ps.annotate
    def rows():
        yield

    with capturing() as seen:
        next(source := rows())
        source.close()
        assert seen.ranges[0].duration_ns is not None


@pytest.mark.parametrize("wrapper_is_older", [False, True])
def test_an_async_generator_that_is_collected_with_no_loop_ends(wrapper_is_older):
    @ps.annotate
    async def stream():
        yield

    cycle = [stream()]
    cycle.append(cycle)
    if wrapper_is_older:  # The collector then finalizes the two in the other order.
        gc.collect(0)
    with capturing() as seen:
        with pytest.raises(StopIteration):
            cycle[0].asend(None).send(None)
        del cycle
        gc.collect()
    assert seen.ranges[0].duration_ns is not None


def test_work_after_a_timeout_is_busy_time_of_the_coroutines_outside():
    async def call():
        try:
            async with asyncio.timeout(0):
                await asyncio.sleep(1)
        except TimeoutError:
            time.sleep(0.02)
            await asyncio.sleep(0.03)

    @ps.annotate("handle")
    async def handle():
        await call()

    with recording() as run:
        asyncio.run(handle())
    assert 20 * MS <= run["handle"].busy_ns <= run["handle"].duration_ns - 29 * MS


def test_a_decorator_above_may_replace_the_code():
    @types.coroutine
    @ps.annotate("old style")
    def old_style():
        yield

    async def main():
        await old_style()

    gc.collect()  # Without a GIL, only a collection frees the old code.
    with capturing() as seen:
        asyncio.run(main())
    assert seen.names == ["old style"] and seen.ranges[0].duration_ns is not None


def test_listening_may_stop_while_a_call_begins():
    class Stopping(ps.Mode):
        def on_start(self, span):
            listener.__exit__(None, None, None)

    listener = capturing()
    listener.__enter__()
    with Stopping():
        ps.annotate(echo)()
        assert ps.current_scope() == ""


def test_a_generator_that_is_freed_inside_a_debugger_ends():
    @ps.annotate
    def rows():
        yield

    with capturing() as seen:
        next((kept := [rows()])[0])
        sys.settrace(lambda *_: kept.clear())
        echo()
        sys.settrace(None)
    assert seen.ranges[0].duration_ns is not None


@pytest.mark.parametrize("call", ["function()", "list(generator())"])
def test_an_exception_from_a_signal_handler_leaves_no_range_open(call):
    python(f"""
        import signal

        def interrupt(*_):
            raise TimeoutError

        function = ps.annotate(lambda: None)
        generator = ps.annotate(lambda: (yield))
        signal.signal(signal.SIGALRM, interrupt)
        with ps.profile("run"):
            function(), list(generator())
            for _ in range(100):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.0002)
                    while True:
                        {call}
                except TimeoutError:
                    assert not ps.current_scope()
        assert None not in [r.duration_ns for r in ps.load("run").ranges()]
    """)


if sys.version_info >= (3, 12):

    @LISTENING
    def test_no_frame_shows_it(listener):
        def passing(function):
            return functools.wraps(function)(lambda: (traceback.extract_stack(), function()))

        async def inner():
            await asyncio.sleep(0)

        async def outer():
            await ps.annotate(inner)()

        with listener():
            stack, unused = ps.annotate(passing(inner))()
            unused.close()
            coroutine = ps.annotate(outer)()
            coroutine.send(None)
            chain = [coroutine, coroutine.cr_await, coroutine.cr_await.cr_await]
            assert [each.cr_code.co_name for each in chain] == ["outer", "inner", "sleep"]
            coroutine.close()
        assert [frame.name for frame in stack[-2:]] == ["test_no_frame_shows_it", "<lambda>"]

    def test_it_takes_no_recursion_depth_and_leaves_no_event_on():
        python("""
            import sys

            def depth():
                try:
                    return 1 + depth()
                except RecursionError:
                    return 0

            plain, depth = depth(), ps.annotate(depth)
            with ps.profile("run"):
                ps.annotate(lambda: None)()
            assert depth() == plain
            assert sys.monitoring.get_events(4) == 0
            assert sys.monitoring.get_local_events(4, depth.__code__) == 0
        """)

    def test_with_no_tool_number_free_it_is_a_wrapper():
        python("""
            import asyncio, sys
            for tool in (3, 4):
                sys.monitoring.use_tool_id(tool, "another")

            @ps.annotate
            async def main(value):
                value = await asyncio.sleep(0, value)
                return value

            with ps.profile("run"):
                assert asyncio.run(main(1)) == 1
            assert [r.name for r in ps.load("run").ranges() if r.busy_ns] == ["main"]
        """)
