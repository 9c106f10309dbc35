# Process-wide switches, and the plain Python that the layers above plug in.

cdef bint listening = False  # False promises that no range goes anywhere.
cdef bint frames = False
cdef uint64_t routes_version = 1
cdef uint64_t forks = 0


@cython.final
cdef class Hooks:
    cdef public object route, decorate, locate, check_key, start_modes, end_modes, reduce_state


cdef Hooks _hooks = Hooks()
hooks = _hooks


@cython.final
cdef class Route:
    """Where the ranges of one domain go under one set of dispatch keys."""

    cdef readonly Log log
    cdef readonly tuple backends
    cdef tuple begins
    cdef dict labels, prepared
    cdef object timer

    def __init__(self, str domain, Log log, tuple backends, timer):
        self.log = log
        self.backends = backends
        self.begins = tuple([backend.stubs.begin_range for backend in backends])
        self.prepared = {} if len(backends) == 1 else None
        self.timer = timer
        if log is not None:
            self.labels = log.labels.setdefault(domain, {})


def reroute(bint anything_listens):
    global listening, routes_version
    listening = anything_listens
    routes_version += 1


def set_frames(bint enabled):
    """Turn source locations on or off for the whole process."""
    global frames
    frames = enabled


def frames_enabled():
    """Whether ranges take their source location."""
    return frames


def compiling():
    """False, except while torch.compile traces the caller."""
    return False


cdef void count_fork() noexcept nogil:
    # This runs before any Python does in the child, so nothing can write to the parent's log.
    global forks
    forks += 1


on_fork_in_child(count_fork)
