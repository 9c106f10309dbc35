# One range, mark or scope, and its place among the others.

cdef enum:
    # A callback that schedules itself inside a range makes an endless chain of finished parents.
    # Memory lets go of it at this depth; the log keeps all of it.
    LONGEST_FINISHED_CHAIN = 1024


cdef struct Record:  # A slot of any process's log.
    uint64_t recording, log_token, slot


@cython.final
@cython.freelist(16)
@cython.trashcan(True)
cdef class Span:
    """A live range, mark or scope, as backends and modes see it."""

    cdef Block block  # Its name, domain and colour, and its fields as they are recorded.
    cdef readonly Span parent
    cdef readonly Route route
    cdef readonly str location
    cdef readonly object error
    cdef DebugInfo chain
    cdef dict own_fields  # None while the block's fields are what is recorded.
    cdef tuple modes  # Those in force where it began, if any.
    cdef object events  # On the devices that time it.
    cdef list closers  # One for each backend.
    cdef Span beneath  # On its thread's native stack.
    cdef Run timekeeper  # The decorated generator or coroutine whose clock gives its busy time.

    # wipe() needs the numbers to follow the references.
    cdef readonly uint32_t number
    cdef readonly bint suspendable, muted
    cdef bint ended, holds_window
    cdef int disabled
    cdef uint32_t children, depth
    cdef Py_ssize_t first_mode  # The modes from this one on have let it start.
    cdef Py_ssize_t unclosed  # That many of the first closers have yet to be called.
    cdef uint64_t forks, switches
    cdef int64_t start_ns, busy_before_ns
    cdef uint32_t slot  # In `route.log`, if it has one.
    cdef Record alias  # Its stand-in, in a log that lacks its record.

    @property
    def name(self):
        return self.block.name

    @property
    def domain(self):
        return None if self.block.domain is None else self.block.domain.name

    @property
    def color(self):
        return None if self.block.extras is None else self.block.extras.color

    @property
    def fields(self):
        """The fields as they are recorded. A mode may add to them."""
        if self.own_fields is None:
            self.own_fields = as_dict(self.block.value)
        return self.own_fields

    @property
    def info(self):
        """The debug info in force where it began."""
        return {} if self.chain is None else self.chain.as_dict()

    @property
    def scope(self):
        """Its path, such as `step.2/forward.1`."""
        return path_of(self)

    def __repr__(self):
        return f"<profstubs.Span {self.name!r}>"


cdef str path_of(Span span):
    cdef list parts = []
    with cython.critical_section(lock):
        while span is not None:
            parts.append(f"{span.block.name}.{span.number}" if span.number else span.block.name)
            span = span.parent
    parts.reverse()
    return "/".join(parts)


def distant_scope(str path, bint muted, tuple record):
    """Stand for a scope whose ancestors are not in this process's memory."""
    cdef Span span = Span.__new__(Span)
    span.block = new_annotation(None, path)
    span.muted = muted
    if record is not None:
        span.alias = Record(record[0], record[1], record[2])
    return span


cdef Span forgotten = distant_scope("…", False, None)


cdef inline Span new_span(Block block, Span parent):
    cdef Span span = blank_span()
    span.block = block
    if parent is not None:
        span.parent = parent
        span.depth = parent.depth + 1
        span.muted = parent.muted
    return span


cdef inline void number(Span span) noexcept:
    if span.parent is None:
        span.number = next_root()
    else:
        span.parent.children += 1
        span.number = span.parent.children


cdef Span new_scope(Block block, PyThreadState* ts):
    cdef Span span = new_span(block, in_force(ts).scope)
    number(span)
    return span


cdef dict locations = {}


cdef str locate():
    """The source line of the innermost frame that is not ours."""
    frame = <object>PyEval_GetFrame() if PyEval_GetFrame() != NULL else None
    while frame is not None:
        code = PyFrame_GetCode(<PyFrameObject*>frame)
        # The address of an instruction. The cache keeps the code, so no other can have it.
        place = <size_t><PyObject*>code + PyFrame_GetLasti(<PyFrameObject*>frame)
        found = locations.get(place)
        if found is None:
            found = _hooks.locate(frame), code
            remember(locations, place, found)
        if (<tuple>found)[0] is not None:
            return (<tuple>found)[0]
        frame = frame.f_back
    return None
