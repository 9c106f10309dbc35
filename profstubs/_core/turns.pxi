# Recording a turn that blocks the event loop, the range to blame, and the ranges that it delayed.
#
# In this file a "block" is such a stall, and not a `with` block. turns.h times the turns.
#
# A task that became ready during a block is resumed within two more rounds of the loop. A task that
# is resumed later was waiting for something else. So after a block we schedule a callback that
# counts the rounds, and each range that is resumed in those rounds gets a RESUMED slot.

cdef extern from "turns.h":
    enum:
        LEAST_NOTED_NS
    bint times_turns
    void hook_turns(object throw, object run, void* before, void* after)

cdef enum:
    LEAST_BLOCK_NS = 10_000_000
    CATCH_UP_ROUNDS = 3

cdef Domain waits_domain = Domain("waits")


cdef bint write_wait(
    Kind kind, str name, State state, int64_t since_ns, uint64_t at_work=0
) except -1:
    """Write a wait that began at `since_ns` and ends now. Returns False if nothing is recording."""
    cdef Route route = waits_domain.route_for(state.keys)
    cdef Span span = new_span(new_annotation(waits_domain, name), state.scope)
    span.route, span.chain, span.disabled = route, state.info, state.disabled
    if route.log is None or not route.log.is_open():
        return False
    value = low_bits(since_ns, WAIT_BITS) | at_work << WAIT_BITS
    write_node(kind, span, this_thread(PyThreadState_Get()), value, None)
    return True


def time_turns(bint wanted, /):
    global times_turns
    if wanted:
        throw, run = CoroutineType.throw, _contextvars.Context.run
        with cython.critical_section(shared_lock):
            hook_turns(throw, run, <void*>before_late_turn, <void*>after_long_turn)
    times_turns = wanted


cdef void set_aside_turn(error) noexcept:
    """Warn of an error in a turn's hook, or raise a signal handler's error later.

    The hook itself must not raise, as the task would take that for its coroutine's exception.
    """
    try:
        if not isinstance(error, Exception):
            raise error
        raise_if_signalled(error)
        warn_once(f"a blocked event loop was not recorded: {describe_error(error)}")
    except BaseException as signalled:
        raise_later(signalled)


# Finding the range to blame.

cdef inline int note_running(Span span, int64_t from_ns, int64_t now) except -1:
    """Call this when a range ends or is suspended. If it ran long in this turn, it is a suspect."""
    if 2 * (now - from_ns) >= LEAST_NOTED_NS and native_thread.turn_ns:
        add_suspect(span, now - max(from_ns, native_thread.turn_ns))
    return 0


cdef int add_suspect(Span span, int64_t ran_ns) except -1:
    cdef Thread thread = this_thread(PyThreadState_Get())
    if 2 * ran_ns < LEAST_NOTED_NS or not is_in_event_loop():
        return 0
    if thread.suspects_turn_ns != native_thread.turn_ns:
        previous, thread.suspects = thread.suspects, []
        thread.suspects_turn_ns = native_thread.turn_ns
    # Inner ranges stop first. An outer one that ran little longer is not worth keeping.
    if not thread.suspects or ran_ns > 1.1 * thread.suspects[-1][1]:
        thread.suspects.append((span, ran_ns))
    return 0


cdef void after_long_turn(PyObject* context, PyObject* what, int64_t start_ns) noexcept:
    cdef PyThreadState* ts = PyThreadState_Get()
    add_recursion_room(ts, RECURSION_ROOM)
    try:
        with cython.critical_section(own_lock()):
            record_block(<object>context, <object>what, start_ns, this_thread(ts))
    except BaseException as error:
        set_aside_turn(error)
    finally:
        add_recursion_room(ts, -RECURSION_ROOM)


