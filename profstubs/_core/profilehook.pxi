# The events for the source `functions` on Python 3.11, from each thread's profile function.
#
# Python calls that for every call, even of a retired function. A thread has only one profile
# function, so another profiler can displace ours.

cdef enum:
    EVENT_NS = 45  # Roughly what it costs the interpreter to deliver one event.
    EVENTS_BETWEEN_CHECKS = 1 << 16

cdef uint64_t newest_hooked = 0  # The id of the newest thread state that has been given our hook.


@cython.final
@cython.no_gc
cdef class ProfileHook:
    """One thread's profile hook. It is the object that `sys.getprofile()` returns."""

    cdef uint64_t thread, events, charged, check_at
    cdef int64_t epoch
    cdef PyThreadState* ts

    def __call__(self, frame, event, argument):
        """Install the fast C hook in place of this call.

        Python calls this only if `threading` or the program has passed it to `sys.setprofile`.
        """
        cdef PyThreadState* ts = PyThreadState_Get()
        # The hook from `threading`: the thread is new, and has missed no events.
        if self.thread == 0:
            threads_displaced.discard(thread_state_id(ts))
        elif self.epoch == tracing_epoch:
            threads_displaced.add(self.thread)
        sys.setprofile(None)
        if tracing_epoch & 1:
            hook_thread(ts)
            if event == "call":
                on_profile_event(profile_object(ts), <PyFrameObject*>frame, PyTrace_CALL, NULL)

    def __dealloc__(self):
        cdef PyThreadState* ts = PyThreadState_Get()
        if self.epoch == tracing_epoch and thread_state_id(ts) == self.thread:
            if frame_address(ts) != NULL:  # With no frame, the thread is ending.
                threads_displaced.add(self.thread)


cdef int on_profile_event(
    PyObject* hook, PyFrameObject* frame, int what, PyObject* value
) except -1:
    cdef PyThreadState* ts = (<ProfileHook>hook).ts
    (<ProfileHook>hook).events += 1
    if what == PyTrace_CALL:
        if (<ProfileHook>hook).events >= (<ProfileHook>hook).check_at:
            (<ProfileHook>hook).check_at = (<ProfileHook>hook).events + EVENTS_BETWEEN_CHECKS
            check_recording()
        trace(<Event>entering_event(frame), code_in(frame), <PyObject*>None, ts)
    elif what == PyTrace_RETURN:
        value = <PyObject*>None if value == NULL else value
        trace(YIELDS if has_yielded(frame) else RETURNS, code_in(frame), value, ts)
    elif what == PyTrace_C_RETURN and thread_state_id(newest_thread(ts)) > newest_hooked:
        hook_threads()  # The call may have started a thread, which has not had the GIL yet.
    return 0


cdef int check_recording() except -1:
    """Check whether the recording has stopped. If all running code is retired, no range would."""
    cdef PyThreadState* ts = PyThreadState_Get()
    add_recursion_room(ts, RECURSION_ROOM)
    try:
        if (log := functions_domain.route_for(no_keys).log) is not None:
            (<Log>log).keep_up()
    finally:
        add_recursion_room(ts, -RECURSION_ROOM)
    return 0


cdef int hook_thread(PyThreadState* ts) except -1:
    cdef ProfileHook hook = ProfileHook.__new__(ProfileHook)
    hook.thread, hook.epoch, hook.ts = thread_state_id(ts), tracing_epoch, ts
    hook.check_at = EVENTS_BETWEEN_CHECKS
    if profile_function(ts) == NULL:
        set_profile(ts, <void*>on_profile_event, <PyObject*>hook)
    else:
        hook.epoch = 0
        if profile_function(ts) != <void*>on_profile_event:
            threads_displaced.add(hook.thread)
    return 0


cpdef hook_threads():
    global newest_hooked
    cdef PyThreadState* ts = newest_thread(PyThreadState_Get())
    cdef uint64_t known = newest_hooked
    if is_ready(ts):
        newest_hooked = thread_state_id(ts)
    while ts != NULL and is_ready(ts) and thread_state_id(ts) > known:
        hook_thread(ts)
        ts = PyThreadState_Next(ts)


def unhook_threads():
    global newest_hooked
    cdef PyThreadState* ts = newest_thread(PyThreadState_Get())
    while ts != NULL:
        if profile_function(ts) == <void*>on_profile_event:
            # Keep it alive, as we may be inside its call.
            unhooked.append(<object>profile_object(ts))
            set_profile(ts, NULL, NULL)
        ts = PyThreadState_Next(ts)
    del unhooked[:-MOST_REMEMBERED]
    newest_hooked = 0


cdef list unhooked = []


def lift_hook():
    """Remove this thread's hook so that a long QUIET call runs at full speed.

    Pass the result to `replace_hook` afterwards.
    """
    cdef PyThreadState* ts = PyThreadState_Get()
    if profile_function(ts) != <void*>on_profile_event or not is_quiet(this_thread(ts)):
        return None
    hook = <object>profile_object(ts)
    set_profile(ts, NULL, NULL)
    return hook


def replace_hook(ProfileHook hook, /):
    cdef PyThreadState* ts = PyThreadState_Get()
    if hook is not None and hook.epoch == tracing_epoch and profile_function(ts) == NULL:
        set_profile(ts, <void*>on_profile_event, <PyObject*>hook)


def is_displaced():
    """Whether a thread has had another profile function, and so has gone untraced."""
    return len(threads_displaced) > 0


cdef inline int charge_untimed_events(Span span, PyThreadState* ts) except -1:
    """Add the estimated cost of the events since the last call to a span's overhead.

    If `span` is None, the current scope is charged.
    """
    if profile_function(ts) != <void*>on_profile_event:
        return 0
    cdef ProfileHook hook = <ProfileHook>profile_object(ts)
    if span is not None or (span := in_force(ts).scope) is not None:
        span.overhead_ns += EVENT_NS * (hook.events - hook.charged)
    hook.charged = hook.events
    return 0
