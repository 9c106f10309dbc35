# Calling backends so that each sees balanced calls and none can harm the program.

cdef enum:
    LONGEST_PREPARED_NAME = 256


cdef int open_on_backends(Span span, Thread thread) except -1:
    if thread.in_backend:  # A backend that annotates its own code must not call itself.
        return 0
    if thread.forks != forks:
        thread.forks, thread.top = forks, None
    if span.suspendable:
        return call_begins(span, thread)
    close_strays(thread)
    return push_native(span, thread)


cdef int close_on_backends(Span span, Thread thread) except -1:
    if span.forks != forks:  # It is the parent process's to end.
        return 0
    if span.suspendable:
        return call_closers(span, thread)
    if thread.in_backend:  # close_strays() will see to it, as it does if this is another thread.
        return 0
    if thread.top is not span and not span.is_dropped:
        cut_out(span, thread)
    return close_strays(thread)


cdef inline int push_native(Span span, Thread thread) except -1:
    span.beneath = thread.top
    thread.top = span
    return call_begins(span, thread)


cdef inline int pop_native(Thread thread) except -1:
    cdef Span span = thread.top
    thread.top = span.beneath
    span.beneath = None
    return call_closers(span, thread)


cdef inline int close_strays(Thread thread) except -1:
    """Pop the ranges that have ended, some of them where this stack could not be reached."""
    while thread.top is not None and thread.top.ended:
        pop_native(thread)
    return 0


cdef int cut_out(Span span, Thread thread) except -1:
    """A native stack can only pop its top, so the ranges above are cut here and continued."""
    cdef list above = []
    cdef Span other = thread.top
    while other is not span:
        if other is None:
            return 0
        above.append(other)
        other = other.beneath
    for _ in range(len(above) + 1):
        pop_native(thread)
    for other in reversed(above):
        if not other.ended:
            push_native(other, thread)
    return 0


cdef int call_begins(Span span, Thread thread) except -1:
    cdef Route route = span.route
    span.forks = forks
    thread.in_backend = True
    try:
        if route.prepared is not None and call_prepared(span, route):
            return 0
        span.closers = []
        for i in range(len(route.begins)):
            try:
                span.closers.append(route.begins[i](span))
            except Exception as error:
                span.closers.append(None)
                route.backends[i].set_aside(error)
            finally:
                span.unclosed = len(span.closers)
    finally:
        thread.in_backend = False
    return 0


cdef inline bint call_prepared(Span span, Route route) except -1:
    """Open a range with no Python frame, if the route's only backend has a way."""
    cdef Block block = span.block
    if block.value is not None or span.own_fields is not None:
        return False
    color = None if block.extras is None else block.extras.color
    cdef bint plain = color is None and not span.suspendable
    key = block.name if plain else (block.name, color, span.suspendable)
    cdef tuple calls = route.prepared.get(key)
    try:
        if calls is None:
            calls = prepare_calls(span, route, key)
        if calls:
            handle = calls[0]()
            span.closers = [PyMethod_New(calls[1], handle)] if span.suspendable else <list>calls[2]
            span.unclosed = 1
    except Exception as error:
        span.closers = []
        route.backends[0].set_aside(error)
    return span.closers is not None


cdef tuple prepare_calls(Span span, Route route, key):
    found = route.backends[0].stubs.prepare_range(span)
    cdef tuple calls = () if found is None else (found[0], found[1], [found[1]])
    if len(span.block.name) <= LONGEST_PREPARED_NAME:
        remember(route.prepared, key, calls)
    return calls


cdef int call_closers(Span span, Thread thread) except -1:
    cdef bint was_in_backend = thread.in_backend
    cdef Py_ssize_t i
    thread.in_backend = True
    try:
        while span.unclosed:
            i = span.unclosed = span.unclosed - 1
            close = span.closers[i]
            try:
                if close is not None:
                    close()
            except Exception as error:
                span.route.backends[i].set_aside(error)
        span.closers = None  # They may refer to the span.
    finally:
        thread.in_backend = was_in_backend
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
        span.route.timer.stop(span.events, span.address if span.recorded else 0)
    finally:
        thread.in_backend = was_in_backend
    return 0
