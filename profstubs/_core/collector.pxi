# The callbacks of the source `gc`. Python drops any exception that such a callback raises. So they
# are not in Python, at whose first instruction the handler of a waiting Ctrl-C would run.

cdef Domain gc_domain = Domain("gc")
cdef list collection_blocks = [gc_domain.annotation("gc", ("generation", i)) for i in range(3)]
cdef object collection = None  # Its entry. One runs at a time, even with no GIL.


def begin_collection(str phase, dict info, /):
    global collection
    if phase == "start":
        try:
            collection = begin_call(collection_blocks[info["generation"]])
        except BaseException as error:
            pass_on(error)
        if "gc" not in sources_started:  # That very range has found the recording over.
            end_collection("stop", info)


def end_collection(str phase, _info, /):
    global collection
    if phase == "stop":
        with cython.critical_section(shared_lock):
            entry, collection = collection, None
        try:
            if entry is not None:
                end_call(entry)
        except BaseException as error:
            pass_on(error)


cdef int pass_on(error) except -1:
    """A backend or the recorder has run Python, and a signal handler may have raised in that."""
    if is_the_programs(error):
        Py_INCREF(error)
        Py_AddPendingCall(raise_pending, <void*>error)
    else:
        _hooks.fail_source("gc", error)
    return 0


cdef int raise_pending(void* error) noexcept:
    PyErr_SetObject(type(<object>error), <object>error)
    Py_DECREF(<PyObject*>error)
    return -1
