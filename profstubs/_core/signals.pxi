# Giving the program an exception that one of its signal handlers raised inside our code.

cdef bint is_the_programs(error) except -1:
    """Whether an error belongs to the program, because one of its signal handlers raised it.

    We run only our own code and the standard library, so any other frame must be a handler's.
    """
    traceback = error.__traceback__
    while traceback is not None:
        package = module_name(traceback.tb_frame).partition(".")[0]
        if package != "profstubs" and package not in sys.stdlib_module_names:
            return True
        traceback = traceback.tb_next
    return not isinstance(error, Exception)


cdef void raise_later(error) noexcept:
    """Raise the error at the main thread's next instruction, as if the signal had arrived then."""
    Py_INCREF(error)
    Py_AddPendingCall(raise_pending, <void*>error)


cdef int raise_pending(void* error) noexcept:
    PyErr_SetObject(type(<object>error), <object>error)
    Py_DECREF(<PyObject*>error)
    return -1
