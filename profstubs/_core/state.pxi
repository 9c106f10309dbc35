# The values that make up a context: its scope, debug info, dispatch keys and modes.

cdef enum:
    # The most pushes that may be waiting for a pop, and the longest chain of debug info or modes.
    DEPTH_LIMIT = 1000

cdef enum:  # The disabled states of modes.
    ENABLED, SUBCLASSES_DISABLED, ALL_DISABLED


@cython.freelist(16)
cdef class State:
    """Debug info, scope, dispatch keys and modes, as `capture()` found them."""

    cdef readonly Span scope
    cdef readonly DebugInfo info
    cdef readonly tuple keys  # (included, excluded)
    cdef readonly tuple modes  # Outermost first.
    cdef readonly int disabled

    def __init__(self, Span scope, DebugInfo info, tuple keys not None):
        self.scope, self.info, self.modes = scope, info, ()
        self.keys = keys if any(keys) else no_keys

    def __reduce__(self):
        return _hooks.reduce_state(self)


cdef tuple no_keys = (frozenset(), frozenset())
cdef State empty = State(None, None, no_keys)
EMPTY = empty
share(no_keys, empty)


cdef inline void assign(State target, State source) noexcept:
    if target.scope is not source.scope:
        previous, target.scope = target.scope, source.scope
    if not (
        target.info is source.info and target.keys is source.keys and target.modes is source.modes
    ):
        assign_rest(target, source)
    target.disabled = source.disabled


cdef void assign_rest(State target, State source) noexcept:
    previous_info, previous_modes = target.info, target.modes
    target.info, target.keys, target.modes = source.info, source.keys, source.modes


cdef inline bint is_same(State one, State other) noexcept:
    return (
        one.scope is other.scope and one.info is other.info and one.keys is other.keys
        and one.modes is other.modes and one.disabled == other.disabled
    )


cdef inline State copy_of(State state):
    cdef State copy = State.__new__(State)
    assign(copy, state)
    return copy


cdef int overlay(State state, State over) except -1:
    """Apply the state that a work item carries (`over`) on top of its worker's `state`."""
    cdef DebugInfo link
    if over.scope is not None:
        state.scope = over.scope
    if state.info is None:
        state.info = over.info
    elif over.info is not None and over.info is not state.info:
        for link in reversed(links_of(over.info, 0)):
            state.info = extended(state.info, link.kind, link.value)
    if state.keys is no_keys:
        state.keys = over.keys
    elif over.keys is not no_keys:
        state.keys = (state.keys[0] | over.keys[0], state.keys[1] | over.keys[1])
    if over.modes:
        own = [mode for mode in state.modes if not has_mode(over.modes, 0, mode)]
        state.modes = (*own, *over.modes)[-DEPTH_LIMIT:]
    state.disabled = over.disabled or state.disabled
    return 0


@cython.final
@cython.freelist(16)
@cython.trashcan(True)
cdef class DebugInfo:
    """One (kind, value) link of debug info. With its parents, it is a whole chain."""

    cdef readonly str kind
    cdef readonly object value
    cdef readonly DebugInfo parent
    cdef DebugInfo shortened
    cdef uint32_t growth  # Links added since the chain was last shortened.
    cdef tuple described  # (a log's token, the value as that log recorded it)
    cdef tuple for_c  # The cached result of info_for_c().
    cdef uint64_t address  # Where a log first wrote this link, or 0.

    def __init__(self, kind, value, DebugInfo parent):
        self.kind, self.value, self.parent = checked_name(kind), value, parent

    def as_dict(self):
        """The most recently added value of each kind."""
        return {link.kind: link.value for link in reversed(links_of(self, sys.maxsize))}


cdef list links_of(DebugInfo chain, Py_ssize_t whole):
    """The chain's links, newest first.

    A link is hidden if a newer one has the same kind. Hidden links are left out once `whole` links
    have been listed.
    """
    cdef list links = []
    cdef set kinds = set()
    while chain is not None:
        if len(links) < whole or chain.kind not in kinds:
            links.append(chain)
            kinds.add(chain.kind)
        chain = chain.parent
    return links


cdef inline DebugInfo extended(DebugInfo chain, str kind, value):
    cdef DebugInfo link = DebugInfo.__new__(DebugInfo)
    link.kind, link.value = kind, value
    if chain is not None:
        link.parent = chain if chain.growth < 2 * DEPTH_LIMIT else shortened(chain)
        link.growth = link.parent.growth + 1
    return link


cdef DebugInfo shortened(DebugInfo chain):
    """The chain without its old, hidden links.

    A callback that reschedules itself inside `debug_info` inherits a longer chain each time, which
    would otherwise grow without limit.
    """
    cdef DebugInfo link, result = None
    with cython.critical_section(lock_of(chain)):
        if chain.shortened is None:
            for link in reversed(links_of(chain, DEPTH_LIMIT)):
                result = DebugInfo(link.kind, link.value, result)
            chain.shortened = result
        return chain.shortened


@cython.final
cdef class KeyChange:
    """Puts keys into the included set (side 0) or the excluded set (side 1), or takes them out."""

    cdef int side
    cdef frozenset keys
    cdef bint wanted
    # The last input and result. A domain caches its route by the identity of the keys tuple, so the
    # same input must give the same tuple.
    cdef tuple before, after

    def __init__(self, int side, frozenset keys not None, bint wanted):
        self.side, self.keys, self.wanted = side, keys, wanted

    def __reduce__(self):
        return KeyChange, (self.side, self.keys, self.wanted)

    cdef inline tuple applied_to(self, tuple keys):
        with cython.critical_section(lock_of(self)):
            if keys is not self.before:
                sides = list(keys)
                own = sides[self.side]
                sides[self.side] = own | self.keys if self.wanted else own - self.keys
                self.before, self.after = keys, tuple(sides) if any(sides) else no_keys
            return self.after
