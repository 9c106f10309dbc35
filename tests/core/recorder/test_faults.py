"""Real processes that crash, race, fill their disk, or annotate at awkward moments."""

import os
import signal
import time

import pytest

import profstubs as ps
from support import RSS, Recorded, measures_memory, python, small_disk


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("os._exit(7)", 7),
        ("signal.signal(signal.SIGSEGV, signal.SIG_DFL); ctypes.string_at(1, 1)", -signal.SIGSEGV),
        ("pass", 0),
    ],
)
def test_every_finished_range_survives_the_end(ending, status):
    python(
        f"""
import ctypes, os, resource, signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
ps.profile("run").start()
ps.range_push("open")
for i in range(30_000):
    with ps.annotate("done", i=i):
        pass
{ending}
""",
        status=status,
    )
    run = Recorded("run")
    assert [r.fields["i"] for r in run.all("done") if r.duration_ns is not None] == list(
        range(30_000)
    )
    assert run["open"].duration_ns is None
    assert "1 unfinished range" in run.trace.summary()


def test_by_default_a_recording_takes_a_quarter_of_the_free_space():
    with small_disk("4m") as disk:
        done = python("""
            with ps.profile("disk/run"):
                for i in range(200_000):
                    with ps.annotate("step"):
                        pass
        """)
        trace = ps.load(disk / "run")
        assert 0.99 * 2**20 < sum(f.stat().st_size for f in (disk / "run").iterdir()) <= 2**20
        assert len(trace.ranges()) + trace.dropped == 200_000
        for text in (done.stderr, trace.summary(width=300)):
            assert "a quarter of the free space" in text


def test_a_disk_that_runs_short_leaves_room_and_an_exact_count():
    with small_disk("2m") as disk:
        python("""
            with ps.profile("disk/run", max_bytes=10**9):
                for i in range(200_000):
                    with ps.annotate("step"):
                        pass
                open("disk/result", "wb").write(bytes(50_000))
        """)
        trace = ps.load(disk / "run")
        assert trace.dropped > 0 and len(trace.ranges()) + trace.dropped == 200_000
        assert "the disk was full" in trace.summary(width=300)


def test_a_disk_that_the_program_fills_still_gives_an_exact_count():
    with small_disk("2m") as disk:
        python(
            """
            import contextlib, os

            def steps():
                for i in range(10_000):
                    with ps.annotate("step"):
                        pass

            with ps.profile("disk/run"):
                steps()
                with open("disk/filler", "wb", 0) as file, contextlib.suppress(OSError):
                    while True:
                        file.write(bytes(4096))
                steps()
                if not (child := os.fork()):  # It has no room even for a log.
                    steps()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            """,
            env={"PYTHONWARNINGS": "error"},
        )
        trace = ps.load(disk / "run")
        assert trace.dropped > 10_000 and len(trace.ranges()) + trace.dropped == 30_000
        with pytest.raises(ps.RecordingError, match="No space left"):
            ps.profile(disk / "another").start()
        assert not (disk / "another").exists()


def test_a_moment_without_descriptors_is_counted_and_passes():
    python("""
        import contextlib, os, resource, time
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

        def work(name):
            for _ in range(100_000):
                with ps.annotate(name):
                    pass

        with ps.profile("run"):
            with ps.annotate("ends meanwhile"):
                for _ in range(3):
                    work("before")
                taken = []
                with contextlib.suppress(OSError):
                    while True:
                        taken.append(os.open(os.devnull, os.O_RDONLY))
                work("during")
            os.closerange(taken[0], 64)
            time.sleep(0.1)
            work("after")
    """)
    trace = ps.load("run")
    rows = {row.name: row for row in trace.rows(flat=True)}
    assert rows["after"].calls == 100_000 and rows["ends meanwhile"].unfinished == 0
    assert trace.dropped > 0 and len(trace.ranges()) + trace.dropped == 500_001
    assert "no file descriptor" in trace.summary(width=300)


TRUNCATING = """
import faulthandler, glob, os, sys, time

def work(count):
    for _ in range(count):
        with ps.annotate("work"):
            pass

with ps.profile("run"), ps.annotate("outer"):
    work(1000)
    if "faulthandler" in sys.argv:
        faulthandler.enable()
        time.sleep(0.3), work(1)
    for path in glob.glob("run/" + sys.argv[1]):
        os.truncate(path, int(sys.argv[2]))
    work(5000)
print("went on")
"""


