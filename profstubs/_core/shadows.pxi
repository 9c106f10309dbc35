# Keeping a traced function's self time right when what it runs is not its child in the log.
#
# A generator stays under the function that first ran it, a work item goes under its submitter, and
# a request under nothing. So the function that really runs one gets a shadow of it: a range that
# no answer shows, and that counts as a child's time.

cdef Function no_function = Function(IGNORED, "shadow", "")  # For the shadows of other ranges.


cdef inline Span begin_shadow(Span span, Function function, Span caller, PyThreadState* ts):
    if not (span.recorded and span.route.log.is_open()):
        return None
    function = no_function if function is None else function
    cdef Span shadow = new_span(function.block_for(SHADOW), caller)
    shadow.route = span.route
    write_node(RANGE, shadow, this_thread(ts), 0, None)
    return shadow if shadow.recorded else None


cdef inline int end_shadow(Span shadow, int64_t now, int64_t busy_ns) except -1:
    if shadow.outer is not None:
        shadow.outer.callees_ns += now - shadow.start_ns
    return write_end(shadow, now, busy_ns)


cdef inline int shadow_step(Run run, PyThreadState* ts) except -1:
    """A generator has one for each time that it is resumed."""
    cdef Entry entry = run.entry
    if run.part >= YIELDING and run.shadow is None and entry is not None:
        in_force(ts)  # This lays its entries over those of its present resumer.
        run.shadow = begin_shadow(run.span, run.function, <Span>entry.saved, ts)
    return 0


cdef int shadow_if_apart(Entry entry, PyThreadState* ts) except -1:
    """Any other range has one for all of its time."""
    cdef Span span = <Span>entry.value
    cdef Extras extras = span.block.extras
    if extras is not None and extras.part >= YIELDING:
        return 0
    cdef Span caller = range_beneath(entry, ts)
    if caller is not None and caller is not span.outer and is_function(caller) and not caller.ended:
        span.shadow = begin_shadow(span, None if extras is None else extras.function, caller, ts)
    return 0


cdef inline Span range_beneath(Entry entry, PyThreadState* ts):
    """The innermost range that this thread had open, in this context or one that it came from."""
    cdef Stack stack = entry.owner
    cdef PyObject* context = current_context(ts)
    entry = entry.below
    while True:
        while entry is not None:
            if entry.change == ENTER_SCOPE and (<Span>entry.value).route is not None:
                return <Span>entry.value
            entry = entry.below
        stack = None if stack is None else stack.outer
        while stack is None:
            if (context := context_beneath(context)) == NULL:
                return None
            stack = stack_of_context(<object>context)
        take_over(stack)
        entry = stack.top
