# Span: one live range, mark or scope, and its position in the tree of scopes.

cdef enum:
    # A callback that reschedules itself inside a range makes an endless chain of finished parents.
    # To free them, the chain in memory is cut at each multiple of this depth. The log keeps it all.
    LONGEST_FINISHED_CHAIN = 1024


cdef enum Sampling:  # What the mode Sample decided, if the range is outermost under that mode.
    NOT_SAMPLED, KEPT_SAMPLE, SKIPPED_SAMPLE


cdef struct Origin:  # Identifies a range in the log of any process.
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
    cdef dict own_fields  # Set once fields may be added. Until then the block's fields apply.
    cdef tuple modes  # The modes in force where it began, if any.
    cdef object events  # Its start event on each device that times it.
    cdef Opened opened  # Its state on the last backend, which links to that on the others.
    cdef Span beneath  # The span below it on its thread's native stack. See backends.pxi.
    cdef Run timekeeper  # The decorated generator or coroutine that measures its busy time.
    cdef Span shadow  # See shadows.pxi.
    cdef SampledChildren sampled_children
    cdef Identity thread  # The thread on which it was recorded.

    # For wipe(), all the plain C fields must come after the object references.
    cdef readonly uint32_t number
    cdef readonly bint suspendable, muted  # `muted`: a mode dropped it or an ancestor.
    cdef bint holds_window, is_on_backends
    cdef Sampling sampling
    cdef int64_t resumed_ns  # When the last stall of the event loop that delayed it ended.
    cdef bint is_dropped  # It is the call of a function that is no longer traced.
    cdef int64_t callees_ns  # Time spent in the traced functions that it has called.
    cdef int64_t overhead_ns  # Tracing overhead in its self time, for calls that got no range.
    cdef uint32_t ended  # How many times end() has been called for it.
    cdef int disabled
    cdef uint32_t children, depth
    cdef Py_ssize_t first_mode  # The modes from this index on have let it start.
    cdef uint64_t forks, switches
    cdef int64_t start_ns, busy_before_ns
    cdef bint recorded, awaits_end, is_not_carried  # Its status in `route.log`.
    cdef uint32_t place_among_open
    cdef uint64_t address  # Where this process first wrote it.
    cdef Origin origin  # Set if it came from another process.
    cdef uint64_t outside_window_of  # The id of a recording whose capture window it lies outside.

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
        """The fields and debug info as a tuple of key, value, key, value, for a C library."""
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
    """The nearest span that is not a traced function's.

    Tracing must not change the scopes, numbers and fields that the program sees.
    """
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


# The placeholder for ancestors that have been cut from a chain.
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
    """The source location of the innermost frame that is not profstubs' own."""
    frame = <object>PyEval_GetFrame() if PyEval_GetFrame() != NULL else None
    while frame is not None:
        code = PyFrame_GetCode(<PyFrameObject*>frame)
        # The key is the instruction's address. The cache keeps the code alive, so it stays unique.
        place = <size_t><PyObject*>code + PyFrame_GetLasti(<PyFrameObject*>frame)
        found = locations.get(place)
        if found is None:
            found = _hooks.locate(frame), code
            remember(locations, place, found)
        if (<tuple>found)[0] is not None:
            return (<tuple>found)[0]
        frame = frame.f_back
    return None
