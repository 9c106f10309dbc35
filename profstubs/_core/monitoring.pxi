# The sys.monitoring callbacks that time decorated functions on Python 3.12 and newer.
#
# annotating/monitoring.py turns their events on and off.

cdef Py_ssize_t watch_index = -1  # The index of the code objects' extra slot that holds a Watch.


@cython.final
cdef class Watch:
    """The annotations of one code object, outermost first."""

    cdef tuple blocks
    cdef bint hides  # It is a plain function that may return a generator or coroutine.
    cdef Tripwire tripwire


cdef void drop_watch(void* watch) noexcept:
    if watch != NULL:
        with cython.critical_section(shared_lock):
            lift_tripwire(&(<Watch>watch).tripwire)
        Py_DECREF(<PyObject*>watch)


def watch_code(code, tuple blocks not None, bint hides, int tool, /):
    """Make each call of that code a range."""
    global watch_index
    cdef Watch watch = Watch.__new__(Watch)
    watch.blocks, watch.hides = blocks, hides
    if not any([(<Block>block).needs_describing for block in blocks]):
        share(watch, blocks, *blocks)
    with cython.critical_section(shared_lock):
        if watch_index < 0:
            watch_index = PyUnstable_Eval_RequestCodeExtraIndex(drop_watch)
        PyUnstable_Code_SetExtra(code, watch_index, <void*>watch)
        Py_INCREF(watch)
        lay_tripwire(&watch.tripwire, code, tool)
        update_monitoring()


def blocks_watching(code, /):
    cdef Watch watch = watch_on(code) if watch_index >= 0 else None
    return () if watch is None else watch.blocks


def always_reporting_close(bytes bytecode not None, /):
    cdef bytearray changed = bytearray(bytecode)
    forbid_silent_close(changed, len(changed))
    return bytes(changed)


cdef inline Watch watch_on(code):
    cdef void* watch = NULL
    PyUnstable_Code_GetExtra(code, watch_index, &watch)
    return None if watch == NULL else <Watch>watch


cdef inline void count_calls(int64_t amount) noexcept:
    count(open_calls_of(own_guard()), amount)


cdef inline bint wants_events() noexcept:
    """Whether the events must be on: something listens, or a range that they began is open."""
    cdef int64_t open_calls = 0
    cdef int guard
    if listening:
        return True
    for guard in range(<int>GUARDS):
        open_calls += load_word(open_calls_of(guard))
    return open_calls > 0


cdef inline int update_monitoring() except -1:
    return switch_events() if watch_index >= 0 and monitoring != wants_events() else 0


cdef int switch_events() except -1:
    global monitoring, armed
    cdef bint wanted
    with cython.critical_section(shared_lock):
        if monitoring != (wanted := wants_events()):
            monitoring, armed = wanted, False
            _hooks.monitor()
            if wanted:
                armed = monitoring
    return 0


def is_monitoring():
    return monitoring


cdef enum Event:
    STARTS, RESUMES, IS_THROWN_INTO, YIELDS, RETURNS, UNWINDS


def on_start(code, _offset, /):
    handle(STARTS, code, None)


def on_resume(code, _offset, /):
    handle(RESUMES, code, None)


def on_throw(code, _offset, _error, /):
    handle(IS_THROWN_INTO, code, None)


def on_yield(code, _offset, _value, /):
    handle(YIELDS, code, None)


def on_return(code, _offset, value, /):
    handle(RETURNS, code, value)


def on_unwind(code, _offset, error, /):
    handle(UNWINDS, code, error)


cdef inline int handle(Event event, code, value) except -1:
    cdef Watch watch = watch_on(code)
    cdef bint resumable = (<PyCodeObject*>code).co_flags & RESUMABLE_CODE
    if watch is None and not resumable:
        return 0
    cdef PyThreadState* ts = PyThreadState_Get()
    begin_callback(ts)
    try:
        if event == STARTS and watch is not None:
            answer_doorbell()
        with cython.critical_section(own_lock()):
            count_calls(1)  # Keeps the events on, even if another thread stops listening just now.
            try:
                if resumable:
                    handle_generator(event, watch, value, ts)
                elif event == STARTS:
                    begin_calls(watch, ts)
                else:
                    end_calls(watch, event, value, ts)
            finally:
                count_calls(-1)
                update_monitoring()
    finally:
        end_callback(ts)
    return 0


