# The immutable state in the ContextVar, and the little that belongs to a thread.

@cython.final
@cython.trashcan(True)
cdef class DebugInfo:
    """One entry of a debug-info chain, which also stands for the chain that ends in it."""

    cdef readonly str kind
    cdef readonly object value
    cdef readonly DebugInfo parent
    cdef readonly object guard
    cdef uint64_t log_token
    cdef uint32_t slot

    def __init__(self, kind, value, DebugInfo parent, guard=None):
        self.kind = checked_name(kind)
        self.value = value
        self.parent = parent
        self.guard = guard

    def as_dict(self):
        """The nearest value of each kind."""
        cdef DebugInfo entry = self
        pairs = []
        while entry is not None:
            pairs.append((entry.kind, entry.value))
            entry = entry.parent
        return dict(reversed(pairs))


@cython.final
@cython.freelist(16)
cdef class State:
    """Debug info, scope, dispatch keys and modes, as `capture()` found them."""

    cdef readonly Span scope
    cdef readonly DebugInfo info
    cdef readonly tuple keys  # (included, excluded)
    cdef readonly tuple modes  # (stack, disabled state)
    cdef Push pushed
    cdef bint pinned  # The scope was chosen by capture(): take it as it is.
    cdef Runner* pinned_by

    def __init__(self, Span scope, DebugInfo info, tuple keys not None, tuple modes not None):
        self.scope = scope
        self.info = info
        self.keys = keys
        self.modes = modes
        self.pinned = True

    def __reduce__(self):
        return _hooks.reduce_state(self)


cdef State empty = State(None, None, (frozenset(), frozenset()), ((), "enabled"))
cdef object variable = PyContextVar_New("profstubs", <PyObject*>empty)
EMPTY = empty


cdef inline PyObject* borrow_state() except NULL:
    cdef PyObject* value
    PyContextVar_Get(variable, NULL, &value)
    Py_DECREF(value)  # The context keeps it alive.
    return value


cdef inline State current():
    return <State>borrow_state()


cdef inline State with_scope(State state, Span scope, bint pinned):
    cdef State copy = State.__new__(State)
    copy.scope = scope
    copy.pinned = pinned
    copy.pinned_by = state.pinned_by
    copy.info = state.info
    copy.keys = state.keys
    copy.modes = state.modes
    copy.pushed = state.pushed
    return copy


cdef inline State copy_of(State state):
    return with_scope(state, state.scope, state.pinned)


# Python 3.11 collects garbage inside allocations, so a finalizer can run in the middle of anyone's
# ContextVar.set(). Setting our variable there would free the mapping which that call is still
# reading, so the mapping is kept for more collections than one call has allocations. That call may
# also undo our change and leave our variable's cache pointing at the state, so that is kept too.
cdef enum:
    COLLECTIONS_KEPT = 32
cdef bint collecting = False
cdef uint64_t collections = 0
cdef list displaced = [], displaced_before = []
cdef State set_while_collecting = None


def _watch_collector(phase, _info):
    global collecting, collections, displaced, displaced_before
    collecting = phase == "start"
    collections += collecting
    if collecting and collections % COLLECTIONS_KEPT == 0:
        displaced, displaced_before = [], displaced


if PY_VERSION_HEX < 0x030C0000:
    gc.callbacks.append(_watch_collector)


cdef inline int install(State state) except -1:
    global set_while_collecting
    if collecting:
        displaced.append(PyContext_CopyCurrent())
    PyContextVar_Set(variable, state)
    set_while_collecting = state if collecting else None
    return 0


cdef int leads_only_to(PyObject* node, void* state) except -1:
    if Py_REFCNT(node) != 1:
        return 0
    if node == state:
        return 1
    cdef const char* kind = node.ob_type.tp_name
    if not (kind[0] == b"h" and kind[1] == b"a" and kind[2] == b"m" and kind[3] == b"t"):
        return 0  # Only the trie that holds a context's variables is followed.
    return node.ob_type.tp_traverse(node, leads_only_to, state)


cdef inline State own_state(PyThreadState* ts):
    """The current state, to be changed in place before any Python runs.

    Two ContextVar.set() calls would cost more than all the rest of a range, so the state is copied
    on write. If each reference from the context down to it is the only one, then no task, copied
    context or captured state can see the change. In any doubt it is copied.
    """
    return owned(borrow_state(), ts)


cdef inline State owned(PyObject* value, PyThreadState* ts):
    if ts.context != NULL and ts.context.ob_type.tp_traverse(ts.context, leads_only_to, value):
        return <State>value
    cdef State copy = copy_of(<State>value)
    install(copy)
    return copy


def get_state():
    return current()


def set_state(State state not None):
    install(state)


def pin_state(State state not None):
    """Put a captured state in force, and return the one that it replaces."""
    cdef State before = current()
    state = copy_of(state)
    state.pinned_by = PyThreadState_Get().exc_info
    install(state)
    return before


def update(**parts):
    cdef State state = copy_of(current())
    state.info = parts.get("info", state.info)
    state.keys = parts.get("keys", state.keys)
    state.modes = parts.get("modes", state.modes)
    install(state)


def capture():
    """Return the current context, to `restore` elsewhere or to name in a range's `links`."""
    cdef State state = current()
    state = with_scope(state, visible_scope(state, PyThreadState_Get()), True)
    state.pushed = None
    return state


# CPython gives each thread, and each generator or coroutine, an entry for its handled exception,
# and links the entries of those now running. An entry's address thus says who is running, without
# building a frame object. Stored addresses are compared and never followed.

def runner():
    return <size_t>PyThreadState_Get().exc_info


def home():
    """Whose state is current: a context's, and perhaps that of a decorated generator within it."""
    cdef PyThreadState* ts = PyThreadState_Get()
    cdef Resumable resumed = this_thread(ts).resumed
    if ts.context == NULL:
        return None, None
    return <object>ts.context, resumed if resumed and resumed.context == ts.context else None


cdef inline bint is_running(Runner* wanted, PyThreadState* ts) noexcept:
    cdef Runner* entry = ts.exc_info
    while entry != NULL and entry != wanted:
        entry = entry.previous_item
    return entry != NULL


@cython.final
cdef class Thread:
    cdef uint32_t roots  # How many scopes without a parent it has numbered.
    cdef uint64_t roots_epoch
    cdef uint64_t log_token
    cdef uint32_t slot
    cdef Span top  # Of the ranges that backends hold on this thread's native stack.
    cdef uint64_t forks
    cdef bint in_backend
    cdef Resumable resumed  # The decorated generator or coroutine now running.


cdef Thread last_thread = None
cdef uint64_t last_thread_id = 0
cdef uint64_t roots_epoch = 0


cdef inline Thread this_thread(PyThreadState* ts):
    return last_thread if ts.id == last_thread_id else switch_thread(ts)


cdef Thread switch_thread(PyThreadState* ts):
    global last_thread, last_thread_id
    cdef dict storage = <dict>PyThreadState_GetDict()
    cdef Thread thread = storage.get(variable)
    if thread is None:
        thread = storage.setdefault(variable, Thread.__new__(Thread))
    previous = last_thread  # Freed only once both globals agree.
    last_thread = thread
    last_thread_id = ts.id
    return thread


def restart_numbering(bint every_thread):
    global roots_epoch
    roots_epoch += every_thread
    this_thread(PyThreadState_Get()).roots = 0
