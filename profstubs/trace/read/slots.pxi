# From the slots of either format to records. Nothing after this knows how a slot is laid out.

cdef extern from *:
    """
    #ifdef _WIN32
    #include <io.h>
    #define pread(file, to, size, at) (_lseeki64(file, at, 0) < 0 ? -1 : _read(file, to, size))
    #else
    #include <unistd.h>
    #endif
    """
    Py_ssize_t pread(int file, void* to, size_t size, int64_t at)

cdef struct Slot1:  # docs/log-format-1.md. Its kinds and value types are those of format 2.
    uint64_t head, a, b, c, d


cdef inline int64_t bounded(int64_t time_ns) noexcept:
    """Clamp a time, so that sums and differences do not overflow even if the file is forged."""
    return min(max(time_ns, -(<int64_t>1 << 59)), <int64_t>7 << 59)


cdef inline uint32_t distance(uint64_t place, uint64_t target) noexcept:
    return <uint32_t>(place - target) if target - 1 < place - 1 else 0


cdef inline bint is_detail(int kind) noexcept:
    return FIELD <= kind <= END


cdef inline void decode(Slot slot, uint64_t place, uint64_t serial, Record* record) noexcept:
    cdef int kind = kind_in(slot)
    memset(record, 0, sizeof(Record))
    if not is_whole(slot, place):
        return
    record.kind, record.key = kind, distance(place, x_in(slot))
    if RANGE <= kind <= STAND_IN or kind >= BLOCKED:
        record.parent, record.info = distance(place, y_in(slot)), distance(place, info_in(slot))
        record.a = time_in(slot)
        record.b = <int64_t>slot.b if kind == COUNTER or kind >= BLOCKED else duration_in(slot)
        record.number = low_bits(slot.b, NUMBER_BITS)
        return
    record.a, record.b, record.value_type = slot.a, slot.b, min(y_in(slot), 255)
    if kind == TEXT:
        record.number = x_in(slot)
    elif kind == LABEL:
        record.parent, record.thread = distance(place, y_in(slot)), distance(place, slot.a)
        record.is_suspendable = is_suspendable(slot)
        record.number = number_in(Slot(0, 0, 0), slot)
        record.part, record.info = part_in(slot), distance(place, definition_in(slot))
        record.value_type = is_own_code(slot)
    elif THREAD <= kind <= END:
        if kind == LINK:
            record.a, record.info = distance(place, <uint32_t>slot.a), distance(place, slot.a >> 32)
        elif record.value_type >= TEXT_VALUE:
            record.a = distance(place, slot.a)
        if kind == INFO:
            record.parent = distance(place, slot.b)
        elif is_detail(kind) and slot.b >> SLOT_BITS == serial:
            record.parent, record.b = distance(place, low_bits(slot.b, SLOT_BITS)), 0


cdef inline void decode_1(Slot1* slot, uint64_t place, Record* record) noexcept:
    """A slot of format 1 makes two records, as it can hold two fields or twice the text."""
    cdef int kind = slot.head & 0xFF, flags = slot.head >> 8 & 0xFF
    cdef uint64_t checked = slot.head ^ slot.a ^ slot.c ^ slot.d ^ place
    memset(record, 0, 2 * sizeof(Record))
    if not TEXT <= kind <= LOCATION or fold16(checked if kind == RANGE else checked ^ slot.b):
        return
    if kind == RANGE and not is_sealed(slot.b):
        return
    record.kind, record.key = kind, 2 * distance(place, slot.head >> 32)
    if kind <= MORE:
        record.number, record.a, record.b = slot.head >> 32, slot.a, slot.b
        record[1].kind, record[1].a, record[1].b = MORE, slot.c, slot.d
    elif kind == STAND_IN:  # Format 1 calls it REMOTE. It names a scope in another process.
        record.kind, record.a, record.b = ORIGIN, slot.a, 2 * (slot.d >> 32)
    elif kind < STAND_IN:
        record.parent = 2 * distance(place, <uint32_t>slot.c)
        record.info = 2 * distance(place, slot.c >> 32)
        record.thread, record.number = 2 * distance(place, <uint32_t>slot.d), slot.d >> 32
        record.a, record.is_suspendable = bounded(slot.a), flags & 1
        record.b = slot.b if kind == COUNTER else (slot.b >> 8) - 1
    else:
        record.value_type, record.parent = flags & 0xF, 2 * distance(place, slot.c)
        record.a = 2 * distance(place, slot.a) if record.value_type >= TEXT_VALUE else slot.a
        if kind == LABEL:
            record.parent = record.a if record.value_type == TEXT_VALUE else 0
        elif kind == LINK:
            record.a = 2 * distance(place, <uint32_t>slot.a)
            record.info = 2 * distance(place, slot.a >> 32)
        elif kind == FIELD and slot.d:
            record[1].kind, record[1].value_type = FIELD, flags >> 4
            record[1].key = one_further(2 * distance(place, slot.d))
            record[1].parent = one_further(record.parent)
            record[1].a = slot.b
            if record[1].value_type >= TEXT_VALUE:
                record[1].a = one_further(2 * distance(place, slot.b))


cdef inline uint32_t one_further(uint32_t distance) noexcept:
    return distance + (distance != 0)


cdef int fill(Page* page, path) except -1:
    """Read and check the slots of a page. Those of the header or past the end get kind 0."""
    cdef Source* source = page.source
    cdef Slot[PAGE_RECORDS] slots  # Also room for half as many of format 1.
    cdef int64_t first = (page.number << PAGE_BITS) - source.first, i
    cdef int64_t count = min(source.records - first, <int64_t>PAGE_RECORDS)
    cdef int64_t record_bytes = sizeof(Slot1) // 2 if source.version == 1 else sizeof(Slot)
    cdef int64_t size = count * record_bytes, at = source.offset + first * record_bytes, done = 0
    cdef uint64_t serial = source.serial
    if source.memory != NULL:
        memcpy(slots, source.memory + at, size)
        done = size
    while done < size:
        i = pread(source.descriptor, <char*>slots + done, size - done, at + done)
        if i == 0:
            raise TraceError(f"{path} was cut short after it was loaded")
        if i < 0 and errno.errno != errno.EINTR:
            i = errno.errno
            raise TraceError(f"cannot read {path}: {os.strerror(i)}")
        done += max(i, 0)
    if source.version == 1:
        for i in range(count // 2):
            decode_1(<Slot1*>slots + i, first // 2 + i, &page.records[2 * i])
    else:
        for i in range(count):
            decode(slots[i], first + i, serial, &page.records[i])
    memset(&page.records[count], 0, (PAGE_RECORDS - count) * sizeof(Record))
    if first == 0:
        memset(page.records, 0, header_records(source) * sizeof(Record))
    return 0


cdef inline int header_records(Source* source) noexcept:
    return 4 if source.version == 1 else HEADER_SLOTS


cdef Note note_in(Record* record, int64_t position) noexcept:
    cdef Note note = Note(back(position, record.key), record.a, 0, record.kind, record.value_type)
    if record.kind == LINK:
        note.key = back(position, record.info)
    if record.kind == LINK or record.value_type >= TEXT_VALUE:
        note.value = back(position, <uint32_t>record.a)
    return note
