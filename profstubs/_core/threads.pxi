# The little that belongs to a thread, and not to a context.

@cython.final
cdef class Thread:
    cdef Span top  # Of the ranges that backends hold on this thread's native stack.
    cdef uint64_t forks
    cdef bint in_backend
    cdef uint32_t slot  # These two are copies of the native thread's.
    cdef uint64_t log_token
    cdef Run resumed  # The decorated generator or coroutine now running.
    cdef bint in_greenlet  # In any but the main one, when it had made `switches` switches.
    cdef uint64_t switches


cdef Thread last_thread = None
cdef uint64_t last_thread_id = 0
cdef uint64_t roots_epoch = 0


cdef inline Thread this_thread(PyThreadState* ts):
    return last_thread if thread_state_id(ts) == last_thread_id else switch_thread(ts)


cdef Thread switch_thread(PyThreadState* ts):
    global last_thread, last_thread_id
    cdef dict storage = <dict>PyThreadState_GetDict()
    cdef Thread thread = storage.get(variable)
    if thread is None:
        thread = storage.setdefault(variable, Thread.__new__(Thread))
    previous = last_thread
    last_thread = thread
    last_thread_id = thread_state_id(ts)
    return thread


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
