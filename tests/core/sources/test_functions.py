"""Which calls become ranges, and with which times."""

import _thread
import asyncio
import contextlib
import contextvars
import cProfile
import difflib
import functools
import gc
import json
import pstats
import sys
import threading
import time
import warnings
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import greenlet
import pytest

import profstubs as ps
from profstubs.sources import registry
from profstubs.testing import capturing
from profstubs.testing.capturing import listening
from support import MS, WORKS, Recorded, StackStubs, Stopwatch, cli, recording, run, unaware

pytestmark = pytest.mark.usefixtures("quick_collections")


def traced(**options):
    return recording(sources=["functions"], **options)


def nap(ms=2):
    time.sleep(ms / 1000)


def tiny(x):
    return x


def hot_loop():
    for i in range(20_000):
        tiny(i)


def other_hot_loop():
    for i in range(20_000):
        tiny(i)


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def outer():
    nap()
    nap()


def row(run, name, **options):
    [found] = [row for row in run.trace.rows(**options) if row.name == name]
    return found


def test_a_call_is_a_range_named_after_its_function():
    with traced() as run, Stopwatch() as watch:
        outer()
    assert (run["outer"].domain, row(run, "outer").module) == ("functions", __name__)
    assert [run.parent(r).name for r in run.all("nap")] == ["outer", "outer"]
    assert 4 * MS <= sum(r.duration_ns for r in run.all("nap")) <= run["outer"].duration_ns
    assert run["outer"].duration_ns <= watch.ns


def test_none_of_our_own_work_is_traced():
    with traced() as run:
        for i in range(20_000):  # The log grows, and values are described.
            with ps.annotate("block", value=[i]):
                pass
    assert set(run.names) == {"block"} | {name for name in run.names if "recording" in name} | {
        "_GeneratorContextManager.__exit__"
    }


def test_a_short_function_is_in_its_callers_self_time_and_has_no_count():
    with traced() as run:
        hot_loop()
    assert "tiny" not in run.names and len(run.trace.ranges()) == len(run.ranges)
    assert run["hot_loop"].self_ns == run["hot_loop"].duration_ns
    assert row(run, "hot_loop").includes == row(run, "hot_loop", flat=True).includes == ["tiny"]
    assert "hot_loop includes tiny" in run.trace.summary()
    assert not run.trace.marks()


def test_a_later_caller_of_a_retired_function_says_that_it_includes_it():
    with traced() as run:
        hot_loop()
        time.sleep(0.05)
        other_hot_loop()
    assert row(run, "other_hot_loop").includes == ["tiny"]


def test_a_recursion_is_retired_while_it_is_open():
    def compute():
        fib(20)
        with ps.annotate("after"):
            pass

    with traced() as run:
        compute()
    assert "fib" not in run.names
    assert run.parent("after").name.endswith("compute")


def test_what_a_retired_function_calls_is_still_counted():
    def dispatch(i):
        if i in (3, 15_000):
            nap(1)

    def drive():
        for i in range(20_000):
            dispatch(i)

    with traced() as run:
        drive()
    assert not any(name.endswith("dispatch") for name in run.names)
    assert [run.parent(r).name.rpartition(".")[2] for r in run.all("nap")] == ["drive"] * 2
    assert all("dispatch" not in r.scope for r in run.all("nap"))


def test_a_function_that_is_slow_now_and_then_is_kept():
    def lookup(i):
        if i % 100 == 0:
            time.sleep(0.01)

    with traced() as run:
        for i in range(2000):
            lookup(i)
    assert len(run.all(lookup.__qualname__)) == 2000


def test_like_named_functions_are_retired_and_summed_apart():
    modules = [{"__name__": name, "time": time} for name in ("quick", "slow", "slower")]
    for module, body in zip(modules, ["pass", *["time.sleep(0.001)"] * 2], strict=True):
        exec(f"def load(): {body}", module)
    with traced() as run:
        for module, calls in zip(modules, [20_000, 2, 3], strict=True):
            for _ in range(calls):
                module["load"]()
    rows = [row for row in run.trace.rows(flat=True) if row.name == "load"]
    assert {row.module: row.calls for row in rows} == {"slow": 2, "slower": 3}


def test_a_librarys_frames_that_only_pass_on_are_retired_and_the_programs_own_are_not():
    library = {"__name__": "library"}
    exec(compile("def layer(f): f()", "/site-packages/library.py", "exec"), library)

    def work():
        end = time.perf_counter() + 40e-6
        while time.perf_counter() < end:
            pass

    def own_layer():
        library["layer"](work)

    with traced() as run:
        for _ in range(5000):
            own_layer()
    assert Counter(run.names)[work.__qualname__] == 5000
    assert {run.parent(r).name for r in run.all(work.__qualname__)} == {own_layer.__qualname__}


