# Entering and leaving modes, calling their hooks, and the compiled hook of the mode Sample.

cdef enum:
    MOST_SAMPLED_NAMES = 10_000

# The Block of each open mode, by the mode's id. A mode is the user's object, so we add nothing.
cdef dict mode_blocks = {}


def enter_mode(mode, /):
    cdef Block block
    key = <size_t><PyObject*>mode
    while True:
        block = mode_blocks.get(key) or new_block(ADD_MODE, mode)
        with cython.critical_section(own_lock(), lock_of(block)):
            # Otherwise another thread stored its block first, so try again.
            if HAS_GIL or mode_blocks.setdefault(key, block) is block:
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
    """Call a hook of the span's mode at `index`. Meanwhile only the modes outside it apply."""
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
    cdef Py_ssize_t left  # How many more ranges of this name to drop before one is kept.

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
