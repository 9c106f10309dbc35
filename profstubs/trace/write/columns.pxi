# A block of ranges as the buffers of Arrow's columns.

cdef enum:
    ID, PARENT_ID, THREAD_NUMBER, START_NS, DURATION_NS, SELF_NS, WAITING_NS, BUSY_NS, DEVICE_US
    LINK_IDS
    NAME, DOMAIN, SCOPE_PATH, DEVICE_NAME, FIELDS, DEBUG_INFO, ERROR_TEXT, LOCATION_TEXT, LINKS
    COLUMN_COUNT

COLUMN_NAMES = (
    "id parent_id thread start_ns duration_ns self_ns waiting_ns busy_ns device_us link_ids "
    "name domain scope device fields info error location links"
).split()

cdef struct Column:
    Vector validity, offsets, data
    bint has_null


cdef inline int set_null(Column* column, Py_ssize_t row) except -1:
    column.validity.data[row >> 3] &= ~(1 << (row & 7))
    column.has_null = True
    return 0


cdef inline int add_figure(Column* column, Py_ssize_t row, int64_t figure) except -1:
    """Append a figure, or null if it is negative."""
    if figure < 0:
        set_null(column, row)
    return append_word(&column.data, figure)


@cython.final
cdef class Columns:
    cdef Reader reader
    cdef Speller spell
    cdef Vector notes
    cdef Column[<int>COLUMN_COUNT] columns

    def __cinit__(self, Reader reader not None):
        self.reader, self.spell = reader, Speller(reader, False)

    def __dealloc__(self):
        cdef int i
        for i in range(<int>COLUMN_COUNT):
            free(self.columns[i].validity.data)
            free(self.columns[i].offsets.data)
            free(self.columns[i].data.data)
        free(self.notes.data)

    def encode(self, Block block not None):
        """The buffers of each column, in Arrow's order. `links` has offsets into `link_ids`."""
        cdef Py_ssize_t row, rows = length(&block.entries, sizeof(Entry))
        cdef Column* column
        cdef int i
        for i in range(<int>COLUMN_COUNT):
            column = &self.columns[i]
            column.validity.size = column.offsets.size = column.data.size = column.has_null = 0
            memset(extend(&column.validity, rows // 8 + 1), 0xFF, rows // 8 + 1)
            item_at(&column.offsets, 0, 4 if i == LINKS else 8)
        for row in range(rows):
            self.add(<Entry*>block.entries.data + row, row)
        append(&self.columns[<int>LINK_IDS].data, block.links.data, block.links.size)
        buffers = {}
        for i in range(<int>COLUMN_COUNT):
            column = &self.columns[i]
            buffers[COLUMN_NAMES[i]] = [
                taken(&column.validity) if column.has_null else None,
                *([taken(&column.offsets)] if i >= NAME else []),
                *([taken(&column.data)] if i != LINKS else []),
            ]
        return buffers

    cdef int add(self, Entry* entry, Py_ssize_t row) except -1:
        cdef Column* columns = self.columns
        cdef int32_t links_end = entry.links_end
        cdef Node node
        cdef int i
        self.reader.read(entry.position, &node)
        append_word(&columns[ID].data, self.reader.index.id_of(node.position))
        append_word(&columns[THREAD_NUMBER].data, node.thread)
        append_word(&columns[START_NS].data, node.start_ns)
        append(&columns[DEVICE_US].data, &node.value, 8)
        append(&columns[LINKS].offsets, &links_end, 4)
        add_figure(&columns[PARENT_ID], row, entry.parent_id)
        add_figure(&columns[DURATION_NS], row, node.duration_ns)
        add_figure(&columns[SELF_NS], row, entry.self_ns)
        add_figure(&columns[WAITING_NS], row, entry.waiting_ns)
        add_figure(&columns[BUSY_NS], row, node.busy_ns)
        self.spell.name(&columns[NAME].data, node.name)
        self.spell.name(&columns[DOMAIN].data, node.domain)
        self.spell.scope(&columns[SCOPE_PATH].data, &node)
        self.spell.info(&columns[DEBUG_INFO].data, &node)
        self.spell.fields(&columns[FIELDS].data, &node)
        if node.device >= 0:
            self.spell.name(&columns[DEVICE_NAME].data, node.device)
        else:
            set_null(&columns[DEVICE_NAME], row)
            set_null(&columns[DEVICE_US], row)
        self.notes.size = 0
        if node.details:
            self.reader.details(node.position, &self.notes)
        self.add_text(&columns[ERROR_TEXT], row, first_of(&self.notes, ERROR))
        self.add_text(&columns[LOCATION_TEXT], row, first_of(&self.notes, LOCATION))
        for i in range(<int>NAME, <int>LINKS):
            append_word(&columns[i].offsets, columns[i].data.size)
        return 0

    cdef inline int add_text(self, Column* column, Py_ssize_t row, Note* note) except -1:
        if note == NULL:
            return set_null(column, row)
        return write_bytes(&column.data, utf8(str(self.reader.value(note))).encode())
