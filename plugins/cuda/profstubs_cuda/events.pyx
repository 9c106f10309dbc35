# cython: language_level=3, binding=False, auto_pickle=False, freethreading_compatible=True
"""CUDA events, recycled within the context that made them.

A call that can wait for the device is made without the GIL, which a stream's callback may need.
"""

cimport cython
from cpython.contextvars cimport get_value
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.time cimport monotonic_ns, perf_counter_ns
from libc.stdint cimport int64_t, uint64_t, uintptr_t

import os
import sys
from time import sleep

from profstubs import Event, EventUnavailableError
from profstubs_cuda import driver, streams
from profstubs_cuda.warning import warn_once

cdef str NO_CONTEXT = "the program has no CUDA context here, and none is made for it"

used_devices = set()

include "functions.pxi"
include "contexts.pxi"
include "frameworks.pxi"
include "pacing.pxi"


@cython.final
cdef class CudaEvent:
    """The handle of an `Event`."""

    cdef Context context
    cdef Handle handle
    cdef Queue queue  # Of the stream in which it was last recorded.
    cdef uint64_t number  # How many of our events that stream had before it.
    cdef bint is_done


def _forget_contexts():
    del contexts[:]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_contexts)


cdef inline int refuse_during_capture(Handle stream) except -1:
    cdef int status = 0
    cdef int result = cu.StreamIsCapturing(stream, &status)
    # The legacy stream gives STREAM_CAPTURE_IMPLICIT while a blocking stream is capturing.
    if status or result == STREAM_CAPTURE_IMPLICIT:
        raise EventUnavailableError("the stream is capturing a graph, which must not be disturbed")
    return check(result, "cuStreamIsCapturing")


cdef take_event(Context context):
    cdef CudaEvent made
    cdef int result
    with cython.critical_section(context):
        if context.free_events:
            return context.free_events.pop()
    made = CudaEvent.__new__(CudaEvent)
    made.context = context
    with nogil:
        result = cu.EventCreate(&made.handle, 0)
    check(result, "cuEventCreate")
    return Event(context.device, made, 0)


def record():
    cdef Visit visit = Visit(False, False, 0)
    cdef Handle stream = 0
    cdef Context context
    cdef Queue queue
    cdef CudaEvent cuda_event
    cdef int result
    try:
        context = enter_stream(&stream, &visit)
        refuse_during_capture(stream)
        queue = queue_of(context, stream)
        queue.make_room()
        event = take_event(context)
        cuda_event = event.handle
        with nogil:
            result = cu.EventRecord(cuda_event.handle, stream)
    finally:
        leave(&visit)
    if result:
        release(event)
        check(result, "cuEventRecord")
    if cuda_event.queue is not queue:
        event.queue = queue.name
    queue.add(cuda_event)
    event.cpu_ns = perf_counter_ns()
    return event


def is_done(event):
    cdef CudaEvent cuda_event = <CudaEvent?>event.handle
    cdef Visit visit = Visit(False, False, 0)
    cdef int result = NOT_READY
    try:
        if enter_again(cuda_event.context, &visit):
            result = cu.EventQuery(cuda_event.handle)
    finally:
        leave(&visit)
    if result != NOT_READY:
        check(result, "cuEventQuery")
        cuda_event.is_done = True
    return result == 0


def elapsed_us(start, end):
    cdef CudaEvent first, last
    cdef Visit visit = Visit(False, False, 0)
    cdef float ms = 0
    cdef int result = NOT_READY
    if not is_loaded:
        load_functions()
    first, last = <CudaEvent?>start.handle, <CudaEvent?>end.handle
    if first.queue.name is not last.queue.name:  # The names are interned.
        raise EventUnavailableError("the two events are on different streams")
    try:
        if not enter_again(last.context, &visit):
            raise EventUnavailableError("the events' context is not current, and may be destroyed")
        if last.is_done:
            result = cu.EventElapsedTime(&ms, first.handle, last.handle)
        if result == NOT_READY:
            with nogil:
                result = (
                    cu.EventSynchronize(first.handle)
                    or cu.EventSynchronize(last.handle)
                    or cu.EventElapsedTime(&ms, first.handle, last.handle)
                )
    finally:
        leave(&visit)
    check(result, "cuEventElapsedTime")
    return ms * 1000.0


def release(event):
    """The event of a context that has been reset goes into a list that is never used again."""
    cdef Context context = (<CudaEvent?>event.handle).context
    with cython.critical_section(context):
        context.free_events.append(event)


def synchronize(*, bint whole_context):
    """Wait for the current stream, or for its whole context.

    A wait for the whole context spoils a graph that any thread is capturing, and the driver has no
    call that says whether another thread is capturing one.
    """
    cdef Visit visit = Visit(False, False, 0)
    cdef Handle stream = 0
    cdef int result
    try:
        try:
            enter_stream(&stream, &visit)
        except EventUnavailableError:  # With no context there is nothing to wait for.
            pass
        else:
            refuse_during_capture(stream)
            with nogil:
                result = cu.CtxSynchronize() if whole_context else cu.StreamSynchronize(stream)
            check(result, "cuCtxSynchronize" if whole_context else "cuStreamSynchronize")
    finally:
        leave(&visit)
