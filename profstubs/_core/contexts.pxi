# The stack of each context (a thread, a task or a greenlet), and what a copy of it inherits.
#
# A context "publishes" its stack's state by storing it in our one ContextVar. A copy of the
# context, such as a new task's, starts from the state that was published.

@cython.final
cdef class Published(State):
    """The value of our context variable. A copy of the context starts from this state."""

    cdef Stack stack  # The stack of the context that published this value.


cdef Published nothing_published = Published(None, None, no_keys)
cdef object variable = PyContextVar_New("profstubs", <PyObject*>nothing_published)
share(nothing_published, variable)


cdef inline PyObject* borrow_published() except NULL:
    cdef PyObject* value
    PyContextVar_Get(variable, NULL, &value)
    Py_DECREF(value)  # The context keeps it alive.
    return value


cdef inline bint is_current(Stack stack, PyThreadState* ts) noexcept:
    return is_for(<PyObject*>stack, ts)


cdef inline bint is_for(PyObject* stack, PyThreadState* ts) noexcept:
    """Whether a stack is the current context's. The raw pointer avoids reference counting."""
    cdef PyObject* reference = <PyObject*>(<Stack>stack).context
    return reference != <PyObject*>None and weak_target(reference) == current_context(ts)


cdef object weak_reference = _weakref.ref, weak_references_to = _weakref.getweakrefs
cdef Stack no_stack = Stack.__new__(Stack)
# A cache: the stack of the context that was last used. Without a GIL, `Thread.recent` serves.
cdef Stack recent = no_stack
share(no_stack)


cdef inline PyObject* recent_stack_of(PyThreadState* ts) except NULL:
    cdef Thread thread = this_thread(ts)
    return <PyObject*>no_stack if thread.recent is None else <PyObject*>thread.recent


cdef inline Stack context_stack(PyThreadState* ts):
    cdef PyObject* stack = <PyObject*>recent if HAS_GIL else recent_stack_of(ts)
    if is_for(stack, ts) and (HAS_GIL or (<Stack>stack).guard == own_guard()):
        return <Stack>stack
    return switch_context(ts)


cdef Stack switch_context(PyThreadState* ts):
    global recent
    cdef Thread thread
    cdef Stack stack = (<Published>borrow_published()).stack
    if stack is None or not is_current(stack, ts):
        stack = first_use(ts)
    take_over(stack)
    if HAS_GIL:
        previous, recent = recent, stack
    else:
        thread = this_thread(ts)
        previous, thread.recent = thread.recent, stack
    return stack


cdef int on_context_freed(Stack stack) except -1:
    global recent
    cdef Thread thread
    if recent is stack:
        recent = no_stack
    if not HAS_GIL:
        thread = this_thread(PyThreadState_Get())
        if thread.recent is stack:
            thread.recent = None
    previous, stack.published = stack.published, None
    return forget_unpopped(stack) if stack.loose else 0


cdef Stack stack_of_context(context):
    for reference in weak_references_to(context):
        if type(reference) is weak_reference and type(reference.__callback__) is Stack:
            return reference.__callback__
    return None


cdef Stack first_use(PyThreadState* ts):
    """Find or create the current context's stack, starting from the state that it inherited."""
    cdef Stack stack = None
    cdef Published found
    cdef bint paused = pause_collector()
    try:
        if current_context(ts) == NULL:
            PyContext_CopyCurrent()  # As a side effect, this creates the thread's context.
        context = <object>current_context(ts)
        # The context may have a stack already, if our variable was overwritten. For example,
        # asgiref copies variables from one context to another.
        if context_has_weakrefs(ts):
            stack = stack_of_context(context)
        # pytest-asyncio runs a fixture in a task, and copies the variables to the thread's context.
        found = <Published>borrow_published()
        fixtures = () if context_was_entered(ts) else fixtures_lending_to(found.stack)
        if stack is None:
            stack = Stack.__new__(Stack)
            assign(stack, empty if fixtures else found)
            stack.context = PyWeakref_NewRef(context, stack)
        take_over(stack)
        publish_anew(stack, stack)
        for fixture in fixtures:
            move_loan(fixture, stack, ts)
    finally:
        resume_collector(paused)
    return stack


