# Entries and stacks: the one mechanism by which the context changes.
#
# An entry is one change to the state, such as opening a range, together with the value that it
# replaced. Its owner, a context or a generator, keeps its entries on a Stack. To "lay" an entry is
# to push and apply it, and to "lift" one is to undo and pop it. An entry in the middle is removed
# by lifting those above it and laying them again, so blocks may exit in any order.

cdef enum Change:  # What an entry does, and what its `value` is.
    NOTHING  # None, or the span of a pushed range that is no longer the scope.
    ENTER_SCOPE  # A span.
    ADD_INFO  # Kind, value, kind, value.
    SET_INFO  # A chain.
    CHANGE_KEYS  # A KeyChange.
    ADD_MODE  # A mode.
    SET_MODES  # A tuple of modes.
    SET_DISABLED  # A disabled state.
    RESTORE  # A state.
    OVERLAY  # A state.
    NEW_CONTEXT  # None.

cdef enum Form:  # How an entry ends.
    BLOCK  # At the end of its block or call.
    SETTER  # When it is popped, or at the end of a block that restores that part of the state.
    PUSH  # At its range_pop().
    ENDED_PUSH  # A push whose range an exception has ended. It stays to absorb a late range_pop().

cdef enum Fate:  # What becomes of an entry when its stack is rebuilt.
    KEPT
    SILENCED  # It stays on the stack, but no longer changes the state.
    REMOVED


@cython.final
@cython.freelist(16)
cdef class Entry:
    cdef object value
    cdef object saved  # What it replaced in the state.
    # For ADD_INFO, the chain built on top of `saved`. For a scope, its Run, if any.
    cdef object made
    cdef Stack owner  # None once it is removed.
    cdef Entry below
    cdef object maker  # The Block that was entered, or the Domain that pushed.
    cdef Entry older, newer  # Neighbours in that Block's list of open entries.
    cdef Tag lender  # The context manager's generator that made this entry, if any.

    # For wipe(), all the plain C fields must come after the object references.
    cdef Change change
    cdef Form form
    cdef uint32_t guard  # The same as its owner's.
    cdef Runner* runner  # Where it was made. `runner` and `frame` are compared, never followed.
    cdef void* frame
    cdef int64_t pushes_before  # The value of `pushes` when it was made.


@cython.final
cdef class Stack(State):
    """The entries of one owner. As a State, it is always the result of applying them in order."""

    cdef Entry top
    cdef uint32_t guard  # The number of the lock that protects this stack. See locks.h.
    cdef Py_ssize_t loose, loose_limit  # How many entries are not blocks, and when to thin_out().

    # If the owner is a context.
    cdef object context  # A weak reference to the context. Its callback is this stack.
    cdef Published published
    cdef Stack last_pusher  # The stack of the last generator that pushed a range in this context.

    # If the owner is a generator.
    cdef Stack outer  # The stack of whatever resumed the generator.
    cdef State base  # The state of `outer` when the entries were laid over it.

    def __call__(self, _reference):
        with cython.critical_section(own_lock()):
            take_over(self)
            on_context_freed(self)


cdef inline void take_over(Stack stack) noexcept:
    """Put a stack under this thread's lock. No other thread may be running its owner."""
    if not HAS_GIL and stack.guard != own_guard():
        change_guard(stack)


cdef void change_guard(Stack stack) noexcept:
    cdef Visit visit
    begin_visit(&visit, &stack.guard)
    entries = entries_of(stack)
    for entry in entries:
        (<Entry>entry).guard = own_guard()
    stack.guard = own_guard()
    end_visit(&visit)


cdef inline int apply(Entry entry, State state) except -1:
    cdef Change change = entry.change
    if change == ENTER_SCOPE:
        if entry.saved is not state.scope:
            entry.saved = state.scope
        state.scope = <Span>entry.value
    elif change != NOTHING:
        paused = pause_collector()  # A finalizer must not see the stack half changed.
        try:
            apply_other(entry, state)
        finally:
            resume_collector(paused)
    return 0


cdef int apply_other(Entry entry, State state) except -1:
    cdef Change change = entry.change
    cdef Py_ssize_t i
    if change == ADD_INFO:
        if entry.made is None or entry.saved is not state.info:
            entry.saved = entry.made = state.info
            for i in range(0, len(<tuple>entry.value), 2):
                kind, value = (<tuple>entry.value)[i], (<tuple>entry.value)[i + 1]
                entry.made = extended(<DebugInfo>entry.made, <str>kind, value)
        state.info = <DebugInfo>entry.made
    elif change == SET_INFO:
        entry.saved, state.info = state.info, <DebugInfo>entry.value
    elif change == CHANGE_KEYS:
        entry.saved, state.keys = state.keys, (<KeyChange>entry.value).applied_to(state.keys)
    elif change == ADD_MODE:
        entry.saved, state.modes = state.modes, (state.modes + (entry.value,))[-DEPTH_LIMIT:]
    elif change == SET_MODES:
        entry.saved, state.modes = state.modes, <tuple>entry.value
    elif change == SET_DISABLED:
        entry.saved, state.disabled = state.disabled, entry.value
    else:
        entry.saved = copy_of(state)
        if change == RESTORE:
            assign(state, <State>entry.value)
        elif change == OVERLAY:
            overlay(state, <State>entry.value)
        else:
            state.scope = state.info = None
    return 0


