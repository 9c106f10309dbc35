# Blocks that a generator holds open across a yield. They are not its consumer's.

cdef frozenset ENTERING = frozenset(
    ["__enter__", "__aenter__", "enter_context", "enter_async_context"]
)

# Each generator's open blocks by its runner, with the event loop that ran when they were opened.
# The state cannot hold them: the generator may be resumed in another context, or under a range
# that its consumer has opened since.
cdef dict held_open = {}


cdef inline bint is_generator(frame) except -1:
    return frame is not None and frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR) != 0


cdef bint is_context_manager(frame) except -1:
    """Whether contextlib is entering that generator, whose yield then runs the body of a `with`."""
    while is_generator(frame):
        frame = frame.f_back
    return (
        frame is not None
        and frame.f_code.co_name in ENTERING
        and frame.f_globals.get("__name__") == "contextlib"
    )


cdef object calling_frame():
    cdef PyFrameObject* frame = PyEval_GetFrame()
    return None if frame == NULL else <object><PyObject*>frame


cdef inline Runner* find_holder(PyThreadState* ts) except? NULL:
    """The generator whose `with` is being entered, itself or through others' context managers."""
    cdef PyFrameObject* frame = PyEval_GetFrame()
    if frame == NULL:
        return NULL
    cdef PyCodeObject* code = PyFrame_GetCode(frame)
    Py_DECREF(<PyObject*>code)  # The frame keeps it alive.
    if code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR) or <object>code.co_name in ENTERING:
        return holder_from(<object><PyObject*>frame, ts.exc_info)
    return NULL


cdef Runner* holder_from(frame, Runner* runner) except? NULL:
    while frame is not None and runner.previous_item != NULL:
        if is_generator(frame):
            if not is_context_manager(frame):
                return runner
        elif frame.f_code.co_name not in ENTERING:
            break
        if frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR | CO_COROUTINE):
            runner = runner.previous_item
        frame = frame.f_back
    return NULL


def is_held_by_generator(frame):
    return holder_from(frame, PyThreadState_Get().exc_info) != NULL


cdef object running_loop():
    events = sys.modules.get("asyncio.events")
    return events and events._get_running_loop()


cdef int hold(Span span) except -1:
    entry = span, running_loop()
    held_open.setdefault(<size_t>span.holder, []).append(entry)
    return 0


cdef int let_go(Span span) except -1:
    cdef list blocks = held_open.get(<size_t>span.holder, [])
    for i in range(len(blocks) - 1, -1, -1):
        if blocks[i][0] is span:
            del blocks[i]
            if not blocks:
                del held_open[<size_t>span.holder]
            break
    return 0


cdef Span resumed_block(State state, Span scope, PyThreadState* ts):
    """The block of a running generator, if the state's scope comes from outside that generator."""
    cdef Runner* opener = NULL
    cdef Runner* entry = ts.exc_info
    if state.pinned:
        opener = state.pinned_by
    elif scope is not None:
        opener = scope.runner if scope.holder == NULL else scope.holder
    while entry != opener and entry.previous_item != NULL and <size_t>entry not in held_open:
        entry = entry.previous_item
    if entry == opener or entry.previous_item == NULL:
        return scope
    cdef Span block, above = scope
    block, loop = held_open[<size_t>entry][-1]
    if running_loop() not in (None, loop):  # The generator runs a loop, and this is any task of it.
        return scope
    if opener == NULL or is_running(opener, ts):
        return block
    while above is not None and above.depth > block.depth:
        above = above.parent
    return scope if state.pinned or scope.context == ts.context or above is block else block
