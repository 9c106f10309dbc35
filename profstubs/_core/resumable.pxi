# One run of a decorated generator, coroutine or async generator.

@cython.final
cdef class Resumable:
    """Drives an iterator, with the range's context in force only while the iterator runs."""

    cdef Annotation note
    cdef Span span
    cdef object iterator
    cdef bint is_step  # The iterator is one step of an async generator, not the whole run.
    cdef State inner  # The state that it left at its last suspension.
    cdef State lent  # What of that state came from the consumer.
    cdef bint has_iterated
    cdef bint is_manager  # It runs under @contextmanager, so its yield is the body of a `with`.
    cdef Runner* caller
    cdef PyObject* context  # Where it was last resumed. Compared, and never followed.
    cdef int64_t busy_ns, resumed_ns

    def __init__(self, Annotation note not None):
        self.note = note

    def over(self, iterator):
        self.iterator = iterator
        return self

    def step(self, awaitable):
        self.iterator, self.is_step = awaitable, True
        return self

    def call(self, function):
        """Run a plain call as one resumption, after which more may follow."""
        return self.resume(function, (), False)

    def finish(self):
        self.resume(object, (), True)

    def __iter__(self):
        return self

    def __await__(self):
        return self

    def __next__(self):
        return self.resume(self.iterator.send, (None,), False)

    def send(self, value):
        return self.resume(self.iterator.send, (value,), False)

    def throw(self, *error):
        return self.resume(self.iterator.throw, error, False)

    def close(self):
        return self.resume(self.iterator.close, (), True)

    cdef inline bint times(self, Runner* runner) noexcept:
        return self.resumed_ns and self.iterator is not None and runner.previous_item == self.caller

    cdef inline int64_t busy_at(self, int64_t now) noexcept:
        return self.busy_ns + (now - self.resumed_ns if self.resumed_ns else 0)

    cdef resume(self, method, tuple arguments, bint last):
        cdef PyThreadState* ts = PyThreadState_Get()
        cdef Thread thread = this_thread(ts)
        cdef Resumable interrupted = thread.resumed
        cdef State outer = current()
        self.enter(outer)
        if not self.has_iterated and self.iterator is not None:
            self.has_iterated = True
            frame = None if PyCoro_CheckExact(self.iterator) else calling_frame()
            if is_generator(frame) and is_context_manager(frame):
                self.become_manager(ts)
        if ts.context == NULL:  # Make one now, so that home() knows it.
            install(outer)
        if not self.is_manager:
            thread.resumed, self.caller, self.context = self, ts.exc_info, ts.context
        failure = None
        try:
            return method(*arguments)
        except StopIteration:
            last = last or not self.is_step
            raise
        except BaseException as error:
            last = True
            if not (self.is_step and isinstance(error, StopAsyncIteration)):
                failure = error
            raise
        finally:
            thread.resumed = interrupted
            self.leave(outer, last, failure)

    cdef int enter(self, State outer) except -1:
        if self.is_manager:
            return 0
        if self.inner is None:
            self.lent = outer
            self.span = begin(self.note, RESUMABLE) if listening else None
            if self.span is not None and self.span.slot:
                self.span.timekeeper = self
                self.resumed_ns = self.span.start_ns
            return 0
        if outer is not self.lent:
            self.follow(outer)
        if self.inner is not outer:
            install(self.inner)
        if self.span is not None and self.span.slot:
            self.resumed_ns = perf_counter_ns()
        return 0

    cdef int become_manager(self, PyThreadState* ts) except -1:
        """From here on its context stays in force at its yield, and it has no busy time."""
        self.is_manager, self.resumed_ns = True, 0
        if self.span is not None:
            self.span.timekeeper, self.span.holder = None, find_holder(ts)
            if self.span.holder != NULL:
                hold(self.span)
        return 0

    cdef int leave(self, State outer, bint last, failure) except -1:
        if self.is_manager:
            return end(self.span, failure) if last and self.span is not None else 0
        if self.resumed_ns:
            self.busy_ns, self.resumed_ns = self.busy_at(perf_counter_ns()), 0
        try:
            if last and self.span is not None:
                self.span.context = PyThreadState_Get().context  # It may have moved since.
                end(self.span, failure)
        finally:
            self.inner = current()
            if last and self.inner is not outer:
                # As after a plain call, what it changed with the plain setters stays changed.
                self.follow(outer)
                install(with_scope(self.inner, outer.scope, outer.pinned))
            elif self.inner is not outer:
                install(outer)
        return 0

    cdef int follow(self, State outer) except -1:
        """Take over the consumer's present state, but for the parts that it changed itself."""
        if self.inner is self.lent:
            self.inner = self.lent = outer
            return 0
        cdef State inner = copy_of(self.inner), lent = copy_of(self.lent)
        if inner.scope is lent.scope:
            inner.scope = lent.scope = outer.scope
            inner.pinned = outer.pinned
        if inner.info is lent.info:
            inner.info = lent.info = outer.info
        if inner.keys == lent.keys:
            inner.keys = lent.keys = outer.keys
        if inner.modes == lent.modes:
            inner.modes = lent.modes = outer.modes
        if inner.pushed is lent.pushed:
            inner.pushed = lent.pushed = outer.pushed
        self.inner, self.lent = inner, lent
        return 0