cdef inline int undo(Entry entry, State state) except -1:
    cdef Change change = entry.change
    if change == ENTER_SCOPE:
        state.scope = <Span>entry.saved
    elif change == ADD_INFO or change == SET_INFO:
        state.info = <DebugInfo>entry.saved
    elif change == CHANGE_KEYS:
        state.keys = <tuple>entry.saved
    elif change == ADD_MODE or change == SET_MODES:
        state.modes = <tuple>entry.saved
    elif change == SET_DISABLED:
        state.disabled = entry.saved
    elif change != NOTHING:
        assign(state, <State>entry.saved)
    return 0


cdef inline int lay(Stack stack, Entry entry) except -1:
    apply(entry, stack)
    entry.owner, entry.guard = stack, stack.guard
    if stack.top is not None:
        entry.below = stack.top
    stack.top = entry
    stack.loose += entry.form != BLOCK
    return 0


cdef inline int lift(Stack stack, Entry top) except -1:
    undo(top, stack)
    stack.top, top.owner = top.below, None
    if top.below is not None:
        top.below = None
    stack.loose -= top.form != BLOCK
    return 0


cdef inline Entry add(Change change, value, Form form, PyThreadState* ts):
    """Make an entry and lay it on the present owner's stack."""
    cdef Entry entry = new_entry()
    entry.change, entry.value, entry.form = change, value, form
    entry.runner, entry.frame, entry.pushes_before = innermost_runner(ts), frame_address(ts), pushes
    cdef Stack stack = find_stack(entry, ts)
    lay(stack, entry)
    if change != NOTHING:
        announce(stack, ts)
    if stack.loose > 2 * DEPTH_LIMIT and stack.loose > stack.loose_limit:
        thin_out(stack)
    return entry


cdef inline int remove(Entry entry, PyThreadState* ts) except -1:
    """Remove an entry from its owner's stack, which may belong to another thread or task."""
    cdef Visit visit
    cdef Stack stack
    begin_visit(&visit, &entry.guard)
    try:
        if (stack := entry.owner) is None:
            return 0
        if stack.top is entry:
            lift(stack, entry)
        else:
            previous = rebuild(stack, entry, leftovers(entry), None)
        if stack.top is None and stack.outer is not None:
            rebase(stack, None)  # An idle generator must not keep its consumer's state alive.
    finally:
        end_visit(&visit)
    return announce(stack, ts)


cdef object rebuild(Stack stack, Entry lowest, dict fates, State base):
    """Lift the entries down to `lowest` (None for all), and lay them again as `fates` says.

    If `base` is given, they are laid over that state. The caller must keep the result alive until
    it has finished, because freeing the old values can run finalizers.
    """
    cdef Entry entry = None
    cdef Fate fate
    cdef bint paused = pause_collector()
    try:
        lifted = []
        while stack.top is not None and (lowest is None or entry is not lowest):
            entry = stack.top
            lift(stack, entry)
            lifted.append(entry)
        previous = copy_of(stack), lifted
        if base is not None:
            assign(stack, base)
        for entry in reversed(lifted):
            fate = fates.get(entry, KEPT) if fates else KEPT
            if fate == SILENCED:
                entry.change = NOTHING
            if fate != REMOVED:
                lay(stack, entry)
        return previous
    finally:
        resume_collector(paused)


cdef object take_out(Stack stack, list entries, Fate fate, PyThreadState* ts):
    """Remove or silence the entries, given newest first. Keep the result, as for rebuild()."""
    if not entries:
        return None
    previous = rebuild(stack, entries[-1], dict.fromkeys(entries, fate), None)
    announce(stack, ts)
    return previous


cdef int rebase(Stack stack, Stack outer) except -1:
    """Lay a generator's entries over `outer`, the stack of whatever has resumed it."""
    cdef State base = empty if outer is None else outer
    if not is_same(stack.base, base):
        if stack.top is None:
            assign(stack, base)
        else:
            previous = rebuild(stack, None, None, base)
        assign(stack.base, base)
    previous_outer, stack.outer = stack.outer, outer
    return 0


cdef dict leftovers(Entry leaving):
    """The fates, for rebuild(), of an exiting entry and the setters and pushes made inside it."""
    cdef dict fates = {leaving: REMOVED}
    cdef Entry entry = leaving.owner.top
    while entry is not leaving and leaving.form == BLOCK:
        if entry.form == SETTER and puts_back(leaving, entry):
            fates[entry] = REMOVED
        elif entry.form == PUSH and leaving.change >= RESTORE:
            # It can still be popped, but must not be the parent of the worker's next item.
            fates[entry] = SILENCED
        entry = entry.below
    return fates


cdef bint puts_back(Entry block, Entry setter) except -1:
    """Whether the end of `block` undoes a setter that was called inside it."""
    cdef KeyChange outer, inner
    if block.change == CHANGE_KEYS and setter.change == CHANGE_KEYS:
        outer, inner = block.value, setter.value
        return inner.side == outer.side and inner.keys <= outer.keys - block.saved[outer.side]
    if block.change in (ADD_INFO, SET_INFO, NEW_CONTEXT):
        return setter.change in (ADD_INFO, SET_INFO)
    if block.change == ADD_MODE:
        return setter.change == SET_MODES
    return block.change in (RESTORE, OVERLAY) or block.change == setter.change