def test_the_counts_are_those_of_cprofile():
    lines = [f"line {i * i} of the text " * 8 for i in range(60)]

    def work():
        return list(difflib.ndiff(lines, [line.replace("4", "5") for line in lines]))

    work()
    with cProfile.Profile() as profiler:
        work()
    expected = Counter()
    for (file, _, name), (_, calls, *_) in pstats.Stats(profiler).stats.items():
        expected[name] += calls * (file == difflib.__file__)
    with traced() as run:
        work()
    rows = [row for row in run.trace.rows(flat=True) if row.module == "difflib"]
    plain = {row.name for row in rows} - {r.name for r in run.ranges if r.busy_ns != r.duration_ns}
    counts = Counter()
    for found in rows:
        counts[found.name.rpartition(".")[2]] += found.calls * (found.name in plain)
    del counts["__init__"]  # Two classes have one.
    assert len(+counts) >= 4 and all(expected[name] == calls for name, calls in (+counts).items())


@pytest.mark.parametrize("pattern", ["*.tiny", " *.TINY , nothing", f"{__name__}.t?ny"])
def test_a_pattern_traces_just_those_and_never_retires_them(pattern):
    with recording(functions=[pattern]) as run:
        hot_loop()
    assert Counter(run.names) == {"tiny": 20_000}


def test_a_module_or_class_as_a_pattern_stands_for_all_in_it():
    with recording(functions="difflib.SequenceMatcher") as run:
        difflib.get_close_matches("a", ["a"])
    assert {name.partition(".")[0] for name in run.names} == {"SequenceMatcher"}


def test_a_second_recording_starts_afresh():
    with traced():
        hot_loop()
    with recording("second", sources="functions") as run:
        tiny(1)
    assert "tiny" in run.names


def items():
    for i in range(3):
        time.sleep(0.004)
        yield i


def pull(iterator):
    return next(iterator, None)


def consume():
    for _ in items():
        time.sleep(0.02)


def test_a_generator_is_one_range_and_its_pauses_are_its_consumers_time():
    with traced() as run:
        consume()
    generator, consumer = run["items"], run["consume"]
    assert 12 * MS <= generator.busy_ns <= consumer.duration_ns - 60 * MS
    assert 12 * MS <= generator.self_ns <= consumer.duration_ns - 60 * MS
    assert 60 * MS <= consumer.self_ns <= consumer.duration_ns - 12 * MS


def test_a_generators_time_is_not_the_self_time_of_a_helper_that_resumes_it():
    with traced() as run:
        iterator = items()
        while pull(iterator) is not None:
            pass
    pulls = row(run, "pull")
    assert pulls.calls == 4 and pulls.self_ns <= pulls.total_ns - 12 * MS
    assert run.parent("items") is None


def test_an_abandoned_generator_ends():
    with traced() as run:
        for _ in items():
            break
    assert run["items"].duration_ns >= 4 * MS and run["items"].error is None


@contextlib.contextmanager
def managed():
    nap(3)
    with ps.annotate("held"):
        yield


class Opening:
    def __enter__(self):
        self.block = ps.annotate("held")
        self.block.__enter__()

    def __exit__(self, *error):
        self.block.__exit__(*error)


@pytest.mark.parametrize("manager", [managed, Opening])
def test_the_body_of_a_with_is_not_inside_its_context_manager(manager):
    def use():
        with manager():
            time.sleep(0.03)

    with traced() as run:
        use()
    assert run.parent("held").name.endswith("use")
    assert sum(r.self_ns or 0 for r in run.ranges if r.scope.startswith(use.__qualname__)) <= (
        run[use.__qualname__].duration_ns + MS
    )


async def handle():
    await asyncio.sleep(0.02)
    time.sleep(0.003)


async def serve():
    time.sleep(0.005)
    await asyncio.gather(handle(), handle(), handle())


def test_coroutines_have_busy_time_and_the_loop_does_not_count_it_again():
    with traced() as run, Stopwatch() as watch:
        asyncio.run(serve())
    for r in run.all("handle"):
        assert run.parent(r).name == "serve"
        assert 3 * MS <= r.busy_ns <= r.duration_ns - 19 * MS
    rows = {row.name: row for row in run.trace.rows(flat=True)}
    assert rows["handle"].running_ns >= 9 * MS and rows["serve"].running_ns >= 5 * MS
    assert sum(row.running_ns or 0 for row in rows.values()) <= watch.ns - 10 * MS


