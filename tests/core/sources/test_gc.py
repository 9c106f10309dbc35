"""The source `gc`."""

import _thread
import contextlib
import functools
import gc
import signal
import threading
import time

import pytest

import profstubs as ps
from profstubs.testing import capturing
from support import MS, recording

pytestmark = pytest.mark.usefixtures("quick_collections")


class Slow:
    def __del__(self):
        time.sleep(0.02)


def test_a_collection_is_a_range_inside_the_request_that_it_hit():
    gc.collect()
    with recording(sources="gc") as found, ps.debug_info(request=7), ps.annotate("request"):
        cycle = Slow()
        cycle.own = cycle
        del cycle
        gc.collect()
    slowest = max(found.all("gc"), key=lambda r: r.duration_ns)
    assert (slowest.domain, slowest.info, slowest.fields) == (
        "gc",
        {"request": 7},
        {"generation": 2},
    )
    assert found.parent(slowest).name == "request" and slowest.busy_ns >= 20 * MS


@pytest.mark.parametrize("backend", [False, True])
def test_a_signal_that_comes_during_a_collection_is_not_lost(backend, request):
    # A job that a shell runs in the background ignores SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    class Signalling:
        __del__ = staticmethod(functools.partial(_thread.interrupt_main, signal.SIGINT))

    gc.collect()
    with recording(sources="gc") as found, capturing() if backend else contextlib.nullcontext():
        with pytest.raises(KeyboardInterrupt):
            cycle = Signalling()
            cycle.own = cycle
            del cycle
            gc.collect()
            time.sleep(0.001), [time.sleep(0) for _ in range(9)]
        assert ps.capture().scope is None
    assert all(r.duration_ns for r in found.all("gc"))


def test_collections_at_any_moment_leave_the_context_right():
    def steps():
        yield

    def work(number):
        for i in range(300):
            gc.set_threshold(i % 7 + 1)
            list(steps())
            with ps.debug_info(worker=number), ps.annotate("step", worker=number):
                [[[] for _ in range(3)] for _ in range(3)]

    thresholds = gc.get_threshold()
    try:
        with recording(auto=True) as found:
            threads = [threading.Thread(target=work, args=[number]) for number in range(3)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    finally:
        gc.set_threshold(*thresholds)
    assert [r.info["worker"] == r.fields["worker"] for r in found.all("step")] == [True] * 900
