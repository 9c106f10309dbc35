# Protobuf's wire format. A field is a tag, which is its number and its type, and then its value.

cdef enum:
    VARINT = 0
    FIXED_64 = 1
    SIZED = 2
    FIELD_BYTES = 16  # Room for a tag and a number.


cdef inline uint8_t* varint_at(uint8_t* at, uint64_t number) noexcept nogil:
    """Write a number at that address, and return the address after it."""
    while number >= 0x80:
        at[0], at, number = number | 0x80, at + 1, number >> 7
    at[0] = number
    return at + 1


cdef inline uint8_t* number_at(uint8_t* at, int field, uint64_t number) noexcept:
    return varint_at(varint_at(at, field << 3 | VARINT), number)


cdef inline uint8_t* room_for(Vector* out, size_t size) except NULL:
    """Make room for that many bytes and return their address. `keep` adds those used."""
    if out.size + size >= out.room:
        make_room(out, size + 1)
    return <uint8_t*>out.data + out.size


cdef inline int keep(Vector* out, uint8_t* end) noexcept:
    out.size = <char*>end - out.data
    return 0


cdef inline int put_number(Vector* out, int field, uint64_t number) except -1:
    return keep(out, number_at(room_for(out, FIELD_BYTES), field, number))


cdef inline int put_double(Vector* out, int field, double number) except -1:
    cdef uint8_t* at = varint_at(room_for(out, FIELD_BYTES), field << 3 | FIXED_64)
    cdef uint64_t bits
    memcpy(&bits, &number, 8)
    store_word(at, bits)
    return keep(out, at + 8)


cdef inline void store_word(uint8_t* at, uint64_t word) noexcept nogil:
    """The lowest byte first."""
    cdef int i
    for i in range(8):
        at[i] = word >> 8 * i


cdef inline Py_ssize_t open_field(Vector* out, int field) except -1:
    """Begin a text or a message. Returns what `close_field` needs."""
    keep(out, varint_at(room_for(out, FIELD_BYTES), field << 3 | SIZED) + 1)
    return out.size


cdef inline int close_field(Vector* out, Py_ssize_t start) except -1:
    """Fill in the size. One byte was left for it, and a larger one moves what follows."""
    cdef size_t size = out.size - start, more
    cdef uint8_t[10] spelt
    if size < 0x80:
        out.data[start - 1] = size
        return 0
    more = varint_at(spelt, size) - &spelt[1]
    extend(out, more)
    memmove(out.data + start + more, out.data + start, size)
    memcpy(out.data + start - 1, spelt, more + 1)
    return 0


cdef inline int put_bytes(Vector* out, int field, bytes data) except -1:
    keep(out, varint_at(varint_at(room_for(out, FIELD_BYTES), field << 3 | SIZED), len(data)))
    return write_bytes(out, data)


cdef inline int put_text(Vector* out, int field, str text) except -1:
    return put_bytes(out, field, (text if text.isascii() else utf8(text)).encode())
