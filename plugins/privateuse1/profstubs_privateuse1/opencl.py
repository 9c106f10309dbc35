"""Timing ranges with markers in OpenCL command queues."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from profstubs import Event, EventUnavailableError
from profstubs_privateuse1.timing_only import TimingOnlyStubs

_MOST_FILLED_BYTES = 2**28


class OpenCLStubs(TimingOnlyStubs):
    """A backend in which each `pyopencl.CommandQueue` is one device.

    The first queue is the current one, unless `use` selects another.
    """

    def __init__(self, queue: Any, *others: Any) -> None:
        self._cl = cl = import_module("pyopencl")
        self._queues = [queue, *others]
        self._current = ContextVar("profstubs OpenCL queue", default=0)
        self._pid = os.getpid()
        for each in self._queues:
            if not isinstance(each, cl.CommandQueue):
                raise TypeError(f"expected a pyopencl.CommandQueue, not {type(each).__name__}")
            if not each.properties & cl.command_queue_properties.PROFILING_ENABLE:
                raise ValueError("make the queue with command_queue_properties.PROFILING_ENABLE")
            if each.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
                raise ValueError("an out-of-order queue cannot be timed: work may pass its markers")

    @contextmanager
    def use(self, queue: Any) -> Iterator[None]:
        """Time the ranges of a block on another of the queues."""
        if queue not in self._queues:
            raise ValueError("that queue is not one of those given to OpenCLStubs")
        token = self._current.set(self._queues.index(queue))
        try:
            yield
        finally:
            self._current.reset(token)

    def _queue(self) -> Any:
        if os.getpid() != self._pid:  # The driver's threads are gone, so a wait would never end.
            raise EventUnavailableError("an OpenCL queue does not survive a fork")
        return self._queues[self._current.get()]

    def enabled(self) -> bool:
        return True

    def record(self) -> Event:
        queue = self._queue()
        marker = self._cl.enqueue_marker(queue)
        queue.flush()
        index = self._current.get()
        return Event(index, marker, time.perf_counter_ns(), queue=index)

    def event_done(self, event: Event) -> bool:
        # An error is a negative status, which elapsed() then raises.
        complete = self._cl.command_execution_status.COMPLETE
        return bool(event.handle.command_execution_status <= complete)

    def elapsed(self, start: Event, end: Event) -> float:
        if start.device != end.device:
            raise EventUnavailableError("the two events are in different queues")
        self._cl.wait_for_events([start.handle, end.handle])
        return float(end.handle.profile.end - start.handle.profile.end) / 1000

    def on_each_device(self, op: Callable[[int], None]) -> None:
        for index, queue in enumerate(self._queues):
            with self.use(queue):
                op(index)

    def synchronize(self) -> None:
        self._queue().finish()

    def device_label(self, device: int | None) -> str:
        name = str(self._queues[device or 0].device.name).strip()
        return name if len(self._queues) == 1 else f"{name} (queue {device})"

    def list_devices(self) -> list[str]:
        return [self.device_label(index) for index in range(len(self._queues))]

    def versions(self) -> dict[str, str]:
        found = {"pyopencl": str(self._cl.VERSION_TEXT)}
        for device in (queue.device for queue in self._queues):
            found[device.platform.name.strip()] = device.driver_version.strip()
        return found

    def check_work(self) -> Iterator[Callable[[], object]]:
        """Yield a call that fills a buffer on each device, which needs no OpenCL compiler."""
        cl, pattern = self._cl, import_module("numpy").uint32(0x01020304)
        for queue in self._queues:
            size = min(queue.device.max_mem_alloc_size // 16 * 4, _MOST_FILLED_BYTES)
            buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
            with self.use(queue):
                yield partial(cl.enqueue_fill_buffer, queue, buffer, pattern, 0, size)
            buffer.release()


def queue_on_each_device() -> list[Any]:
    """A profiling queue on each OpenCL device. Empty without pyopencl, or without a platform."""
    try:
        cl = import_module("pyopencl")
    except ModuleNotFoundError:
        return []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    devices = [device for platform in platforms for device in platform.get_devices()]
    return [cl.CommandQueue(cl.Context([device]), device, profiling) for device in devices]
