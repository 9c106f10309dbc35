"""The core's handling of device events, on a device made of a clock."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import profstubs as ps
from profstubs.recorder.backlog import MAX_WAITING
from profstubs.sources import registry as sources
from profstubs.testing import listening
from support import MS, python, recording
from support.devices import ClockDevice, PollingDevice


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


class Blocked(ClockDevice):
    """Its device 0 passes no event until `go` is set, and its device 1 is idle."""

    def __init__(self, handles=None):
        super().__init__(handles)
        self.go, self.waiters = threading.Event(), set()

    def elapsed(self, start, end):
        if end.device == 0 and not self.go.is_set():
            self.waiters.add(threading.current_thread())
            self.go.wait(10)
        return super().elapsed(start, end)


class BlockedPolling(Blocked):
    def event_done(self, event):
        return event.device == 1 or self.go.is_set()


@pytest.mark.parametrize("handles", [None, 64])
def test_a_slow_queue_loses_its_own_times_and_stalls_nothing(handles):
    device = BlockedPolling(handles)
    with listening(device), pytest.warns(ps.ProfstubsWarning, match="behind"):
        with recording() as run:
            steps(2 * MAX_WAITING)
            device.device = 1
            for _ in range(3000):
                with ps.annotate("idle"):
                    pass
            assert threading.current_thread() not in device.waiters
            device.go.set()
    assert None not in [r.device_us for r in run.all("idle")]
    assert device.out == 0 and device.most_out < 3 * MAX_WAITING
    untimed = sum(r.device_us is None for r in run.ranges)
    assert untimed < 2 * MAX_WAITING
    assert f"It is missing for {untimed:,} ranges" in run.trace.summary(width=200)


def test_a_backend_that_cannot_be_polled_gets_every_time_on_the_programs_thread():
    class Bound(ClockDevice):
        def elapsed(self, start, end):
            assert threading.current_thread() is threading.main_thread()
            with ps.annotate("inside"):
                return super().elapsed(start, end)

    with listening(Bound()) as device, ps.profile("run"):
        steps(3 * MAX_WAITING)
    [step] = [row for row in ps.load("run").rows() if row.name == "step"]
    assert step.device_calls == 3 * MAX_WAITING
    assert device.most_out < 3 * MAX_WAITING


def test_without_polling_an_idle_queue_does_not_wait_for_a_slow_one():
    with listening(Blocked()) as device, recording() as run:
        steps(MAX_WAITING)
        device.device = 1
        steps(3000)
        assert not device.waiters
        device.go.set()
    assert None not in [r.device_us for r in run.ranges]


def test_the_end_of_a_window_gives_up_on_a_device_that_waits_for_the_program(monkeypatch):
    for module in ("session", "writer"):
        monkeypatch.setattr(f"profstubs.recorder.{module}.PATIENCE_SECONDS", 0.05)
    with listening(BlockedPolling()) as device, recording(window=("step", 1, 100)) as run:
        steps(99)
        device.device = 1
        steps(2)
        assert not device.waiters
    assert [r.device_us is not None for r in run.ranges] == [False] * 99 + [True]


def test_a_snapshot_has_the_times_that_the_device_has_passed():
    with listening(BlockedPolling()) as device, ps.profile("run") as profile:
        steps(5)
        device.go.set()
        assert ps.load(profile.snapshot("copy")).rows()[0].device_calls == 5


@pytest.mark.parametrize("names_queues", [False, True])
def test_a_range_that_begins_in_a_slow_queue_and_ends_in_another_stalls_nothing(names_queues):
    class TwoQueues(BlockedPolling):
        def record(self):
            event = super().record()
            event.queue = event.device if names_queues else None
            return event

        def elapsed(self, start, end):
            return super().elapsed(start, start)

    with listening(TwoQueues()) as device, recording() as run:
        with ps.annotate("crosses"):
            device.device = 1
        assert not device.waiters
        device.go.set()
    assert (run["crosses"].device_us is None) == names_queues


def test_a_backend_that_is_read_seldom_gets_every_time():
    seldom = type("Seldom", (PollingDevice,), {"read_interval_seconds": 3600})
    with listening(seldom()) as device, ps.profile("run"):
        steps(100)
        assert device.out == 2 * 99
        steps(2 * MAX_WAITING)
    assert ps.load("run").rows()[0].device_calls == 100 + 2 * MAX_WAITING


def test_no_time_is_lost_while_the_thread_that_reads_is_held_up():
    class HeldUp(PollingDevice):
        def device_label(self, device):  # The first range asks for it.
            time.sleep(0.3)

    with listening(HeldUp()), ps.profile("run"), ThreadPoolExecutor(3) as pool:
        list(pool.map(steps, [MAX_WAITING] * 3))
    assert ps.load("run").rows()[0].device_calls == 3 * MAX_WAITING


def test_an_included_device_times_only_its_block_and_is_named():
    ps.register_methods("clock", PollingDevice())
    with recording() as run:
        steps(1)
        with ps.include("clock"):
            steps(1)
    assert [r.device for r in run.ranges] == [None, "clock:0"]
    for by in (None, "thread"):
        assert "on clock:0. It is missing for 1 range above" in run.trace.summary(by=by, width=200)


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


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_samplers_own_calls_are_not_recorded():
    class Gauged(ClockDevice):
        samples = threading.Semaphore(0)

        def read_counters(self):
            self.samples.release()
            return {"load": 1}

    with listening(Gauged()) as device, recording() as run:
        assert device.samples.acquire(timeout=60)
        sources.request("test", ["functions"], [])  # After the sampler has begun.
        try:
            assert all(device.samples.acquire(timeout=60) for _ in range(2))
        finally:
            sources.request("test", [], [])
    assert run.ranges and len({r.thread_id for r in run.ranges}) == 1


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
