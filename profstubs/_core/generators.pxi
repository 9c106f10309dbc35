# The role of each generator: an owner of entries, a context manager, or neither.

cdef enum:
    RESUMABLE_CODE = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR

cdef enum Role:
    PASSES  # Its entries belong to whatever resumed it, as for a coroutine or generator expression.
    HOLDS  # It is an owner: what it leaves open at a `yield` does not apply to its consumer.
    LENDS  # It is a context manager: its entries apply to the body that runs at its `yield`.

# A generator that these functions or packages resume is a context manager or a fixture.
# `_run_tests_and_fixtures` belongs to AnyIO's pytest plugin.
cdef frozenset ENTERING_FUNCTIONS = frozenset(
    ["__enter__", "__aenter__", "_run_tests_and_fixtures"]
)
cdef tuple ENTERING_PACKAGES = ("_pytest.", "pytest_asyncio.", "pluggy.")


@cython.final
cdef class Tag(str):
    """What we know about one generator or coroutine.

    A generator takes no attributes, so the name that it stores is replaced by a Tag, which is an
    equal string. The tag lives exactly as long as the generator, and the garbage collector can
    follow its references.
    """

    cdef object name  # What the program reads and assigns as `__name__`.
    cdef Role role
    cdef bint has_role, only_coroutines_outside
    cdef bint is_async_fixture
    cdef bint closed_by_loop  # A started async generator, which its event loop revives to close it.
    cdef Stack stack  # For HOLDS, its own stack. For LENDS, the stack that has its entries.
    cdef list runs  # Its ranges, outermost first, if it is timed through events and not a wrapper.

    def __del__(self):
        # A generator that never starts, or that is closed inside a debugger, gets no end event.
        if self.runs and not self.closed_by_loop:
            with cython.critical_section(own_lock()):
                finish_runs(self, None, PyThreadState_Get())


cdef inline Tag tag_on(Runner* runner):
    if kind_of(runner) == OTHER_RUNNER or name_of(runner).ob_type != <PyTypeObject*>Tag:
        return None
    return <Tag>name_of(runner)


cdef Tag tagged(generator):
    cdef Tag tag
    name = stored_name(generator, NULL)
    if type(name) is Tag:
        return <Tag>name
    tag = Tag(name)
    tag.name = name
    store_name(generator, <PyObject*>tag, NULL)
    return tag


def share_name(source, target, /):
    """Give `target` the name of `source`, and its tag if it has one."""
    name = stored_name(source, NULL)
    store_name(target, <PyObject*>name, NULL)


cdef object get_name(generator, void* _closure):
    name = stored_name(generator, NULL)
    if type(name) is not Tag:
        return name
    with cython.critical_section(lock_of(name)):
        return (<Tag>name).name


cdef int set_name(generator, PyObject* new, void* _closure) except -1:
    name = stored_name(generator, NULL)
    if type(name) is not Tag or new == NULL or not isinstance(<object>new, str):
        return store_name(generator, new, NULL)
    with cython.critical_section(lock_of(name)):
        previous, (<Tag>name).name = (<Tag>name).name, <object>new
    return 0


for resumable_type in (GeneratorType, CoroutineType, AsyncGeneratorType):
    hook_name(vars(resumable_type)["__name__"], <void*>get_name, <void*>set_name)


cdef bint any_async_owner = False


cdef Tag known(Walk walk):
    """The tag of a running generator or coroutine, with its role worked out."""
    global any_async_owner
    cdef Role role
    cdef Tag tag = tag_on(walk.at)
    if tag is None:
        tag = tagged(<object>generator_of(walk.at))
    if not tag.has_role:
        role = role_of(walk)
        if role == HOLDS and tag.stack is None:
            tag.stack = new_generator_stack()
        tag.role = role  # Set only now, as a finalizer may have opened a range in that allocation.
        tag.has_role, tag.closed_by_loop = True, kind_of(walk.at) == ASYNC_GENERATOR
        if tag.closed_by_loop and not any_async_owner:
            any_async_owner = True
        watch_tasks()
    return tag


cdef Stack new_generator_stack():
    cdef Stack stack = Stack.__new__(Stack)
    stack.base, stack.guard = copy_of(empty), own_guard()
    assign(stack, empty)
    return stack


cdef Role role_of(Walk walk) except *:
    cdef int kind = kind_of(walk.at)
    if kind == COROUTINE:
        return HOLDS if is_driven_by_hand(walk.at, PyThreadState_Get()) else PASSES
    frame = frame_of(walk.at)
    if code_flags(frame) & CO_ITERABLE_COROUTINE or code_name(frame) in ("<genexpr>", "__await__"):
        return PASSES
    resumer = frame.f_back
    if resumer is None:
        return HOLDS
    if code_name(resumer) in ENTERING_FUNCTIONS:
        return LENDS
    if module_name(resumer).startswith(ENTERING_PACKAGES):
        tag_on(walk.at).is_async_fixture = kind == ASYNC_GENERATOR
        return LENDS
    cdef Walk outer = walk_out(walk)
    if outer.at == NULL or kind_of(outer.at) == OTHER_RUNNER or frame_of(outer.at) is not resumer:
        return HOLDS
    # Another generator or coroutine resumes this one directly, and may be passing its yields on.
    cdef int outer_kind = kind_of(outer.at)
    cdef Role outer_role = PASSES if outer_kind == COROUTINE else known(outer).role
    if outer_role == LENDS and <object>name_of(outer.at) == <object>name_of(walk.at):
        return LENDS  # The outer generator has the same name, so it is a decorator's wrapper.
    if kind == GENERATOR and (outer_role != HOLDS or outer_kind != GENERATOR):
        if is_delegating(<bytes>resumer.f_code.co_code, resumer.f_lasti):
            return outer_role if outer_kind == GENERATOR else PASSES
    return HOLDS


cdef inline bint is_driven_by_hand(Runner* coroutine, PyThreadState* ts) noexcept:
    """Whether a coroutine is resumed directly, outside any task. Asked only of decorated ones."""
    return not context_was_entered(ts) and is_thread(resumer_of(coroutine))


cdef inline object frame_of(Runner* runner):
    generator, kind = <object>generator_of(runner), kind_of(runner)
    if kind == GENERATOR:
        return generator.gi_frame
    return generator.cr_frame if kind == COROUTINE else generator.ag_frame


cdef inline int code_flags(frame) except -1:
    code = PyFrame_GetCode(<PyFrameObject*>frame)
    return (<PyCodeObject*>code).co_flags


cdef inline str code_name(frame):
    code = PyFrame_GetCode(<PyFrameObject*>frame)
    return PyUnicode_FromObject(<object>(<PyCodeObject*>code).co_name)


cdef inline str module_name(frame):
    name = (<dict>PyFrame_GetGlobals(<PyFrameObject*>frame)).get("__name__")
    return <str>name if type(name) is str else ""
