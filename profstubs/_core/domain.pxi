# Domain, whose methods are the ways to annotate: `annotate`, `mark`, `counter` and the rest.

cdef object unnamed = object()
sources_started = set()


@cython.final
cdef class Domain:
    """A namespace for a library's ranges. With `default=False` it is off until it is included.

    Domain objects with the same name are the same domain. `category` groups the ranges of this
    object within the domain, for tools that have categories.
    """

    cdef readonly str name
    cdef readonly bint default
    cdef readonly object category
    cdef Route route  # The route last used. Without a GIL, `routes` has one for each guard.
    cdef list routes

    def __cinit__(self, name, *, default=True, category=None):
        self.name = checked_name(name)
        self.default = default
        self.category = checked_category(category)
        self.route = no_route
        if not HAS_GIL:
            self.routes = [no_route] * GUARDS
            share(self)

    def __getnewargs_ex__(self):
        return (self.name,), {"default": self.default, "category": self.category}

    def __repr__(self):
        category = "" if self.category is None else f", category={self.category!r}"
        return f"profstubs.Domain({self.name!r}, default={self.default}{category})"

    cdef inline Route route_for(self, tuple keys):
        cdef PyObject* route = self.known_route(keys)
        if route != NULL and ((<Route>route).log is None or (<Route>route).log.is_open()):
            return <Route>route
        return self.check_route(keys)

    cdef inline PyObject* known_route(self, tuple keys) noexcept:
        cdef PyObject* route = <PyObject*>self.route
        if not HAS_GIL:
            route = PyList_GET_ITEM(self.routes, own_guard())
        if (<Route>route).keys is keys and (<Route>route).version == routes_version:
            return route
        return NULL

    cdef Route check_route(self, tuple keys):
        cdef Route route = self.find_route(keys)
        if route.log is None or route.log.is_open():
            return route
        route.log.keep_up()  # If the recording has stopped, another may take its place.
        return self.find_route(keys)

    cdef Route find_route(self, tuple keys):
        if self.known_route(keys) != NULL:
            return <Route>self.known_route(keys)
        answer_doorbell()
        cdef int64_t version = routes_version
        cdef Route route = _hooks.route(self.name, self.default, keys)
        route = route.copy_for(keys, version)
        if HAS_GIL:
            previous, self.route = self.route, route
        else:
            self.routes[own_guard()] = route
        return route

    cdef inline Block annotation(self, name, tuple keywords):
        cdef Block block = new_annotation(self, checked_name(name))
        if keywords is not None:
            take_keywords(block, keywords)
        return block

    cdef inline Block annotation_with(self, name, dict keywords):
        return self.annotation(name, as_pairs(keywords) if keywords else None)

    cdef inline object annotate(self, target, tuple keywords):
        """The method `annotate`, which shortcuts.pxi installs."""
        if not (target is unnamed or is_decoratable(target)):
            return self.annotation(target, keywords)
        cdef Block block = self.annotation("", keywords)
        block.name = None
        return block if target is unnamed else _hooks.decorate(block, target)

    def enabled(self):
        """Whether a range opened here would be recorded or reach a backend.

        Check this before computing a costly field.
        """
        cdef State state
        cdef Route route
        if not listening:
            return False
        with cython.critical_section(own_lock()):
            state = in_force(PyThreadState_Get())
            route = self.route_for(state.keys)
            return not is_muted(state) and (
                len(route.backends) > 0 or is_recorded(route, state)
                # Any range of a source may be the trigger that opens the capture window.
                or (route.log is not None and route.log.trigger is not None and is_a_sources(self))
            )

    def mark(self, name, /, **fields):
        """Mark an instant."""
        cdef Block block = self.annotation_with(name, fields)
        if listening:
            with cython.critical_section(own_lock()):
                emit(block, MARK, None)

    def counter(self, name, value):
        """Take one sample of a quantity that changes over time."""
        cdef Block block = self.annotation(name, None)
        if class_attribute(Py_TYPE(value), "__float__") == NULL:
            raise TypeError(f"a counter's value must be a number, not {type(value).__name__}")
        if listening:
            with cython.critical_section(own_lock()):
                emit(block, COUNTER, value)

    def set_fields(self, /, **fields):
        """Add fields to the innermost open range of this domain, if there is one."""
        set_fields_in(self, fields)

    def range_push(self, name, /, **fields):
        """Open a range that the next `range_pop()` of this thread or task closes."""
        cdef Block block = self.annotation_with(name, fields)
        with cython.critical_section(own_lock()):
            push_range(block)

    def range_pop(self):
        """Close the range of this domain's last `range_push()`."""
        with cython.critical_section(own_lock()):
            pop_range(self)

    def range_start(self, name, /, **fields):
        """Open a range and return the handle with which any thread can end it."""
        cdef Block block = self.annotation_with(name, fields)
        cdef Entry entry = None
        if listening:
            with cython.critical_section(own_lock()):
                entry = begin(block, BY_HANDLE, PyThreadState_Get())
        return None if entry is None else entry.value

    def range_end(self, handle, /):
        """End the range that `range_start()` opened. Ending it again does nothing."""
        if type(handle) is Span:
            with cython.critical_section(own_lock()):
                end(handle, None, PyThreadState_Get())
        elif handle is not None:
            raise TypeError(f"range_end() takes a handle, not {type(handle).__name__}")


def set_fields(**fields):
    """Add fields to the innermost open range, if there is one."""
    set_fields_in(None, fields)


cdef inline int set_fields_in(Domain domain, dict fields) except -1:
    for key in fields:
        if is_reserved(checked_name(key)):
            raise TypeError(f"{key} is no field, and can only be given when a range begins")
    if listening:
        with cython.critical_section(own_lock()):
            add_fields(domain, fields)
    return 0


cdef object checked_category(category):
    if category is None or isinstance(category, str):
        return category if category is None else checked_name(category)
    if not isinstance(category, int):
        raise TypeError(f"a category is a str or an int, not {type(category).__name__}")
    if not 0 <= category < 2**32:
        raise ValueError(f"a category's number must be from 0 to 2**32 - 1, not {category}")
    return int(category)


cdef bint is_a_sources(Domain domain) except -1:
    return domain.name in sources_started


cdef bint is_decoratable(target) except -1:
    return callable(target) or class_attribute(Py_TYPE(target), "__get__") != NULL
