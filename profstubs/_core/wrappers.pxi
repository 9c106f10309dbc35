# What the wrappers in annotating/wrappers.py call.

cdef enum:
    MOST_NESTED_DRIVERS = 100  # Each takes C stack, on which a deep recursion may be counting.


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
    """A signal handler may raise before the wrapper has stored its entry, so it is looked up."""
    cdef PyThreadState* ts = PyThreadState_Get()
    error = sys.exception()
    with cython.critical_section(own_lock()):
        if (entry := entry_of_call(block, ts)) is not None:
            leave(<Entry>entry, error, ts)


cdef inline Entry entry_of_call(maker, PyThreadState* ts):
    """The entry that the running frame has from that maker, if any."""
    cdef Entry entry = in_force(ts).top
    while entry is not None and (entry.maker is not maker or entry.frame != frame_address(ts)):
        entry = entry.below
    return entry


def begin_hidden(Block block not None, /):
    """Begin at a call that may return a generator."""
    with cython.critical_section(own_lock()):
        return new_run(block, PyThreadState_Get())


def end_hidden(Run run not None, error, /):
    with cython.critical_section(own_lock()):
        run.finish(error, PyThreadState_Get())


def detach_hidden(Run run not None, /):
    with cython.critical_section(own_lock()):
        run.detach(PyThreadState_Get())


def drive(start, inner, /):
    """What a wrapper delegates to, given a Block to begin or a Run to go on with.

    It is `inner` itself if the range goes nowhere.
    """
    if type(start) is Block and not listening:
        return inner
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef Walk wrapper = walk_from(innermost_runner(ts))
    cdef Driver driver
    cdef Run run
    with cython.critical_section(own_lock()):
        if kind_of(wrapper.at) != COROUTINE or is_driven_by_hand(wrapper.at, ts):
            # The two are one owner, as throw() and close() run the inner one alone.
            tag = known(wrapper)
            if type(inner) is type(<object>generator_of(wrapper.at)):
                setattr(inner, "__name__", tag)
        if type(start) is not Block:
            run = <Run?>start
            run.resume(wrapper.at, ts)
        elif (run := new_run(<Block>start, ts)) is None:
            return inner
        run.settle(ts)
        if run.depth > MOST_NESTED_DRIVERS and type(inner) is CoroutineType:
            run.timed = False
            run.suspend(ts)
            attach(run, inner)  # It ends when the wrapper lets go of the coroutine.
            return inner
        run.wrapped = True
        driver = Driver.__new__(Driver)
        driver.run, driver.iterator = run, inner
        driver.by_steps = kind_of(wrapper.at) == ASYNC_GENERATOR
        return driver


@cython.final
cdef class Driver:
    """Passes each resumption on to a generator or coroutine, and tells its Run of them."""

    cdef Run run
    cdef object iterator
    cdef bint by_steps  # The iterator is one step of an async generator, not the whole run.

    def __del__(self):
        # A signal handler may raise in the wrapper, which then never comes back here.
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
    """Its `am_send`, through which a result comes back without a StopIteration."""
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
    """Calls an object that is no Python function inside a range, with no frame of its own."""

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
