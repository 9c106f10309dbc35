# Keeping a traced function's self time right where the tree of ranges differs from the call stack.
#
# A generator's range stays under the function that first ran it, a work item's goes under its
# submitter, and a request's has no parent. The function that really runs one of those would get its
# time as self time. So that function gets a "shadow" child: a range that no report shows, but that
# is subtracted from self time. A generator's pauses are likewise shadows inside the generator's
# range.

# For shadows of ranges that are not calls.
cdef Function no_function = Function(IGNORED, "shadow", "")


cdef inline Span begin_shadow(Span span, Span caller, bint suspendable, PyThreadState* ts):
    cdef Function function = span.block.extras.function if is_function(span) else no_function
    cdef Span shadow = new_span(function.block_for(SHADOW), caller)
    shadow.route, shadow.suspendable = span.route, suspendable
    if span.route.log.is_open():
        write_node(RANGE, shadow, this_thread(ts), 0, None)
    with cython.critical_section(lock_of(span)):
        span.shadow = shadow
    return shadow


cdef int end_shadow(Span span, int64_t now, int64_t busy_ns) except -1:
    """End the span's shadow, if it has one. `busy_ns` is the span's busy time so far."""
    cdef Span shadow
    with cython.critical_section(lock_of(span)):
        shadow, span.shadow = span.shadow, None
    if shadow is None or not shadow.recorded:
        return 0
    if shadow.outer is span or (is_generator(span) and not shadow.suspendable):
        busy_ns = AS_USUAL
    elif busy_ns >= 0:
        busy_ns -= shadow.busy_before_ns
    if shadow.outer is not None:
        shadow.outer.callees_ns += now - shadow.start_ns
    return write_end(shadow, now, busy_ns)


cdef inline bint is_generator(Span span) noexcept:
    return span.block.extras is not None and span.block.extras.part >= YIELDING


cdef int shadow_generator(Run run, bint pauses, PyThreadState* ts) except -1:
    """Switch shadows as a generator yields an item (`pauses`) or is resumed.

    An `await` does not count as a pause.
    """
    cdef Entry entry = run.entry
    cdef int64_t now = now_ns()
    if not run.span.recorded or run.span.ended or run.is_paused == pauses:
        return 0
    run.is_paused = pauses
    end_shadow(run.span, now, run.busy_at(now))
    if pauses:
        begin_shadow(run.span, run.span, True, ts)
    elif entry is not None:
        in_force(ts)  # Rebases the generator's entries, so `entry.saved` is its resumer's scope.
        begin_shadow(run.span, <Span>entry.saved, run.awaits, ts).busy_before_ns = run.busy_at(now)
    return 0


cdef int shadow_if_apart(Entry entry, PyThreadState* ts) except -1:
    """Give a new range a shadow if a traced function other than its parent is running it.

    That shadow lasts as long as the range. Generators use shadow_generator() instead.
    """
    cdef Span span = <Span>entry.value
    cdef Span caller = None if is_generator(span) else range_beneath(entry, ts)
    if caller is not None and caller is not span.outer and is_function(caller) and not caller.ended:
        begin_shadow(span, caller, span.suspendable, ts)
    return 0


cdef inline Span range_beneath(Entry entry, PyThreadState* ts):
    """The innermost range that this thread had open before `entry`, in this or an outer context."""
    cdef Stack stack = entry.owner
    cdef PyObject* context = current_context(ts)
    cdef Run run = this_thread(ts).resumed
    entry = entry.below
    while True:
        while entry is not None:
            if entry.change == ENTER_SCOPE and (<Span>entry.value).route is not None:
                return <Span>entry.value
            entry = entry.below
        stack = None if stack is None else stack.outer
        # Trio's event loop is such a generator.
        if stack is None and run is not None and run.part == YIELDING:
            stack, run = run.entry and run.entry.owner, None
        while stack is None:
            if (context := context_beneath(context)) == NULL:
                return None
            stack = stack_of_context(<object>context)
        take_over(stack)
        entry = stack.top
