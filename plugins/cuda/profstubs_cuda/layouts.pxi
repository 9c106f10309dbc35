# Values as an NVTX payload: a schema, and the bytes that it describes.
#
# Nsight Systems reads text of any length only as the last entry of a schema. Other text needs its
# exact length in the schema, as it would show the padding, so each set of lengths has a schema.

cdef enum:  # A slot's size is one of these, or else the length of its text in bytes.
    INTEGER = -1
    FLOAT = -2
    LAST_TEXT = -3


cdef struct Slot:
    Py_ssize_t size, offset


@cython.final
@cython.no_gc
cdef class Layout:
    """A registered schema. It has a slot for each key, in their order."""

    cdef uint64_t schema
    cdef tuple keys
    cdef Slot* slots
    cdef Py_ssize_t fixed_size  # The bytes of all the slots but the last text.
    cdef Py_ssize_t last_text  # The index of the key whose text goes last, or -1 if none does.

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef inline bint fits(self, tuple values) except -1:
        cdef Py_ssize_t i, size
        if len(values) != 2 * len(self.keys):
            return False
        for i in range(len(self.keys)):
            size = size_of(values[2 * i + 1])
            if not (size >= 0 if i == self.last_text else size == self.slots[i].size):
                return False
            if <str>values[2 * i] != <str>self.keys[i]:
                return False
        return True

    cdef inline Py_ssize_t size_for(self, tuple values) except -1:
        if self.last_text < 0:
            return self.fixed_size
        return self.fixed_size + size_of(values[2 * self.last_text + 1]) + 1

    cdef inline int write(self, tuple values, char* data) except -1:
        cdef Py_ssize_t i, size
        cdef const char* text
        cdef Slot slot
        memset(data, 0, self.fixed_size)
        for i in range(len(self.keys)):
            slot, value = self.slots[i], values[2 * i + 1]
            if slot.size == INTEGER:
                (<int64_t*>(data + slot.offset))[0] = value
            elif slot.size == FLOAT:
                (<double*>(data + slot.offset))[0] = value
            else:
                text = PyUnicode_AsUTF8AndSize(value, &size)
                memcpy(data + slot.offset, text, size + (slot.size == LAST_TEXT))
        return 0


cdef inline Py_ssize_t size_of(value) except -9:
    cdef Py_ssize_t size
    if type(value) is not str:
        return FLOAT if type(value) is float else INTEGER
    PyUnicode_AsUTF8AndSize(value, &size)
    return size


cdef Layout layout_for(Domain domain, tuple values):
    """The longest text goes last, as its length is the likeliest to vary."""
    cdef list shape = list(values)
    cdef Py_ssize_t i, size, longest = -1, last = -1
    for i in range(1, len(values), 2):
        shape[i] = size = size_of(values[i])
        if size > longest:
            longest, last = size, i
    if last >= 0:
        shape[last] = LAST_TEXT
    key = tuple(shape)
    layout = domain.layouts.get(key)
    if layout is None:
        if len(domain.layouts) >= MOST_LAYOUTS:
            domain.layouts.clear()
        layout = domain.layouts[key] = new_layout(domain, key[::2], key[1::2])
    return <Layout>layout


cdef Layout new_layout(Domain domain, tuple keys, tuple sizes):
    cdef Layout layout = Layout.__new__(Layout)
    cdef Py_ssize_t i, count = len(keys)
    cdef nvtxPayloadSchemaAttr_t schema
    cdef bytearray storage = bytearray(count * sizeof(nvtxPayloadSchemaEntry_t))
    cdef nvtxPayloadSchemaEntry_t* entries = <nvtxPayloadSchemaEntry_t*><char*>storage
    cdef nvtxPayloadSchemaEntry_t* entry = entries
    layout.keys, layout.slots = keys, <Slot*>allocate(count * sizeof(Slot))
    layout.last_text = sizes.index(LAST_TEXT) if LAST_TEXT in sizes else -1
    for i in range(count):
        if i != layout.last_text:
            add_entry(layout, i, sizes[i], entry, domain)
            entry += 1
    if layout.last_text >= 0:
        add_entry(layout, layout.last_text, LAST_TEXT, entry, domain)

    memset(&schema, 0, sizeof(schema))
    schema.fieldMask = (
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES
        | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES
    )
    schema.type = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC
    schema.entries, schema.numEntries = entries, count
    layout.schema = nvtxPayloadSchemaRegister(domain.handle, &schema)
    return layout


cdef int add_entry(
    Layout layout, Py_ssize_t place, Py_ssize_t size, nvtxPayloadSchemaEntry_t* entry, Domain domain
) except -1:
    cdef Py_ssize_t offset = layout.fixed_size
    entry.name = PyUnicode_AsUTF8AndSize(layout.keys[place], NULL)
    entry.type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8
    if size == INTEGER or size == FLOAT:
        offset += -offset & 7
        layout.fixed_size = offset + 8
        entry.type = (
            NVTX_PAYLOAD_ENTRY_TYPE_INT64 if size == INTEGER else NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE
        )
    elif size == LAST_TEXT:
        entry.flags = NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED
    elif size == 0:
        layout.fixed_size += 1
        entry.type = empty_text_in(domain)
    else:
        layout.fixed_size += size
        entry.arrayOrUnionDetail = size
    entry.offset = offset
    layout.slots[place] = Slot(size, offset)
    return 0


cdef uint64_t empty_text_in(Domain domain) noexcept:
    """A schema cannot hold text of length 0, so empty text is sent as a nameless enum value."""
    cdef nvtxPayloadEnum_t value
    cdef nvtxPayloadEnumAttr_t enumeration
    if not domain.empty_text:
        memset(&value, 0, sizeof(value))
        memset(&enumeration, 0, sizeof(enumeration))
        value.name = ""
        enumeration.fieldMask = (
            NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES
            | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE
        )
        enumeration.entries, enumeration.numEntries, enumeration.sizeOfEnum = &value, 1, 1
        domain.empty_text = nvtxPayloadEnumRegister(domain.handle, &enumeration)
    return domain.empty_text


cdef void* allocate(size_t size) except NULL:
    cdef void* memory = PyMem_Malloc(size)
    if memory == NULL:
        raise MemoryError
    return memory
