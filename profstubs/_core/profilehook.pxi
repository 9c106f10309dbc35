# How the source `functions` gets its events on Python 3.11: from each thread's profile function.
# That is called for every call, retired or not, and a thread has only one.

cdef enum:
    EVENT_NS = 45  # About what the interpreter takes to send one.
    EVENTS_BETWEEN_CHECKS = 1 << 16

cdef uint64_t newest_hooked = 0  # The id of a thread state.


@cython.final
@cython.no_gc
cdef class ProfileHook:
    """What `sys.getprofile()` returns."""

    cdef uint64_t thread, events, charged, check_at
    cdef int64_t epoch
    cdef PyThreadState* ts

    def __call__(self, frame, event, argument):
        """Python calls it where `threading` or the program has passed it to `sys.setprofile`."""
        cdef PyThreadState* ts = PyThreadState_Get()
        if self.thread == 0:  # A new thread, which has lost nothing if it had our hook already.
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
        hook_threads()  # One that has just been started has not had the GIL yet.
    return 0


cdef int check_recording() except -1:
    """With all that runs retired, no range would find out that the recording has stopped."""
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
            unhooked.append(<object>profile_object(ts))  # Its call may be what is running.
            set_profile(ts, NULL, NULL)
        ts = PyThreadState_Next(ts)
    del unhooked[:-MOST_REMEMBERED]
    newest_hooked = 0


cdef list unhooked = []


def lift_hook():
    """Let a long QUIET call run at full speed. Returns what `replace_hook` needs."""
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
    """Put the events since the last charge down to that range, or else to the one in force."""
    if profile_function(ts) != <void*>on_profile_event:
        return 0
    cdef ProfileHook hook = <ProfileHook>profile_object(ts)
    if span is not None or (span := in_force(ts).scope) is not None:
        span.overhead_ns += EVENT_NS * (hook.events - hook.charged)
    hook.charged = hook.events
    return 0
