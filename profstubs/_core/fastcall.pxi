# Domain.annotate and Annotation.__exit__, in CPython's own calling convention. Written as `def`
# they would build a dict of keywords and count references to each argument, which is a quarter
# of the cost of a range that is off.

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


cdef object exit_block(Annotation note, PyObject** args, Py_ssize_t count):
    if count != 3:
        raise TypeError("__exit__() takes an exception's type, value and traceback")
    note.exit(<object>args[1])


cdef PyMethodDef[2] methods
methods[0] = PyMethodDef(
    "annotate", <void*>annotate, METH_FASTCALL | METH_KEYWORDS,
    "annotate($self, name=..., /, **fields)\n--\n\n"
    "Mark a block or a function as a range. Keywords but `color` and `links` are fields.",
)
methods[1] = PyMethodDef("__exit__", <void*>exit_block, METH_FASTCALL, NULL)


cdef add_method(PyTypeObject* owner, PyMethodDef* method):
    (<dict>owner.tp_dict)[sys.intern(method.ml_name.decode())] = PyDescr_NewMethod(owner, method)
    PyType_Modified(owner)


add_method(<PyTypeObject*>Domain, &methods[0])
add_method(<PyTypeObject*>Annotation, &methods[1])
