# A range's fields: taking them from keywords, and describing their values.
#
# Fields are kept as a flat tuple of key, value, key, value, which is cheaper to make than a dict.

cdef enum:
    MOST_ITEMS = 16  # Only this many items of a container are shown or looked at.
MAX_ITEMS = MOST_ITEMS


cdef dict as_dict(tuple pairs):
    return {} if pairs is None else {pairs[i]: pairs[i + 1] for i in range(0, len(pairs), 2)}


cdef inline void put_item(tuple new, Py_ssize_t place, item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(new, place, item)


cdef tuple as_pairs(dict fields):
    cdef tuple pairs = PyTuple_New(2 * len(fields))
    cdef Py_ssize_t i = 0
    for key, value in fields.items():
        put_item(pairs, i, checked_name(key))
        put_item(pairs, i + 1, value)
        i += 2
    return pairs


cdef inline bint is_plain(value) noexcept:
    return type(value) is str or type(value) is float or type(value) is bool or value is None or (
        type(value) is int and fits_64_bits(value)
    )


cdef inline bint fits_64_bits(value) noexcept:
    cdef int overflow = 0
    PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow


cdef inline bint is_reserved(str key) except -1:
    return len(key) == 5 and key in ("color", "links")


cdef inline int take_keywords(Block block, tuple pairs) except -1:
    """Give an annotation its fields, colour and links.

    The tuple is changed in place, so nothing else may refer to it.
    """
    cdef Py_ssize_t i
    cdef PyObject* given
    for i in range(0, len(pairs), 2):
        if is_reserved(<str>PyTuple_GET_ITEM(pairs, i)):
            return take_reserved(block, as_dict(pairs))
        given = PyTuple_GET_ITEM(pairs, i + 1)
        if not is_plain(<object>given):
            block.needs_describing = True
            put_item(pairs, i + 1, without_data(<object>given, 2))
            Py_DECREF(given)
    if len(pairs):
        block.value = pairs
    return 0


cdef int take_reserved(Block block, dict keywords) except -1:
    color, links = keywords.pop("color", None), keywords.pop("links", None)
    if color is not None and not isinstance(color, (str, int)):
        warn_once(f"a color is a name, '#rrggbb' or an int; a {type(color).__name__} is ignored")
        color = None
    if links is not None:
        links = (links,) if type(links) is State else tuple(links)
        for state in <tuple>links:
            if type(state) is not State:
                raise TypeError(f"links takes states from capture(), not {type(state).__name__}")
    block.extras = new_extras(color, links, None)
    return take_keywords(block, as_pairs(keywords)) if keywords else 0


cdef dict outline_texts = {}


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Outline:
    """The dtype, shape and device of an array or tensor.

    Its text is built only if it is recorded.
    """

    cdef object dtype, shape
    cdef object device  # None for the CPU.

    def __repr__(self):
        dtype = str(self.dtype).removeprefix("torch.")
        device = "cpu" if self.device is None else self.device
        return clip(f"{dtype}[{', '.join(map(str, self.shape))}] on {device}")

    def __reduce__(self):
        return str, (repr(self),)

    cdef inline object text(self):
        key = self.dtype, self.shape, self.device
        text = outline_texts.get(key)
        if text is None:
            text = repr(self)
            remember(outline_texts, key, text)
        return text


@cython.final
cdef class ArrayType:
    """An array class's C descriptors for `dtype`, `shape` and `is_cpu`, cached to skip lookups."""

    cdef object kind, dtype, shape, is_cpu
    cdef bint describes_itself, is_numpy

    def __init__(self, kind):
        self.kind = kind
        self.dtype, self.shape, self.is_cpu = [
            found if type(found := getattr(kind, name, None)) is GetSetDescriptorType else None
            for name in ("dtype", "shape", "is_cpu")
        ]
        self.is_numpy = kind is getattr(modules.get("numpy"), "ndarray", None)
        self.describes_itself = hasattr(kind, "__profstubs_describe__")


cdef dict array_types = {}
cdef ArrayType last_array_type = ArrayType.__new__(ArrayType)


cdef inline ArrayType array_type_of(value):
    """The ArrayType of an array or tensor. None for any other value."""
    global last_array_type
    if type(value) is last_array_type.kind:
        return last_array_type
    if class_attribute(Py_TYPE(value), "__dlpack__") == NULL:
        return None
    found = array_types.get(type(value))
    if found is None:
        if isinstance(value, getattr(modules.get("numpy"), "generic", ())):
            return None  # NumPy's scalars have that method too.
        found = ArrayType(type(value))
        remember(array_types, type(value), found)
    if HAS_GIL:
        previous, last_array_type = last_array_type, found
    return found


cdef inline object read(descriptor, array):
    return Py_TYPE(descriptor).tp_descr_get(descriptor, array, type(array))


cdef inline Outline outlined(array, ArrayType kind):
    cdef Outline outline = Outline.__new__(Outline)
    outline.dtype = array.dtype if kind.dtype is None else read(kind.dtype, array)
    outline.shape = array.shape if kind.shape is None else read(kind.shape, array)
    # PyTorch makes a new object for each `.device`, which is slow to free and to look up.
    if not (kind.is_numpy or (kind.is_cpu is not None and read(kind.is_cpu, array) is True)):
        outline.device = getattr(array, "device", None)
    return outline


def outline_of(value, /):
    """The Outline of an array or tensor. None for any other value."""
    cdef ArrayType kind = array_type_of(value)
    return None if kind is None else outlined(value, kind)


cdef object without_data(value, int depth):
    """The value with an outline in place of each array, so that none is kept alive."""
    cdef ArrayType array_type
    kind = type(value)
    try:
        if kind is list or kind is tuple or kind is dict:
            items = (<dict>value).values() if kind is dict else value
            if depth and has_data(items, depth - 1):
                stripped = [without_data(item, depth - 1) for item in items]
                value = kind(zip(value, stripped) if kind is dict else stripped)
        elif (array_type := array_type_of(value)) is not None and not array_type.describes_itself:
            value = outlined(value, array_type)
    except Exception as error:
        raise_if_signalled(error)
        value = f"<{kind.__name__}>"
    return value


cdef bint has_data(items, int depth) except -1:
    cdef int looked_at = 0
    for item in items:
        if not is_plain(item) and without_data(item, depth) is not item:
            return True
        looked_at += 1
        if looked_at == MOST_ITEMS:
            break
    return False


cdef inline object described(value, int disabled):
    """The value as it is recorded: None, a bool, an int, a float or text."""
    return value if is_plain(value) else described_other(value, disabled)


cdef object described_other(value, int disabled):
    if type(value) is Outline:
        try:
            return (<Outline>value).text()
        except Exception as error:  # The shape may be unhashable. The hook below needs no hash.
            raise_if_signalled(error)
    elif (type(value) is list or type(value) is tuple) and len(value) <= MOST_ITEMS:
        for item in value:
            if not is_plain(item) or (type(item) is str and len(<str>item) > 16):
                break
        else:
            return repr(value)
    return _hooks.describe(value, disabled == ENABLED)


cdef tuple described_pairs(tuple pairs, int disabled):
    cdef list items = list(pairs)
    cdef Py_ssize_t i
    for i in range(1, len(items), 2):
        items[i] = described(items[i], disabled)
    return tuple(items)