def test_many_coroutines_that_start_at_once_and_wait_are_kept():
    async def wait():
        await asyncio.sleep(0.01)

    async def main():
        await asyncio.gather(*[wait() for _ in range(2000)])

    with traced() as run:
        asyncio.run(main())
    assert len(run.all(wait.__qualname__)) == 2000


def test_a_cancelled_task_ends():
    async def main():
        task = asyncio.create_task(handle())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    with traced() as run:
        asyncio.run(main())
    assert run["handle"].duration_ns is not None


def test_threads_are_covered_whenever_and_however_they_began():
    go, done = threading.Event(), threading.Event()
    old = threading.Thread(target=lambda: (go.wait(), nap()), name="old")
    old.start()
    before = threading.enumerate()
    with traced() as run:
        go.set()
        new = threading.Thread(target=nap, name="new")
        new.start()
        _thread.start_new_thread(lambda: (nap(), done.set()), ())
        assert done.wait(30)
        assert set(threading.enumerate()) <= {*before, new}
        old.join()
        new.join()
    assert len({r.thread_id for r in run.all("nap")}) == 3
    assert {"old", "new"} <= {name.split()[0] for name in run.trace.by("thread")}


def test_other_threads_work_does_not_lessen_a_functions_self_time():
    def beside():
        thread = threading.Thread(target=ps.wrap(functools.partial(nap, 20)))
        thread.start()
        time.sleep(0.03)
        thread.join()

    with traced() as run:
        beside()
    assert run.parent("nap").name.endswith("beside")
    assert run.parent("nap").self_ns >= 30 * MS


def passing_on(function):
    return functools.wraps(function)(lambda: function())


@pytest.mark.parametrize("between", [lambda function: function, passing_on, functools.cache])
@pytest.mark.parametrize("options", [{"sources": "functions"}, {"functions": "*"}])
def test_an_annotated_function_is_counted_once(between, options):
    def plain():
        nap()

    def generator():
        yield nap()

    plain, generator = ps.annotate(between(plain)), ps.annotate(generator)
    with recording(**options) as run:
        plain()
        list(generator())
    assert [run.parent(r).domain for r in run.all("nap")] == [ps.DEFAULT_DOMAIN] * 2
    assert len(run.all(plain.__qualname__)) == len(run.all(generator.__qualname__)) == 1


def test_scopes_numbers_fields_and_pushes_are_what_they_are_untraced():
    def label():
        ps.set_fields(rows=3)
        return ps.current_scope()

    def push_and_fail():
        ps.range_push("pushed")
        raise KeyError

    def program():
        ps.context.scopes.reset_scopes()
        for _ in range(2):
            nap(0)
            with ps.annotate("step"):
                scope = label()
        with contextlib.suppress(KeyError):
            push_and_fail()
        nap(3)
        ps.range_pop()
        return scope

    with traced() as run:
        assert program() == "step.2"
    assert [r.fields["rows"] for r in run.all("step")] == [3, 3]
    assert run["pushed"].error is None and run["pushed"].duration_ns >= 3 * MS


def test_no_argument_is_recorded_or_kept_alive():
    class Secret(Exception):
        def __str__(self):
            raise AssertionError("the program's code was run")

    def fail(argument):
        raise Secret(argument)

    with traced() as run:
        argument = Opening()
        reference = weakref.ref(argument)
        with contextlib.suppress(Secret):
            fail(argument)
        del argument
        assert reference() is None
    assert run[fail.__qualname__].error == ("Secret" if sys.version_info >= (3, 12) else None)


def test_the_recursion_limit_is_where_it_was():
    def depth(n=0):
        try:
            return depth(n + 1)
        except RecursionError:
            return n

    expected = depth()
    for options in ({"sources": "functions"}, {"functions": "*.depth"}):
        with recording(overwrite=True, **options) as run:
            assert depth() == expected
        assert all(r.duration_ns is not None for r in run.ranges if r.name.endswith("depth"))


