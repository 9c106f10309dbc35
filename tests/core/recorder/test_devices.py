"""The core's handling of device events, and the conformance suite, on a device made of a clock."""

import os
import threading
import time

import pytest

import profstubs as ps
from profstubs.recorder.backlog import MAX_WAITING
from profstubs.testing import CapturingStubs, Conformance, listening
from support import MS, python, recording


class ClockDevice(ps.ProfilerStubs):
    """Two devices, on which an event completes once the work before it would have."""

    def __init__(self, handles=None):
        self.handles, self.out, self.most_out, self.waits = handles, 0, 0, 0
        self.busy_until, self.device, self.local = 0, 0, threading.local()

    def launch(self, ms):
        self.busy_until = max(self.busy_until, time.perf_counter_ns()) + ms * MS

    def stack(self):
        return vars(self.local).setdefault("stack", [])

    def enabled(self):
        return True

    def mark(self, name):
        pass

    def range_push(self, name):
        self.stack().append(name)

    def range_pop(self):
        self.stack().pop()

    def record(self):
        if self.out == self.handles:
            raise MemoryError("out of handles")
        self.out += 1
        self.most_out = max(self.most_out, self.out)
        now = time.perf_counter_ns()
        return ps.Event(self.device, max(now, self.busy_until), now)

    def wait(self, until):
        if until > time.perf_counter_ns():
            self.waits += 1
            time.sleep(max(until - time.perf_counter_ns(), 0) / 1e9)

    def elapsed(self, start, end):
        self.wait(end.handle)
        return (end.handle - start.handle) / 1000

    def on_each_device(self, op):
        before = self.device
        try:
            for self.device in (0, 1):
                op(self.device)
        finally:
            self.device = before

    def synchronize(self):
        self.wait(self.busy_until)

    def release_event(self, event):
        self.out -= 1


class PollingDevice(ClockDevice):
    def event_done(self, event):
        return event.handle <= time.perf_counter_ns()

    def device_label(self, device):
        return f"clock:{device}"


def steps(count, device=None):
    for _ in range(count):
        with ps.annotate("step"):
            if device:
                device.launch(1)


@pytest.mark.parametrize("kind", [ClockDevice, PollingDevice])
def test_nothing_waits_until_results_are_needed(kind):
    with listening(kind()) as device, recording() as run:
        device.launch(200)
        steps(1000, device)
        assert device.waits == 0
    assert device.out == 0 and all(r.device_us >= 1000 for r in run.ranges)
    assert " device " in run.trace.summary()


@pytest.mark.parametrize("kind", [ClockDevice, PollingDevice])
def test_sixty_four_handles_time_a_hundred_thousand_ranges(kind):
    with listening(kind(handles=64)), recording() as run:
        steps(100_000)
    assert sum(r.device_us is not None for r in run.ranges) == 100_000


def test_waiting_events_are_bounded():
    with listening(ClockDevice()) as device, ps.profile("run"):
        steps(3 * MAX_WAITING)
    assert device.most_out <= 2 * MAX_WAITING + 2


def test_an_included_device_times_only_its_block_and_is_named():
    ps.register_methods("clock", PollingDevice())
    with recording() as run:
        steps(1)
        with ps.include("clock"):
            steps(1)
    assert [r.device for r in run.ranges] == [None, "clock:0"]
    assert "Device time is on clock:0." in run.trace.summary()


def test_synchronize_puts_device_time_into_the_host_time():
    with listening(PollingDevice()) as device, recording() as run:
        device.launch(300)
        with ps.Synchronize(), ps.annotate("step"):
            device.launch(20)
    assert device.waits == 2 and run["step"].duration_ns >= 20 * MS
    assert run["step"].start_ns + run["step"].duration_ns <= time.time_ns()


@pytest.mark.parametrize(
    "point",
    [
        "record",
        "elapsed",
        "event_done",
        "release_event",
        "device_label",
        "synchronize",
        "read_counters",
    ],
)
def test_a_device_that_raises_is_set_aside(point):
    broken = type("Broken", (PollingDevice,), {point: lambda *_: 1 / 0})()
    with (
        pytest.warns(ps.ProfstubsWarning) as warned,
        listening(broken),
        recording() as run,
        ps.Synchronize(),
    ):
        for _ in range(3):
            steps(1)
            time.sleep(0.02)
    assert len(warned) == 1 and [r.duration_ns > 0 for r in run.ranges] == [True] * 3


def test_waiting_events_are_resolved_when_a_worker_or_the_program_exits():
    python("""
        import multiprocessing
        from profstubs.testing import CapturingStubs

        class Device(CapturingStubs):
            untimed_reason = lambda self: None

        work = ps.annotate("work")(lambda: None)
        ps.register_methods("device", Device())
        ps.profile("run", backends=["device"]).start()
        work()
        multiprocessing.get_context("fork").Process(target=work).start()
    """)
    assert [r.device_us is not None for r in ps.load("run").ranges()] == [True, True]


class TestCapturingStubs(Conformance):
    make_stubs = CapturingStubs


class TestClockDevice(Conformance):
    make_stubs = PollingDevice

    def queue_work(self, stubs):
        stubs.launch(120)

    def open_ranges(self, stubs):
        return list(stubs.stack())


FAULTS = {
    "microseconds": {"elapsed": lambda s, a, b: PollingDevice.elapsed(s, a, b) / 1000},
    "record_does_not_wait": {"record": lambda s: s.synchronize() or PollingDevice.record(s)},
    "synchronize_waits": {"synchronize": lambda s: None},
    "pops_balance": {"range_pop": lambda s: None},
    "opened_and_closed": {"begin_range": lambda s, span: s.range_push(span.name)},
    "in_microseconds": {"elapsed": lambda s, a, b: PollingDevice.elapsed(s, a, b) * 2},
    "elapsed_does": {"elapsed": lambda s, a, b: (b.handle - a.handle) / 1000},
    "own_stack": {"stack": lambda s: vars(s).setdefault("shared", [])},
    "any_name": {"mark": lambda s, name: name.encode()},
    "restores": {"on_each_device": lambda s, op: [op(s.device) for s.device in (0, 1)]},
    "host_time": {"record": lambda s: ps.Event(0, 0, time.time_ns())},
    "suspended": {"begin_range": lambda s, span: s.range_push(span.name) or s.range_pop},
    "thousands": {
        "release_event": lambda s, e: None,
        "__init__": lambda s: ClockDevice.__init__(s, 64),
    },
}


@pytest.mark.filterwarnings("ignore::profstubs.ProfstubsWarning")
@pytest.mark.parametrize("fault", FAULTS)
def test_the_conformance_suite_catches(fault):
    suite = type(
        "Suite", (TestClockDevice,), {"make_stubs": type("Faulty", (PollingDevice,), FAULTS[fault])}
    )
    [test] = [name for name in dir(suite) if name.startswith("test_") and fault in name]
    with pytest.raises((AssertionError, UnicodeError)):
        getattr(suite(), test)()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_the_sample_that_is_being_taken():
    class Gauged(ClockDevice):
        began, inside = threading.Event(), False

        def read_counters(self):
            self.inside = not self.began.is_set()
            self.began.set()
            time.sleep(0.2 * self.inside)
            self.inside = False
            return {}

    with listening(Gauged()) as device, recording():
        assert device.began.wait(60)
        if not (child := os.fork()):
            os._exit(device.inside)
    assert os.waitpid(child, 0)[1] == 0
