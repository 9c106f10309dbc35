"""What one process writes to a recording: its segments, its device times and its window."""

from __future__ import annotations

import itertools
import multiprocessing.process
import multiprocessing.util
import threading
from typing import TYPE_CHECKING

from profstubs._core import hot
from profstubs._core import logformat as fmt
from profstubs._core.text import did_you_mean
from profstubs.backend import registry
from profstubs.errors import warn_once
from profstubs.recorder import identity
from profstubs.recorder.backlog import Timer
from profstubs.recorder.control import Recording
from profstubs.recorder.devices import Device
from profstubs.recorder.segments import Segments

if TYPE_CHECKING:
    from profstubs.recorder.ringing import Notes

# How long to wait for a device if a recording ends while the program goes on. The wait has a limit
# because the device may itself be waiting for the program.
PATIENCE_SECONDS = 5


class Writer(hot.Log):
    """The base of `Session`, which adds what the process does when the recording ends."""

    def __init__(self, shared: Recording) -> None:
        super().__init__(shared.id, identity.new_token(), shared)
        self.control = shared
        self.backends = frozenset(shared.options.backends)
        self.segments = [Segments(self, lane, shared, self._flush_at_exit) for lane in self.lanes]
        self.notes: Notes | None = None
        self._lock = threading.RLock()
        self._devices: dict[registry.Backend, Device] = {}
        self._exit_hook: multiprocessing.util.Finalize[None] | None = None
        if shared.options.window:
            self.trigger, self._first, self._last = shared.options.window
            self._begun, self._ended = itertools.count(1), itertools.count(self._first)
            self._occurrences = 0
            self._flush_at_exit()

    def identify_thread(self) -> tuple[str, int]:
        return identity.thread_facts()

    def timer_for(self, backends: list[registry.Backend]) -> Timer | None:
        with self._lock:
            if self.closed or not backends:
                return None
            for backend in set(backends) - set(self._devices):
                self._devices[backend] = Device(backend, self)
        return Timer([self._devices[backend].backlog for backend in backends])

    def write_what_is_known(self) -> None:
        hot.write_all_skips()
        for device in list(self._devices.values()):
            device.backlog.read_done()

    def on_trigger(self) -> bool:
        """Count an occurrence of the window's range, and say whether it is inside the window."""
        occurrence = self._occurrences = next(self._begun)
        if occurrence == self._first:
            self.own_window = 1
            self.control.add_windows(1)
        elif self.own_window < 0:
            self.own_window = 0
        return self._first <= occurrence <= self._last

    def on_trigger_end(self) -> None:
        if next(self._ended) == self._last:
            self.own_window = 0
            self.control.add_windows(-1)
            self.close(PATIENCE_SECONDS)

    def _explain_missed_window(self) -> None:
        if self.trigger is None or self._occurrences >= self._first:
            return
        if self._occurrences:
            reason = f"the last {self.trigger} was number {self._occurrences}"
        elif not (reason := did_you_mean(self.trigger, self.names_seen.copy())):
            return
        if self.lanes[0].serial is None:
            self.segments[0].roll()
        self.lanes[0].write_fact(fmt.MISSED_WINDOW_FACT, reason)

    def on_control_fault(self) -> None:
        self.control.go_on_alone()
        for segments in self.segments:
            segments.give_up(fmt.Cause.FAULTED)

    def _flush_at_exit(self) -> None:
        # Unlike atexit, a multiprocessing finalizer also runs in forked workers. A worker clears
        # the finalizers as it starts, so ours may need registering again.
        if self._exit_hook is None or not self._exit_hook.still_active():
            self._exit_hook = multiprocessing.util.Finalize(None, self._flush, exitpriority=-1000)

    def _flush(self) -> None:
        for device in list(self._devices.values()):
            device.backlog.drain()
        hot.write_all_skips()
        self._explain_missed_window()
        for segments in self.segments:
            segments.flush()
        self.control.save_own_counts()
        if self.notes:
            self.notes.take_back()
        self._explain_waiting_backends()

    def close(self, patience_seconds: float | None = None) -> None:
        if self.closed:
            return
        try:
            for device in list(self._devices.values()):
                device.close(patience_seconds)
            hot.write_all_skips()
            self._explain_missed_window()
            for segments in self.segments:
                segments.write_facts()
        finally:
            self.refuse_writes()
            for segments in self.segments:
                segments.close()
            self.control.save_own_counts()
            if self._exit_hook is not None:
                self._exit_hook.cancel()
            if self.notes:
                self.notes.take_back()
        self._explain_waiting_backends()

    def _explain_waiting_backends(self) -> None:
        for name in self.backends if any(lane.segments for lane in self.lanes) else ():
            if reason := registry.lookup(name).waiting_for:
                warn_once(f"no range reached backend {name!r}. {reason}")
