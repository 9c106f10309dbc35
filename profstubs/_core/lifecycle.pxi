# Beginning and ending a range.

cdef enum How:
    CALL  # Around a plain call, which cannot be suspended.
    BLOCK  # Between two statements, where a generator or coroutine can be.
    RESUMABLE  # Around a whole generator or coroutine.
    DETACHED  # By handle. It has a parent but is no one's parent.


cdef inline bint is_plain(value) noexcept:
    return type(value) is str or type(value) is float or type(value) is bool or value is None or (
        type(value) is int and fits_64_bits(value)
    )


cdef inline bint fits_64_bits(value) noexcept:
    cdef int overflow = 0
    PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow


cdef inline object described(value, tuple modes):
    return value if is_plain(value) else describe(value, modes[1] == "enabled")


cdef inline Span prepare(Annotation note, Route route, State state, Span parent):
    cdef Span span = new_span(note, parent)
    span.route = route
    span.mode_state = state.modes
    if state.info is not None:
        span.chain = state.info
    if note.needs_describing:
        describe_fields(span, as_dict(note.fields))
    if frames:
        span.location = (note.extras and note.extras.location) or _hooks.locate()
    return span


cdef describe_fields(Span span, dict fields):
    span.own_fields = {str(key): described(v, span.mode_state) for key, v in fields.items()}


cdef Span begin(Annotation note, How how):
    """Open a range, or return None if it would go nowhere."""
    cdef Route route = note.domain.current_route()
    cdef Log log = route.log
    if log is None and not route.backends:
        return None
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef State state = current()
    cdef Span parent = visible_scope(state, ts)
    if parent is not None and parent.muted:
        return None
    cdef bint is_trigger = False
    if log is not None:
        is_trigger = log.trigger is not None and log.trigger == note.name
        if (is_trigger and not log.on_trigger()) or not log.admits():
            if not route.backends:
                return None
            log = None

    cdef Span span = prepare(note, route, state, parent)
    state = None  # Or nest() would have to copy it.
    cdef Thread thread = this_thread(ts)
    span.holds_window = is_trigger and log is not None
    number(span, thread)
    if how == BLOCK and ts.exc_info.previous_item != NULL:
        span.suspendable = True
        span.holder = find_holder(ts)
        # Only directly inside: something in between may be suspended while that one runs.
        if thread.resumed is not None and thread.resumed.times(ts.exc_info):
            span.timekeeper = thread.resumed
    elif how >= RESUMABLE:
        span.suspendable = True
    if span.mode_state is not empty.modes:
        span.muted = not _hooks.start_modes(span)
        if span.own_fields is not None:
            describe_fields(span, span.own_fields)
    if how != DETACHED:
        nest(span, ts)
    if span.muted:
        return span
    try:
        if route.backends:
            open_on_backends(span, thread)
        if log is not None:
            if route.timer is not None and not log.full:
                start_timing(span, thread)
            log.write(RANGE, span, thread, 0)
            if span.timekeeper is not None:
                span.busy_before_ns = span.timekeeper.busy_at(span.start_ns)
    except BaseException as error:  # From a signal handler, such as KeyboardInterrupt.
        end(span, error)
        raise
    return span


cdef int end(Span span, error) except -1:
    if span.ended:
        return 0
    span.ended = True
    cdef PyThreadState* ts = PyThreadState_Get()
    if span.holder != NULL:
        let_go(span)
    try:
        if error is not None and span.route is not None and is_failure(error):
            span.error = describe_error(error)
        if span.modes is not None:
            _hooks.end_modes(span)
    finally:  # A signal handler may raise wherever Python runs.
        try:
            if span.slot:
                record_end(span, span.route.log)
            if span.events is not None:
                stop_timing(span, this_thread(ts))
        finally:
            if span.context != NULL:
                unnest(span, ts)
            if span.closers is not None:
                close_on_backends(span, this_thread(ts))
    if span.holds_window and span.route.log.writable():
        span.route.log.on_trigger_end()
    if span.timekeeper is not None:
        span.timekeeper = None
    if span.covered is not None and not span.gone:
        span.covered = None
    if span.depth % LONGEST_FINISHED_CHAIN == LONGEST_FINISHED_CHAIN - 1:
        span.parent = forgotten
    return 0


cdef inline int record_end(Span span, Log log) except -1:
    cdef int64_t now = perf_counter_ns()
    # The duration goes last, so that a crash cannot leave a finished range without its error.
    if span.error is not None:
        log.detail(ERROR, None, span.error, span.slot)
    if span.timekeeper is not None:
        log.detail(BUSY, None, span.timekeeper.busy_at(now) - span.busy_before_ns, span.slot)
    return log.finish(span.slot, now - span.start_ns)


cdef int emit(Annotation note, int kind, number) except -1:
    """Send a mark or a counter sample."""
    cdef Route route = note.domain.current_route()
    cdef bint recorded = route.log is not None and route.log.admits()
    if not recorded and not route.backends:
        return 0
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef State state = current()
    cdef Span span = prepare(note, route, state, visible_scope(state, ts))
    cdef double value = to_float(number) if kind == COUNTER else 0
    if span.muted and kind == MARK:
        return 0
    if recorded:
        route.log.write(kind, span, this_thread(ts), float_bits(value))
    if route.backends:
        tell_backends(span, this_thread(ts), kind, value)
    return 0


cdef Span begin_scope(Annotation note):
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef Span span = new_span(note, visible_scope(current(), ts))
    number(span, this_thread(ts))
    span.holder = NULL if ts.exc_info.previous_item == NULL else find_holder(ts)
    nest(span, ts)
    return span


def begin_call(Annotation note not None):
    return begin(note, CALL) if listening else None


def end_call(Span span not None, error, /):
    end(span, error)
