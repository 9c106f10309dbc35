# The ways to annotate.

cdef object unnamed = object()


@cython.final
@cython.trashcan(True)
cdef class Push:
    """One `range_push` that awaits its pop. It is kept even if the range went nowhere."""

    cdef Domain domain
    cdef Span span
    cdef Push previous
    cdef object context  # None once popped. A task cannot pop what it inherited.
    cdef Runner* runner


@cython.final
cdef class Domain:
    """A namespace for a library's ranges. With `default=False` it is silent until included."""

    cdef readonly str name
    cdef readonly bint default
    cdef Route route
    cdef tuple route_keys
    cdef uint64_t route_version

    def __cinit__(self, name, *, default=True):
        self.name = checked_name(name)
        self.default = default

    def __getnewargs_ex__(self):
        return (self.name,), {"default": self.default}

    def __repr__(self):
        return f"profstubs.Domain({self.name!r}, default={self.default})"

    cdef inline Route current_route(self):
        if (<State>borrow_state()).keys is self.route_keys and self.route_version == routes_version:
            return self.route
        return self.find_route(current().keys)

    cdef Route find_route(self, tuple keys):
        cdef uint64_t version = routes_version
        cdef Route route = _hooks.route(self.name, self.default, keys)
        previous = self.route, self.route_keys  # Freed only once all three agree.
        self.route, self.route_keys, self.route_version = route, keys, version
        return route

    cdef inline Annotation annotation(self, name, dict keywords):
        cdef Annotation note = new_annotation(self, checked_name(name))
        if keywords:
            note.take_keywords(keywords, None)
        return note

    cdef general_annotate(self, name, dict fields):
        if type(name) is str or not (name is unnamed or is_decoratable(name)):
            return self.annotation(name, fields)
        cdef Annotation note = self.annotation("", fields)
        note.name = None
        return note if name is unnamed else note(name)

    def mark(self, name, /, **fields):
        """Mark an instant."""
        cdef Annotation note = self.annotation(name, fields)
        if listening:
            emit(note, MARK, None)

    def counter(self, name, value):
        """Take one sample of a quantity that changes over time."""
        cdef Annotation note = self.annotation(name, None)
        if type(value) is not int and not hasattr(type(value), "__float__"):
            raise TypeError(f"a counter's value must be a number, not {type(value).__name__}")
        if listening:
            emit(note, COUNTER, value)

    def range_push(self, name, /, **fields):
        """Open a range that the next `range_pop()` of this thread or task closes."""
        cdef Annotation note = self.annotation(name, fields)
        cdef PyThreadState* ts = PyThreadState_Get()
        cdef Push push = Push.__new__(Push)
        push.domain, push.runner = self, ts.exc_info
        push.span = begin(note, BLOCK) if listening else None
        cdef State state = own_state(ts)
        push.previous, state.pushed = state.pushed, push
        push.context = <object>ts.context

    def range_pop(self):
        """Close the range of this domain's last `range_push()`."""
        cdef PyThreadState* ts = PyThreadState_Get()
        cdef Push push = current().pushed
        while push is not None and (push.context is None or push.domain.name != self.name):
            push = push.previous
        if push is None or not (
            <PyObject*>push.context == ts.context
            or (push.runner == ts.exc_info and push.runner.previous_item != NULL)
        ):
            warn_once("range_pop() found no range_push() in this thread or task, and did nothing")
            return
        push.context = None
        cdef State state = own_state(ts)
        while state.pushed is not None and state.pushed.context is None:
            state.pushed = state.pushed.previous
        state = None
        if push.span is not None:
            end(push.span, None)

    def range_start(self, name, /, **fields):
        """Open a range and return the handle with which any thread can end it."""
        cdef Annotation note = self.annotation(name, fields)
        return begin(note, DETACHED) if listening else None

    def range_end(self, handle, /):
        """End the range that `range_start()` opened. Ending it again does nothing."""
        if type(handle) is Span:
            end(handle, None)
        elif handle is not None:
            raise TypeError(f"range_end() takes a handle, not {type(handle).__name__}")


cdef bint is_decoratable(target) except -1:
    return callable(target) or isinstance(target, classmethod)
