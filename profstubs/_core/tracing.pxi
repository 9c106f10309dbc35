# Turning the interpreter's call events into the ranges of the source `functions`.

cdef enum:
    RECURSION_ROOM = 100  # Extra frames for our Python code, which may run at the recursion limit.
    AWAITING_CODE = CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR


cdef inline bint trace(Event event, PyObject* code, PyObject* value, PyThreadState* ts) except -1:
    """Handle one event. Returns whether this event can be disabled for the code."""
    cdef PyObject* known = known_function(code)
    if known != NULL and is_done_with(known, event):
        return True
    return trace_safely(event, <object>code, <object>value, ts)


cdef inline bint is_done_with(PyObject* function, Event event) noexcept:
    if (<Function>function).treatment == RETIRED:
        return event != STARTS or (<Function>function).sighted_in == sighting_round
    return (<Function>function).treatment == IGNORED


cdef bint trace_safely(Event event, code, value, PyThreadState* ts) except -1:
    cdef PyObject* known = known_function(<PyObject*>code)
    cdef Function function
    cdef bint is_done = False
    cdef int64_t epoch = tracing_epoch
    if not epoch & 1:
        return False
    add_recursion_room(ts, RECURSION_ROOM)
    # From Python 3.12 on, torch.compile leaves the frames of a callback alone by itself.
    compiler = swap_compiler(None) if PY_VERSION_HEX < 0x030C0000 else None
    try:
        function = meet(code, ts) if known == NULL else <Function>known
        with cython.critical_section(own_lock()):
            trace_function(function, event, (<PyCodeObject*>code).co_flags, value, ts)
        # If tracing has restarted meanwhile, disabling the event would lose it for the new epoch.
        is_done = epoch == tracing_epoch and function.treatment in (IGNORED, RETIRED)
    except BaseException as error:
        if is_the_programs(error):
            raise
        _hooks.fail_source("functions", error)
    finally:
        add_recursion_room(ts, -RECURSION_ROOM)
        if compiler is not None:
            swap_compiler(compiler)
    return is_done


cdef inline object swap_compiler(callback):
    """Set torch.compile's frame callback for this thread, and return the previous one.

    Setting None keeps it from compiling our own Python code.
    """
    return None if _hooks.set_compiler is None else _hooks.set_compiler(callback)


cdef inline bint is_quiet(Thread thread) noexcept:
    return thread.in_backend or thread.quiet_in == tracing_epoch


cdef inline int trace_function(
    Function function, Event event, int flags, value, PyThreadState* ts
) except -1:
    cdef Thread thread = this_thread(ts)
    cdef void* frame = frame_address(ts)
    cdef bint is_short
    if function.treatment < ON_TRIAL:
        if function.treatment == RETIRED and event == STARTS:
            sight(function, ts)
        elif function.treatment == QUIET and event == STARTS and thread.quiet_in != tracing_epoch:
            thread.quiet_in, thread.quiet_frame = tracing_epoch, frame
        elif function.treatment == QUIET and event != STARTS and thread.quiet_frame == frame:
            thread.quiet_in = 0
        return 0

    # The trial goes on even where ranges go nowhere. Otherwise a short function that runs there
    # would never be retired, and would keep its full cost.
    if event <= IS_THROWN_INTO:
        is_short = enter_frame(function, event, flags, frame, thread, ts)
    else:
        is_short = leave_frame(function, event, flags, frame, value, ts)
    if is_short and function.treatment == ON_TRIAL:
        retire_function(function, ts)
    return 0


cdef inline Run running(Function function, PyThreadState* ts):
    """The function's Run for the innermost running generator or coroutine, or None."""
    cdef Tag tag = tag_on(innermost_runner(ts))
    cdef Run run = tag.runs[-1] if tag is not None and tag.runs else None
    return run if run is not None and run.function is function else None


cdef inline bint enter_frame(
    Function function, Event event, int flags, void* frame, Thread thread, PyThreadState* ts
) except -1:
    """Handle a start or a resumption. Returns whether the function should be retired."""
    cdef Run run
    cdef bint has_yielded_item = flags & CO_ASYNC_GENERATOR and function.latest == NULL
    function.enters(frame, event == STARTS or not flags & AWAITING_CODE or has_yielded_item)
    if event != STARTS:
        charge_untimed_events(None, ts)
        handle_generator(event, None, None, ts)
        if (run := running(function, ts)) is not None and run.part >= YIELDING:
            shadow_generator(run, False, ts)
        return False
    return listening and not is_quiet(thread) and begin_function(function, flags, frame, ts)


