# One run of a decorated generator or coroutine: its range, and the clock of its busy time.

@cython.final
cdef class Run:
    cdef Span span
    cdef Entry entry  # None between the call that began it and its first resumption.
    cdef bint timed  # False once its busy time cannot be known.
    cdef int64_t busy_ns, resumed_ns

    cdef Function function  # If it is the source `functions` that times it.
    cdef Part part
    cdef bint is_paused
    cdef uint32_t guard  # Of the thread that last ran it. Any other may retire its function.

    # While it runs.
    cdef bint running, awaits, wrapped, is_async_generator
    cdef Runner* runner  # The generator's, or if it is wrapped, its resumer's.
    cdef Runner* thrown_into  # The runner whose next yield suspends this one too.
    cdef Run interrupted
    cdef Py_ssize_t depth  # How many others were running when it began.
    cdef uint64_t switches

    cdef inline bint times(self, Runner* runner) noexcept:
        if self.part == CONTEXT_MANAGER:  # Its blocks go on while it is suspended.
            return False
        return self.timed and self.runner == (resumer_of(runner) if self.wrapped else runner)

    cdef inline int64_t busy_at(self, int64_t now) noexcept:
        return self.busy_ns + (now - self.resumed_ns if self.running else 0)

    cdef inline bint knows_busy_time(self, PyThreadState* ts) except -1:
        # In a task, a switch of greenlet lets no other task run: SQLAlchemy works in that way.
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
            # The turn began in the task's own context, which lacks what a generator holds.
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
        """Learn what kind of thing runs, now that it does."""
        self.runner = innermost_runner(ts)
        self.awaits = kind_of(self.runner) != GENERATOR
        self.is_async_generator = kind_of(self.runner) == ASYNC_GENERATOR
        # A context manager's range covers a body, during which its generator is suspended.
        # A traced function's does not, as it is detached meanwhile.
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
            if thread.resumed is self:  # Not so if another greenlet has run.
                thread.resumed = self.interrupted
            self.interrupted = None
        return 0

    cdef int detach(self, PyThreadState* ts) except -1:
        """Take the range out of force. It goes on when its generator is next resumed."""
        cdef Entry entry = self.entry
        self.suspend(ts)
        self.entry = None
        return 0 if entry is None else remove(entry, ts)

    cdef Entry give_up(self, PyThreadState* ts):
        """Stop timing it, from any thread, and return its entry."""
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
            self.timed = False  # For a push that outlives it.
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
