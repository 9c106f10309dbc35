# Process-wide state: the switches, the routes, and the hooks that the Python layers plug in.

cdef bint monitoring = False  # Whether the events of sys.monitoring are wanted.
cdef bint armed = False  # Whether all those events are on, so that a range that begins will end.
cdef bint frames = False
cdef uint64_t forks = 0
cdef tuple key_changes = ({}, {}, {}, {})  # See key_change().


@cython.final
cdef class Hooks:
    """The Python functions that the core calls. `profstubs/_wiring.py` sets them."""

    cdef public object route, check_keys, describe, locate, wrap, reduce_state, unused_mode_hook
    cdef public object decorate, call_hidden, unstarted_in, monitor, follow, answer
    cdef public object fail_source, replace_functions, set_compiler
    cdef public object classify, restart_events  # Set by the source `functions`.


cdef Hooks _hooks = Hooks()
hooks = _hooks


@cython.final
cdef class Route:
    """Where the ranges of one domain go under one set of dispatch keys."""

    cdef readonly Log log
    cdef readonly tuple backends
    cdef tuple ways  # See ways_for().
    cdef object timer
    cdef tuple keys  # In a domain's copy, the keys and `routes_version` that it is valid for.
    cdef int64_t version

    def __init__(self, Log log, tuple backends, timer):
        self.log = log
        self.backends = backends
        self.ways = ({}, {}, {}, {})
        self.timer = timer

    cdef Route copy_for(self, tuple keys, int64_t version):
        cdef Route copy = Route.__new__(Route)
        copy.log, copy.backends = self.log, self.backends
        copy.ways, copy.timer = self.ways, self.timer
        copy.keys, copy.version = keys, version
        return copy


cdef Route no_route = Route(None, (), None)
share(no_route)


def reroute(bint anything_listens):
    """Invalidate every cached route, and set whether any recording or backend is active."""
    global listening, routes_version
    with cython.critical_section(shared_lock):
        listening = anything_listens or doorbell.rung
        routes_version += 1
        full_fence()
        for known in key_changes:
            (<dict>known).clear()
        update_monitoring()


def is_listening():
    """Whether any recording or backend is active. False while torch.compile traces the caller."""
    return listening


def set_frames(bint enabled):
    """Turn source locations on or off for the whole process."""
    global frames
    frames = enabled


def frames_enabled():
    """Whether ranges record their source location."""
    return frames


cdef void after_fork() noexcept nogil:
    # This runs in the child before any Python code, so nothing can write to the parent's log.
    global forks, monitoring
    forks += 1
    doorbell.visited = native_thread.turn_ns = native_thread.in_task = 0
    native_thread.is_catching_up = False
    unlock_after_fork(<PyObject*>shared_lock)
    unlock_all_after_fork()
    monitoring &= armed  # Another thread may have been half-way through turning the events on.


on_fork_in_child(after_fork)