@pytest.mark.parametrize("handler", ["none", "faulthandler"])
@pytest.mark.parametrize(("files", "size"), [("*.pslog", 0), ("*.pslog", 8192), ("*", 0)])
def test_a_log_that_is_truncated_stops_the_recording_and_not_the_program(files, size, handler):
    done = python(TRUNCATING, files, size, handler)
    assert done.stdout == "went on\n" and "stopped" in done.stderr and "Fatal" not in done.stderr
    if size:
        trace = ps.load("run")
        assert trace.dropped == 5000 and len(trace.ranges()) > 300
        assert "truncated" in trace.summary(width=300) and trace.problems


@pytest.mark.parametrize("handler", ["none", "before", "after", "disabled"])
@pytest.mark.parametrize("fault", ["memory[0] = 1", "os.kill(os.getpid(), signal.SIGBUS)"])
def test_the_programs_own_bus_error_still_ends_it(fault, handler):
    done = python(
        f"""
        import faulthandler, mmap, os, resource, signal, sys, time
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with open("own", "w+b") as file:
            file.truncate(4096)
            memory = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
        if sys.argv[1] == "before":
            faulthandler.enable()
        ps.profile("run").start()
        if sys.argv[1] in ("after", "disabled"):
            faulthandler.enable()
            time.sleep(0.3), ps.mark("ours goes first again")
        if sys.argv[1] == "disabled":
            faulthandler.disable()
        {fault}
        """,
        handler,
        status=-signal.SIGBUS,
    )
    assert done.stderr.count("Fatal Python error") == (handler in ("before", "after"))


THREADS = """
import os, sys, threading, time
sys.setswitchinterval(1e-5)
done, counts = threading.Event(), []

def annotate_until_done():
    count = 0
    while not done.is_set():
        count += 1
        with ps.debug_info(n=count), ps.annotate("outer", n=count):
            with ps.annotate(f"inner {count % 50}"):
                pass
        if count % 20 == 0:
            time.sleep(0.002)  # Or with no GIL they would write far more than a test can read.
    counts.append(count)

threads = [threading.Thread(target=annotate_until_done) for _ in range(8)]
"""


def assert_consistent(run):
    for r in run.ranges:
        if r.name == "outer":
            assert r.fields in (r.info, {}) and r.parent_id is None
        elif r.name.startswith("inner") and r.parent_id is not None:
            assert (run.parent(r).info, run.parent(r).thread_id) == (r.info, r.thread_id)


def test_recordings_start_and_stop_while_eight_threads_annotate():
    done = python(
        THREADS
        + """
[thread.start() for thread in threads]
for i in range(30):
    with ps.profile(f"run{i}"):
        time.sleep(0.01)
done.set()
"""
    )
    runs = [Recorded(f"run{i}") for i in range(30)]
    for run in runs:
        assert_consistent(run)
    assert sum(len(run.ranges) for run in runs) > 1000 and not done.stderr
    assert not any(run.trace.dropped for run in runs)


def test_forks_while_other_threads_write():
    done = python(
        THREADS
        + """
with ps.profile("run"):
    [thread.start() for thread in threads]
    for i in range(20):
        if not (child := os.fork()):
            with ps.annotate("child"):
                pass
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    done.set()
    [thread.join() for thread in threads]
print(sum(counts))
"""
    )
    run = Recorded("run")
    assert_consistent(run)
    assert len(run.all("outer")) == int(done.stdout)
    assert len({r.pid for r in run.all("child")}) == 20


def test_forks_while_other_threads_enter_one_shared_annotation():
    python("""
        import os, signal, sys, threading
        shared, done = ps.annotate("shared"), threading.Event()

        def enter():
            while not done.is_set():
                with shared:
                    pass

        with ps.profile("run", keep_last=10**7):
            threads = [threading.Thread(target=enter) for _ in range(4)]
            [thread.start() for thread in threads]
            try:
                for _ in range(100 if sys.abiflags == "t" else 3):
                    if not (child := os.fork()):
                        signal.alarm(20)
                        with shared:
                            os._exit(0)
                    assert os.waitpid(child, 0)[1] == 0
            finally:
                done.set()
    """)


def test_a_log_that_is_deleted_is_begun_again_and_the_gap_is_counted():
    python("""
        import glob, os, time
        with ps.profile("run"):
            os.remove(*glob.glob("run/*.pslog"))
            for _ in range(1000):
                ps.mark("lost")
            time.sleep(0.1), ps.mark("kept")
    """)
    trace = ps.load("run")
    assert trace.marks()[-1].name == "kept" and trace.dropped > 900
    assert "is missing" in trace.problems[0]


