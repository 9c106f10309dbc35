# Calling backends so that each sees balanced calls and none can harm the program.
#
# A tool such as Nsight keeps a stack of open ranges for each thread: its "native stack". We mirror
# that in `Thread.top`, for the ranges that cannot be suspended.

cdef enum:
    LONGEST_PREPARED_NAME = 256

cdef enum Takes:  # The argument of the call that opens a range, with the backend method behind it.
    VALUES  # prepare_with_values
    NO_ARGUMENT  # prepare_range
    WHOLE_SPAN  # begin_range


@cython.freelist(16)
cdef class Opened:
    """One range on one backend."""

    cdef Way way
    cdef object handle  # What the call that opened it returned.
    cdef tuple values  # What that call was given.
    cdef Opened earlier  # The same range on the previous backend.


@cython.final
cdef class Way(Opened):
    """The calls with which one backend opens and closes all ranges of one name, colour and so on.

    A range with no handle or values uses the Way itself as its Opened, which saves an allocation.
    """

    cdef object backend, open, close
    cdef Takes takes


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
    if span.forks != forks:  # It was opened before a fork, so the parent process closes it.
        return 0
    if span.suspendable:
        return call_closers(span, thread)
    if thread.in_backend:  # close_strays() pops it later, as it does a span of another thread.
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
    """Pop the ended ranges from the top of the native stack.

    Some may have ended earlier, on another thread or inside a backend's call.
    """
    while thread.top is not None and thread.top.ended:
        pop_native(thread)
    return 0


cdef int cut_out(Span span, Thread thread) except -1:
    """Close a range that is not on top of the native stack.

    A tool can only pop its top, so the ranges above are popped too and then pushed again. The tool
    shows each of those as two shorter ranges.
    """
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
    span.forks, span.is_on_backends = forks, True
    thread.in_backend = True
    try:
        for way in ways_for(span):
            try:
                open_by(<Way>way, span)
            except Exception as error:
                (<Way>way).backend.set_aside(error)
    finally:
        thread.in_backend = False
    return 0


cdef inline tuple ways_for(Span span):
    cdef Block block = span.block
    cdef bint has_fields = block.value is not None or span.own_fields is not None
    cdef dict known = <dict>PyTuple_GET_ITEM(span.route.ways, 2 * has_fields + span.suspendable)
    color = None if block.extras is None else block.extras.color
    category = block.domain.category
    key = block.name if color is None and category is None else (block.name, color, category)
    ways = known.get(key)
    if ways is None:
        ways = find_ways(span, has_fields)
        if len(block.name) <= LONGEST_PREPARED_NAME:
            remember(known, key, ways)
    return <tuple>ways


cdef tuple find_ways(Span span, bint has_fields):
    cdef list ways = []
    cdef Way way
    for backend in span.route.backends:
        way = Way.__new__(Way)
        way.backend, way.values = backend, ()
        try:
            if (calls := backend.stubs.prepare_with_values(span)) == ():
                continue
            if calls is not None:
                way.takes, (way.open, way.close) = VALUES, calls
            elif not has_fields and (calls := backend.stubs.prepare_range(span)) is not None:
                way.takes, (way.open, way.close) = NO_ARGUMENT, calls
            else:
                way.takes, way.open = WHOLE_SPAN, backend.stubs.begin_range
            ways.append(way)
        except Exception as error:
            backend.set_aside(error)
    return tuple(ways)


cdef inline int open_by(Way way, Span span) except -1:
    cdef tuple values = values_of(span) if way.takes == VALUES else ()
    if way.takes == NO_ARGUMENT:
        handle = way.open()
    else:
        handle = way.open(values if way.takes == VALUES else span)
    if handle is None and not values and span.opened is None:
        span.opened = way
    else:
        span.opened = new_opened(way, handle, values, span.opened)
    return 0


cdef inline Opened new_opened(Way way, handle, tuple values, Opened earlier):
    cdef Opened opened = Opened.__new__(Opened)
    opened.way, opened.handle, opened.values, opened.earlier = way, handle, values, earlier
    return opened


cdef int call_closers(Span span, Thread thread) except -1:
    cdef bint was_in_backend = thread.in_backend
    cdef Opened opened
    cdef Way way
    thread.in_backend = True
    try:
        while (opened := span.opened) is not None:
            span.opened = opened.earlier
            way = <Way>opened if opened.way is None else opened.way
            try:
                close_by(way, opened, span)
            except Exception as error:
                way.backend.set_aside(error)
    finally:
        thread.in_backend, span.is_on_backends = was_in_backend, False
        if span.opened is not None:  # A signal handler raised, as on Ctrl-C. Close the rest.
            call_closers(span, thread)
    return 0


cdef inline int close_by(Way way, Opened opened, Span span) except -1:
    if way.takes == WHOLE_SPAN:
        if opened.handle is not None:
            opened.handle()
    elif way.takes == NO_ARGUMENT:
        way.close(opened.handle) if span.suspendable else way.close()
    elif span.own_fields is None:
        way.close(opened.handle, opened.values, ())
    else:
        close_with_changes(way, opened, span)
    return 0


cdef int close_with_changes(Way way, Opened opened, Span span) except -1:
    cdef tuple values = opened.values, changes = ()
    try:
        values = values_of(span)
        changes = changes_between(opened.values, values)
    finally:  # values_of() may run Python, where a signal handler can raise.
        way.close(opened.handle, values, changes)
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
