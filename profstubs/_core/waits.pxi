# Recording what makes ranges wait: a turn that blocks the event loop, and a pool's queue.
#
# Each is one slot, written when it is over. The reader works out who waited for it.

cdef extern from "turns.h":
    enum:
        LEAST_NOTED_NS
    bint times_turns
    void hook_turns(object throw, object run, void* after)

cdef enum:
    LEAST_BLOCK_NS = 10_000_000
    LEAST_QUEUE_NS = 1_000_000

cdef Domain waits_domain = Domain("waits")


cdef int write_wait(Kind kind, str name, State state, int64_t since_ns) except -1:
    cdef Route route = waits_domain.route_for(state.keys)
    cdef Span span = new_span(new_annotation(waits_domain, name), state.scope)
    span.route, span.chain, span.disabled = route, state.info, state.disabled
    if route.log is not None and route.log.is_open():
        write_node(kind, span, this_thread(PyThreadState_Get()), since_ns, None)
    return 0


# A pool's queue.

@cython.final
cdef class Ticket:
    """Says who gave a work item to which pool, and when. It pickles."""

    cdef State state
    cdef str pool
    cdef int64_t since_ns

    def __init__(self, State state not None, str pool not None, int64_t since_ns=-1):
        self.state, self.pool = state, pool
        self.since_ns = now_ns() if since_ns < 0 else since_ns

    def __reduce__(self):
        return Ticket, (self.state, self.pool, self.since_ns)

    cdef int redeem(self) except -1:
        """A worker has taken the item. One that is called again has not waited again."""
        cdef int64_t since_ns = self.since_ns
        self.since_ns = 0
        if since_ns and now_ns() - since_ns >= LEAST_QUEUE_NS and not is_muted(self.state):
            if is_recorded(waits_domain.route_for(self.state.keys), self.state):
                write_wait(QUEUED, self.pool, self.state, since_ns)
        return 0


# The event loop.

def time_turns(bint wanted, /):
    global times_turns
    if wanted:
        throw, run = CoroutineType.throw, _contextvars.Context.run
        with cython.critical_section(shared_lock):
            hook_turns(throw, run, <void*>after_long_turn)
    times_turns = wanted


cdef inline int note_running(Span span, int64_t from_ns, int64_t now) except -1:
    """A range stops running. If it has had much of the present turn, it may be to blame."""
    if now - from_ns >= LEAST_NOTED_NS and native_thread.turn_ns:
        add_suspect(span, now - max(from_ns, native_thread.turn_ns))
    return 0


cdef int add_suspect(Span span, int64_t ran_ns) except -1:
    cdef Thread thread = this_thread(PyThreadState_Get())
    if ran_ns < LEAST_NOTED_NS or not is_in_event_loop():
        return 0
    if thread.suspects_turn_ns != native_thread.turn_ns:
        previous, thread.suspects = thread.suspects, []
        thread.suspects_turn_ns = native_thread.turn_ns
    # An inner range comes first. One that adds little to it is of no interest.
    if not thread.suspects or ran_ns > 1.1 * thread.suspects[-1][1]:
        thread.suspects.append((span, ran_ns))
    return 0


cdef void after_long_turn(PyObject* context, PyObject* what, int64_t start_ns) noexcept:
    """It must not raise: the task would take that for its coroutine's exception."""
    cdef PyThreadState* ts = PyThreadState_Get()
    add_recursion_room(ts, RECURSION_ROOM)
    try:
        with cython.critical_section(own_lock()):
            record_block(<object>context, <object>what, start_ns, this_thread(ts))
    except BaseException as error:
        if is_the_programs(error):
            raise_later(error)
        else:
            warn_once(f"a blocked event loop was not recorded: {describe_error(error)}")
    finally:
        add_recursion_room(ts, -RECURSION_ROOM)


cdef int record_block(context, what, int64_t start_ns, Thread thread) except -1:
    cdef int64_t now = now_ns()
    cdef Entry entry
    cdef Span span
    cdef list suspects = thread.suspects if thread.suspects_turn_ns == start_ns else []
    previous, thread.suspects, thread.suspects_turn_ns = thread.suspects, None, 0
    if now - start_ns < LEAST_BLOCK_NS or not is_in_event_loop():
        return 0
    cdef State state = copy_of(empty if context is None else context.get(variable, empty))
    cdef Stack stack = None if context is None else stack_of_context(context)
    for entry in () if stack is None else entries_of(stack):
        span = <Span>entry.value if entry.change == ENTER_SCOPE else None
        if span is not None and span.start_ns and not span.ended:
            suspects.append((span, now - max(span.start_ns, start_ns)))
    if (span := culprit_among(suspects, now - start_ns)) is None:
        return write_wait(BLOCKED, name_of_turn(what), state, start_ns)
    state.scope, state.info, state.disabled = span, span.chain, span.disabled
    return write_wait(BLOCKED, span.block.name, state, start_ns)


cdef Span culprit_among(list suspects, int64_t turn_ns):
    """The innermost range that ran for most of the turn, or None."""
    cdef Span span, culprit = None
    for span, ran_ns in suspects:
        if 2 * ran_ns > turn_ns and (culprit is None or span.depth > culprit.depth):
            culprit = span
    return culprit


cdef str name_of_turn(what):
    """That of a coroutine or a callback, found without running any of the program's code."""
    if type(what) is getattr(modules.get("functools"), "partial", None):
        what = what.func
    what = what.__func__ if type(what) is MethodType else what
    is_named = type(what) in (CoroutineType, BuiltinFunctionType) or PyFunction_Check(what)
    return PyUnicode_FromObject((what if is_named else type(what)).__qualname__)