def test_threads_that_share_and_end_each_others_entries():
    """Without a GIL each thread has its own lock, and these are the ways in which they meet."""
    python("""
        import contextlib, os, queue, sys, threading
        sys.setswitchinterval(1e-5)
        shared, mode, handed = ps.annotate("shared"), ps.Sample(every=1), queue.SimpleQueue()
        label = ps.debug_info(label=[1])

        def rows():
            with ps.debug_info(inside=1), ps.annotate("rows"):
                yield
                yield

        @contextlib.contextmanager
        def lent():
            with ps.annotate("lent"):
                yield

        def work(state):
            with ps.restore(state):
                for i in range(1000):
                    with shared, mode, label, ps.include("domain:x"):
                        ps.set_fields(i=i)
                    generator, manager, block = rows(), lent(), ps.annotate("block")
                    next(generator), manager.__enter__(), block.__enter__()
                    handed.put((generator, manager, block, ps.range_start("handle")))
                    generator, manager, block, handle = handed.get()
                    list(generator), ps.range_end(handle), block.__exit__(None, None, None)
                    manager.__exit__(None, None, None)
                finished.wait()
                assert ps.current_scope() == "main.1", ps.current_scope()

        finished = threading.Barrier(4)
        threading.excepthook = lambda failure: print(failure, flush=True) or os._exit(1)
        with ps.profile("run"), ps.annotate("main"):
            threads = [threading.Thread(target=work, args=[ps.capture()]) for _ in range(4)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
    """)
    run = Recorded("run")
    assert [len(run.all(n)) for n in ("shared", "rows", "lent", "block", "handle")] == [4000] * 5
    assert None not in [r.duration_ns for r in run.ranges]
    children = [r.scope for r in run.ranges if r.parent_id == run["main"].id]
    assert len(set(children)) == len(children) >= 4


def test_a_thread_leaves_blocks_of_one_that_is_busy_with_its_own():
    python("""
        import queue, threading, time
        handed = queue.SimpleQueue()

        def leave():
            for block in iter(handed.get, None):
                block.__exit__(None, None, None)

        (other := threading.Thread(target=leave, daemon=True)).start()
        for i in range(30_000):
            handed.put(ps.debug_info(theirs=i).__enter__())
            for _ in range(3):
                with ps.debug_info(own=i), ps.scope("own"):
                    assert (ps.get_debug_info("own"), ps.get_debug_info("none")) == (i, None)
            while handed.qsize() > 8:
                time.sleep(0)
        handed.put(None), other.join()
        assert ps.context.debug_info.current() is None and ps.current_scope() == ""
    """)


def test_ranges_inside_signal_handlers():
    done = python("""
        import signal
        from profstubs.testing import capturing
        ticks = []

        def tick(*_):
            ticks.append(None)
            with ps.annotate("tick", n=len(ticks)):
                pass
            if ticking:  # Only now, or on a busy machine the handlers would nest without end.
                signal.setitimer(signal.ITIMER_REAL, 0.0005)

        ticking = True
        signal.signal(signal.SIGALRM, tick)
        with ps.profile("run"), capturing():
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            for i in range(40_000):
                with ps.annotate(f"step {i}", value=[i]):
                    pass
            ticking = False
            signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(ticks))
    """)
    run = Recorded("run")
    assert len(run.all("tick")) == int(done.stdout) > 0
    assert len(run.ranges) == 40_000 + int(done.stdout)
    assert None not in [r.duration_ns for r in run.ranges]


def test_an_interrupt_inside_a_backend_reaches_the_program_and_leaves_no_scope():
    python("""
        from profstubs.testing import CapturingStubs, listening

        class Interrupted(CapturingStubs):
            def begin_range(self, span):
                raise KeyboardInterrupt

        with ps.profile("run"), listening(Interrupted()):
            try:
                with ps.annotate("x"):
                    raise SystemExit("swallowed")
            except KeyboardInterrupt:
                assert ps.current_scope() == ""
    """)


def test_ranges_inside_finalizers_and_at_shutdown():
    done = python("""
        import atexit, contextvars, gc

        class Garbage:
            def __init__(self, name):
                self.name, self.cycle = name, self

            def __del__(self, ps=ps):
                with ps.debug_info(a=1), ps.annotate(self.name):
                    pass

        atexit.register(ps.annotate("atexit")(lambda: None))
        ps.profile("run").start()
        variables = [contextvars.ContextVar(str(i)) for i in range(40)]
        for i in range(20_000):
            gc.set_threshold(2 + i % 11)
            Garbage("collected")
            variables[i % 40].set([i])  # On Python 3.11 a collection can begin inside this.
            with ps.annotate("step"):
                assert variables[i % 40].get() == [i]
        gc.collect()
        last = Garbage("shutdown")
    """)
    run = Recorded("run")
    counts = [len(run.all(name)) for name in ("collected", "step", "atexit", "shutdown")]
    assert counts == [20_000, 20_000, 1, 1] and not done.stderr
    assert {r.parent_id for r in run.all("step")} == {None}


