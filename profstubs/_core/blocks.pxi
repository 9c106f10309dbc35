# Block, the object that a `with` statement enters, and how an exit is matched to its entry.

cdef struct Place:  # Where and when a block was entered. The addresses are only compared.
    PyObject* context
    Runner* runner
    int64_t pushes


cdef inline Place here(PyThreadState* ts) noexcept:
    return Place(current_context(ts), innermost_runner(ts), pushes)


cdef inline bint has_pushed_since(Place then, Place now) noexcept:
    if then.pushes == now.pushes or then.runner != now.runner:
        return False
    if not is_thread(now.runner) and kind_of(now.runner) in (GENERATOR, ASYNC_GENERATOR):
        return True  # A generator is the same owner in any context.
    return then.context == now.context or then.context == NULL  # A new thread has no context yet.


@cython.final
cdef class Extras:
    """The rarely used attributes of a Block, kept apart because each field slows every range."""

    cdef object color
    cdef tuple links
    cdef str location
    cdef Function function  # Set if the source `functions` made the block.
    cdef Part part
    cdef uint64_t traits  # function_traits(), with the function's serial at DEFINITION_SHIFT.


@cython.final
@cython.freelist(16)
cdef class Block:
    """What `annotate`, `scope`, `debug_info` and similar calls return.

    One block may be open many times at once: in threads, tasks and recursive calls.
    """

    cdef Change change
    cdef object value  # The entry's value. For a range, its fields as key, value, key, value.
    cdef readonly str name
    cdef Domain domain  # None unless it is a range.
    cdef Extras extras
    cdef bint needs_describing

    cdef Entry newest  # The head of the list of its open entries.
    cdef int64_t idle  # How many times it is open without an entry, as the range went nowhere.
    cdef Place last_idle  # Where the last of those was entered.

    cdef void* vectorcall  # These two are for shortcuts.pxi.
    cdef bint was_bound

    def __enter__(self):
        return self.enter()

    def __exit__(self, _kind, error, _traceback, /):
        self.exit(error)

    def __call__(self, function, /):
        if self.domain is None:
            raise TypeError("this is for a `with` block only; decorate with annotate()")
        return _hooks.decorate(self, function)

    def __reduce__(self):
        extras = self.extras and (self.extras.color, self.extras.location)
        return _block, (self.change, self.value, self.name, self.domain, extras)

    def bound_to(self, str name, str location):
        """A copy for one decorated function. It takes `name` only if this block has none."""
        cdef Block bound = self.copy()
        bound.name = name if self.name is None else self.name
        bound.extras = new_extras(
            self.extras and self.extras.color, self.extras and self.extras.links, location
        )
        return bound

    cdef Block copy(self):
        cdef Block copy = new_block(self.change, self.value)
        copy.name, copy.domain = self.name, self.domain
        copy.needs_describing = self.needs_describing
        return copy

    cdef inline object enter(self):
        if self.domain is None:
            self.open()
        elif self.name is None:
            raise TypeError('a block needs a name, as in `with annotate("load"):`')
        elif not ((listening or self.newest is not None) and self.open()):
            count(&self.idle, 1)
            self.last_idle = here(PyThreadState_Get())
        return self

    cdef inline int exit(self, error) except -1:
        if self.newest is None and error is None:
            count(&self.idle, -(self.idle > 0))
            return 0
        if HAS_GIL:  # Skipped by hand, as Cython would still count references to the two locks.
            return self.close(error)
        with cython.critical_section(own_lock(), lock_of(self)):
            return self.close(error)

    cdef inline bint open(self) except -1:
        if HAS_GIL:
            return self.open_locked()
        with cython.critical_section(own_lock(), lock_of(self)):
            return self.open_locked()

    cdef bint open_locked(self) except -1:
        """Make the block's entry. Returns False if the range goes nowhere and needs no entry."""
        cdef PyThreadState* ts = PyThreadState_Get()
        cdef Entry entry
        if self.change != ENTER_SCOPE:
            entry = add(self.change, self.value, BLOCK, ts)
        elif self.domain is None:
            entry = add(ENTER_SCOPE, new_scope(self, ts), BLOCK, ts)
        elif not listening or (entry := begin(self, BETWEEN_STATEMENTS, ts)) is None:
            if self.newest is None and not self.idle:
                return False
            # The block is open elsewhere too, so this exit needs an entry to match.
            entry = add(NOTHING, None, BLOCK, ts)
        entry.maker = self
        if self.newest is not None:
            entry.older, self.newest.newer = self.newest, entry
        self.newest = entry
        return True

    cdef inline int close(self, error) except -1:
        cdef PyThreadState* ts = PyThreadState_Get()
        cdef Entry entry = self.newest
        if entry is not None and (entry.older is not None or self.idle):
            entry = self.match(ts)
        if entry is None:
            count(&self.idle, -(self.idle > 0))
            if error is not None and has_pushed_since(self.last_idle, here(ts)):
                end_pushes(present_owner(ts), self.last_idle.pushes, error, ts)
            return 0
        if entry.older is not None:
            entry.older.newer = entry.newer
        if entry.newer is None:
            self.newest = entry.older
        else:
            entry.newer.older = entry.older
        return leave(entry, error, ts)

    cdef Entry match(self, PyThreadState* ts):
        """The open entry that an exit belongs to. None if its opening made no entry."""
        cdef Runner* runner = innermost_runner(ts)
        cdef Runner* abandoned = abandoned_coroutine(ts)
        cdef Stack stack = None if abandoned else present_owner(ts)
        cdef Entry entry = None if abandoned else self.newest_on(stack, runner)
        if entry is not None:
            return entry
        # The exit is not running under the entry's owner. An entry that a coroutine made can still
        # be recognised by its runner.
        entry = None if is_thread(runner) else self.newest
        while entry is not None:
            if entry.runner == runner or entry.runner == abandoned:
                return entry
            entry = entry.older
        if abandoned or self.idle:
            return None
        while entry is None and (stack := stack.outer) is not None:
            entry = self.newest_on(stack, runner)
        return entry or self.newest

    cdef inline Entry newest_on(self, Stack stack, Runner* runner):
        """This block's newest entry on a stack, preferring one that `runner` made."""
        cdef Entry entry = stack.top, found = None
        while entry is not None:
            if entry.maker is self:
                if entry.runner == runner:
                    return entry
                found = found or entry
            entry = entry.below
        return found


