# The state that belongs to a thread, and not to a context.

cdef enum:
    MOST_LANES = 64

# With a GIL only one thread writes at a time, so one lane is enough.
cdef size_t lane_count = 1 if HAS_GIL else min(2 * (os.cpu_count() or 1), MOST_LANES)
cdef int64_t[MOST_LANES] lane_users
cdef int64_t threads_identified = 0


@cython.final
@cython.no_gc
cdef class Identity:
    """A thread's name and ids, as one log records them."""

    cdef str name
    cdef object native_id
    cdef uint64_t serial


@cython.final
cdef class Thread:
    cdef Span top  # The top of this thread's native stack. See backends.pxi.
    cdef uint64_t forks
    cdef bint in_backend
    # While a QUIET function runs: the `tracing_epoch`, and that call's frame.
    cdef int64_t quiet_in
    cdef void* quiet_frame
    cdef Stack recent
    cdef int closing  # How many calls of close_abandoned() are running.
    cdef Identity identity
    cdef uint64_t identified_in  # The token of the log that `identity` was made for.
    cdef size_t lane  # The number of its lane plus 1, or 0 until it has one.
    cdef Run resumed  # The decorated generator or coroutine now running.
    cdef bint in_greenlet  # Cached by in_greenlet(). Valid while context_switches() is `switches`.
    cdef uint64_t switches
    cdef dict skips  # The running sums of skipped ranges, by name. See skips.pxi.
    cdef list suspects  # (span, ns) of the ranges that ran long in the current event-loop turn.
    cdef int64_t suspects_turn_ns  # When that turn began. See turns.pxi for these and the rest.
    cdef set streak  # The ids of the contexts in the current series of long turns.
    cdef int64_t streak_ns, streak_until_ns
    cdef list catch_ups  # Weak references to the CatchUp of each recent stall of its event loop.
    cdef int64_t blocked_until_ns

    def __dealloc__(self):
        if native_thread.thread == <PyObject*>self:
            native_thread.state_id = 0
        if self.lane:
            shared_add(&lane_users[self.lane - 1], -1)


cdef Thread last_thread = None
cdef uint64_t last_thread_id = 0
cdef uint64_t roots_epoch = 0


cdef inline Thread this_thread(PyThreadState* ts):
    if HAS_GIL and thread_state_id(ts) == last_thread_id:
        return last_thread
    if not HAS_GIL and thread_state_id(ts) == native_thread.state_id:
        return <Thread>native_thread.thread
    return switch_thread(ts)


cdef Thread switch_thread(PyThreadState* ts):
    global last_thread, last_thread_id
    cdef dict storage = <dict>PyThreadState_GetDict()
    cdef Thread thread = storage.get(variable)
    if thread is None:
        thread = storage.setdefault(variable, Thread.__new__(Thread))
    if HAS_GIL:
        previous = last_thread
        last_thread, last_thread_id = thread, thread_state_id(ts)
    else:
        native_thread.thread, native_thread.state_id = <PyObject*>thread, thread_state_id(ts)
    return thread


cdef inline Identity identity_in(Lane lane, Thread thread):
    if thread.identified_in != lane.log.token:
        identify(thread, lane.log)
    return thread.identity


cdef int identify(Thread thread, Log log) except -1:
    cdef Identity identity = Identity.__new__(Identity)
    if not native_thread.serial:
        native_thread.serial = shared_add(&threads_identified, 1) + 1
    identity.name, identity.native_id = log.identify_thread()
    identity.serial = native_thread.serial
    thread.identity, thread.identified_in = identity, log.token
    return 0


cdef inline size_t lane_number(Thread thread) noexcept:
    """The thread's lane. On first use it takes the lane with the fewest threads, and keeps it."""
    cdef size_t lane, best = 0
    if not thread.lane:
        for lane in range(lane_count):
            best = lane if lane_users[lane] < lane_users[best] else best
        shared_add(&lane_users[best], 1)
        thread.lane = best + 1
    return thread.lane - 1


cdef inline uint32_t next_root() noexcept:
    cdef NativeThread* native = &native_thread
    if native.roots_epoch != roots_epoch:
        native.roots_epoch, native.roots = roots_epoch, 0
    native.roots += 1
    return native.roots


def restart_numbering(bint every_thread):
    global roots_epoch
    roots_epoch += every_thread
    native_thread.roots = 0


cdef inline bint in_greenlet(Thread thread, PyThreadState* ts) except -1:
    """Whether a greenlet other than the thread's main one is running."""
    if thread.switches == context_switches(ts):
        return thread.in_greenlet
    return ask_greenlet(thread, ts)


cdef bint ask_greenlet(Thread thread, PyThreadState* ts) except -1:
    current = getattr(modules.get("greenlet"), "getcurrent", None) if has_greenlets() else None
    thread.in_greenlet = current is not None and current().parent is not None
    thread.switches = context_switches(ts)
    return thread.in_greenlet


cdef inline bint has_greenlets() except -1:
    return "greenlet" in modules


cdef inline bint greenlet_may_have_run(uint64_t switches_before, PyThreadState* ts) except -1:
    return switches_before != context_switches(ts) and has_greenlets()
