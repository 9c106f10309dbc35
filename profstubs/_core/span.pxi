# One entry into a range or scope, and how such entries nest.

cdef enum:
    # A callback that schedules itself inside a range makes an endless chain of finished parents.
    # Memory lets go of it at this depth; the log keeps all of it.
    LONGEST_FINISHED_CHAIN = 1024


@cython.final
@cython.freelist(16)
@cython.trashcan(True)
cdef class Span:
    """A live range, mark or scope, as backends and modes see it."""

    cdef Annotation note
    cdef readonly Span parent
    cdef readonly uint32_t number
    cdef readonly bint suspendable, muted
    cdef readonly str location
    cdef readonly Route route
    cdef readonly tuple mode_state
    cdef DebugInfo chain
    cdef dict own_fields  # None while the annotation's fields are what is recorded.
    cdef bint ended, holds_window
    cdef uint32_t children, depth
    cdef public object error
    cdef public tuple modes  # Those that let it start.
    cdef object events
    cdef list closers  # One for each backend. The first `unclosed` have yet to be called.
    cdef Py_ssize_t unclosed
    cdef Span beneath  # On its thread's native stack.
    cdef uint64_t forks

    # Its place in the context. The context's address is compared and never followed.
    cdef Span covered  # What comes back when it ends, if that is not its parent.
    cdef PyObject* context
    cdef Runner* runner
    cdef Runner* holder  # The generator that may yield while it is open.
    cdef bint gone, was_pinned

    # Its slot in `route.log`, if it has one, and its stand-in in a log that lacks that record.
    cdef uint32_t slot, alias
    cdef Log alias_log
    cdef int64_t start_ns

    # The decorated generator or coroutine whose clock gives its busy time.
    cdef Resumable timekeeper
    cdef int64_t busy_before_ns

    @property
    def name(self):
        return self.note.name

    @property
    def domain(self):
        return None if self.note.domain is None else self.note.domain.name

    @property
    def color(self):
        return None if self.note.extras is None else self.note.extras.color

    @property
    def fields(self):
        """The fields as they are recorded. A mode may add to them."""
        if self.own_fields is None:
            self.own_fields = as_dict(self.note.fields)
        return self.own_fields

    @property
    def info(self):
        """The debug info in force where it began."""
        return {} if self.chain is None else self.chain.as_dict()

    @property
    def scope(self):
        """Its path, such as `step.2/forward.1`."""
        cdef Span span = self
        parts = []
        while span is not None:
            parts.append(f"{span.name}.{span.number}" if span.number else span.name)
            span = span.parent
        return "/".join(reversed(parts))

    def __repr__(self):
        return f"<profstubs.Span {self.name!r}>"


def distant_scope(str path, bint muted, Log log, uint32_t slot):
    """Stand for a scope whose ancestors are not in this process's memory."""
    cdef Span span = Span.__new__(Span)
    span.note = new_annotation(None, path)
    span.muted, span.alias_log, span.alias = muted, log, slot
    return span


cdef Span forgotten = distant_scope("…", False, None, 0)
cdef Span no_scope = distant_scope("", False, None, 0)  # As `covered`: nothing lies below.


cdef inline Span below(Span span):
    if span.covered is None:
        return span.parent
    return None if span.covered is no_scope else span.covered


cdef inline bint is_hidden(Span span, PyThreadState* ts) noexcept:
    return span.gone or (
        span.holder != NULL and span.context == ts.context and not is_running(span.holder, ts)
    )


cdef inline Span visible_scope(State state, PyThreadState* ts):
    cdef Span span = state.scope
    while span is not None and not state.pinned and is_hidden(span, ts):
        span = below(span)
    if held_open and ts.exc_info.previous_item != NULL:
        return resumed_block(state, span, ts)
    return span


cdef inline Span new_span(Annotation note, Span parent):
    cdef Span span = Span.__new__(Span)
    span.note = note
    if parent is not None:
        span.parent = parent
        span.depth = parent.depth + 1
        span.muted = parent.muted
    return span


cdef inline void number(Span span, Thread thread) noexcept:
    if span.parent is not None:
        span.parent.children += 1
        span.number = span.parent.children
        return
    if thread.roots_epoch != roots_epoch:
        thread.roots_epoch = roots_epoch
        thread.roots = 0
    thread.roots += 1
    span.number = thread.roots


cdef inline int nest(Span span, PyThreadState* ts) except -1:
    """Make the span the current scope."""
    cdef State state = own_state(ts)
    if state.scope is not span.parent:
        cover(span, state.scope)
    span.runner, span.context = ts.exc_info, ts.context
    span.was_pinned, state.pinned = state.pinned, False
    state.scope = span
    return 0


cdef void cover(Span span, Span top) noexcept:
    while top is not None and top.gone:
        top = below(top)
    span.covered = top or no_scope


cdef inline int unnest(Span span, PyThreadState* ts) except -1:
    cdef State state
    cdef bint at_home = span.context == ts.context
    cdef PyObject* found = borrow_state()
    span.context = NULL
    if (<State>found).scope is not span:
        return unlink(span, at_home)
    # The context that it was opened in may be out of reach. That one will pass over it.
    span.gone = not at_home
    state = owned(found, ts)
    state.pinned = span.was_pinned
    state.scope = below(span)
    return 0


cdef int unlink(Span span, bint at_home) except -1:
    """Take out a scope that is not the innermost."""
    cdef Span above = current().scope if at_home else None
    while above is not None and below(above) is not span:
        above = below(above)
    if above is not None:
        above.covered = below(span) or no_scope
    else:
        span.gone = True
    return 0