def test_stopping_leaves_no_hook_and_no_open_scope():
    def stop_inside(profile):
        profile.stop()
        with capturing() as captured, ps.annotate("after"):
            nap(0)
        return captured

    profile = ps.profile("run", auto=True)
    before = sys.getprofile(), list(gc.callbacks), list(sys.meta_path)
    captured = stop_inside(profile.start())
    assert (sys.getprofile(), gc.callbacks, sys.meta_path) == before
    assert captured.names == ["after"] and ps.capture().scope is None
    assert Recorded("run")[stop_inside.__qualname__].duration_ns is None
    if sys.version_info >= (3, 12):
        assert "profstubs functions" not in map(sys.monitoring.get_tool, range(6))


def test_a_window_can_count_a_short_function():
    with traced(window=("tiny", 15_000, 15_002)) as run:
        hot_loop()
    assert run.names == ["tiny"] * 3


def test_a_flight_recording_still_knows_what_was_retired():
    with traced(keep_last=100_000) as run:
        hot_loop()
        for _ in range(30_000):
            with ps.annotate("filler"):
                pass
    summary = run.trace.summarize()
    assert summary.holds and summary.retired_functions >= 1


def test_backends_get_balanced_ranges_and_a_mark_for_each_retirement():
    def kept():
        fib(18)
        nap()

    with capturing() as captured, traced():
        kept()
    assert "retired fib" in [mark.name for mark in captured.marks]
    assert Counter(captured.names)[kept.__qualname__] == 1
    assert all(r.duration_ns is not None for r in captured.ranges if r.name == "fib")


def test_a_slow_backend_does_not_keep_a_short_function_from_retiring():
    class Slow(StackStubs):
        def range_push(self, name):
            time.sleep(0.0001)

    with listening(Slow()), traced() as run:
        for i in range(3000):
            tiny(i)
    assert "tiny" not in run.names


def test_a_tracer_such_as_a_debugger_keeps_working():
    seen = []

    def tracer(frame, event, _):
        if frame.f_code is nap.__code__:
            seen.append(event)
            return tracer

    with traced() as run:
        sys.settrace(tracer)
        try:
            outer()
        finally:
            sys.settrace(None)
    assert seen == ["call", "line", "return"] * 2 and len(run.all("nap")) == 2


def test_the_programs_own_profiler_works_and_no_count_is_silently_partial():
    with ps.profile("run", sources="functions"):
        with cProfile.Profile() as profiler:
            outer()
        outer()
    assert any(name == "nap" for _, _, name in pstats.Stats(profiler).stats)
    trace = ps.load("run")
    if sys.version_info >= (3, 12):
        assert [r.name for r in trace.ranges()].count("nap") == 4 and not trace.problems
    else:
        assert "another profiler" in trace.problems[0]


def test_a_generator_does_not_keep_the_exception_that_its_resumer_was_handling():
    def generator():
        yield ps.counter("count", 1)
        yield sys.exception()

    with traced():
        running = generator()
        try:
            raise KeyError
        except KeyError:
            next(running)
        assert next(running) is None


def in_new_context():
    with ps.new_context(), ps.annotate("request"):
        nap(20)


def in_copied_context():
    contextvars.Context().run(nap, 20)


def in_a_pool():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(nap, 20).result()


def in_an_older_loop():
    async def main():
        nap(20)

    def drive(loop, task):
        loop.run_until_complete(task)

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        drive(loop, loop.create_task(main()))


@pytest.mark.parametrize("way", [in_new_context, in_copied_context, in_a_pool, in_an_older_loop])
def test_what_a_function_runs_in_another_context_is_not_its_self_time(way):
    with traced() as run:
        way()
    thread, duration_ns = run["nap"].thread_id, run["nap"].duration_ns
    start_ns = run["nap"].start_ns
    around = [
        r
        for r in run.ranges
        if r.thread_id == thread and r.start_ns < start_ns < r.start_ns + (r.duration_ns or 0)
    ]
    assert around and all(r.self_ns <= r.duration_ns - 0.95 * duration_ns for r in around)
    assert "shadow" not in run.names


def test_functions_may_be_retired_and_tracing_stopped_while_other_threads_run_them():
    source = """
import contextlib
def plain(n): return n and plain(n - 1)
def generator(): yield from map(plain, range(3))
@contextlib.contextmanager
def manager(): yield
async def coroutine(): return list(generator())
def work():
    with manager(), contextlib.suppress(StopIteration):
        coroutine().send(None)
"""
    names, done, left_open = {"__name__": "library"}, threading.Event(), []
    exec(compile(source, "/site-packages/library.py", "exec"), names)

    def worker():
        while not done.is_set():
            names["work"]()
        left_open.append(ps.capture().scope)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    threads = [threading.Thread(target=worker) for _ in range(3)]
    try:
        [thread.start() for thread in threads]
        for _ in range(60):
            with ps.profile("run", sources="functions", overwrite=True):
                time.sleep(0.003)
    finally:
        done.set()
        sys.setswitchinterval(interval)
        [thread.join() for thread in threads]
    assert left_open == [None] * 3


