# Entries that no `with` block encloses: those of range_push(), and of setters like set_key().

cdef int64_t pushes = 0  # How many ranges have ever been pushed.


cdef int push_range(Block block) except -1:
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef Entry entry = begin(block, PUSHED, ts) if listening else None
    if entry is None:
        # The pop needs an entry to match, as something may be listening by then.
        entry = add(NOTHING, None, PUSH, ts)
    entry.maker = block.domain
    count(&pushes, 1)
    if entry.owner is not None and entry.owner.context is None:
        context_stack(ts).last_pusher = entry.owner
    return 0


cdef int pop_range(Domain domain) except -1:
    cdef PyThreadState* ts = PyThreadState_Get()
    if abandoned_coroutine(ts):
        return 0
    cdef Entry push = last_push(domain, ts)
    if push is None:
        warn_once("range_pop() found no range_push() in this thread or task, and did nothing")
        return 0
    if push.form == ENDED_PUSH and push.guard == own_guard():
        push = past_skipped_pops(push, domain, ts)
    return leave(push, None, ts)


cdef Entry past_skipped_pops(Entry ended, Domain domain, PyThreadState* ts):
    """The push that a pop should close, given that an exception has ended the topmost one.

    The pop of an ended push may come late, or never. If this pop is made by the frame that made a
    push further down, the pops in between are taken to have been skipped, and their entries go.
    """
    cdef Entry push = ended
    cdef list skipped = []
    while push is not None and push.form == ENDED_PUSH and push.frame != frame_address(ts):
        skipped.append(push)
        push = next_push(push.below, domain)
    if push is None or push.form < PUSH or push.frame != frame_address(ts):
        return ended
    for ended in skipped:
        remove(ended, ts)
    return push


cdef inline Entry last_push(Domain domain, PyThreadState* ts):
    cdef Stack stack = in_force(ts)
    cdef Entry found = next_push(stack.top, domain), left
    cdef Visit visit
    while found is None and stack.outer is not None:
        stack = stack.outer
        found = next_push(stack.top, domain)
    if found is not None and found.form >= PUSH:
        return found
    # A generator may have pushed a range and left the pop to its consumer.
    stack = context_stack(ts).last_pusher
    if stack is None:
        return None
    begin_visit(&visit, &stack.guard)
    left = next_push(stack.top, domain)
    end_visit(&visit)
    if left is None or left.form < PUSH:
        return None
    return left if found is None or left.pushes_before >= found.pushes_before else None


cdef inline Entry next_push(Entry entry, Domain domain):
    """The domain's next push from `entry` down. Stops at a RESTORE, which no pop reaches past."""
    while entry is not None and entry.change != RESTORE and (
        entry.form < PUSH or entry.maker is None or (<Domain>entry.maker).name != domain.name
    ):
        entry = entry.below
    return entry


cdef int end_pushes(Stack stack, int64_t pushes_before, error, PyThreadState* ts) except -1:
    """End the ranges that were pushed inside a block which an exception is leaving."""
    cdef Entry entry
    cdef Visit visit
    cdef list inside = [], spans = []
    begin_visit(&visit, &stack.guard)
    try:
        entry = stack.top
        while entry is not None and entry.pushes_before >= pushes_before:
            if entry.form == PUSH:
                entry.form = ENDED_PUSH
                inside.append(entry)
            entry = entry.below
        previous = take_out(stack, inside, SILENCED, ts)
        for entry in inside:
            spans.append(entry.value)
            entry.value = entry.saved = None
    finally:
        end_visit(&visit)
    for span in spans:
        if span is not None:
            end(<Span>span, error, ts)
    return 0


cdef int thin_out(Stack stack) except -1:
    """Forget old pushes that were never popped, and setters that later ones override."""
    cdef Entry entry
    cdef dict seen = {}
    cdef list old = []
    cdef bint any_pushed = False, is_pushed
    for entry in entries_of(stack):
        if entry.form == BLOCK:
            seen.clear()  # The entries under a block apply again when it ends, so they must stay.
            continue
        subject = entry.form, entry.form == SETTER and subject_of(entry.change, entry.value)
        seen[subject] = seen.get(subject, 0) + 1
        is_pushed = entry.form == PUSH or entry.change in (ADD_INFO, ADD_MODE)
        if seen[subject] > (DEPTH_LIMIT if is_pushed else 1):
            old.append(entry)
            any_pushed |= is_pushed
    stack.loose_limit = 2 * (stack.loose - len(old))
    forget(stack, old)
    if any_pushed:
        warn_once(f"more than {DEPTH_LIMIT} pushes await their pop, so the oldest are forgotten")
    return 0


