# The callbacks of the source `gc`. Python drops any exception that such a callback raises. So they
# are not in Python, at whose first instruction the handler of a waiting Ctrl-C would run.

cdef Domain gc_domain = Domain("gc")
cdef list collection_blocks = [gc_domain.annotation("gc", ("generation", i)) for i in range(3)]
cdef object collection = None  # Its entry. One runs at a time, even with no GIL.


def begin_collection(str phase, dict info, /):
    if phase == "start":
        switch_collection(collection_blocks[info["generation"]])
        if "gc" not in sources_started:  # That very range has found the recording over.
            switch_collection(None)


def end_collection(str phase, _info, /):
    if phase == "stop":
        switch_collection(None)


cdef int switch_collection(Block block) except -1:
    """End the range that is open, if any, and begin that one."""
    global collection
    with cython.critical_section(shared_lock):
        entry, collection = collection, None
    compiler = swap_compiler(None)
    try:
        if entry is not None:
            end_call(entry)
        if block is not None:
            collection = begin_call(block)
    except BaseException as error:
        pass_on(error)
    finally:
        swap_compiler(compiler)
    return 0


cdef int pass_on(error) except -1:
    """A backend or the recorder has run Python, and a signal handler may have raised in that."""
    if is_the_programs(error):
        raise_later(error)
    else:
        _hooks.fail_source("gc", error)
    return 0


cdef void raise_later(error) noexcept:
    """At the main thread's next instruction, as if the signal had come then."""
    Py_INCREF(error)
    Py_AddPendingCall(raise_pending, <void*>error)


cdef int raise_pending(void* error) noexcept:
    PyErr_SetObject(type(<object>error), <object>error)
    Py_DECREF(<PyObject*>error)
    return -1
