# Keeping our events from filling a stream's queue.
#
# The driver holds 1,022 launches and events for a stream, and then makes the caller wait, for ever
# if the stream is itself waiting for the program. So we keep fewer events than that in a stream. At
# the limit we wait briefly for the oldest, and if the stream does not move, we record no event.

cdef enum:
    MOST_QUEUED = 768
    PATIENCE_NS = 100_000_000
    MOST_STREAMS = 256


@cython.final
cdef class Queue:
    """Our latest events in one stream. Threads may race on it, which lets a few more in."""

    cdef list events  # A ring, in which event number n has the place n % MOST_QUEUED.
    cdef uint64_t count
    cdef bint is_stuck  # We have waited for the oldest event already.
    cdef str name

    cdef inline int make_room(self) except -1:
        cdef CudaEvent oldest = self.events[self.count % MOST_QUEUED]
        # An event that has been recorded again since then was finished with.
        if oldest is not None and oldest.queue is self and not oldest.is_done:
            if oldest.number + MOST_QUEUED == self.count:
                self.wait_for(oldest)
        self.is_stuck = False
        return 0

    cdef int wait_for(self, CudaEvent event) except -1:
        cdef int64_t deadline_ns = monotonic_ns() + (0 if self.is_stuck else PATIENCE_NS)
        while (result := cu.EventQuery(event.handle)) == NOT_READY:
            if monotonic_ns() >= deadline_ns:
                self.is_stuck = True
                warn_once("a CUDA stream is too far behind, so some ranges have no device time")
                raise EventUnavailableError("the stream has too many events waiting")
            sleep(0)
        return check(result, "cuEventQuery")

    cdef inline int add(self, CudaEvent event) except -1:
        event.queue, event.number, event.is_done = self, self.count, False
        self.events[event.number % MOST_QUEUED] = event
        self.count = event.number + 1
        return 0


cdef inline Queue queue_of(Context context, Handle stream):
    cdef object key = 0 if stream == STREAM_LEGACY else stream
    if stream == STREAM_PER_THREAD:  # Each thread's default stream has this same handle.
        key = f"of thread {PyThread_get_thread_ident()}"
    cdef Queue queue = context.queues.get(key)
    if queue is None:
        if len(context.queues) >= MOST_STREAMS:  # Nothing tells us when a stream is destroyed.
            context.queues.clear()
        queue = context.queues[key] = Queue.__new__(Queue)
        queue.events = [None] * MOST_QUEUED
        queue.name = sys.intern(f"context {context.id}, stream {key}")
    return queue
