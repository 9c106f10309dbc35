# Entering a mode, showing a range to the modes, and the part of Sample that sees each range.

cdef enum:
    MOST_SAMPLED_NAMES = 10_000

# A mode is the user's own object, so the Block that stands for it while it is open is kept here.
cdef dict mode_blocks = {}


def enter_mode(mode, /):
    cdef Block block
    key = <size_t><PyObject*>mode
    while True:
        block = mode_blocks.get(key) or new_block(ADD_MODE, mode)
        with cython.critical_section(own_lock(), lock_of(block)):
            if HAS_GIL or mode_blocks.setdefault(key, block) is block:  # Else another thread won.
                block.open_locked()
                mode_blocks[key] = block
                return


def exit_mode(mode, error, /):
    cdef Block block
    key = <size_t><PyObject*>mode
    if (block := mode_blocks.get(key)) is not None:
        with cython.critical_section(own_lock(), lock_of(block)):
            block.close(error)
            if block.newest is None and (HAS_GIL or mode_blocks.get(key) is block):
                mode_blocks.pop(key, None)


cdef inline bint has_mode(tuple modes, Py_ssize_t first, mode) noexcept:
    cdef Py_ssize_t i
    for i in range(first, len(modes)):
        if modes[i] is mode:
            return True
    return False


cdef bint start_modes(Span span, tuple modes, PyThreadState* ts) except -1:
    """Whether every mode lets the range start."""
    cdef Py_ssize_t i
    span.modes, span.first_mode = modes, len(modes)
    for i in range(len(modes) - 1, -1, -1):
        if class_attribute(Py_TYPE(modes[i]), "on_start") == <PyObject*>sample_hook:
            if not is_sampled(modes[i], span):
                return False
        elif call_hook(span, i, "on_start", ts) is False:
            return False
        span.first_mode = i
    return True


cdef int end_modes(Span span, PyThreadState* ts) except -1:
    cdef Py_ssize_t i
    for i in range(len(span.modes) - 1, span.first_mode - 1, -1):
        call_hook(span, i, "on_end", ts)
    return 0


cdef object call_hook(Span span, Py_ssize_t index, str name, PyThreadState* ts):
    """While a hook runs, only the modes outside it apply."""
    mode = span.modes[index]
    if mode._failed:
        return None
    hook = getattr(mode, name)
    if type(hook) is MethodType and PyMethod_Function(hook) == <PyObject*>_hooks.unused_mode_hook:
        return None
    cdef Entry mask = add(SET_MODES, span.modes[:index], BLOCK, ts)
    answer = None
    try:
        answer = hook(span)
    except Exception as error:
        raise_if_signalled(error)
        object.__setattr__(mode, "_failed", True)  # It may be a frozen dataclass.
        warn_once(f"mode {type(mode).__name__} failed and was set aside: {describe_error(error)}")
    finally:
        remove(mask, ts)
    return answer


@cython.final
cdef class Countdown:
    cdef Py_ssize_t left  # How many ranges of a name are yet to be dropped.

    def __reduce__(self):
        return Countdown, ()


cdef bint is_sampled(sample, Span span) except -1:
    cdef Span outer = parent_of(span)
    while outer is not None:
        if outer.modes is not None and has_mode(outer.modes, outer.first_mode, sample):
            return True
        outer = parent_of(outer)
    cdef dict countdowns = sample._countdowns
    cdef Countdown countdown = countdowns.get(span.block.name)
    if countdown is None:
        if len(countdowns) >= MOST_SAMPLED_NAMES:
            countdowns.clear()
        countdown = countdowns.setdefault(span.block.name, Countdown())
    with cython.critical_section(lock_of(countdown)):
        if countdown.left:
            countdown.left -= 1
            span.sampling = SKIPPED_SAMPLE
            return False
        countdown.left = dropped_between(sample)
    span.sampling = span.sampling or KEPT_SAMPLE
    return True


cdef Py_ssize_t dropped_between(sample) except -1:
    return min(sample.every - 1, sys.maxsize)


def _sample(sample, Span span not None, /):
    return is_sampled(sample, span)


cdef object sample_hook = PyInstanceMethod_New(_sample)
sample_on_start = sample_hook
