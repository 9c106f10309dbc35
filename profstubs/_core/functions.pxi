# What the source `functions` knows of each function, and the rule that retires short ones.
# sources/functions.py decides which are traced, and tracing.pxi makes their ranges.

cdef enum:
    # A library's function is also retired if it only passes on, often and to something brief.
    PASSING_CALLS = 200
    PASSING_BUSY_NS = 500_000
    # A recursion is retired at these depths. Taking out its open calls takes quadratic time, and so
    # does each item that passes through a chain of generators.
    DEEPEST_CALLS = 500
    DEEPEST_RUNS = 16

cdef enum Treatment:
    IGNORED  # It has no range.
    QUIET  # Nor has anything that it calls.
    RETIRED
    ON_TRIAL
    CHOSEN  # It is never retired.

TREATMENTS = IGNORED, QUIET, ON_TRIAL, CHOSEN

cdef Domain functions_domain = Domain("functions")
cdef Py_ssize_t function_index = -1  # Where a code object keeps its Function.
cdef int64_t tracing_epoch = 0  # It is odd while functions are traced.
cdef int64_t functions_made = 0
cdef list traced_functions = [], retired_keys = []
cdef set threads_displaced = set()  # By id: those that have had another profile function.


@cython.final
cdef class Function:
    """Code objects of the same name, module and line share one."""

    cdef Treatment treatment
    cdef int64_t epoch
    cdef str name, location
    cdef str definition  # `module:line`
    cdef uint64_t serial
    cdef list blocks  # For each Part that it has played.
    cdef dict calls  # Those that are open, by the address of their frame.
    cdef set runs

    # Its trial. Without a GIL these race, which can only move the moment of its retirement.
    cdef int64_t short_ns, short_calls_left, steps
    cdef int64_t time_ns  # During which any call of it was open.
    cdef void* outermost
    cdef void* latest
    cdef int64_t outermost_since_ns, latest_since_ns
    cdef int64_t ranges, total_ns, own_ns, busy_ns  # Of its finished ranges.
    cdef bint is_a_root  # Of a task. It has no caller that could take its time.

    cdef bint is_own  # It is the program's own, and in no library.
    cdef int64_t sighted_in  # The last round of sightings in which it was seen after it retired.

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
        """Each stretch of a generator counts as a call, and so does all of a coroutine."""
        self.steps += 1
        if begins_call:
            self.latest, self.latest_since_ns = frame, now_ns()
            if self.outermost == NULL:
                self.outermost, self.outermost_since_ns = frame, self.latest_since_ns

    cdef inline void discount(self, void* frame) noexcept:
        """A slow backend or mode has just taken its range, which must not make it seem long."""
        cdef int64_t cost_ns = now_ns() - self.latest_since_ns
        self.latest_since_ns += cost_ns
        # A nested call's end lies inside the outermost one too, and costs about as much.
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
        """Whether enough calls have been short, and so has the mean.

        The mean counts the time of nested calls once, or a recursion would never be short.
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


cdef Function untraced = Function(IGNORED)  # In every epoch.
share(untraced)


cdef void drop_function(void* function) noexcept:
    if function != NULL and HAS_GIL:  # Without one, another thread may be about to use it.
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
    """The running code has its first event."""
    if watch_index >= 0 and watch_on(code) is not None:
        return untraced
    # The body of a module or class runs once, and an import has thousands of them.
    if not (<PyCodeObject*>code).co_flags & CO_OPTIMIZED and is_quiet(this_thread(ts)):
        set_function(code, untraced)
        return untraced
    cdef Function function = _hooks.classify(code, <object>PyEval_GetGlobals())
    set_function(code, function)
    if function.is_own:
        begin_sightings(sighted_for)
    return function


def leave_out(code, bint is_annotated, /):
    """Another range stands for the calls of that code."""
    claim_function_index()
    cdef PyObject* known = known_function(<PyObject*>code)
    if known != NULL and (<Function>known).treatment >= ON_TRIAL:
        with cython.critical_section(own_lock()):
            retire_function(<Function>known, PyThreadState_Get())
    if is_annotated:
        set_function(code, untraced)


cdef int retire_function(Function function, PyThreadState* ts) except -1:
    """The log says so, and a reader leaves out every range of it."""
    cdef Route route = functions_domain.route_for(no_keys)
    if route.log is not None and route.log.trigger == function.name:
        function.treatment = CHOSEN  # The window counts its calls.
        return 0
    with cython.critical_section(shared_lock):
        if function.treatment == RETIRED or function.epoch != tracing_epoch:
            return 0
        function.treatment, function.sighted_in = RETIRED, sighting_round
        retired_keys.append(function_key(function.name, function.definition))
    if route.log is not None:
        route.log.lane_for(this_thread(ts)).write_retired()
    drop_calls([function], True, ts)
    if route.backends:  # They have had its first calls, which cannot be taken back.
        mark = new_annotation(functions_domain, f"retired {function.name}")
        tell_backends(prepare(mark, route, empty), this_thread(ts), MARK, 0)
    return 0


cdef int drop_calls(list functions, bint are_retired, PyThreadState* ts) except -1:
    """Take their open calls out of force, on every thread. No event will end those."""
    cdef Function function
    cdef list found = []
    for function in functions:
        for frame in list(function.calls):
            if (entry := function.calls.pop(frame, None)) is not None:
                found.append(((<Span>(<Entry>entry).value).depth, len(found), entry))
        for run in list(function.runs):
            found.append(((<Run>run).span.depth, len(found), run))
    for _, _, call in sorted(found, reverse=True):  # From the top, so that no stack is rebuilt.
        drop_call(call, are_retired, ts)
    return 0


cdef int drop_call(call, bint is_retired, PyThreadState* ts) except -1:
    """Given a Run, or the Entry of a plain call."""
    cdef Span span = (<Run>call).span if type(call) is Run else <Span>(<Entry>call).value
    # A native stack pops it when it is next on top, so the ranges above it stay whole.
    span.is_dropped = True
    if not is_retired and count_up(&span.ended) == 1:  # Its end is unknown.
        release(span, ts)
    end(span, None, ts)
    entry = (<Run>call).give_up(ts) if type(call) is Run else call
    return 0 if entry is None else remove(<Entry>entry, ts)


# The first calls of a retired function show only its first callers. So when the program comes to a
# new function of its own, or a recording opens, each is looked out for again, and leaves a mark.

cdef enum:
    QUIET_NS_PER_SIGHTING = 400_000  # This keeps their cost to about a hundredth of the time.

cdef int64_t sighting_round = 0, next_round_ns = 0
cdef uint64_t sighted_for = 0  # The log that has last had a range.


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
