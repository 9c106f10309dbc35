# Keeping a traced function's self time right where the log's tree is not the stack of calls.
#
# A generator stays under the function that first ran it, a work item goes under its submitter, and
# a request under nothing. So the function that really runs one gets a shadow of it: a range that
# no answer shows, and that counts as a child's time. A generator's pauses are shadows inside it.

cdef Function no_function = Function(IGNORED, "shadow", "")  # For the shadows of other ranges.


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
    """Given the busy time of the span so far."""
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
    """It has yielded an item, or else it is running. An `await` is no pause."""
    cdef Entry entry = run.entry
    cdef int64_t now = now_ns()
    if not run.span.recorded or run.span.ended or run.is_paused == pauses:
        return 0
    run.is_paused = pauses
    end_shadow(run.span, now, run.busy_at(now))
    if pauses:
        begin_shadow(run.span, run.span, True, ts)
    elif entry is not None:
        in_force(ts)  # This lays its entries over those of its present resumer.
        begin_shadow(run.span, <Span>entry.saved, run.awaits, ts).busy_before_ns = run.busy_at(now)
    return 0


cdef int shadow_if_apart(Entry entry, PyThreadState* ts) except -1:
    """Any range but a generator's has one shadow for all of its time, if it needs any."""
    cdef Span span = <Span>entry.value
    cdef Span caller = None if is_generator(span) else range_beneath(entry, ts)
    if caller is not None and caller is not span.outer and is_function(caller) and not caller.ended:
        begin_shadow(span, caller, span.suspendable, ts)
    return 0


cdef inline Span range_beneath(Entry entry, PyThreadState* ts):
    """The innermost range that this thread had open, in this context or one that it came from."""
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
        if stack is None and run is not None and run.part == YIELDING:  # As Trio's loop is.
            stack, run = run.entry and run.entry.owner, None
        while stack is None:
            if (context := context_beneath(context)) == NULL:
                return None
            stack = stack_of_context(<object>context)
        take_over(stack)
        entry = stack.top
