# Capturing the current context, and running a function in a captured one.

def capture():
    """Return the current context, to `restore` elsewhere or to name in a range's `links`."""
    return snapshot()


cdef inline State snapshot():
    with cython.critical_section(own_lock()):
        return copy_of(in_force(PyThreadState_Get()))


def get_debug_info(kind):
    """The most recently added debug info of that kind, or None."""
    cdef DebugInfo link = snapshot().info
    while link is not None and link.kind != kind:
        link = link.parent
    return None if link is None else link.value


def current_scope():
    """The path of the open scopes and live ranges, such as `step.2/forward.1`."""
    return path_of(snapshot().scope, False)


def restore(state):
    """Put a state from `capture()` in force for a block."""
    if type(state) is not State:
        raise TypeError(f"restore() takes a state from capture(), not {type(state).__name__}")
    return new_block(RESTORE, state)


def overlay_block(State state not None, /):
    return new_block(OVERLAY, state)


def wrap(function):
    """Bind a function to the current context, to be run on another thread or in another process."""
    plain = function.__func__ if type(function) is MethodType else function
    # An attribute may mark a plain function as a coroutine function, so any function that has
    # attributes takes the slow path.
    if PyFunction_Check(plain) and not plain.__dict__:
        if not (<PyCodeObject*>PyFunction_GetCode(plain)).co_flags & RESUMABLE_CODE:
            return carried(function, snapshot())
    return _hooks.wrap(function, snapshot())


@cython.final
cdef class Carried:
    """A function with the state to call it in. It can be pickled if the function can."""

    cdef readonly object __wrapped__
    cdef State state  # None if the pool carries the context itself.
    cdef Ticket ticket  # Set if the time in a pool's queue is to be recorded.
    cdef dict __dict__
    cdef object __weakref__

    def __call__(self, /, *args, **kwargs):
        cdef PyThreadState* ts = PyThreadState_Get()
        cdef Entry entry
        with cython.critical_section(own_lock()):
            if self.ticket is not None:
                self.ticket.redeem()
            entry = None if self.state is None else add(OVERLAY, self.state, BLOCK, ts)
        if entry is None:
            return self.__wrapped__(*args, **kwargs)
        return call_inside(entry, self.__wrapped__, args, kwargs)

    def __getattr__(self, name):
        if name in ("__name__", "__qualname__"):
            return getattr(self.__wrapped__, name)
        raise AttributeError(name)

    def __reduce__(self):
        return carried, (self.__wrapped__, self.state, self.ticket)


cpdef Carried carried(function, State state, Ticket ticket=None):
    cdef Carried item = Carried.__new__(Carried)
    item.__wrapped__, item.state, item.ticket = function, state, ticket
    return item


cdef inline object call_inside(Entry entry, function, tuple args, dict kwargs):
    """Call a function, and then end that entry."""
    try:
        result = function(*args, **kwargs) if kwargs else function(*args)
    except BaseException as error:
        with cython.critical_section(own_lock()):
            leave(entry, error, PyThreadState_Get())
        raise
    with cython.critical_section(own_lock()):
        leave(entry, None, PyThreadState_Get())
    return result
