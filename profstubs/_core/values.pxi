# Converting a span's fields and debug info for a C library. The result is one tuple of key, value,
# key, value, in which each value is a 64-bit int, a float, or text from c_text().

cdef Py_ssize_t LONGEST_TEXT = MAX_TEXT


cdef tuple values_of(Span span):
    cdef tuple fields = fields_for_c(span)
    if span.chain is None:
        return fields
    cdef tuple info = info_for_c(span.chain, span.disabled, FEW_LINKS)
    cdef Py_ssize_t i
    if not fields:
        return info
    for i in range(0, len(info), 2):
        if is_named_in(<str>PyTuple_GET_ITEM(info, i), fields):
            return with_shared_names(fields, info)
    return joined(fields, info)


cdef inline tuple fields_for_c(Span span):
    cdef tuple pairs = <tuple>span.block.value
    cdef Py_ssize_t i
    if span.own_fields is not None:
        return pairs_for_c(span.own_fields.copy(), span.disabled)
    if pairs is None:
        return ()
    for i in range(len(pairs)):
        if not is_fit_for_c(<object>PyTuple_GET_ITEM(pairs, i)):
            return pairs_for_c(as_dict(pairs), span.disabled)
    return pairs


cdef tuple info_for_c(DebugInfo chain, int disabled, int depth):
    """The chain's pairs, cached on the chain because it is immutable.

    Up to `depth` links are handled by extending the parent's cached pairs.
    """
    cdef DebugInfo link
    cdef tuple pairs = None
    if chain is None or chain.for_c is not None:
        return () if chain is None else chain.for_c
    if depth and is_fit_for_c(chain.kind) and is_fit_for_c(chain.value):
        pairs = info_for_c(chain.parent, disabled, depth - 1)
    if pairs is not None and not is_named_in(chain.kind, pairs):
        pairs = joined(pairs, (chain.kind, chain.value))
    else:
        pairs = pairs_for_c(
            {link.kind: last_described(link, disabled) for link in reversed(links_of(chain, 0))},
            disabled,
        )
    with cython.critical_section(lock_of(chain)):
        if chain.for_c is None:
            chain.for_c = pairs
        return chain.for_c


cdef object last_described(DebugInfo link, int disabled):
    """The link's value, reusing the description that a recording has made of it.

    The object may have changed since, and the backend and the log should show the same value.
    """
    if is_plain(link.value):
        return link.value
    with cython.critical_section(lock_of(link)):
        return described_once(link, 0, disabled) if link.described is None else link.described[1]


cdef tuple pairs_for_c(dict values, int disabled):
    cdef list pairs = []
    for key, value in values.items():
        pairs.append(key if type(key) is str and is_fit_for_c(key) else c_text(str(key)))
        value = described(value, disabled)
        pairs.append(value if is_fit_for_c(value) else c_text(str(value)))
    return tuple(pairs)


cdef inline bint is_fit_for_c(value) noexcept:
    if type(value) is not str:
        return type(value) is float or (type(value) is int and fits_64_bits(value))
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(value), i
    cdef Py_UCS4 character
    if length > LONGEST_TEXT:
        return False
    if PyUnicode_KIND(value) == 1:
        return memchr(PyUnicode_DATA(value), 0, length) == NULL
    for i in range(length):
        character = PyUnicode_READ_CHAR(value, i)
        if character == 0 or 0xD800 <= character <= 0xDFFF:
            return False
    return True


cdef inline bint is_named_in(str key, tuple pairs) except -1:
    cdef Py_ssize_t i
    for i in range(0, len(pairs), 2):
        if key == <str>PyTuple_GET_ITEM(pairs, i):
            return True
    return False


cdef inline tuple joined(tuple first, tuple second):
    cdef Py_ssize_t i, count = len(first)
    if not count:
        return second
    cdef tuple both = PyTuple_New(count + len(second))
    for i in range(count):
        put_item(both, i, <object>PyTuple_GET_ITEM(first, i))
    for i in range(len(second)):
        put_item(both, count + i, <object>PyTuple_GET_ITEM(second, i))
    return both


cdef tuple with_shared_names(tuple fields, tuple info):
    """Merge fields and debug info that have a key in common.

    The field keeps the key, as in a report, and the debug info becomes `info.KEY`.
    """
    cdef dict values = as_dict(fields)
    for key, value in as_dict(info).items():
        while key in values:
            key = f"info.{key}"
        values[key] = value
    return as_pairs(values)


cpdef tuple changes_between(tuple before, tuple after):
    cdef dict known = as_dict(before)
    return as_pairs({
        key: value for key, value in as_dict(after).items() if not is_equal(value, known.get(key))
    })


cdef inline bint is_equal(one, other) except -1:
    return one is other or (type(one) is type(other) and one == other)