cdef object subject_of(Change change, value):
    """Identifies what a setter sets. A setter overrides an earlier one with the same subject."""
    if change == CHANGE_KEYS:
        return (<KeyChange>value).side, (<KeyChange>value).keys
    return value[0] if change == ADD_INFO else change


cdef int forget_unpopped(Stack stack) except -1:
    """Drop the entries of a context that has been freed, as their pops will never come.

    They are kept if a block or a context manager is still open, because that can exit elsewhere.
    """
    cdef Entry entry
    entries = entries_of(stack)
    for entry in entries:
        if entry.form == BLOCK or entry.lender is not None:
            return 0
    return forget(stack, entries)


cdef int forget(Stack stack, list entries) except -1:
    """Remove those entries, which are given newest first. Their ranges stay unfinished."""
    cdef Entry entry
    cdef PyThreadState* ts = PyThreadState_Get()
    previous = take_out(stack, entries, REMOVED, ts)
    spans = [entry.value for entry in reversed(entries) if entry.form == PUSH and entry.value]
    for span in spans:  # Mark them all first, so that a backend's stack is unwound only once.
        (<Span>span).ended = True
    for span in spans:
        release(<Span>span, ts)
    return 0


cdef int set_part(Change change, value) except -1:
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef Entry entry
    with cython.critical_section(own_lock()):
        if change in (ADD_INFO, ADD_MODE):
            add(change, value, SETTER, ts)
        elif not abandoned_coroutine(ts):
            entry = present_owner(ts).top
            if entry is not None and overrides(change, value, entry):
                remove(entry, ts)
            add(change, value, SETTER, ts)
    return 0


cdef inline bint overrides(Change change, value, Entry entry) except -1:
    if entry.form != SETTER:
        return False
    return subject_of(entry.change, entry.value) == subject_of(change, value)


cdef int pop_part(Change pushed, Change replaced, rest) except -1:
    """Undo the last push of debug info or of a mode.

    If that was not a push by the present owner, its entry cannot be removed. Then a setter replaces
    the whole chain or stack with `rest`.
    """
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef Entry entry
    with cython.critical_section(own_lock()):
        entry = present_owner(ts).top
        while entry is not None and not affects(entry, pushed):
            entry = entry.below
        if entry is None or entry.form != SETTER or entry.change != pushed:
            return set_part(replaced, rest)
        return 0 if abandoned_coroutine(ts) else remove(entry, ts)


cdef bint affects(Entry entry, Change pushed) except -1:
    """Whether the entry changes the part of the state to which `pushed` adds."""
    if entry.change == OVERLAY:
        return bool((<State>entry.value).info if pushed == ADD_INFO else (<State>entry.value).modes)
    if pushed == ADD_INFO:
        return entry.change in (ADD_INFO, SET_INFO, NEW_CONTEXT, RESTORE)
    return entry.change in (ADD_MODE, SET_MODES, RESTORE)


def push_info(kind, value, /):
    set_part(ADD_INFO, (checked_name(kind), value))


def pop_info(DebugInfo rest, /):
    pop_part(ADD_INFO, SET_INFO, rest)


def set_info(DebugInfo chain, /):
    set_part(SET_INFO, chain)


def set_key(int side, key, bint wanted, /):
    set_part(CHANGE_KEYS, key_change(side, (key,), wanted))


def has_key(int side, key, /):
    return key_change(side, (key,), False).keys <= snapshot().keys[side]


def push_mode(mode, /):
    set_part(ADD_MODE, mode)


def pop_mode(tuple rest not None, /):
    pop_part(ADD_MODE, SET_MODES, rest)


def set_modes(tuple modes not None, /):
    set_part(SET_MODES, modes)


def set_disabled(int state, /):
    set_part(SET_DISABLED, state)