cdef inline int begin_calls(Watch watch, PyThreadState* ts) except -1:
    cdef Entry entry
    cdef Run run
    for block in watch.blocks if listening and armed else ():
        if not watch.hides:
            entry = begin(<Block>block, AROUND_CALL, ts)
        elif (run := new_run(<Block>block, ts)) is not None:
            entry, run.entry.made = run.entry, run
        else:
            entry = None
        if entry is not None:
            entry.maker = watch
            count_calls(1)
    return 0


cdef inline int end_calls(Watch watch, Event event, value, PyThreadState* ts) except -1:
    """End this call's ranges. There are none if the call began while the events were off."""
    cdef Entry entry
    cdef Run run
    error = value if event == UNWINDS else None
    for _ in range(len(watch.blocks)):
        if (entry := entry_of_call(watch, ts)) is None:
            break
        count_calls(-1)
        if not watch.hides:
            leave(entry, error, ts)
            continue
        run, entry.made = entry.made, None
        if error is None and (generator := _hooks.unstarted_in(value)) is not None:
            run.detach(ts)
            attach(run, generator)
            _hooks.follow(generator)
        else:
            run.finish(error, ts)
    return 0


cdef int attach(Run run, generator) except -1:
    """Make the run end when the generator does, or at the latest when it is freed."""
    cdef Tag tag = tagged(generator)
    tag.runs = [run, *(tag.runs or ())]
    count_calls(1)
    return 0


cdef int handle_generator(Event event, Watch watch, value, PyThreadState* ts) except -1:
    cdef Runner* runner = innermost_runner(ts)
    cdef Tag tag = tag_on(runner)
    cdef Run run
    cdef Thread thread
    if event <= IS_THROWN_INTO:
        if event == IS_THROWN_INTO and resume_delegators(delegator_of(runner), runner, ts):
            _hooks.follow(<object>generator_of(runner))
        if tag is not None and tag.runs is not None:
            if not tag.has_role:
                known(walk_from(runner))
            for run in tag.runs:
                run.resume(runner, ts)
        if event == STARTS and watch is not None and listening and armed:
            tag = known(walk_from(runner))
            for block in watch.blocks:
                if (run := new_run(<Block>block, ts)) is not None:
                    run.settle(ts)
                    tag.runs = [run] if tag.runs is None else [*tag.runs, run]
                    count_calls(1)
    elif event == YIELDS:
        if tag is not None and tag.runs is not None:
            for run in reversed(tag.runs):
                if run.part == CONTEXT_MANAGER:
                    run.detach(ts)
                else:
                    run.suspend(ts)
        thread = this_thread(ts)
        while (run := thread.resumed) is not None and run.thrown_into == runner:
            run.suspend(ts)
    elif tag is not None and tag.runs is not None:
        finish_runs(tag, value if event == UNWINDS else None, ts)
    return 0


cdef bint resume_delegators(Runner* delegator, Runner* thrown_into, PyThreadState* ts) except -1:
    """Resume the runs of the delegators of a generator that throw() has entered.

    They get no event of their own unless the exception reaches them. Returns whether there are any.
    """
    cdef list runs = []
    cdef Tag tag
    cdef Run run
    while delegator != NULL:
        if (tag := tag_on(delegator)) is not None and tag.runs is not None:
            runs.extend(reversed(tag.runs))
        delegator = delegator_of(delegator)
    for run in reversed(runs):
        run.resume(run.runner, ts)
        run.thrown_into = thrown_into
    return len(runs) > 0


cdef int finish_runs(Tag tag, error, PyThreadState* ts) except -1:
    cdef Run run
    runs, tag.runs = tag.runs, None
    for run in runs:
        count_calls(-(run.function is None))
    for run in reversed(runs):
        run.finish(error, ts)
    return update_monitoring()
