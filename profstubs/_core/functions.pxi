# What the source `functions` knows about each function, and the rules for retiring one.
#
# A function is on trial until it proves too short to be worth timing. Then it is retired: it is no
# longer traced, and readers drop the ranges that it already has. sources/functions.py decides which
# functions are traced at all, and tracing.pxi makes their ranges.

cdef enum:
    # A library's function is also retired if it is a thin wrapper: after this many calls, most of
    # its time is in its callees, and its mean busy time is under this.
    PASSING_CALLS = 200
    PASSING_BUSY_NS = 500_000
    # A recursive function is retired at these depths, for calls and for generators. Removing its
    # open calls takes quadratic time, and so does passing items through a chain of generators.
    DEEPEST_CALLS = 500
    DEEPEST_RUNS = 16

cdef enum Treatment:
    IGNORED  # It has no range.
    QUIET  # It has no range, and neither has anything that it calls.
    RETIRED
    ON_TRIAL  # It is traced, and may be retired.
    CHOSEN  # It is traced, and never retired.

TREATMENTS = IGNORED, QUIET, ON_TRIAL, CHOSEN

cdef Domain functions_domain = Domain("functions")
# The index of the code objects' extra slot that holds a Function.
cdef Py_ssize_t function_index = -1
cdef int64_t tracing_epoch = 0  # Goes up at each start and stop, and is odd while tracing is on.
cdef int64_t functions_made = 0
cdef list traced_functions = [], retired_keys = []
cdef set threads_displaced = set()  # The ids of threads where another profiler has replaced ours.


@cython.final
cdef class Function:
    """One function's tracing state. Code objects with the same name, module and line share one."""

    cdef Treatment treatment
    cdef int64_t epoch
    cdef str name, location
    cdef str definition  # `module:line`
    cdef uint64_t serial
    cdef list blocks  # Its Block for each Part, made on first use.
    cdef dict calls  # The entries of its open calls, by the address of their frame.
    cdef set runs

    # The statistics of its trial. Without a GIL threads race on these, which is accepted: it can
    # only change when the function is retired.
    cdef int64_t short_ns, short_calls_left, steps
    cdef int64_t time_ns  # The total time for which at least one call was open.
    cdef void* outermost  # The frames of its outermost and its latest open call.
    cdef void* latest
    cdef int64_t outermost_since_ns, latest_since_ns
    cdef int64_t ranges, total_ns, own_ns, busy_ns  # Totals over its finished ranges.
    cdef bint is_a_root  # It is a task's outermost function, so no caller could absorb its time.

    cdef bint is_own  # It is the program's own code, and not a library's.
    cdef int64_t sighted_in  # The last `sighting_round` in which it was seen after it was retired.

    def __init__(
        self, Treatment treatment, str name=None, str definition=None, str location=None,
        int64_t short_calls=0, bint is_own=False, int64_t short_ns=0,
    ):
        self.treatment = treatment
        self.name, self.definition, self.location = name, definition, location
        self.short_calls_left, self.is_own, self.short_ns = short_calls, is_own, short_ns
        self.serial = shared_add(&functions_made, 1)
        self.blocks, self.calls, self.runs = [None] * PARTS, {}, set()
        with cython.critical_section(shared_lock):
            self.epoch = tracing_epoch if tracing_epoch & 1 else -1
            if treatment >= ON_TRIAL:
                traced_functions.append(self)

    cdef inline Block block_for(self, Part part):
        cdef Block block = self.blocks[<int>part]
        if block is None:
            block = new_annotation(functions_domain, self.name)
            block.extras = new_extras(None, None, self.location)
            block.extras.function, block.extras.part = self, part
            block.extras.traits = function_traits(part, self.is_own)
            block.extras.traits |= self.serial << DEFINITION_SHIFT
            with cython.critical_section(lock_of(self)):
                if self.blocks[<int>part] is None:
                    self.blocks[<int>part] = block
        return block

    cdef inline void enters(self, void* frame, bint begins_call) noexcept:
        """Count a start or a resumption.

        For the trial, each stretch between a generator's yields is a call. A coroutine is one call.
        """
        self.steps += 1
        if begins_call:
            self.latest, self.latest_since_ns = frame, now_ns()
            if self.outermost == NULL:
                self.outermost, self.outermost_since_ns = frame, self.latest_since_ns

    cdef inline void discount(self, void* frame) noexcept:
        """Take the time that backends and modes spent opening the range out of the trial.

        A slow backend must not make a short function seem long.
        """
        cdef int64_t cost_ns = now_ns() - self.latest_since_ns
        self.latest_since_ns += cost_ns
        # For a nested call, closing its range also falls inside the outermost, and costs as much.
        self.outermost_since_ns += cost_ns if self.outermost == frame else 2 * cost_ns

    cdef inline void count_range(self, Span span, int64_t now, int64_t busy_ns) noexcept:
        cdef int64_t duration_ns = now - span.start_ns
        cdef Span caller = parent_of(span)
        self.ranges += 1
        self.total_ns += duration_ns
        self.own_ns += max(duration_ns - span.callees_ns, 0)
        self.busy_ns += duration_ns if busy_ns < 0 else busy_ns
        if caller is not None and span.shadow is None:
            caller.callees_ns += duration_ns

    cdef inline bint only_passes_on(self) noexcept:
        return (
            self.ranges >= PASSING_CALLS and not self.is_own
            and self.own_ns < min(self.ranges * self.short_ns, self.total_ns) // 2
            and self.busy_ns < self.ranges * PASSING_BUSY_NS
        )

    cdef inline bint proves_short(self, void* frame, int64_t now, bint ends_call) noexcept:
        """Count a return or a yield, and say whether enough calls, and the mean, have been short.

        The mean counts the time of nested calls only once. Otherwise a recursive function would
        never be short.
        """
        cdef int64_t open_ns = 0
        if self.latest == frame and ends_call:
            self.short_calls_left -= now - self.latest_since_ns < self.short_ns
            self.latest = NULL
        if self.outermost != NULL:
            open_ns = now - self.outermost_since_ns
        if self.outermost == frame and ends_call:
            self.time_ns, self.outermost, open_ns = self.time_ns + open_ns, NULL, 0
        if self.short_calls_left > 0 or self.is_a_root:
            return False
        return self.time_ns + open_ns < self.steps * self.short_ns

    cdef inline bint recurses_past(self, Py_ssize_t depth, Span span) except -1:
        if len(self.calls) + len(self.runs) <= depth or self.treatment != ON_TRIAL:
            return False
        while span is not None and not span.ended:
            depth -= is_function(span) and span.block.extras.function is self
            span = parent_of(span)
        return depth < 0