cdef inline int leave(Entry entry, error, PyThreadState* ts) except -1:
    """End an entry, with its range if it has one."""
    try:
        if error is not None and entry.pushes_before != pushes:
            end_pushes_inside(entry, error, ts)
        if entry.change <= ENTER_SCOPE:
            end_range_of(entry, error, ts)
    finally:  # A signal handler may raise wherever Python runs.
        remove(entry, ts)
    retire(entry)
    return 0


cdef inline int end_range_of(Entry entry, error, PyThreadState* ts) except -1:
    cdef Visit visit
    begin_visit(&visit, &entry.guard)
    cdef Span span = <Span>entry.value
    end_visit(&visit)
    return 0 if span is None else end(span, error, ts)


cdef int end_pushes_inside(Entry entry, error, PyThreadState* ts) except -1:
    cdef Visit visit
    begin_visit(&visit, &entry.guard)
    cdef Stack owner = entry.owner
    end_visit(&visit)
    return 0 if owner is None else end_pushes(owner, entry.pushes_before, error, ts)


cdef inline void count(int64_t* counter, int64_t amount) noexcept:
    if HAS_GIL:
        counter[0] += amount
    else:
        shared_add(counter, amount)


cdef inline Block new_block(Change change, value):
    cdef Block block = Block.__new__(Block)
    block.change = change
    if value is not None:
        block.value = value
    block.vectorcall = <void*>call_block
    return block


cdef inline Block new_annotation(Domain domain, str name):
    cdef Block block = new_block(ENTER_SCOPE, None)
    block.domain, block.name = domain, name
    return block


cdef Extras new_extras(color, tuple links, str location):
    cdef Extras extras = Extras.__new__(Extras)
    extras.color, extras.links, extras.location = color, links, location
    return extras


def _block(Change change, value, str name, Domain domain, tuple extras):
    cdef Block block = new_block(change, value)
    block.name, block.domain, block.needs_describing = name, domain, value is not None
    if extras is not None:
        block.extras = new_extras(extras[0], None, extras[1])
    return block


cdef inline str checked_name(name):
    if type(name) is str:
        return <str>name
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    return PyUnicode_FromObject(name)


def scope(name, /):
    """Name a part of the program in the paths of the ranges inside it, without timing it."""
    return new_annotation(None, checked_name(name))


cdef Block info_block(tuple pairs):
    """A block that adds the (kind, value) pairs. A pair whose value is None is left out."""
    cdef Py_ssize_t i
    for i in range(1, len(pairs), 2):
        if pairs[i] is None:
            return info_block(pairs[:i - 1] + pairs[i + 1:])
    return new_block(ADD_INFO, pairs) if pairs else new_block(NOTHING, None)


def one_info_block(kind, value, /):
    return info_block((checked_name(kind), value))


def chain_block(DebugInfo chain, /):
    return new_block(NOTHING if chain is None else SET_INFO, chain)


def disabled_block(int state, /):
    return new_block(SET_DISABLED, state)


cdef KeyChange key_change(int side, tuple keys, bint wanted):
    """The KeyChange for these keys. Checking keys is slow, so it is cached until reroute()."""
    cdef dict known = key_changes[2 * side + wanted]
    try:
        change = known.get(keys)
    except TypeError:  # An unhashable key. check_keys() raises a better error below.
        change = None
    if change is None:
        change = KeyChange(side, _hooks.check_keys(keys, side == 0 and wanted), wanted)
        remember(known, keys, change)
    return <KeyChange>change


def include_keys(*keys):
    """Turn backends or silent domains on for a block. Raises for a backend that cannot work."""
    return new_block(CHANGE_KEYS, key_change(0, keys, True))


def exclude_keys(*keys):
    """Turn backends, domains or the recorder off for a block. Exclusion wins over inclusion."""
    return new_block(CHANGE_KEYS, key_change(1, keys, True))


def new_context():
    """Start a block with no parent and no debug info, as for each request of a server."""
    return new_block(NEW_CONTEXT, None)
