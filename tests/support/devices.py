"""Backends whose device is a clock."""

import threading
import time

import profstubs as ps
from support import MS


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