@measures_memory
def test_ten_thousand_short_lived_threads():
    python(
        RSS
        + """
import threading
work = ps.annotate("work")(lambda: None)
with ps.profile("run"):
    before = rss_mb()
    for i in range(10_000):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert rss_mb() - before < 8
"""
    )
    assert len(ps.load("run").by("thread")) == 10_000


@measures_memory
def test_memory_is_bounded_under_a_million_names():
    python(
        RSS
        + """
def names():
    before = rss_mb()
    for i in range(1_000_000):
        with ps.annotate(f"name {i}"):
            pass
    assert rss_mb() - before < 16

names()
with ps.profile("run"):
    names()
"""
    )
    trace = ps.load("run")
    assert trace.summarize(limit=5).rows_left_out == 999_995
    assert [trace.ranges()[i].name for i in (0, 500_000, -1)] == [
        "name 0",
        "name 500000",
        "name 999999",
    ]


@measures_memory
def test_a_callback_that_schedules_itself_does_not_pile_up_parents():
    python(
        RSS
        + """
import asyncio

def tick(left, finished):
    with ps.annotate("tick"), ps.scope("next"):
        loop.call_soon(tick, left - 1, finished) if left else finished.set_result(rss_mb())

loop = asyncio.new_event_loop()
with ps.profile("run"):
    before, finished = rss_mb(), loop.create_future()
    loop.call_soon(tick, 200_000, finished)
    assert loop.run_until_complete(finished) - before < 10
"""
    )
    before_last, last = ps.load("run").ranges()[-2:]
    assert last.parent_id == before_last.id


def test_very_deep_state_is_freed_without_overflowing_the_stack():
    python("""
        import threading

        def pile_up():
            for i in range(200_000):
                ps.context.debug_info.push("kind", i)
                ps.range_push("never popped")

        with ps.profile("run"):
            thread = threading.Thread(target=pile_up)
            thread.start()
            thread.join()
    """)
    assert len(ps.load("run").ranges()) == 200_000


def test_no_form_leaks_references():
    done = python("""
        import asyncio, gc, sys

        class Silent(ps.HostStubs):
            enabled = lambda self: True
            mark = range_push = range_pop = lambda *_: None
            untimed_reason = lambda self: None
            event_done = lambda self, event: True
            prepare_range = lambda self, span: (object, lambda *_: None)

        name, value, number = "".join("name"), object(), float("1.5")
        shared = ps.annotate(name)

        @ps.annotate
        def generator():
            with ps.annotate(name):
                yield value

        @ps.annotate
        async def async_generator():
            yield value

        @ps.annotate
        async def everything():
            with shared, shared, ps.debug_info(a=value), ps.scope(name), ps.Sample(every=2):
                with ps.annotate(name, a=number), ps.annotate(name, a=value, links=[ps.capture()]):
                    ps.mark(name, a=value), ps.counter(name, number), next(generator())
                    ps.range_push(name), ps.range_pop(), ps.range_end(ps.range_start(name))
                    [item async for item in async_generator()]
            try:
                with ps.annotate(name):
                    raise ValueError(value)
            except ValueError:
                pass

        async def measure():
            for _ in range(3000):
                await everything()
            gc.collect()
            return [sys.getallocatedblocks(), *map(sys.getrefcount, (name, value, number, None))]

        def check():
            before, after = asyncio.run(measure()), asyncio.run(measure())
            assert all(abs(b - a) < 300 for a, b in zip(before, after)), (before, after)

        check()
        ps.register_methods("silent", Silent())
        with ps.profile("run", backends=["silent"], frames=True):
            check()
    """)
    assert not done.stderr


def test_ranges_dropped_while_the_folder_was_out_of_reach_are_not_their_parents_self_time():
    with pytest.warns(ps.ProfstubsWarning), ps.profile("run"), ps.annotate("outer"):
        os.rename("run", "away")
        for _ in range(5000):
            with ps.annotate("inner"):
                pass
        os.rename("away", "run")
        time.sleep(0.1)
        ps.mark("it goes on")
    trace = ps.load("run")
    assert trace.dropped and trace.ranges()[0].duration_ns and trace.ranges()[0].self_ns is None