cdef int record_block(context, what, int64_t start_ns, Thread thread) except -1:
    cdef int64_t now = now_ns()
    cdef Entry entry
    cdef Span span
    cdef list suspects = thread.suspects if thread.suspects_turn_ns == start_ns else []
    previous, thread.suspects, thread.suspects_turn_ns = thread.suspects, None, 0
    if not is_in_event_loop() or held_ns(thread, context, start_ns, now) < LEAST_BLOCK_NS:
        return 0
    cdef State state = copy_of(empty if context is None else context.get(variable, empty))
    cdef Stack stack = None if context is None else stack_of_context(context)
    for entry in () if stack is None else entries_of(stack):
        span = <Span>entry.value if entry.change == ENTER_SCOPE else None
        if span is not None and span.start_ns and not span.ended:
            suspects.append((span, now - max(span.start_ns, start_ns)))
    if (span := culprit_among(suspects, now - start_ns)) is None:
        name = blame_turn(what, state, (start_ns + now) // 2)
    else:
        name = span.block.name
        state.scope, state.info, state.disabled = span, span.chain, span.disabled
    if write_wait(BLOCKED, name, state, start_ns):
        catch_up(thread, start_ns, now)
    return 0


cdef int64_t held_ns(Thread thread, context, int64_t start_ns, int64_t now) except -1:
    """How long this turn, and the long turns just before it, have kept the loop from polling I/O.

    If the same task runs again, the loop has begun a new round and has polled, so the count
    restarts.
    """
    task = <size_t><PyObject*>context
    if start_ns - thread.streak_until_ns > LEAST_NOTED_NS or task in thread.streak:
        thread.streak, thread.streak_ns = set(), 0
    if thread.streak_ns < LEAST_BLOCK_NS:
        thread.streak.add(task)
    thread.streak_until_ns, thread.streak_ns = now, thread.streak_ns + now - start_ns
    return thread.streak_ns


cdef str blame_turn(what, State state, int64_t middle_ns):
    """Name a turn that no range is to blame for.

    This also moves `state.scope` out of any ranges that began in the second half of the turn.
    """
    while state.scope is not None and state.scope.start_ns > middle_ns:
        state.scope = parent_of(state.scope)
    cdef Span span = state.scope
    if span is not None and span.suspendable and not span.ended:
        return f"{name_of_turn(what)} in {span.block.name}"
    return name_of_turn(what)


cdef Span culprit_among(list suspects, int64_t turn_ns):
    """The innermost range that ran for most of the turn, or None."""
    cdef Span span, culprit = None
    for span, ran_ns in suspects:
        if 2 * ran_ns > turn_ns and (culprit is None or span.depth > culprit.depth):
            culprit = span
    return culprit


cdef str name_of_turn(what):
    """The name of a coroutine or a callback, found without running any of the program's code."""
    if type(what) is getattr(modules.get("functools"), "partial", None):
        what = what.func
    what = what.__func__ if type(what) is MethodType else what
    is_named = type(what) in (CoroutineType, BuiltinFunctionType) or PyFunction_Check(what)
    return PyUnicode_FromObject((what if is_named else type(what)).__qualname__)


# Finding the ranges that were delayed.

@cython.final
cdef class CatchUp:
    """The callback that counts the loop's rounds after a block. Only the loop keeps it alive."""

    cdef int64_t from_ns
    cdef int rounds
    cdef object __weakref__

    def __call__(self):
        cdef Thread thread = this_thread(PyThreadState_Get())
        cdef bint was_quiet = thread.in_backend
        self.rounds += 1
        thread.in_backend = True  # So that the source `functions` does not see the call.
        try:
            if self.rounds <= CATCH_UP_ROUNDS and (loop := running_loop()) is not None:
                # Called through the class, so that a test's spy on the loop does not see the call.
                type(loop).call_soon(loop, self, context=_contextvars.Context())
        finally:
            thread.in_backend = was_quiet


cdef int catch_up(Thread thread, int64_t from_ns, int64_t to_ns) except -1:
    cdef CatchUp new = CatchUp.__new__(CatchUp)
    new.from_ns = from_ns
    if oldest_catch_up(thread) is None:
        thread.catch_ups = []
    thread.catch_ups.append(PyWeakref_NewRef(new, None))
    thread.blocked_until_ns, native_thread.is_catching_up = to_ns, True
    new()
    return 0


cdef CatchUp oldest_catch_up(Thread thread):
    cdef CatchUp oldest
    while thread.catch_ups:
        if (oldest := thread.catch_ups[0]()) is not None and oldest.rounds <= CATCH_UP_ROUNDS:
            return oldest
        del thread.catch_ups[0]
    native_thread.is_catching_up = False
    return None


cdef void before_late_turn() noexcept:
    try:
        with cython.critical_section(own_lock()):
            note_resumed((<Published>borrow_published()).scope)
    except BaseException as error:
        set_aside_turn(error)


cdef inline bint is_late_turn() noexcept:
    return native_thread.is_catching_up and native_thread.in_task


cdef int note_resumed(Span span) except -1:
    """Write a RESUMED for the nearest recorded range, if it was open during a recent block."""
    cdef Thread thread = this_thread(PyThreadState_Get())
    cdef CatchUp oldest = oldest_catch_up(thread)
    while span is not None and not span.recorded and not span.muted:
        span = parent_of(span)
    if oldest is None or span is None or not span.awaits_end or not span.suspendable:
        return 0
    if max(span.start_ns, span.resumed_ns) < thread.blocked_until_ns:
        span.resumed_ns = thread.blocked_until_ns
        write_wait(RESUMED, "", State(span, None, no_keys), oldest.from_ns)
    return 0