cdef inline bint leave_frame(
    Function function, Event event, int flags, void* frame, value, PyThreadState* ts
) except -1:
    """Handle a yield, a return or an unwind. Returns whether the function should be retired."""
    cdef int64_t now = now_ns()
    cdef bint ends_call = event != YIELDS or not flags & AWAITING_CODE or is_async_yield(value)
    cdef Run run
    if flags & RESUMABLE_CODE:
        run = running(function, ts)
        if event == YIELDS:
            charge_untimed_events(None, ts)
        elif run is not None and run.part < YIELDING:
            function.count_range(run.span, now, run.busy_at(now) if run.timed else -1)
        handle_generator(event, None, value, ts)
        if event == YIELDS and ends_call and run is not None and run.part >= YIELDING:
            shadow_generator(run, True, ts)
    elif function.calls and (entry := function.calls.pop(<size_t>frame, None)) is not None:
        function.count_range(<Span>(<Entry>entry).value, now, -1)
        end_function(<Entry>entry, value if event == UNWINDS else None, ts)
    return function.proves_short(frame, now, ends_call) or function.only_passes_on()


cdef inline bint begin_function(
    Function function, int flags, void* frame, PyThreadState* ts
) except -1:
    """Open the range of a call. Returns whether the function has recursed too deeply."""
    cdef Entry entry
    cdef Run run
    cdef Span span
    cdef Part part
    if not flags & RESUMABLE_CODE:
        part = TASK if context_was_entered(ts) and in_force(ts).top is None else CALLED
        if (entry := begin(function.block_for(part), AROUND_CALL, ts)) is None:
            return False
        span = <Span>entry.value
        lost = function.calls.pop(<size_t>frame, None) if function.calls else None
        function.calls[<size_t>frame] = entry
        if lost is not None:  # An earlier call at this frame address ended without an event.
            drop_call(lost, False, ts)
    elif (run := begin_run(function, ts)) is not None:
        span = run.span
    else:
        return False
    span.start_ns = span.start_ns or now_ns()
    if span.is_on_backends or span.modes is not None:
        function.discount(frame)
    if span.block.extras.part == TASK and (function.is_own or flags & RESUMABLE_CODE):
        function.is_a_root = True
    if span.recorded and span.route.log.token != sighted_for:
        begin_sightings(span.route.log.token)
    # The function was retired, or tracing stopped, while this range was being opened.
    if function.treatment == RETIRED or function.epoch != tracing_epoch:
        drop_calls([function], function.treatment == RETIRED, ts)
    return function.recurses_past(DEEPEST_RUNS if flags & RESUMABLE_CODE else DEEPEST_CALLS, span)


cdef inline Run begin_run(Function function, PyThreadState* ts):
    cdef Walk walk = walk_from(innermost_runner(ts))
    cdef Tag tag = known(walk)
    cdef Part part = CALLED
    if tag.role == LENDS:
        part = CONTEXT_MANAGER
    elif tag.role == HOLDS:
        part = YIELDING
    elif walk_out(walk).at == NULL:
        part = TASK
    cdef Run run = new_run(function.block_for(part), ts)
    if run is not None:
        run.function, run.part = function, part
        run.settle(ts)
        tag.runs = [run] if tag.runs is None else [*tag.runs, run]
        function.runs.add(run)
        if part >= YIELDING:
            run.is_paused = True
            shadow_generator(run, False, ts)
    return run


cdef inline int end_function(Entry entry, error, PyThreadState* ts) except -1:
    # Ranges that the function pushed must survive an exception, as they would with no tracing.
    entry.pushes_before = pushes
    return leave(entry, error, ts)


# Python 3.12 and newer: the callbacks of sys.monitoring.

cdef object DISABLE = getattr(getattr(sys, "monitoring", None), "DISABLE", None)


cdef inline object monitored(Event event, code, value):
    cdef bint is_done = trace(event, <PyObject*>code, <PyObject*>value, PyThreadState_Get())
    return DISABLE if is_done and event != IS_THROWN_INTO and event != UNWINDS else None


def trace_start(code, _offset, /):
    return monitored(STARTS, code, None)


def trace_resume(code, _offset, /):
    return monitored(RESUMES, code, None)


def trace_throw(code, _offset, _error, /):
    return monitored(IS_THROWN_INTO, code, None)


def trace_yield(code, _offset, value, /):
    return monitored(YIELDS, code, value)


def trace_return(code, _offset, _value, /):
    return monitored(RETURNS, code, None)


def trace_unwind(code, _offset, error, /):
    return monitored(UNWINDS, code, error)
