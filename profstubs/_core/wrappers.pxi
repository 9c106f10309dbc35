# The compiled helpers that the generated wrappers of annotating/wrappers.py call.

cdef enum:
    MOST_NESTED_DRIVERS = 100  # Each Driver uses C stack, which a deep recursion could exhaust.


def begin_call(Block block not None, /):
    cdef Entry entry = None
    if listening:
        with cython.critical_section(own_lock()):
            if (entry := begin(block, AROUND_CALL, PyThreadState_Get())) is not None:
                entry.maker = block
    return entry


def end_call(entry, /):
    with cython.critical_section(own_lock()):
        leave(<Entry?>entry, None, PyThreadState_Get())


def fail_call(block, /):
    """End a wrapper's range with the exception that is being handled.

    The entry is looked up, because a signal handler may raise before the wrapper has stored it.
    """
    cdef PyThreadState* ts = PyThreadState_Get()
    error = sys.exception()
    with cython.critical_section(own_lock()):
        if (entry := entry_of_call(block, ts)) is not None:
            leave(<Entry>entry, error, ts)


cdef inline Entry entry_of_call(maker, PyThreadState* ts):
    """The entry that `maker` made for the running frame, or None."""
    cdef Entry entry = in_force(ts).top
    while entry is not None and (entry.maker is not maker or entry.frame != frame_address(ts)):
        entry = entry.below
    return entry


def begin_hidden(Block block not None, /):
    """Begin the range of a plain call that may return a generator or coroutine."""
    with cython.critical_section(own_lock()):
        return new_run(block, PyThreadState_Get())


def end_hidden(Run run not None, error, /):
    with cython.critical_section(own_lock()):
        run.finish(error, PyThreadState_Get())


def detach_hidden(Run run not None, /):
    with cython.critical_section(own_lock()):
        run.detach(PyThreadState_Get())


def drive(start, inner, /):
    """Return what a wrapper should delegate to in order to time the generator or coroutine `inner`.

    `start` is a Block whose range is to begin, or a Run to continue. If the range goes nowhere, the
    result is `inner` itself.
    """
    if type(start) is Block and not listening:
        return inner
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef Walk wrapper = walk_from(innermost_runner(ts))
    cdef Driver driver
    cdef Run run
    with cython.critical_section(own_lock()):
        if kind_of(wrapper.at) != COROUTINE or is_driven_by_hand(wrapper.at, ts):
            # The wrapper and `inner` share one tag, and so are one owner, because throw() and
            # close() run `inner` without the wrapper.
            tag = known(wrapper)
            if type(inner) is type(<object>generator_of(wrapper.at)):
                store_name(inner, <PyObject*>tag, NULL)
        if type(start) is not Block:
            run = <Run?>start
            run.resume(wrapper.at, ts)
        elif (run := new_run(<Block>start, ts)) is None:
            return inner
        run.settle(ts)
        if run.depth > MOST_NESTED_DRIVERS and type(inner) is CoroutineType:
            run.timed = False
            run.suspend(ts)
            attach(run, inner)  # The range ends when the wrapper drops the coroutine.
            return inner
        run.wrapped = True
        driver = Driver.__new__(Driver)
        driver.run, driver.iterator = run, inner
        driver.by_steps = kind_of(wrapper.at) == ASYNC_GENERATOR
        return driver


@cython.final
cdef class Driver:
    """Forwards each resumption to a generator or coroutine, and resumes and suspends its Run."""

    cdef Run run
    cdef object iterator
    cdef bint by_steps  # The iterator is one step of an async generator, not the whole run.

    def __del__(self):
        # If a signal handler raises in the wrapper, the driver is never resumed to end the run.
        if self.run is not None and self.run.running:
            with cython.critical_section(own_lock()):
                self.run.finish(None, PyThreadState_Get())

    def over(self, step):
        self.iterator = step
        return self

    def __getattr__(self, name):
        return getattr(self.iterator, name)  # For tools that follow `cr_await`.

    def __iter__(self):
        return self

    def __await__(self):
        return self

    def __next__(self):
        return self.send(None)

    def send(self, value):
        cdef PyObject* result
        cdef int status = send_through(self, value, &result)
        item = <object>result
        Py_DECREF(result)
        if status != PYGEN_NEXT:
            raise StopIteration(item)
        return item

    def throw(self, *error):
        return self.call(self.iterator.throw, error, False)

    def close(self):
        return self.call(self.iterator.close, (), True)

    cdef object call(self, method, tuple arguments, bint is_last):
        self.resume()
        try:
            result = method(*arguments)
        except BaseException as error:
            self.pause(error, True)
            raise
        self.pause(GeneratorExit() if is_last else None, is_last)
        return result

    cdef inline int resume(self) except -1:
        cdef PyThreadState* ts = PyThreadState_Get()
        with cython.critical_section(own_lock()):
            return self.run.resume(innermost_runner(ts), ts)

    cdef int pause(self, error, bint iterator_ended) except -1:
        cdef PyThreadState* ts = PyThreadState_Get()
        cdef bint returned = error is None or isinstance(error, StopIteration)
        with cython.critical_section(own_lock()):
            if not iterator_ended:
                return self.run.suspend(ts)
            previous, self.iterator = self.iterator, None
            if self.by_steps and returned:
                return self.run.suspend(ts)
            returned |= self.by_steps and isinstance(error, StopAsyncIteration)
            return self.run.finish(None if returned else error, ts)


cdef int send_through(Driver driver, value, PyObject** result) except -1:
    """The Driver's `am_send` slot, which returns a result without raising StopIteration."""
    cdef int status
    result[0] = NULL
    driver.resume()
    try:
        status = PyIter_Send(driver.iterator, value, result)
    except BaseException as error:
        driver.pause(error, True)
        raise
    item = <object>result[0]
    Py_DECREF(result[0])
    result[0] = NULL
    driver.pause(None, status != PYGEN_NEXT)
    Py_INCREF(item)
    result[0] = <PyObject*>item
    return status


enable_send(<PyTypeObject*>Driver, <void*>send_through)


cdef class Calling:
    """Calls a callable that is not a Python function inside a range, without adding a frame."""

    cdef Block block
    cdef readonly object __wrapped__
    cdef bint hides

    def __init__(self, Block block not None, function, bint hides):
        self.block, self.__wrapped__, self.hides = block, function, hides

    def __call__(self, /, *args, **kwargs):
        if listening and self.hides:
            return _hooks.call_hidden(self.block, self.__wrapped__, *args, **kwargs)
        entry = begin_call(self.block) if listening else None
        if entry is None:
            return self.__wrapped__(*args, **kwargs)
        return call_inside(entry, self.__wrapped__, args, kwargs)
