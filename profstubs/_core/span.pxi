# One range, mark or scope, and its place among the others.

cdef enum:
    # A callback that schedules itself inside a range makes an endless chain of finished parents.
    # Memory lets go of it at this depth; the log keeps all of it.
    LONGEST_FINISHED_CHAIN = 1024


cdef enum Sampling:  # What Sample has done with it, if it is outermost there.
    NOT_SAMPLED, KEPT_SAMPLE, SKIPPED_SAMPLE


cdef struct Origin:  # A range of any process's log.
    uint64_t token, address


@cython.final
@cython.freelist(16)
@cython.trashcan(True)
cdef class Span:
    """A live range, mark or scope, as backends and modes see it."""

    cdef Block block  # Its name, domain and colour, and its fields as they are recorded.
    cdef Span outer
    cdef readonly Route route
    cdef readonly str location
    cdef readonly object error
    cdef DebugInfo chain
    cdef dict own_fields  # None while the block's fields are what is recorded.
    cdef tuple modes  # Those in force where it began, if any.
    cdef object events  # On the devices that time it.
    cdef Opened opened  # On the last of its backends.
    cdef Span beneath  # On its thread's native stack.
    cdef Run timekeeper  # The decorated generator or coroutine whose clock gives its busy time.
    cdef Span shadow
    cdef SampledChildren sampled_children
    cdef Identity thread  # On which it was recorded.

    # wipe() needs the numbers to follow the references.
    cdef readonly uint32_t number
    cdef readonly bint suspendable, muted
    cdef bint holds_window, is_on_backends
    cdef Sampling sampling
    cdef int64_t resumed_ns  # The end of the last block of the event loop that has held it up.
    cdef bint is_dropped  # It is a function's, which is no longer traced.
    cdef int64_t callees_ns  # In the traced functions that it has called.
    cdef int64_t overhead_ns  # Ours, within its self time, and not for any range.
    cdef uint32_t ended  # How often it has been told to end.
    cdef int disabled
    cdef uint32_t children, depth
    cdef Py_ssize_t first_mode  # The modes from this one on have let it start.
    cdef uint64_t forks, switches
    cdef int64_t start_ns, busy_before_ns
    cdef bint recorded, awaits_end, is_not_carried  # In `route.log`.
    cdef uint32_t place_among_open
    cdef uint64_t address  # Where this process first wrote it.
    cdef Origin origin  # If it came from another process.
    cdef uint64_t outside_window_of  # The id of a recording whose window it has missed.

    @property
    def parent(self):
        return parent_of(self)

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
    def category(self):
        return None if self.block.domain is None else self.block.domain.category

    @property
    def fields(self):
        """The fields as they are recorded. A mode may add to them."""
        with cython.critical_section(lock_of(self)):
            if self.own_fields is None:
                self.own_fields = as_dict(self.block.value)
            return self.own_fields

    @property
    def info(self):
        """The debug info in force where it began."""
        return {} if self.chain is None else self.chain.as_dict()

    @property
    def values(self):
        """Its fields and debug info as a tuple of key, value, key, value, fit for a C library."""
        return values_of(self)

    @property
    def scope(self):
        """Its path, such as `step.2/forward.1`."""
        return path_of(self, is_function(self))

    def __repr__(self):
        return f"<profstubs.Span {self.name!r}>"


cdef inline bint may_forget_parent(Span span) noexcept:
    return span.depth % LONGEST_FINISHED_CHAIN == LONGEST_FINISHED_CHAIN - 1


cdef inline Span parent_of(Span span):
    if HAS_GIL or not may_forget_parent(span):
        return span.outer
    with cython.critical_section(lock_of(span)):
        return span.outer


cdef inline bint is_function(Span span) noexcept:
    return span.block.extras is not None and span.block.extras.traits


cdef inline Span past_functions(Span span):
    """The program sees the scopes, numbers and fields that it would see if none were traced."""
    while span is not None and is_function(span):
        span = parent_of(span)
    return span


cdef str path_of(Span span, bint with_functions):
    cdef list parts = []
    while (span := span if with_functions else past_functions(span)) is not None:
        parts.append(f"{span.block.name}.{span.number}" if span.number else span.block.name)
        span = parent_of(span)
    parts.reverse()
    return "/".join(parts)


cdef inline Origin origin_of(Span span) noexcept:
    return Origin(span.route.log.token, span.address) if span.recorded else span.origin


def pack_scope(Span span, Py_ssize_t longest_path, /):
    """A scope as plain data for another process. A long path loses its outer parts."""
    cdef list parts = []
    cdef Span innermost = span
    cdef Origin origin
    while (span := past_functions(span)) is not None:
        span = span if longest_path > 0 else forgotten
        origin = origin_of(span)
        parts.append((clip(span.block.name), span.number, origin.token, origin.address))
        longest_path -= len(span.block.name) + 16
        span = parent_of(span)
    return innermost and (parts[::-1], innermost.muted, innermost.outside_window_of)


def unpack_scope(tuple packed, /):
    cdef Span span = None
    for name, number, token, address in packed[0] if packed else ():
        span = new_span(new_annotation(None, name), span)
        span.number, span.origin = number, Origin(token, address)
        span.muted, span.outside_window_of = packed[1:]
    return span


cdef Span forgotten = Span.__new__(Span)
forgotten.block = new_annotation(None, "…")


cdef inline Span new_span(Block block, Span parent):
    cdef Span span = blank_span()
    span.block = block
    if parent is not None:
        span.outer = parent
        span.depth = parent.depth + 1
        span.muted, span.outside_window_of = parent.muted, parent.outside_window_of
    return span


cdef inline void number(Span span) noexcept:
    cdef Span parent = past_functions(span.outer)
    span.number = next_root() if parent is None else count_up(&parent.children)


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
