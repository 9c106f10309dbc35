# Beginning and ending a range.

cdef enum How:
    AROUND_CALL  # A plain call, which only a greenlet can suspend.
    BETWEEN_STATEMENTS  # A block, which a generator or coroutine can suspend.
    PUSHED  # From range_push(). It can be suspended just as a block can.
    AROUND_RUN  # A whole generator or coroutine.
    BY_HANDLE  # From range_start(). It has a parent, but does not become the scope.


cdef inline Span prepare(Block block, Route route, State state):
    cdef Span span = new_span(block, state.scope)
    span.route, span.disabled = route, state.disabled
    if state.info is not None:
        span.chain = state.info
    if block.needs_describing or (block.extras is not None and block.extras.links is not None):
        # A span lives on as a parent, so it must not keep users' objects or linked ranges alive.
        span.block = block.copy()
        if block.needs_describing:
            span.block.value = described_pairs(block.value, span.disabled)
        if block.extras is not None and block.extras.color is not None:
            span.block.extras = new_extras(block.extras.color, None, None)
    if frames:
        span.location = (block.extras and block.extras.location) or locate()
    return span


cdef inline bint is_muted(State state) noexcept:
    return state.scope is not None and state.scope.muted


cdef inline bint is_recorded(Route route, State state) noexcept:
    return route.log is not None and route.log.is_open() and not route.log.leaves_out(state.scope)


cdef Entry begin(Block block, How how, PyThreadState* ts):
    """Open a range and return its entry, or None if the range would go nowhere.

    For BY_HANDLE, the entry is on no stack.
    """
    cdef State state = in_force(ts)
    cdef Route route = block.domain.route_for(state.keys)
    if is_muted(state):
        return None
    cdef bint is_trigger = route.log is not None and route.log.is_triggered_by(block)
    cdef bint recorded = route.log.counts_in() if is_trigger else is_recorded(route, state)
    cdef bint goes_anywhere = recorded or len(route.backends) > 0
    # A trigger outside the capture window still needs a span, to keep its children out too.
    if not (goes_anywhere or is_trigger):
        return None

    cdef Span span = prepare(block, route, state)
    cdef Thread thread = this_thread(ts)
    if is_trigger:
        span.holds_window = recorded
        span.outside_window_of = 0 if recorded else route.log.recording
    span.switches = context_switches(ts)
    charge_untimed_events(span.outer, ts)
    if not is_function(span):
        number(span)
    if how >= AROUND_RUN:
        span.suspendable = True
    elif how != AROUND_CALL and not is_thread(innermost_runner(ts)):
        span.suspendable = True
        # Use the run's busy time only for a block directly inside it. A generator in between could
        # be suspended while the run goes on.
        if thread.resumed is not None and thread.resumed.times(innermost_runner(ts)):
            span.timekeeper = thread.resumed
    else:
        span.suspendable = in_greenlet(thread, ts)
    if state.modes and state.disabled != ALL_DISABLED and goes_anywhere:
        span.muted = not start_modes(span, state.modes, ts)
        if span.own_fields is not None:
            describe_own_fields(span)

    cdef Entry entry
    if how == BY_HANDLE:
        entry = Entry.__new__(Entry)
        entry.value = span
    else:
        entry = add(ENTER_SCOPE, span, PUSH if how == PUSHED else BLOCK, ts)
    if span.sampling:
        begin_sampled(span, recorded)
    if span.muted:
        return entry
    cdef bint interrupted = True
    try:
        if route.backends:
            open_on_backends(span, thread)
        if recorded:
            if route.timer is not None and route.log.lane_for(thread).cause < 0:
                start_timing(span, thread)
            write_node(RANGE, span, thread, 0, block.extras)
            if span.timekeeper is not None:
                span.busy_before_ns = span.timekeeper.busy_at(span.start_ns)
            if tracing_epoch & 1 and how != BY_HANDLE:
                shadow_if_apart(entry, ts)
        interrupted = False
    finally:
        if interrupted:  # A signal handler has raised, as with KeyboardInterrupt.
            leave(entry, sys.exception(), ts)
    return entry


cdef int describe_own_fields(Span span) except -1:
    given = list(span.own_fields.items())
    span.own_fields.clear()
    span.own_fields.update([(str(key), described(value, span.disabled)) for key, value in given])
    return 0


