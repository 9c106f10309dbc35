# cython: language_level=3, binding=False, auto_pickle=False, always_allow_keywords=False
# cython: freethreading_compatible=True
"""Device timing: recording an event at each end of a range, and reading the pair once it is done.

Any thread adds a finished range to the inbox. Now and then one thread sweeps: it sorts the inbox by
device queue, and settles the ranges that the device has passed. To settle a range is to write its
device time, if it has one, and release its events. Only `drain` waits for the device, unless the
backend has no `event_done`. Then waiting is the only way to make room.
"""

cimport cython
from cpython.time cimport monotonic_ns
from libc.stdint cimport int64_t

from collections import deque
from threading import Lock
from time import sleep

from profstubs.backend.stubs import ProfilerStubs
from profstubs.errors import EventUnavailableError, raise_if_signalled, warn_once

MAX_WAITING = 16384
LONGEST_SWEEP_SECONDS = 1


@cython.final
cdef class Backlog:
    """One backend's unsettled ranges. Each is a tuple: (start event, end event, log address)."""

    cdef object backend
    cdef dict queues  # Deques, oldest first, by `(Event.queue,)` or else by the device.
    cdef object latest_queue
    cdef public bint is_closed
    cdef bint can_poll, is_sweep_stuck
    cdef object inbox, add_to_inbox, sweeping
    cdef object record_event, event_done, elapsed, release_event, write_device_time
    cdef dict labels
    # Ranges that are out of the inbox but not settled, and the limit.
    cdef Py_ssize_t held, most_held
    cdef int64_t interval_ns, sweep_at_ns

    def __init__(self, backend, log):
        stubs = backend.stubs
        self.backend, self.write_device_time = backend, log.write_device_time
        self.record_event, self.release_event = stubs.record, stubs.release_event
        self.event_done, self.elapsed = stubs.event_done, stubs.elapsed
        self.can_poll = type(stubs).event_done is not ProfilerStubs.event_done
        self.interval_ns = int(stubs.read_interval_seconds * 1e9)
        self.queues, self.labels, self.inbox, self.sweeping = {}, {}, deque(), Lock()
        self.add_to_inbox, self.most_held = self.inbox.append, MAX_WAITING

    cdef record(self):
        event = None
        try:
            event = self.record_event()
        except EventUnavailableError:
            pass
        except Exception as error:
            raise_if_signalled(error)
            event = self.record_again()
        return event

    cdef record_again(self):
        """Retry a failed record().

        The device may be out of events, and settling a range frees two.
        """
        cdef Py_ssize_t waiting = self.held + len(self.inbox)
        event = None
        if waiting:
            self.sweep(waiting - 1, True)
        try:
            event = self.record_event()
        except Exception as error:
            raise_if_signalled(error)
            if not waiting:
                self.fail(error)
        return event

    cdef int finish(self, start, address) except -1:
        # The inbox fills up only while a sweep is stuck.
        cdef Py_ssize_t unsorted = len(self.inbox)
        end = None
        if address and not self.is_closed and unsorted < self.most_held:
            end = self.record() if self.backend.failure is None else None
        if end is None:
            self.release(start)
        else:
            self.add_to_inbox((start, end, address))
        cdef bint is_urgent = unsorted >= self.most_held // 4
        if is_urgent or monotonic_ns() >= self.sweep_at_ns:
            self.sweep(self.most_held, is_urgent)
        return 0

    cdef int sweep(self, Py_ssize_t most_held, bint is_urgent) except -1:
        """Settle what is done, and then more until at most `most_held` ranges are left.

        If another thread is sweeping, only an urgent sweep waits for it. That keeps the other
        threads from filling the inbox faster than it is emptied.
        """
        if is_urgent and not self.is_sweep_stuck:
            if not self.sweeping.acquire(True, LONGEST_SWEEP_SECONDS):
                self.is_sweep_stuck = True
                return 0
        elif not self.sweeping.acquire(False):
            return 0
        try:
            self.sort_inbox()
            for key, queue in list(self.queues.items()):
                if self.can_poll:
                    self.collect(key, queue)
                if not queue:
                    del self.queues[key]
            while self.held > most_held and self.make_room():
                pass
        finally:
            self.sweep_at_ns = monotonic_ns() + self.interval_ns
            self.is_sweep_stuck = False
            self.sweeping.release()
        return 0

    cdef int sort_inbox(self) except -1:
        cdef tuple timed
        take, append, last_name = self.inbox.popleft, None, None
        for _ in range(len(self.inbox)):
            if (timed := taken(take)) is None:
                break
            self.held += 1
            try:
                name, name_at_start = timed[1].queue, timed[0].queue
                if name is not name_at_start and name != name_at_start:
                    raise EventUnavailableError("the range has ended in another queue")
                if name is None or name is not last_name:
                    key = timed[1].device if name is None else (name,)
                    if (queue := self.queues.get(key)) is None:
                        queue = self.queues[key] = deque()
                    self.latest_queue, append, last_name = queue, queue.append, name
                append(timed)
            except Exception as error:
                self.fail(error)
                self.settle(timed, None)
        return 0

    cdef collect(self, key, queue):
        """Settle the ranges at the front of one queue that the device has passed."""
        cdef tuple timed
        cdef bint is_named = type(key) is tuple, is_done = False
        take = queue.popleft
        while (timed := taken(take)) is not None:
            try:
                # If the backend does not name its queues, the two events may be in different ones.
                is_done = self.event_done(timed[1]) and (is_named or self.event_done(timed[0]))
            except Exception as error:
                self.fail(error)
                self.settle(timed, None)
                continue
            if not is_done:
                queue.appendleft(timed)
                break
            self.settle(timed, self.measure(timed))

    cdef bint make_room(self) except -1:
        """Settle one range early. Returns False if there is none.

        If the backend can be polled, the longest queue loses its newest range's time, so a slow
        queue does not affect the others. Otherwise this waits for the device.
        """
        cdef tuple timed
        longest = max(self.queues.values(), key=len, default=deque())
        if not self.can_poll:
            if (timed := taken((self.latest_queue or longest).popleft)) is not None:
                self.settle(timed, self.measure(timed))
        elif (timed := taken(longest.pop)) is not None:
            self.settle(timed, None)
            warn_once(
                f"the device of backend {self.backend.name!r} is too far behind the program, so "
                "some ranges have no device time"
            )
        return timed is not None

    cdef measure(self, tuple timed):
        """The microseconds between a range's events, or None. It waits if they are not done."""
        device_us = None
        try:
            device_us = float(self.elapsed(timed[0], timed[1]))
        except Exception as error:
            self.fail(error)
        return device_us

    cdef settle(self, tuple timed, device_us):
        """Write a range's time, if it has one, and give its events back."""
        self.held -= 1
        if device_us is not None:
            try:
                self.write_device_time(self.label(timed[0].device), device_us, timed[2])
            except Exception as error:
                self.fail(error)
        self.release(timed[0])
        self.release(timed[1])

    cdef label(self, device):
        if (label := self.labels.get(device)) is None:
            label = str(self.backend.stubs.device_label(device) or self.backend.name)
            self.labels[device] = label
        return label

    cdef int release(self, event) except -1:
        try:
            self.release_event(event)
        except Exception as error:
            self.fail(error)
        return 0

    cdef int fail(self, error) except -1:
        if not isinstance(error, EventUnavailableError):
            self.backend.set_aside(error)
        return 0

    def read_done(self):
        """Settle what the device has passed by now."""
        self.sweep(self.most_held, True)

    def drain(self, patience_seconds=None):
        """Settle every range. Once one has taken `patience_seconds`, stop waiting for the rest.

        This takes no lock, because a sweep's write may stop the recording, which calls this.
        """
        cdef tuple timed
        cdef bint is_patient = patience_seconds is None or not self.can_poll
        for queue in [self.inbox, *self.queues.copy().values()]:
            for _ in range(len(queue)):
                if (timed := taken(queue.popleft)) is not None:
                    self.held += queue is self.inbox
                    is_done = is_patient or self.is_done_within(timed, patience_seconds)
                    patience_seconds = patience_seconds if is_done else 0
                    self.settle(timed, self.measure(timed) if is_done else None)

    cdef bint is_done_within(self, tuple timed, double seconds) except -1:
        cdef int64_t deadline_ns = monotonic_ns() + <int64_t>(seconds * 1e9)
        cdef bint is_done = False
        try:
            while not (is_done := self.event_done(timed[1]) and self.event_done(timed[0])):
                if monotonic_ns() >= deadline_ns:
                    break
                sleep(0.001)
        except Exception as error:
            self.fail(error)
        return is_done


cdef inline tuple taken(take):
    """The result of `take`, a deque's pop, or None if it is empty. Another thread may empty it."""
    timed = None
    try:
        timed = take()
    except IndexError:
        pass
    return timed


@cython.final
cdef class Timer:
    """Times ranges on the devices of one route."""

    cdef list backlogs

    def __init__(self, list backlogs):
        self.backlogs = backlogs

    def start(self):
        return [(<Backlog>backlog).record() for backlog in self.backlogs]

    def stop(self, list events, address, /):
        cdef Py_ssize_t i
        for i in range(len(events)):
            if events[i] is not None:
                (<Backlog>self.backlogs[i]).finish(events[i], address)
