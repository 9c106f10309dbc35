"""The conformance suite: tests of the rules that every backend must follow."""

from __future__ import annotations

import tempfile
import time
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property

import profstubs as ps
from profstubs.backend import registry
from profstubs.backend.stubs import Event, ProfilerStubs
from profstubs.testing.capturing import listening

AWKWARD_NAMES = ["", 'a"b\\c\n', "nul\0inside", "\ud800", "🔥训练", "%s%n", "\x1b[2J", "x" * 2**20]


_NEEDS = {
    "open_ranges": [
        "test_pushes_nest_and_pops_balance",
        "test_each_thread_has_its_own_stack",
        "test_annotated_blocks_are_opened_and_closed",
    ],
    "queue_work": [
        "test_record_does_not_wait_and_elapsed_does",
        "test_synchronize_waits_for_the_device",
    ],
}


class Conformance:
    """Tests for a backend. Subclass this under a name that starts with `Test`.

    Define `make_stubs`. The hooks `queue_work` and `open_ranges` are optional. If one is not
    defined, the tests that need it are left out.
    """

    def __init_subclass__(cls) -> None:
        for hook, tests in _NEEDS.items():
            defined = getattr(cls, hook) is not getattr(Conformance, hook)
            for test in tests:
                if not defined or getattr(cls, test) is None:
                    setattr(cls, test, getattr(Conformance, test) if defined else None)

    def make_stubs(self) -> ProfilerStubs:
        """Return a new, enabled instance of the backend under test."""
        raise NotImplementedError("a conformance suite needs make_stubs()")

    def queue_work(self, stubs: ProfilerStubs) -> None:
        """Queue at least 100 ms of work on the current device, and return at once."""
        raise NotImplementedError

    def open_ranges(self, stubs: ProfilerStubs) -> list[str]:
        """The names of the ranges that the tool has open on this thread, outermost first."""
        raise NotImplementedError

    @cached_property
    def stubs(self) -> ProfilerStubs:
        return self.make_stubs()

    @contextmanager
    def _under_the_core(self) -> Iterator[None]:
        with listening(self.stubs, "conformance"):
            yield
            failure = registry.lookup("conformance").failure
        assert failure is None, f"the backend was set aside: {failure}"

    def _record(self) -> Event:
        if not isinstance(self.stubs, ps.HostStubs) and (reason := self.stubs.untimed_reason()):
            raise unittest.SkipTest(reason)
        return self.stubs.record()

    def test_it_is_enabled_and_speaks_this_interface(self) -> None:
        assert isinstance(self.stubs, ProfilerStubs), "it must subclass ProfilerStubs"
        assert self.stubs.interface_version == ps.INTERFACE_VERSION, "its interface version differs"
        assert self.stubs.enabled() is True, "enabled() must return True here"

    def test_pushes_nest_and_pops_balance(self) -> None:
        self.stubs.range_push("outer")
        self.stubs.range_push("inner")
        self.stubs.mark("instant")
        inside = self.open_ranges(self.stubs)
        self.stubs.range_pop()
        self.stubs.range_pop()
        assert inside == ["outer", "inner"], f"after two pushes the tool has {inside}"
        assert self.open_ranges(self.stubs) == [], "a pop must close a range"

    def test_annotated_blocks_are_opened_and_closed(self) -> None:
        with self._under_the_core(), ps.annotate("outer"), ps.annotate("inner", field=1):
            inside = self.open_ranges(self.stubs)
        assert inside == ["outer", "inner"], f"inside two blocks the tool has {inside}"
        assert self.open_ranges(self.stubs) == [], "the end of a block must close its range"

    def test_each_thread_has_its_own_stack(self) -> None:
        with ThreadPoolExecutor(1) as other:
            self.stubs.range_push("here")
            other.submit(self.stubs.range_push, "there").result()
            self.stubs.range_pop()
            left = other.submit(self.open_ranges, self.stubs).result()
            other.submit(self.stubs.range_pop).result()
        assert left == ["there"], f"a pop on one thread left another with {left}"

    def test_any_name_colour_and_field_is_taken(self) -> None:
        for name in AWKWARD_NAMES:
            self.stubs.range_push(name)
            self.stubs.mark(name)
            self.stubs.range_pop()
        values = [float("nan"), 2**70, 2**63, True, None, "text", object()]
        with self._under_the_core():
            for name in AWKWARD_NAMES:
                for value, color in zip(
                    values, [None, "red", "#123456", 7, "", -1, 2**70], strict=True
                ):
                    with ps.Domain(name).annotate(name, value=value, color=color):
                        ps.mark(name, value=value)
                ps.counter(name, float("inf"))

    def test_ranges_that_can_be_suspended_end_in_any_order_on_any_thread(self) -> None:
        with self._under_the_core(), ThreadPoolExecutor(1) as other:
            first, second = ps.range_start("first"), ps.range_start("second")
            other.submit(ps.range_end, first).result()
            ps.range_end(second)
        with suppress(NotImplementedError):
            assert self.open_ranges(self.stubs) == [], "such ranges must stay off the stack"

    def test_an_event_carries_the_host_time(self) -> None:
        before = time.perf_counter_ns()
        event = self._record()
        assert isinstance(event, Event), "record() must return an Event"
        assert before <= event.cpu_ns <= time.perf_counter_ns(), "cpu_ns is perf_counter_ns()"

    def test_elapsed_is_in_microseconds(self) -> None:
        before = time.perf_counter()
        start = self._record()
        self.stubs.synchronize()
        time.sleep(0.1)
        elapsed = self.stubs.elapsed(start, self._record())
        host = (time.perf_counter() - before) * 1e6
        assert 80_000 < elapsed < 1.1 * host, f"elapsed() gave {elapsed} for a pause of {host} µs"

    def test_record_does_not_wait_and_elapsed_does(self) -> None:
        start = self._record()
        self.queue_work(self.stubs)
        before = time.perf_counter()
        end = self._record()
        recording_us = (time.perf_counter() - before) * 1e6
        done_early = self.stubs.event_done(end)
        elapsed = self.stubs.elapsed(start, end)
        assert elapsed > 90_000, f"elapsed() gave {elapsed} µs around 100 ms of work"
        assert time.perf_counter_ns() - start.cpu_ns > 90e6, "elapsed() did not wait for the device"
        assert recording_us < elapsed / 2, "record() waited for the device"
        assert not done_early, "event_done() was true before the device had finished"

    def test_synchronize_waits_for_the_device(self) -> None:
        polls = type(self.stubs).event_done is not ProfilerStubs.event_done
        for wait in ("synchronize", "synchronize_queue"):
            start = self._record()
            self.queue_work(self.stubs)
            end = self._record()
            getattr(self.stubs, wait)()
            waited_us = (time.perf_counter_ns() - start.cpu_ns) / 1000
            assert waited_us > 90_000, f"{wait}() returned before the device had finished"
            assert not polls or self.stubs.event_done(end), f"event_done() is false after {wait}()"

    def test_events_of_one_queue_give_it_one_name(self) -> None:
        first, second = self._record(), self._record()
        assert len({first.queue, second.queue}) == 1, f"{first.queue!r} became {second.queue!r}"

    def test_on_each_device_switches_and_restores_even_after_an_error(self) -> None:
        before = self._record().device
        seen: list[tuple[int, int | None]] = []

        def fail_on_the_last(device: int) -> None:
            if device == seen[-1][0]:
                raise ZeroDivisionError

        self.stubs.on_each_device(lambda device: seen.append((device, self._record().device)))
        assert all(given == current for given, current in seen), f"(given, current): {seen}"
        assert before is None or before in dict(seen), "the current device was left out"
        assert self._record().device == before, "the current device was not restored"
        raised = False
        try:
            self.stubs.on_each_device(fail_on_the_last)
        except ZeroDivisionError:
            raised = True
        assert raised or not seen, "an error in op must propagate"
        assert self._record().device == before, "the current device was not restored after an error"

    def test_a_recording_times_thousands_of_ranges(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            with self._under_the_core(), ps.profile(f"{folder}/run"):
                for step in range(5000):
                    with ps.annotate("step"):
                        pass
                    if step % 16 == 0 and not self.stubs.untimed_reason():
                        # The core drops device times if the device falls far behind.
                        self.stubs.synchronize()
            timed = sum(r.device_us is not None for r in ps.load(f"{folder}/run").ranges())
        expected = 0 if self.stubs.untimed_reason() else 5000
        assert timed == expected, f"{timed} of 5000 ranges have a device time"
