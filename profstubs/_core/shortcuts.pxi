# Tricks that are only for speed. PROFSTUBS_NO_SHORTCUTS=1 turns off the first three.

cdef bint shortcuts = not os.getenv("PROFSTUBS_NO_SHORTCUTS")


# 1. Changing our context variable in place. Two calls of ContextVar.set() would cost more than all
# the rest of a range. If every object on the path from the context to our value has a single
# reference, no copy of the context can see the value, so it is safe to change. Without a GIL,
# reference counts cannot prove that.

cdef inline bint is_unshared(PyObject* published, PyThreadState* ts) noexcept:
    # One reference is the context's, and the other is `Stack.published`.
    return HAS_GIL and shortcuts and Py_REFCNT(published) == 2 and has_own_path_to(ts, published)


# 2. A `with` statement creates two bound methods, which is a third of the cost of a range that is
# off. So a block serves as its own bound `__enter__` and `__exit__`. The number of arguments tells
# which is being called.

cdef object call_block(Block block, PyObject** args, size_t flags, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flags) if keywords == NULL else -1
    if count == 0 and block.was_bound:
        return block.enter()
    if count == 3 and block.was_bound:
        block.exit(<object>args[1])
        return None
    if count != 1:
        raise TypeError("an annotation takes one argument, the function to decorate")
    return block.__call__(<object>args[0])


@cython.final
cdef class SelfBinding:
    cdef object unbound

    def __init__(self, unbound):
        self.unbound = unbound

    def __get__(self, Block block, _owner):
        if block is None:
            return self.unbound
        block.was_bound = True
        return block


# 3. Clearing an entry and a span for reuse is cheaper than freeing them and allocating new ones.

cdef Entry spare_entry = None
cdef Span spare_span = None


cdef inline Entry new_entry():
    global spare_entry
    cdef Entry entry = spare_entry
    if HAS_GIL:
        spare_entry = None
    return entry if entry is not None and Py_REFCNT(<PyObject*>entry) == 1 else Entry.__new__(Entry)


cdef inline Span blank_span():
    global spare_span
    cdef Span span = spare_span
    if HAS_GIL:
        spare_span = None
    return Span.__new__(Span) if span is None else span


cdef inline void retire(Entry entry) noexcept:
    """Keep a removed entry for reuse, and its span too if nothing else refers to that."""
    global spare_entry, spare_span
    if not (HAS_GIL and shortcuts):
        return
    cdef Span span = <Span>entry.value if entry.change == ENTER_SCOPE else None
    wipe(<PyObject*>entry, &entry.change)
    if spare_entry is None:
        spare_entry = entry
    if span is not None and Py_REFCNT(<PyObject*>span) == 1:
        wipe(<PyObject*>span, &span.number)
        if spare_span is None:
            spare_span = span


cdef inline void wipe(PyObject* instance, void* numbers) noexcept:
    """Reset every field of an instance to None or 0.

    `numbers` is its first plain C field, which must come after all the object references. The class
    must have no cdef methods, as it would then begin with a vtable pointer.
    """
    cdef PyObject** field = <PyObject**>(instance + 1)
    cdef PyObject* previous
    while field != numbers:
        if field[0] != <PyObject*>None:
            previous, field[0] = field[0], <PyObject*>None
            Py_INCREF(None)
            Py_DECREF(previous)
        field += 1
    memset(numbers, 0, <char*>instance + instance.ob_type.tp_basicsize - <char*>numbers)


# 4. `annotate` and `debug_info` use the vectorcall convention, so no dict is made for keywords.

cdef inline tuple keyword_pairs(PyObject* names, PyObject** values):
    cdef Py_ssize_t i, count = 0 if names == NULL else len(<tuple>names)
    cdef tuple pairs = PyTuple_New(2 * count)
    for i in range(count):
        put_item(pairs, 2 * i, checked_name(<object>PyTuple_GET_ITEM(<tuple>names, i)))
        put_item(pairs, 2 * i + 1, <object>values[i])
    return pairs


cdef object call_annotate(Domain domain, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef Block block
    if count == 1 and type(<object>args[0]) is str:
        block = new_annotation(domain, <str>args[0])
        if names != NULL:
            take_keywords(block, keyword_pairs(names, args + 1))
        return block
    if count > 1:
        raise TypeError("annotate() takes one name or function; give fields as keywords")
    keywords = None if names == NULL else keyword_pairs(names, args + count)
    return domain.annotate(<object>args[0] if count else unnamed, keywords)


cdef object call_debug_info(PyObject* _module, PyObject** args, Py_ssize_t count, PyObject* names):
    if count:
        raise TypeError("debug_info() takes only keywords, as in debug_info(request=17)")
    return info_block(keyword_pairs(names, args))


cdef PyMethodDef annotate_method = PyMethodDef(
    "annotate", <void*>call_annotate, METH_FASTCALL | METH_KEYWORDS,
    "annotate($self, name=..., /, **fields)\n--\n\n"
    "Mark a block or a function as a range. Keywords are fields, except `color` and `links`.",
)
cdef PyMethodDef debug_info_function = PyMethodDef(
    "debug_info", <void*>call_debug_info, METH_FASTCALL | METH_KEYWORDS,
    "debug_info($module, /, **entries)\n--\n\n"
    "Label every range in a block, as in `with debug_info(request=17):`.",
)


cdef set_method(owner, str name, method):
    share(method)
    (<dict>(<PyTypeObject*>owner).tp_dict)[name] = method
    PyType_Modified(<PyTypeObject*>owner)


cdef install_methods():
    cdef Block block = new_block(NOTHING, None)
    set_method(Domain, "annotate", PyDescr_NewMethod(<PyTypeObject*>Domain, &annotate_method))
    if shortcuts:
        for name in ("__enter__", "__exit__"):
            set_method(Block, name, SelfBinding(getattr(Block, name)))
        enable_vectorcall(Py_TYPE(block), <char*>&block.vectorcall - <char*><PyObject*>block)


install_methods()
debug_info = PyCFunction_NewEx(&debug_info_function, modules[__name__], __name__)
share(debug_info)
