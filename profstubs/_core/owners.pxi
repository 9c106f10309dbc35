# Walking the running generators, to find the stack that is in force.

cdef enum:
    LONG_WALK = 12


cdef inline Stack in_force(PyThreadState* ts):
    """The innermost stack that has entries. Its state is the one that applies here and now."""
    return find_stack(None, ts)


cdef inline Stack present_owner(PyThreadState* ts):
    """The stack that a new entry would go on."""
    return find_stack(Entry.__new__(Entry), ts)


cdef inline Stack find_stack(Entry new, PyThreadState* ts):
    if is_thread(innermost_runner(ts)):
        return outermost_stack(ts)
    if no_generator_runs(ts):
        return context_stack(ts)
    return stack_from(walk_from(innermost_runner(ts)), new, False, ts)


cdef inline bint no_generator_runs(PyThreadState* ts) except -1:
    """Whether only coroutines with the role PASSES are running, so that the context is the owner.

    A server's chain of `await` is long, and its outer part does not change. So after a long walk
    the answer is cached in the tag of a coroutine a few steps out, where later walks stop.
    """
    cdef Walk walk = walk_from(innermost_runner(ts))
    cdef Runner* landmark = NULL
    cdef PyObject* name
    cdef int steps = 0
    while walk.at != NULL:
        if kind_of(walk.at) != COROUTINE:
            return False
        name = name_of(walk.at)
        if name.ob_type == <PyTypeObject*>Tag:
            if (<Tag>name).role != PASSES:
                return False
            if (<Tag>name).only_coroutines_outside:
                break
        steps += 1
        if steps == LONG_WALK // 4:
            landmark = walk.at
        walk = walk_out(walk)
    if steps >= LONG_WALK:
        tagged(<object>generator_of(landmark)).only_coroutines_outside = True
    return True


cdef Stack stack_from(Walk walk, Entry new, bint in_coroutine, PyThreadState* ts):
    """The stack in force from this point of a walk outwards, or the one that `new` should go on."""
    cdef Tag tag
    cdef Stack outer
    cdef int kind
    cdef bint may_run_loop
    while walk.at != NULL:
        kind = kind_of(walk.at)
        may_run_loop = kind == GENERATOR and in_coroutine and is_outside_tasks(walk.rest)
        in_coroutine |= kind >= ASYNC_GENERATOR
        if may_run_loop or (new is not None and (kind == GENERATOR or kind == ASYNC_GENERATOR)):
            tag = known(walk)
        else:
            tag = tag_on(walk.at)
        walk = walk_out(walk)
        if tag is None or tag.role == PASSES:
            continue
        if may_run_loop:
            break
        if walk.at != NULL and tag_on(walk.at) is tag:  # A decorator's wrapper shares the tag.
            continue
        if tag.role == LENDS:
            if new is not None:
                new.lender = tag
            outer = stack_from(walk, new, in_coroutine, ts)
            if tag.stack is not outer:
                move_loan(tag, outer, ts)
            return outer
        if new is not None or tag.stack.top is not None:
            take_over(tag.stack)
            rebase(tag.stack, stack_from(walk, None, in_coroutine, ts))
            return tag.stack
    return context_stack(ts) if in_coroutine else outermost_stack(ts)


cdef inline Stack outermost_stack(PyThreadState* ts):
    if any_async_owner and context_was_entered(ts) and in_greenlet(this_thread(ts), ts):
        return stack_of_parent_greenlet(ts)
    return context_stack(ts)


cdef Stack stack_of_parent_greenlet(PyThreadState* ts):
    """The stack in force in a greenlet that shares its task's context, as SQLAlchemy's do.

    The task's generators run in the parent greenlet, where a walk cannot see them. They are found
    through the parent's frames instead.
    """
    cdef Stack stack = context_stack(ts), held
    parent = modules["greenlet"].getcurrent().parent
    frame = parent.gr_frame if parent.gr_context is <object>current_context(ts) else None
    stacks = []
    while frame is not None and code_flags(frame) & RESUMABLE_CODE:
        name = stored_name(PyFrame_GetGenerator(<PyFrameObject*>frame), NULL)
        if type(name) is Tag and (<Tag>name).role == HOLDS:
            stacks.append((<Tag>name).stack)
        frame = frame.f_back
    for held in reversed(stacks):
        if held.top is not None and held is not stack:
            take_over(held)
            rebase(held, stack)
            stack = held
    return stack


cdef bint is_outside_tasks(Runner* runner) except -1:
    """Whether an event loop is running, and no coroutine is among the runners from this one out.

    Then a generator with a coroutine inside it must be what runs the loop, and its entries must not
    apply to the task. Under asyncio a fence separates the two, but uvloop enters a task's context
    from C, which raises no fence.
    """
    while not is_thread(runner):
        if kind_of(runner) >= ASYNC_GENERATOR:
            return False
        runner = resumer_of(runner)
    return is_in_event_loop()


cdef int move_loan(Tag lender, Stack stack, PyThreadState* ts) except -1:
    """Move a context manager's entries to `stack`, because it has been resumed there.

    FastAPI, for example, enters and exits a dependency in different contexts.
    """
    cdef Stack before = lender.stack
    cdef Entry entry
    cdef Visit visit
    lender.stack = stack
    if before is None:
        return 0
    begin_visit(&visit, &before.guard)
    try:
        lent = [entry for entry in entries_of(before) if entry.lender is lender]
        previous = take_out(before, lent, REMOVED, ts)
        for entry in lent:
            entry.guard = stack.guard
    finally:
        end_visit(&visit)
    for entry in reversed(lent):
        lay(stack, entry)
    return announce(stack, ts) if lent else 0


cdef list fixtures_lending_to(Stack stack):
    cdef Entry entry
    cdef Visit visit
    if stack is None:
        return []
    begin_visit(&visit, &stack.guard)
    try:
        return [
            entry.lender for entry in reversed(entries_of(stack))
            if entry.lender is not None and entry.lender.is_async_fixture
        ]
    finally:
        end_visit(&visit)


cdef list entries_of(Stack stack):
    """The stack's entries, newest first."""
    cdef list entries = []
    cdef Entry entry = stack.top
    while entry is not None:
        entries.append(entry)
        entry = entry.below
    return entries
