# Recording how long a work item sat in a pool's queue.

cdef enum:
    LEAST_QUEUE_NS = 1_000_000

cdef tuple last_look = (0, 0, False)  # A cache for is_waiting(): (time, thread id, answer).


@cython.final
cdef class Ticket:
    """Records which context gave a work item to which pool, and when. It can be pickled."""

    cdef State state
    cdef str pool
    cdef int64_t since_ns
    # The submitting thread's id, if we can tell whether it waits for the item.
    cdef object submitter
    cdef int64_t cpu_clock, cpu_before_ns

    def __init__(self, State state not None, str pool not None, since_ns=None):
        self.state, self.pool = state, pool
        self.since_ns = now_ns() if since_ns is None else since_ns
        if since_ns is None and state.scope is not None and not is_in_event_loop():
            self.submitter, self.cpu_clock = _thread.get_ident(), thread_cpu_clock()
            self.cpu_before_ns = cpu_ns(self.cpu_clock)

    def __reduce__(self):
        return Ticket, (self.state, self.pool, self.since_ns)

    cdef int redeem(self) except -1:
        """Record the time in the queue, now that a worker has the item.

        Only the first call counts.
        """
        cdef int64_t since_ns = self.since_ns
        self.since_ns = 0
        if not since_ns or now_ns() - since_ns < LEAST_QUEUE_NS or is_muted(self.state):
            return 0
        if not is_recorded(waits_domain.route_for(self.state.keys), self.state):
            return 0
        return write_wait(QUEUED, self.pool, self.state, since_ns, self.share_at_work(since_ns))

    cdef int share_at_work(self, int64_t since_ns) except -1:
        """The share of the time in the queue for which the submitter was working, not waiting.

        It is an estimate, from 0 to ALL_AT_WORK.
        """
        if self.submitter is None:
            return 0
        if not is_waiting(self.submitter):
            return ALL_AT_WORK
        cdef double worked_ns = max(cpu_ns(self.cpu_clock) - self.cpu_before_ns, 0)
        return <int>(min(worked_ns / (now_ns() - since_ns), 1) * <int>ALL_AT_WORK)


cdef bint is_waiting(thread_id) except -1:
    """Whether a thread is blocked in `threading`, as every wait for a future or a pool is.

    Looking at another thread's frame is slow, so the answer is cached briefly.
    """
    global last_look
    cdef int64_t now = now_ns()
    with cython.critical_section(shared_lock):
        look = last_look
    if look[1] != thread_id or now - look[0] > LEAST_QUEUE_NS:
        try:
            frame = sys._current_frames().get(thread_id)
        except Exception as error:  # An audit hook has refused it.
            raise_if_signalled(error)
            frame = None
        look = now, thread_id, frame is not None and module_name(frame) == "threading"
        with cython.critical_section(shared_lock):
            last_look = look
    return look[2]