cdef int end(Span span, error, PyThreadState* ts) except -1:
    if span.ended or count_up(&span.ended) > 1:
        return 0
    try:
        if error is not None and span.route is not None and is_failure(error):
            # A traced function gets only the type. The message may reveal arguments, and making it
            # runs the program's code.
            span.error = type(error).__name__ if is_function(span) else describe_error(error)
        if span.modes is not None:
            end_modes(span, ts)
    finally:  # A signal handler may raise wherever Python runs.
        try:
            if span.recorded:
                record_end(span, ts)
            if span.sampling:
                end_sampled(span, this_thread(ts))
            if span.events is not None:
                stop_timing(span, this_thread(ts))
        finally:
            release(span, ts)
    return 0


cdef inline int release(Span span, PyThreadState* ts) except -1:
    """Close an ended span on its backends and in the capture window, and drop its references."""
    if span.is_on_backends:
        close_on_backends(span, this_thread(ts))
    if span.holds_window and span.route.log.writable():
        span.route.log.on_trigger_end()
    if span.timekeeper is not None:
        span.timekeeper = None
    if span.shadow is not None:
        with cython.critical_section(lock_of(span)):
            previous_shadow, span.shadow = span.shadow, None
    if may_forget_parent(span):
        with cython.critical_section(lock_of(span)):
            previous, span.outer = span.outer, forgotten
    return 0


cdef bint is_failure(error) except -1:
    """False for the exceptions with which an iterator, a generator or a program simply ends."""
    if isinstance(error, SystemExit):
        return error.code is not None and error.code != 0
    return not isinstance(error, (GeneratorExit, StopIteration, StopAsyncIteration))


cdef inline int record_end(Span span, PyThreadState* ts) except -1:
    if span.sampled_children is not None:
        write_skipped_time(span, this_thread(ts))
    # A generator's range is not the task's scope, so before_late_turn() may have missed it.
    if span.suspendable and is_late_turn():
        note_resumed(span)
    cdef int64_t now = now_ns(), busy_ns = AS_USUAL
    note_running(span, span.start_ns, now)
    charge_untimed_events(span, ts)
    if span.timekeeper is not None:
        if span.timekeeper.knows_busy_time(ts):
            busy_ns = max(span.timekeeper.busy_at(now) - span.busy_before_ns, 0)
    elif not span.suspendable and greenlet_may_have_run(span.switches, ts):
        busy_ns = UNKNOWN
    elif span.suspendable and is_function(span) and span.switches == context_switches(ts):
        busy_ns = now - span.start_ns  # A plain call, during which its greenlet did not switch.
    if span.shadow is not None:
        end_shadow(span, now, busy_ns)
    return write_end(span, now, busy_ns)


cdef int emit(Block block, Kind kind, number) except -1:
    """Send a mark or a counter sample."""
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef State state = in_force(ts)
    cdef Route route = block.domain.route_for(state.keys)
    cdef bint recorded = is_recorded(route, empty if kind == COUNTER else state)
    if not (recorded or route.backends) or (kind == MARK and is_muted(state)):
        return 0
    cdef Span span = prepare(block, route, state)
    cdef double value = to_float(number) if kind == COUNTER else 0
    if recorded:
        write_node(kind, span, this_thread(ts), float_bits(value), block.extras)
    if route.backends:
        tell_backends(span, this_thread(ts), kind, value)
    return 0


cdef double to_float(number) except? -1:
    try:
        if type(number) is not int and type(number) is not float and hasattr(number, "item"):
            number = number.item()  # float() of a tensor may warn.
        number = float(number)
    except Exception as error:
        raise_if_signalled(error)
        number = float("nan")
    return number


cdef int add_fields(Domain domain, dict fields) except -1:
    """Add fields to the innermost open range, or to the innermost of `domain` if that is given."""
    cdef State state = in_force(PyThreadState_Get())
    cdef Span span = state.scope
    while span is not None and not span.muted and (
        span.route is None or span.ended
        or (is_function(span) if domain is None else span.block.domain.name != domain.name)
    ):
        span = parent_of(span)
    if span is None or span.muted:
        return 0
    cdef tuple pairs = described_pairs(as_pairs(fields), state.disabled)
    if span.is_on_backends or span.modes is not None or span.place_among_open:
        span.fields.update(as_dict(pairs))
    if span.recorded and span.route.log.is_open():
        write_late_fields(span, pairs)
    return 0
