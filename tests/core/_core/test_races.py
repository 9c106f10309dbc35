"""Threads, forks and recordings that race each other, in real processes."""

from support import Recorded, python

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
    main = run["main"]
    children = [r.scope for r in run.ranges if r.parent_id == main.id]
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
