"""CUDA events, recycled within the context that made them."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from typing import Any

from profstubs import Event, EventUnavailableError
from profstubs_cuda import driver, streams
from profstubs_cuda.driver import CudaError, call

_free: dict[int, list[Any]] = defaultdict(list)
used_devices: set[int] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free.clear)


def record() -> Event:
    stream = streams.current()
    if stream is None:
        raise EventUnavailableError("the program has no CUDA context here, and none is made for it")
    with driver.inside(stream.context), driver.beside_captures():
        if driver.is_capturing(stream.handle):
            raise EventUnavailableError("the stream is capturing a graph, which cannot be timed")
        try:
            event = _free[stream.context].pop()
        except IndexError:
            event = call("cuEventCreate", 0)
        call("cuEventRecord", event, stream.handle)
        device = int(call("cuCtxGetDevice"))
    used_devices.add(device)
    return Event(device, (event, stream), time.perf_counter_ns())


def is_done(event: Event) -> bool:
    handle, stream = event.handle
    try:
        with driver.inside(stream.context), driver.beside_captures():
            call("cuEventQuery", handle)
    except CudaError as error:
        if error.code == driver.NOT_READY:
            return False
        raise
    return True


def elapsed_us(start: Event, end: Event) -> float:
    (first, stream), (last, last_stream) = start.handle, end.handle
    if stream != last_stream:
        raise EventUnavailableError("the two events are on different streams")
    with driver.inside(stream.context), driver.beside_captures():
        call("cuEventSynchronize", first)
        call("cuEventSynchronize", last)
        return float(call("cuEventElapsedTime", first, last)) * 1000


def release(event: Event) -> None:
    handle, stream = event.handle
    _free[stream.context].append(handle)


def synchronize() -> None:
    if stream := streams.current():
        with driver.inside(stream.context):
            if driver.is_capturing(stream.handle):
                raise EventUnavailableError("waiting would spoil the graph that is being captured")
            call("cuCtxSynchronize")