cdef Function untraced = Function(IGNORED)  # The one Function that is valid in every epoch.
share(untraced)


cdef void drop_function(void* function) noexcept:
    if function != NULL and HAS_GIL:  # Without a GIL it leaks, as a thread may be about to use it.
        Py_DECREF(<PyObject*>function)


cdef inline PyObject* known_function(PyObject* code) noexcept:
    cdef void* found = NULL
    PyUnstable_Code_GetExtra(<object>code, function_index, &found)
    if found != NULL and ((<Function>found).epoch == tracing_epoch or found == <void*>untraced):
        return <PyObject*>found
    return NULL


cdef int claim_function_index() except -1:
    global function_index
    with cython.critical_section(shared_lock):
        if function_index < 0:
            function_index = PyUnstable_Eval_RequestCodeExtraIndex(drop_function)
    return 0


cdef int set_function(code, Function function) except -1:
    with cython.critical_section(shared_lock):
        PyUnstable_Code_SetExtra(code, function_index, <void*>function)
        Py_INCREF(function)
    return 0


cdef Function meet(code, PyThreadState* ts):
    """Classify the running code at its first event, and store the result on the code object."""
    if watch_index >= 0 and watch_on(code) is not None:
        return untraced
    # The body of a module or class runs only once, and an import can run thousands of them, so they
    # are not worth classifying there.
    if not (<PyCodeObject*>code).co_flags & CO_OPTIMIZED and is_quiet(this_thread(ts)):
        set_function(code, untraced)
        return untraced
    cdef Function function = _hooks.classify(code, <object>PyEval_GetGlobals())
    set_function(code, function)
    if function.is_own:
        begin_sightings(sighted_for)
    return function


def leave_out(code, bint is_annotated, /):
    """Stop tracing a code object, because an annotation or another source covers its calls."""
    claim_function_index()
    cdef PyObject* known = known_function(<PyObject*>code)
    if known != NULL and (<Function>known).treatment >= ON_TRIAL:
        with cython.critical_section(own_lock()):
            retire_function(<Function>known, PyThreadState_Get())
    if is_annotated:
        set_function(code, untraced)


