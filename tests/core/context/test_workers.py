"""Threads and greenlets, and the work that is given to them."""

import ctypes
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import greenlet

import profstubs as ps
from profstubs.context import debug_info, keys, modes
from profstubs.testing import capturing
from support import MS, ROOT, Recorded, python, recording, run


def block(name):
    with ps.annotate(name):
        pass


def test_a_work_item_lies_over_what_its_worker_has_and_leaves_nothing():
    def prepare():
        debug_info.push("gpu", 3), debug_info.push("request", "none")

    def untidy():
        block("job"), ps.range_push("left open"), debug_info.push("left", 1)

    with ThreadPoolExecutor(1, initializer=prepare) as pool, recording() as recorded:
        with ps.debug_info(request=17):
            pool.submit(untidy).result()
        pool.submit(block, "next").result()
        pool.submit(ps.range_pop).result()
    assert recorded["job"].info == {"gpu": 3, "request": 17}
    assert recorded["next"].info == {"gpu": 3, "request": "none"}
    assert recorded.parent("next") is None and recorded["left open"].duration_ns is not None


def test_new_context_drops_the_parent_and_the_labels_only():
    with recording() as recorded, ps.debug_info(request=1), ps.annotate("connection"):
        with ps.exclude("itt"), ps.Sample(1), ps.new_context(), ps.annotate("request"):
            assert keys.is_excluded("itt") and modes.stack_len() == 1
        block("after")
    assert (recorded["request"].info, recorded.parent("request")) == ({}, None)
    assert (recorded["after"].info, recorded.parent("after").name) == ({"request": 1}, "connection")


def test_a_new_thread_starts_empty_where_python_would_have_it_inherit():
    python(
        """
        import asyncio, threading

        async def label():
            return ps.get_debug_info("request")

        seen = []
        with ps.debug_info(request=1):
            thread = threading.Thread(target=lambda: seen.append(asyncio.run(label())))
            thread.start(), thread.join()
            assert (seen, asyncio.run(label())) == ([None], 1)
        """,
        env={"PYTHON_THREAD_INHERIT_CONTEXT": 1},
    )


def test_a_native_thread_is_one_thread_over_all_its_callbacks():
    Path("calls.c").write_text("""
        #include <pthread.h>
        static void *work(void *f) { for (int i = 0; i < 5; i++) ((void (*)())f)(); return 0; }
        void go(void *f) { pthread_t t; pthread_create(&t, 0, work, f); pthread_join(t, 0); }
    """)
    run("cc", "-shared", "-fPIC", "calls.c", "-o", "calls.so")
    with recording() as recorded:
        ctypes.CDLL("./calls.so").go(ctypes.CFUNCTYPE(None)(lambda: block("callback")))
    assert [r.scope for r in recorded.ranges] == [f"callback.{i}" for i in range(1, 6)]
    assert " 1 thread " in recorded.trace.summary()


def test_threads_share_blocks_and_functions_with_the_gil_left_as_it_was():
    done = python("""
        import sys, threading
        sys.setswitchinterval(1e-5)
        shared, sample, quiet = ps.annotate("shared"), ps.Sample(1), ps.exclude("itt")

        @ps.annotate("rows")
        def rows():
            with shared:
                yield

        def work(number):
            for _ in range(3000):
                with ps.debug_info(thread=number), sample, quiet, shared:
                    list(rows())
            assert not ps.current_scope() and ps.capture().info is None

        with ps.profile("run"):
            threads = [threading.Thread(target=work, args=[i]) for i in range(6)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(getattr(sys, "_is_gil_enabled", lambda: True)())
    """)
    assert (done.stdout, done.stderr) == (
        f"{not sysconfig.get_config_var('Py_GIL_DISABLED')}\n",
        "",
    )
    recorded = Recorded("run")
    assert len(recorded.ranges) == 6 * 3000 * 3
    for r in recorded.ranges:
        parent = recorded.parent(r) or r
        assert r.duration_ns is not None and (parent.info, parent.thread_id) == (
            r.info,
            r.thread_id,
        )


def test_overlapping_greenlets_give_whole_ranges_and_no_false_busy_time():
    main = greenlet.getcurrent()

    @ps.annotate("job")
    def job():
        main.switch()
        time.sleep(0.01)

    @ps.annotate("generator")
    def switching(other):
        yield other.switch()

    one, two = greenlet.greenlet(job), greenlet.greenlet(job)
    with recording() as recorded, capturing() as seen:
        with ps.annotate("main"):
            one.switch(), two.switch()
        one.switch(), list(switching(two))
        block("undisturbed")
    assert seen.names == recorded.names and recorded["generator"].duration_ns > 10 * MS
    assert [r.suspendable for r in seen.ranges] == [False, True, True, True, False]
    assert [r.busy_ns for r in recorded.ranges] == [*[None] * 4, recorded.ranges[4].duration_ns]


def test_a_label_is_freed_with_its_thread():
    freed = threading.Event()

    class Label:
        def __del__(self):
            freed.set()

    thread = threading.Thread(target=lambda: debug_info.push("a", Label()))
    thread.start(), thread.join()
    del thread  # From Python 3.14 on, it keeps its context.
    assert freed.wait(5)


def test_the_shortcuts_change_nothing():
    names = ("carrying", "debug_info", "generators", "keys", "modes", "scopes")
    chosen = [ROOT / "tests/core/context" / f"test_{name}.py" for name in names]
    pytest = [sys.executable, "-P", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    assert " passed" in run(*pytest, *chosen, env={"PROFSTUBS_NO_SHORTCUTS": 1}).stdout
