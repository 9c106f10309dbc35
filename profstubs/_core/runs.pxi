# Run: the range of one generator or coroutine, decorated or traced, and its busy time.
#
# Busy time is the time for which the generator was running, and not suspended.

@cython.final
cdef class Run:
    cdef Span span
    cdef Entry entry  # None while it is detached, as between the call and the first resumption.
    cdef bint timed  # False once its busy time cannot be known.
    cdef int64_t busy_ns, resumed_ns

    cdef Function function  # Set if the source `functions` made this run.
    cdef Part part
    cdef bint is_paused
    # The guard of the thread that last ran it. Any thread may give_up() the run.
    cdef uint32_t guard

    # These apply while it runs.
    cdef bint running, awaits, wrapped, is_async_generator
    cdef Runner* runner  # The generator's runner, or with a wrapper, the wrapper's.
    # Set by a throw(): when that runner next yields, this run is suspended too.
    cdef Runner* thrown_into
    cdef Run interrupted  # The run that was running when this one was resumed.
    cdef Py_ssize_t depth  # How many other runs were running when it began.
    cdef uint64_t switches

    cdef inline bint times(self, Runner* runner) noexcept:
        if self.part == CONTEXT_MANAGER:  # Its blocks stay in force while it is suspended.
            return False
        return self.timed and self.runner == (resumer_of(runner) if self.wrapped else runner)

    cdef inline int64_t busy_at(self, int64_t now) noexcept:
        return self.busy_ns + (now - self.resumed_ns if self.running else 0)

    cdef inline bint knows_busy_time(self, PyThreadState* ts) except -1:
        # A greenlet switch makes the busy time unknown, except in a task that is back in its main
        # greenlet. There the switch let no other task run, which is how SQLAlchemy works.
        if self.timed and self.running and greenlet_may_have_run(self.switches, ts):
            self.timed = self.awaits and not in_greenlet(this_thread(ts), ts)
        return self.timed

    cdef int resume(self, Runner* runner, PyThreadState* ts) except -1:
        cdef Visit visit
        if not HAS_GIL and self.function is not None:
            begin_visit(&visit, &self.guard)
            self.guard = own_guard()
            end_visit(&visit)
        if self.entry is None and not self.span.ended:
            self.entry = add(ENTER_SCOPE, self.span, BLOCK, ts)
            self.settle(ts)
        if self.span.ended:
            return self.detach(ts)
        self.runner, self.thrown_into = runner, NULL
        if not self.running:
            # before_late_turn() saw only the task's own scope, and not the generator's range.
            if self.is_async_generator and is_late_turn():
                note_resumed(self.span)
            self.run_from(now_ns() if self.timed else 0, ts)
        return 0

    cdef inline int run_from(self, int64_t now, PyThreadState* ts) except -1:
        cdef Thread thread = this_thread(ts)
        self.interrupted, thread.resumed = thread.resumed, self
        self.running, self.resumed_ns, self.switches = True, now, context_switches(ts)
        return 0

    cdef void settle(self, PyThreadState* ts) noexcept:
        """Record what kind of generator or coroutine this is. It must be running."""
        self.runner = innermost_runner(ts)
        self.awaits = kind_of(self.runner) != GENERATOR
        self.is_async_generator = kind_of(self.runner) == ASYNC_GENERATOR
        # A decorated context manager's range covers the body, during which its generator is
        # suspended, so it has no busy time. A traced one's is detached during the body instead.
        if self.function is None and kind_of(self.runner) != COROUTINE:
            self.timed &= self.entry.lender is None

    cdef inline int suspend(self, PyThreadState* ts) except -1:
        cdef Thread thread
        cdef int64_t now
        if self.running:
            if self.knows_busy_time(ts):
                self.busy_ns = self.busy_at(now := now_ns())
                note_running(self.span, self.resumed_ns, now)
            self.running = False
            thread = this_thread(ts)
            if thread.resumed is self:  # This is false if another greenlet has run.
                thread.resumed = self.interrupted
            self.interrupted = None
        return 0

    cdef int detach(self, PyThreadState* ts) except -1:
        """Remove the range's entry without ending the range. resume() makes a new entry."""
        cdef Entry entry = self.entry
        self.suspend(ts)
        self.entry = None
        return 0 if entry is None else remove(entry, ts)

    cdef Entry give_up(self, PyThreadState* ts):
        """Stop timing the run and return its entry. Any thread may call this."""
        cdef Visit visit
        cdef Entry entry
        begin_visit(&visit, &self.guard)
        entry, self.entry, self.timed = self.entry, None, False
        end_visit(&visit)
        self.function.runs.discard(self)
        if this_thread(ts).resumed is self:
            self.suspend(ts)
        return entry

    cdef int finish(self, error, PyThreadState* ts) except -1:
        cdef Entry entry = self.entry
        self.entry = None
        try:
            if self.function is not None:
                self.function.runs.discard(self)
            if entry is None:
                end(self.span, error, ts)
            elif self.function is not None:
                end_function(entry, error, ts)
            else:
                leave(entry, error, ts)
        finally:
            self.timed = False  # A range pushed inside the run may outlive it, and use this clock.
            self.suspend(ts)
        return 0


cdef Run new_run(Block block, PyThreadState* ts):
    """Open the range, or return None if it would go nowhere."""
    cdef Entry entry = begin(block, AROUND_RUN, ts)
    if entry is None:
        return None
    cdef Run run = Run.__new__(Run)
    run.entry, run.span, run.guard = entry, <Span>entry.value, own_guard()
    if run.span.recorded:
        run.timed, run.span.timekeeper = True, run
    run.run_from(run.span.start_ns, ts)
    run.depth = 0 if run.interrupted is None else run.interrupted.depth + 1
    return run
