# What `annotate(...)` and `scope(...)` return.

cdef inline str checked_name(name):
    if type(name) is str:
        return <str>name
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    return PyUnicode_FromObject(name)


cdef dict as_dict(tuple pairs):
    return {} if pairs is None else {pairs[i]: pairs[i + 1] for i in range(0, len(pairs), 2)}


cdef tuple as_pairs(dict fields):
    return tuple([item for pair in fields.items() for item in pair])


@cython.final
cdef class Extras:
    """What few annotations have. Each attribute of an Annotation costs every range some time."""

    cdef object color
    cdef tuple links
    cdef str location


@cython.final
@cython.freelist(16)
cdef class Annotation:
    """A context manager and decorator. Threads, tasks and recursive calls may share one."""

    cdef readonly str name
    cdef Domain domain  # None for a bare scope.
    cdef tuple fields  # Key, value, key, value: cheaper to make than a dict.
    cdef bint needs_describing
    cdef Extras extras
    cdef void* vectorcall  # These two are for fastcall.pxi.
    cdef bint was_bound

    # The entries that are open. An exit belongs to the last entry made by the same runner.
    cdef Span only
    cdef Runner* only_runner
    cdef dict others  # Runner: its spans, with None for an entry that went nowhere.
    cdef Py_ssize_t idle  # Entries that went nowhere, made while no other was open.

    def __enter__(self):
        self.enter()
        return self

    def __exit__(self, _kind, error, _traceback, /):
        self.exit(error)

    def __call__(self, function, /):
        return _hooks.decorate(self, function)

    def __reduce__(self):
        keywords = self.keywords()
        keywords.pop("links", None)
        location = self.extras and self.extras.location
        return _annotation, (self.domain, self.name, keywords, location)

    def bound_to(self, str name, str location):
        """A copy for one decorated function, named after it unless it has a name."""
        name = name if self.name is None else self.name
        return _annotation(self.domain, name, self.keywords(), location)

    cdef dict keywords(self):
        cdef dict keywords = as_dict(self.fields)
        if self.extras is not None:
            keywords.update(color=self.extras.color, links=self.extras.links)
        return keywords

    @property
    def is_scope(self):
        return self.domain is None

    cdef inline int enter(self) except -1:
        cdef Span span = None
        if self.name is None:
            raise TypeError('a block needs a name, as in `with annotate("load"):`')
        if self.domain is None:
            span = begin_scope(self)
        elif listening:
            span = begin(self, BLOCK)
        if span is not None and span.holder != NULL:
            hold(span)
        if self.only is not None or self.others:
            if self.others is None:
                self.others = {}
            self.others.setdefault(<size_t>PyThreadState_Get().exc_info, []).append(span)
        elif span is None:
            self.idle += 1
        else:
            self.only, self.only_runner = span, span.runner
        return 0

    cdef inline int exit(self, error) except -1:
        if self.only is None and not self.others:
            self.idle -= self.idle > 0
            return 0
        cdef PyThreadState* ts = PyThreadState_Get()
        cdef Span span = self.only
        if not self.others and self.only_runner == ts.exc_info:
            self.only = None
        else:
            span = self.take(ts)
        return 0 if span is None else end(span, error)

    cdef Span take(self, PyThreadState* ts):
        cdef Span span = self.only
        cdef size_t key = <size_t>ts.exc_info
        if not self.others or key not in self.others:
            if span is not None and self.only_runner == ts.exc_info:
                self.only = None
                return span
            if self.idle:
                self.idle -= 1
                return None
            # Entered and left by different runners, as AsyncExitStack does: go by the context.
            span = visible_scope(current(), ts)
            while span is not None and span is not self.only:
                key = <size_t>span.runner
                if self.others and span in self.others.get(key, ()):
                    break
                span = below(span)
            if span is None and self.only is None:
                key = next(reversed(self.others))
            elif span is None or span is self.only:
                span, self.only = self.only, None
                return span
        spans = self.others[key]
        place = -1
        if key == <size_t>ts.exc_info and ts.exc_info.previous_item == NULL:
            # The greenlets of a thread share its runner, and each has a context of its own.
            place = last_opened_in(spans, ts.context)
            if place < 0 and self.only is not None and self.only.context == ts.context:
                if self.only_runner == ts.exc_info:
                    span, self.only = self.only, None
                    return span
        span = spans.pop(place)
        if not spans:
            del self.others[key]
        return span

    cdef int take_keywords(self, dict keywords, str location) except -1:
        color, links = keywords.pop("color", None), keywords.pop("links", None)
        if color is not None and not isinstance(color, (str, int)):
            warn_once(f"a color is a name, '#rrggbb' or an int; a {type(color).__name__} is ignored")
            color = None
        if color is not None or links is not None or location is not None:
            self.extras = Extras.__new__(Extras)
            self.extras.color, self.extras.location = color, location
            self.extras.links = checked_links(links)
        for key, value in keywords.items():
            if not is_plain(value):
                keywords[key] = without_data(value)
                self.needs_describing = True
        if keywords:
            self.fields = as_pairs(keywords)
        return 0


cdef Py_ssize_t last_opened_in(list spans, PyObject* context) noexcept:
    """An entry that went nowhere may be anyone's."""
    cdef Py_ssize_t i = len(spans) - 1
    while i >= 0 and spans[i] is not None and (<Span>spans[i]).context != context:
        i -= 1
    return i


cdef tuple checked_links(links):
    cdef tuple states = () if links is None else (links,) if type(links) is State else tuple(links)
    for state in states:
        if type(state) is not State:
            raise TypeError(f"links takes states from capture(), not {type(state).__name__}")
    return states


cdef inline Annotation new_annotation(Domain domain, str name):
    cdef Annotation note = Annotation.__new__(Annotation)
    note.domain = domain
    note.name = name
    note.vectorcall = <void*>call_annotation
    return note


def _annotation(Domain domain, str name, dict keywords, str location):
    cdef Annotation note = new_annotation(domain, name)
    note.take_keywords(keywords, location)
    return note


def scope(name, /):
    """Name a part of the program in the paths of the ranges inside it, without timing it."""
    return new_annotation(None, checked_name(name))
