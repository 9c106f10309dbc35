# Calling backends so that each sees balanced calls and none can harm the program.

cdef int open_on_backends(Span span, Thread thread) except -1:
    if thread.in_backend:  # A backend that annotates its own code must not call itself.
        return 0
    if thread.forks != forks:
        thread.forks, thread.stack = forks, []
    if not span.suspendable:
        close_strays(thread)
        thread.stack.append(span)
        span.thread = thread
    return call_begins(span, thread)


cdef int call_begins(Span span, Thread thread) except -1:
    cdef Route route = span.route
    cdef list closers = []
    span.closers = closers
    span.forks = forks
    thread.in_backend = True
    try:
        for i in range(len(route.begins)):
            try:
                closers.append(route.begins[i](span))
            except Exception as error:
                closers.append(None)
                route.backends[i].set_aside(error)
    finally:
        thread.in_backend = False
    return 0


cdef int call_closers(Span span, Thread thread) except -1:
    cdef list closers = span.closers
    cdef bint was_in_backend = thread.in_backend
    thread.in_backend = True
    try:
        while closers:
            close = closers.pop()
            try:
                if close is not None:
                    close()
            except Exception as error:
                span.route.backends[len(closers)].set_aside(error)
    finally:
        thread.in_backend = was_in_backend
    return 0


cdef int close_on_backends(Span span, Thread thread) except -1:
    cdef Span other
    if span.forks != forks:  # It is the parent process's to end.
        return 0
    if span.suspendable:
        return call_closers(span, thread)
    if thread is not span.thread or thread.in_backend:  # close_strays() will see to it.
        return 0
    if thread.stack and thread.stack[-1] is span:
        thread.stack.pop()
        call_closers(span, thread)
    elif span in thread.stack:
        # A native stack can only pop its top, so the ranges above are cut here and continued.
        above = thread.stack[thread.stack.index(span) + 1:]
        thread.stack.remove(span)
        for other in above[::-1] + [span]:
            call_closers(other, thread)
        for other in above:
            if not other.ended:
                call_begins(other, thread)
    return close_strays(thread)


cdef inline int close_strays(Thread thread) except -1:
    """Pop ranges that ended where this thread's native stack could not be reached."""
    while thread.stack and (<Span>thread.stack[-1]).ended:
        call_closers(thread.stack.pop(), thread)
    return 0


cdef int tell_backends(Span span, Thread thread, int kind, double value) except -1:
    if thread.in_backend:
        return 0
    thread.in_backend = True
    try:
        for backend in span.route.backends:
            try:
                if kind == MARK:
                    backend.stubs.emit_mark(span)
                else:
                    backend.stubs.emit_counter(span, value)
            except Exception as error:
                backend.set_aside(error)
    finally:
        thread.in_backend = False
    return 0


cdef int start_timing(Span span, Thread thread) except -1:
    if thread.in_backend:
        return 0
    thread.in_backend = True
    try:
        span.forks = forks
        span.events = span.route.timer.start()
    finally:
        thread.in_backend = False
    return 0


cdef int stop_timing(Span span, Thread thread) except -1:
    cdef bint was_in_backend = thread.in_backend
    if span.forks != forks:
        return 0
    thread.in_backend = True
    try:
        span.route.timer.stop(span.events, span.slot)
    finally:
        thread.in_backend = was_in_backend
    return 0
