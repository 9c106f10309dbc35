# The three calls of `with annotate("x"):`, in CPython's own calling convention. Written as plain
# methods they would build a dict of keywords and two bound methods, which is half the cost of a
# range that is off.

cdef object annotate(Domain domain, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef Annotation note
    cdef Py_ssize_t i
    if count == 1 and type(<object>args[0]) is str:
        note = new_annotation(domain, <str>args[0])
        if keywords == NULL or take_plain_fields(note, <tuple>keywords, args + 1):
            return note
    if count > 1:
        raise TypeError("annotate() takes one name or function; give fields as keywords")
    cdef dict fields = {}
    for i in range(0 if keywords == NULL else len(<tuple>keywords)):
        fields[(<tuple>keywords)[i]] = <object>args[count + i]
    return domain.general_annotate(<object>args[0] if count else unnamed, fields)


cdef inline bint take_plain_fields(Annotation note, tuple keys, PyObject** values) except -1:
    cdef Py_ssize_t i
    for i in range(len(keys)):
        if not is_plain(<object>values[i]) or type(keys[i]) is not str:
            return False
        if len(<str>keys[i]) == 5 and <str>keys[i] in ("color", "links"):
            return False
    cdef tuple pairs = PyTuple_New(2 * len(keys))
    for i in range(len(keys)):
        Py_INCREF(keys[i])
        Py_INCREF(<object>values[i])
        PyTuple_SET_ITEM(pairs, 2 * i, keys[i])
        PyTuple_SET_ITEM(pairs, 2 * i + 1, <object>values[i])
    note.fields = pairs
    return True


cdef object call_annotation(Annotation note, PyObject** args, size_t flags, PyObject* keywords):
    """An annotation is its own bound `__enter__` and `__exit__`. The arguments tell which."""
    cdef Py_ssize_t count = PyVectorcall_NARGS(flags) if keywords == NULL else -1
    if count == 0 and note.was_bound:
        note.enter()
        return note
    if count == 3 and note.was_bound:
        note.exit(<object>args[1])
        return None
    if count != 1:
        raise TypeError("an annotation takes one argument, the function to decorate")
    return note.__call__(<object>args[0])


@cython.final
cdef class SelfBinding:
    cdef object unbound

    def __init__(self, unbound):
        self.unbound = unbound

    def __get__(self, Annotation note, _owner):
        if note is None:
            return self.unbound
        note.was_bound = True
        return note


cdef PyMethodDef annotate_method = PyMethodDef(
    "annotate", <void*>annotate, METH_FASTCALL | METH_KEYWORDS,
    "annotate($self, name=..., /, **fields)\n--\n\n"
    "Mark a block or a function as a range. Keywords but `color` and `links` are fields.",
)


cdef set_method(owner, str name, method):
    (<dict>(<PyTypeObject*>owner).tp_dict)[name] = method
    PyType_Modified(<PyTypeObject*>owner)


cdef install_methods():
    cdef Annotation note = new_annotation(None, None)
    set_method(Domain, "annotate", PyDescr_NewMethod(<PyTypeObject*>Domain, &annotate_method))
    for name in ("__enter__", "__exit__"):
        set_method(Annotation, name, SelfBinding(getattr(Annotation, name)))
    enable_vectorcall(Py_TYPE(note), <char*>&note.vectorcall - <char*><PyObject*>note)


install_methods()
