# Tasks and generators that are dropped half-way.
#
# The garbage collector closes them in the middle of unrelated work, such as another request. Their
# clean-up must not take that work's parent and debug info, nor end that work's entries.

cdef void close_abandoned(PyObject* generator) noexcept:
    """Finalize a suspended generator or coroutine for the collector, as under new_context()."""
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef Thread thread = None
    cdef Entry entry = None
    try:
        thread = this_thread(ts)
        thread.closing += 1
        with cython.critical_section(own_lock()):
            if must_hide_context(runner_of(generator), ts):
                entry = add(NEW_CONTEXT, None, BLOCK, ts)
    finally:
        plain_finalize(generator)
        if thread is not None:
            thread.closing -= 1
        if entry is not None:
            with cython.critical_section(own_lock()):
                remove(entry, ts)


cdef bint must_hide_context(Runner* abandoned, PyThreadState* ts) except -1:
    if borrow_published() == <PyObject*>nothing_published and no_generator_runs(ts):
        return False  # Checked first, as in_force() would put our variable into this context.
    cdef Stack stack = in_force(ts)
    return (stack.scope is not None or stack.info is not None) and not has_made(abandoned, stack)


def is_closing_abandoned():
    """Whether the caller is the clean-up of something that the garbage collector is closing."""
    return this_thread(PyThreadState_Get()).closing > 0


cdef Runner* abandoned_coroutine(PyThreadState* ts) except? NULL:
    """The coroutine that is being closed here although it ran in another context, or NULL."""
    cdef Walk walk = walk_from(innermost_runner(ts))
    while walk.at != NULL and kind_of(walk.at) == COROUTINE:
        if handled_by(walk.at) != NULL and type(<object>handled_by(walk.at)) is GeneratorExit:
            return NULL if has_made(walk.at, in_force(ts)) else walk.at
        walk = walk_out(walk)
    return NULL


cdef bint has_made(Runner* runner, Stack stack) except -1:
    """Whether a generator or coroutine made any of the stack's entries, and so has run there."""
    cdef Entry entry
    for entry in entries_of(stack):
        if entry.runner == runner:
            return True
    return False


hook_finalizers(close_abandoned)