cdef int retire_function(Function function, PyThreadState* ts) except -1:
    """Stop tracing a function, and note that in the log so that readers drop all its ranges."""
    cdef Route route = functions_domain.route_for(no_keys)
    if route.log is not None and route.log.trigger == function.name:
        function.treatment = CHOSEN  # It is the capture window's trigger, so every call counts.
        return 0
    with cython.critical_section(shared_lock):
        if function.treatment == RETIRED or function.epoch != tracing_epoch:
            return 0
        function.treatment, function.sighted_in = RETIRED, sighting_round
        retired_keys.append(function_key(function.name, function.definition))
    if route.log is not None:
        route.log.lane_for(this_thread(ts)).write_retired()
    drop_calls([function], True, ts)
    if route.backends:  # Backends already have its first calls, so mark where those stop.
        mark = new_annotation(functions_domain, f"retired {function.name}")
        tell_backends(prepare(mark, route, empty), this_thread(ts), MARK, 0)
    return 0


cdef int drop_calls(list functions, bint are_retired, PyThreadState* ts) except -1:
    """Remove the functions' open calls on every thread, as no event will end them now."""
    cdef Function function
    cdef list found = []
    for function in functions:
        for frame in list(function.calls):
            if (entry := function.calls.pop(frame, None)) is not None:
                found.append(((<Span>(<Entry>entry).value).depth, len(found), entry))
        for run in list(function.runs):
            found.append(((<Run>run).span.depth, len(found), run))
    for _, _, call in sorted(found, reverse=True):  # Innermost first, so no stack is rebuilt.
        drop_call(call, are_retired, ts)
    return 0


cdef int drop_call(call, bint is_retired, PyThreadState* ts) except -1:
    """Remove one open call, given as a Run or as the Entry of a plain call."""
    cdef Span span = (<Run>call).span if type(call) is Run else <Span>(<Entry>call).value
    # Backends close it only once it is on top of the native stack, so the ranges above are not
    # split.
    span.is_dropped = True
    if not is_retired and count_up(&span.ended) == 1:  # Its true end is unknown, so record none.
        release(span, ts)
    end(span, None, ts)
    entry = (<Run>call).give_up(ts) if type(call) is Run else call
    return 0 if entry is None else remove(<Entry>entry, ts)


# Sightings. A report lists the retired functions inside each range, but a function's first calls
# show only its first callers. So a new round of sightings begins when the program reaches a new
# function of its own, or a recording opens. In each round, the next call of each retired function
# is recorded as a mark.

cdef enum:
    # Each sighting delays the next round by this, which keeps their cost to about 1% of the time.
    QUIET_NS_PER_SIGHTING = 400_000

cdef int64_t sighting_round = 0, next_round_ns = 0
cdef uint64_t sighted_for = 0  # The token of the log that most recently got a function's range.


cdef int begin_sightings(uint64_t log_token) except -1:
    global sighting_round, next_round_ns, sighted_for
    cdef bint is_due = now_ns() >= next_round_ns or log_token != sighted_for
    sighted_for = log_token
    if retired_keys and is_due:
        sighting_round += 1
        next_round_ns = now_ns()
        _hooks.restart_events()
    return 0


cdef int sight(Function function, PyThreadState* ts) except -1:
    global next_round_ns
    function.sighted_in = sighting_round
    next_round_ns += QUIET_NS_PER_SIGHTING
    cdef Thread thread = this_thread(ts)
    if is_quiet(thread):
        return 0
    cdef State state = in_force(ts)
    cdef Route route = functions_domain.route_for(state.keys)
    if is_recorded(route, state) and not is_muted(state):
        write_node(MARK, prepare(function.block_for(CALLED), route, state), thread, 0, None)
    return 0


def begin_tracing():
    global tracing_epoch, next_round_ns
    claim_function_index()
    threads_displaced.clear()
    with cython.critical_section(shared_lock):
        tracing_epoch, next_round_ns = tracing_epoch + 1 | 1, 0


def end_tracing():
    global tracing_epoch, traced_functions, retired_keys
    with cython.critical_section(shared_lock):
        tracing_epoch = (tracing_epoch | 1) + 1
        functions, traced_functions, retired_keys = traced_functions, [], []
    with cython.critical_section(own_lock()):
        drop_calls(functions, False, PyThreadState_Get())