cdef inline int announce(Stack stack, PyThreadState* ts) except -1:
    """Publish a change to a stack, so that the next copy of its context sees the change."""
    if not is_current(stack, ts):
        return 0  # publish_for_copy() will publish it when that context is copied.
    take_over(stack)
    if is_unshared(<PyObject*>stack.published, ts):
        assign(stack.published, stack)
    elif (<Published>borrow_published()).stack is not stack and not context_was_entered(ts):
        first_use(ts)  # Another context's value was copied in, perhaps with a fixture's entries.
    elif not is_same(<State>borrow_published(), stack):
        publish_anew(stack, stack)
    return 0


# Python 3.11 collects garbage inside allocations, so a finalizer can open a range in the middle of
# any ContextVar.set() call. Setting our variable then would free the mapping that the interrupted
# call is still reading. So `displaced` keeps the old mapping alive for more collections than one
# such call can trigger. The interrupted call may also undo our change while our variable's cache
# still points at our value, so `set_while_collecting` keeps that value alive.
cdef enum:
    COLLECTIONS_KEPT = 32
cdef bint collecting = False
cdef uint64_t collections = 0
cdef list displaced = [], displaced_before = []
cdef Published set_while_collecting = None


def _watch_collector(phase, _info):
    global collecting, collections, displaced, displaced_before
    collecting = phase == "start"
    collections += collecting
    if collecting and collections % COLLECTIONS_KEPT == 0:
        displaced, displaced_before = [], displaced


if PY_VERSION_HEX < 0x030C0000:
    gc.callbacks.append(_watch_collector)


cdef int publish_anew(State state, Stack stack) except -1:
    global set_while_collecting
    cdef bint paused = pause_collector()
    cdef Published published
    try:
        previous = <object>borrow_published(), stack.published, set_while_collecting
        published = Published.__new__(Published)
        published.stack, stack.published = stack, published
        assign(published, state)
        if collecting:
            displaced.append(PyContext_CopyCurrent())
        PyContextVar_Set(variable, published)
        if HAS_GIL:
            set_while_collecting = published if collecting else None
    finally:
        resume_collector(paused)
    return 0


# The variable normally reflects only the context's own entries. A copy must also inherit the
# entries of the running generators, so those are published just while the copy is being made.

cdef bint threads_inherit = getattr(sys.flags, "thread_inherit_context", False)
cdef dict modules = sys.modules
cdef object running_loop = None  # asyncio's _get_running_loop, once watch_tasks() has found it.


cdef int publish_for_copy() except -1:
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef State state
    cdef Stack own
    watch_tasks()
    cdef bint for_thread = threads_inherit and is_starting_thread()
    if is_published(ts) and no_generator_runs(ts) and not for_thread:
        return 0
    with cython.critical_section(own_lock()):
        state, own = empty if for_thread else in_force(ts), context_stack(ts)
        if not is_same(<State>borrow_published(), state):
            publish_anew(state, own)
    return state is not own


cdef inline bint is_published(PyThreadState* ts) except -1:
    """Whether the variable is up to date with this context's stack.

    It is not if an exit in another context has changed the stack, or if another context's value has
    been copied into the variable.
    """
    cdef Published published = <Published>borrow_published()
    if published.stack is not None and is_current(published.stack, ts):
        return is_same(published, published.stack)
    return current_context(ts) == NULL or not context_has_weakrefs(ts)


cdef void publish_after_copy() noexcept:
    cdef PyThreadState* ts = PyThreadState_Get()
    with cython.critical_section(own_lock()):
        announce(context_stack(ts), ts)


cdef bint is_starting_thread() except -1:
    cdef PyObject* frame = PyEval_GetFrame()
    return (
        frame != NULL
        and code_name(<object>frame) == "start"
        and module_name(<object>frame) == "threading"
    )


cdef inline int watch_tasks() except -1:
    """Hook asyncio's tasks and futures, as soon as the program has imported them."""
    global running_loop
    if running_loop is None and "_asyncio" in modules:
        asyncio = modules["_asyncio"]
        if hasattr(asyncio, "Task"):  # The module has no Task while it is still being imported.
            get_loop, task, init = asyncio._get_running_loop, asyncio.Task, asyncio.Task.__init__
            of_future, of_task = asyncio.Future.add_done_callback, task.add_done_callback
            with cython.critical_section(shared_lock):
                hook_tasks(task, init)
                hook_callbacks(of_future, of_task)
                running_loop = get_loop
    return 0


cdef bint is_in_event_loop() except -1:
    watch_tasks()
    return running_loop is not None and running_loop() is not None


hook_contexts(
    _contextvars.copy_context, _contextvars.Context.run, publish_for_copy, publish_after_copy
)
watch_tasks()