def test_an_async_generators_waits_are_its_own_and_its_pauses_its_consumers():
    async def stream():
        for _ in range(3):
            await asyncio.sleep(0.02)
            yield

    async def job():
        async for _ in stream():
            time.sleep(0.01)

    with traced() as run:
        asyncio.run(job())
    whole, inner = run[job.__qualname__], run[stream.__qualname__]
    assert 30 * MS <= whole.self_ns <= whole.duration_ns - 60 * MS
    assert inner.self_ns <= inner.duration_ns - 90 * MS
    assert row(run, job.__qualname__).running_ns >= 30 * MS


def test_time_in_other_greenlets_is_not_running_time():
    def wait():
        greenlet.getcurrent().parent.switch()

    def work():
        wait()
        nap(10)

    def main():
        greenlets = [greenlet.greenlet(work) for _ in range(5)]
        for each in greenlets * 2:
            each.switch()

    with traced() as run, Stopwatch() as watch:
        main()
    first, *others = run.trace.summarize().hotspots
    assert first.name == "nap" and first.running_ns + sum(r.running_ns for r in others) <= watch.ns


def test_a_loop_that_is_a_generator_does_not_count_its_tasks_time():
    async def task():
        nap(20)

    def loop(context):
        with contextlib.suppress(StopIteration):
            context.run(task().send, None)
        yield

    with traced() as run:
        list(loop(contextvars.copy_context()))
    assert run[loop.__qualname__].self_ns <= run[loop.__qualname__].duration_ns - 20 * MS


def test_a_tasks_own_coroutine_is_never_retired_as_no_caller_could_take_its_time():
    def lookup(key):
        if key == 2900:
            time.sleep(0.2)

    async def handle(key):
        lookup(key)

    async def main():
        await asyncio.gather(*map(handle, range(3000)))

    with traced() as run:
        asyncio.run(main())
    first = run.trace.summarize().hotspots[0]
    assert (first.name, first.calls) == (handle.__qualname__, 3000)
    assert first.includes == [lookup.__qualname__]


def test_a_deep_chain_of_generators_is_retired():
    def chain(depth):
        yield from chain(depth - 1) if depth else items()

    with traced() as run:
        assert list(chain(100)) == [0, 1, 2]
    assert chain.__qualname__ not in run.names and run["items"].busy_ns >= 12 * MS


@pytest.mark.parametrize("name", ["os.path.basename", "builtins.len", "builtins.str"])
def test_meeting_a_function_calls_none_of_the_programs_mocks(name, monkeypatch):
    calls = []
    with traced(), monkeypatch.context() as patch:
        patch.setattr(name, lambda *_: calls.append(1))
        calls.clear()
        (lambda: None)()
        made = calls.copy()
    assert made == []


def test_a_function_that_one_process_has_retired_shows_no_other_processs_count():
    program = unaware("""
import os
def tiny(): pass
def loop(count):
    for _ in range(count): tiny()
child = os.fork()
loop(3 if child else 20_000)
child and os.wait()
""")
    cli("run", "--auto", "-o", "run", program)
    names = Recorded("run").names
    assert names.count("loop") == 2 and "tiny" not in names


def test_an_error_of_ours_never_reaches_the_traced_program(monkeypatch):
    def fresh():
        return 1

    with warnings.catch_warnings(record=True) as caught, ps.profile("run", sources="functions"):
        warnings.simplefilter("always")
        monkeypatch.setattr(registry.slot("functions"), "failure", None)
        monkeypatch.setattr("profstubs.sources.functions._PLUMBING", None)
        assert fresh() == 1
    assert ["AttributeError" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("core", ["ctrace", "sysmon"][: 1 + (sys.version_info >= (3, 12))])
def test_coverage_measures_the_same_lines(core):
    program = unaware(WORKS + "def unused():\n    pass\nwork()\n[abs(i) for i in range(9)]")
    command = [sys.executable, "-m", "coverage"]
    cli("run", "--auto", "-o", "run", "--", *command, "run", program, env={"COVERAGE_CORE": core})
    files = json.loads(run(*command, "json", "-q", "-o", "-").stdout)["files"]
    assert files[program]["missing_lines"] == [5] and Recorded("run")["work"].duration_ns
