# Borrowing the program's contexts, any of which it may reset or destroy between two ranges.
#
# The driver may crash on an event or a context that has been destroyed. The address of a context
# comes back after a reset and its id does not, so each use of an event begins by comparing ids.
# A reset on another thread in the middle of a use is the program's own race, as for any CUDA call.

@cython.final
cdef class Context:
    cdef Handle address
    cdef unsigned long long id
    cdef int device
    cdef bint is_primary
    cdef list free_events
    cdef dict queues  # By stream. See pacing.pxi.


cdef struct Visit:  # What we have changed in this thread's driver state, for leave() to undo.
    bint is_relaxed, has_pushed
    int capture_mode

cdef list contexts = []  # A program has only a few at a time.


cdef inline Context known_at(Handle address):
    for context in contexts:
        if (<Context>context).address == address:
            return <Context>context
    return None


cdef inline bint is_active(int device) except -1:
    """Whether the program holds the device's primary context."""
    cdef unsigned flags
    cdef int active = 0
    check(cu.DevicePrimaryCtxGetState(device, &flags, &active), "cuDevicePrimaryCtxGetState")
    return active != 0


cdef inline Handle primary_address(int device, Context known) except? 0:
    """The device's primary context if the program holds it, else 0.

    If `known` is that context, this saves asking the driver for its address.
    """
    cdef Handle address = 0
    cdef int result
    if not is_active(device):
        return 0
    if known is not None and known.is_primary and known.device == device:
        return known.address
    with nogil:
        result = cu.DevicePrimaryCtxRetain(&address, device) or cu.DevicePrimaryCtxRelease(device)
    check(result, "cuDevicePrimaryCtxRetain")
    return address


cdef inline Handle begin_visit(Visit* visit) except? 0:
    """Returns this thread's context, or 0."""
    cdef Handle current = 0
    if not is_loaded:
        load_functions()
    check(cu.CtxGetCurrent(&current), "cuCtxGetCurrent")
    # While any thread captures a graph, even polling an unrelated event would otherwise spoil it.
    visit.capture_mode = CAPTURE_MODE_RELAXED
    check(
        cu.ThreadExchangeStreamCaptureMode(&visit.capture_mode), "cuThreadExchangeStreamCaptureMode"
    )
    visit.is_relaxed = True
    return current


cdef inline unsigned long long enter(Handle address, Handle current, Visit* visit) except? 0:
    """Make a context current, and return its id."""
    cdef unsigned long long id = 0
    if address != current:
        check(cu.CtxPushCurrent(address), "cuCtxPushCurrent")
        visit.has_pushed = True
    cdef int result = cu.CtxGetId(0, &id)
    check(CONTEXT_IS_DESTROYED if result == INVALID_CONTEXT else result, "cuCtxGetId")
    return id


cdef inline void leave(Visit* visit) noexcept:
    cdef Handle popped
    if visit.has_pushed:
        cu.CtxPopCurrent(&popped)
    if visit.is_relaxed:
        cu.ThreadExchangeStreamCaptureMode(&visit.capture_mode)


cdef Context enter_stream(Handle* stream, Visit* visit):
    """Find the stream on which the program is queueing work, and make its context current."""
    cdef Handle current = begin_visit(visit), address = current
    stream[0] = find_stream(&address)
    if stream[0] > STREAM_PER_THREAD:  # The default streams belong to whichever context is current.
        check(cu.StreamGetCtx(stream[0], &address), "cuStreamGetCtx")
    if not address:
        raise EventUnavailableError(NO_CONTEXT)
    cdef unsigned long long id = enter(address, current, visit)
    cdef Context context = known_at(address)
    if context is None or context.id != id:
        context = add_context(address, id)
    elif context.is_primary and not is_active(context.device):
        raise EventUnavailableError(NO_CONTEXT)
    return context


cdef Context add_context(Handle address, unsigned long long id):
    """Remember the current context, in place of any earlier one that had the same address."""
    cdef Context context = Context.__new__(Context)
    context.address, context.id, context.free_events, context.queues = address, id, [], {}
    check(cu.CtxGetDevice(&context.device), "cuCtxGetDevice")
    context.is_primary = primary_address(context.device, None) == address
    contexts[:] = [other for other in contexts if (<Context>other).address != address] + [context]
    used_devices.add(context.device)
    return context


cdef bint enter_again(Context context, Visit* visit) except -1:
    """Make an event's context current. False if there is no safe way to learn that it still lives.

    That is so for one from cuCtxCreate, unless the program has it current on this thread.
    """
    cdef Handle current = begin_visit(visit), address = current
    if context.is_primary:
        address = primary_address(context.device, context if current == context.address else None)
    elif current != context.address:
        return False
    if not address or enter(address, current, visit) != context.id:
        raise EventUnavailableError("the event's context has been reset or destroyed")
    return True
