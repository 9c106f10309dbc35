# Process-wide switches, and the plain Python that the layers above plug in.

cdef object lock = object()
cdef bint monitoring = False  # The events of sys.monitoring are wanted.
cdef bint armed = False  # They are all on, so a range that begins is sure to end.
cdef bint frames = False
cdef uint64_t forks = 0
cdef tuple key_changes = ({}, {}, {}, {})  # See key_change().

cdef enum:
    MOST_REMEMBERED = 4096


cdef int remember(dict cache, key, value) except -1:
    if len(cache) >= MOST_REMEMBERED:
        cache.clear()
    cache[key] = value
    return 0


@cython.final
cdef class Hooks:
    """Set in `profstubs/_wiring.py`."""

    cdef public object route, check_keys, describe, locate, wrap, reduce_state, unused_mode_hook
    cdef public object decorate, call_hidden, unstarted_in, monitor, follow, answer


cdef Hooks _hooks = Hooks()
hooks = _hooks


@cython.final
cdef class Route:
    """Where the ranges of one domain go under one set of dispatch keys."""

    cdef readonly Log log
    cdef readonly tuple backends
    cdef tuple begins
    cdef dict prepared
    cdef object timer

    def __init__(self, Log log, tuple backends, timer):
        self.log = log
        self.backends = backends
        self.begins = tuple([backend.stubs.begin_range for backend in backends])
        self.prepared = {} if len(backends) == 1 else None
        self.timer = timer


def reroute(bint anything_listens):
    global listening, routes_version
    with cython.critical_section(lock):
        listening = anything_listens or doorbell.rung
        routes_version += 1
        for known in key_changes:
            (<dict>known).clear()
        update_monitoring()


def is_listening():
    """Whether any range may go somewhere. False while torch.compile traces the caller."""
    return listening


def set_frames(bint enabled):
    """Turn source locations on or off for the whole process."""
    global frames
    frames = enabled


def frames_enabled():
    """Whether ranges take their source location."""
    return frames


cdef void after_fork() noexcept nogil:
    # This runs before any Python does in the child, so nothing can write to the parent's log.
    global forks, monitoring
    forks += 1
    doorbell.visited = 0
    unlock_after_fork(<PyObject*>lock)
    monitoring &= armed  # Another thread may have been half-way through turning the events on.


on_fork_in_child(after_fork)
