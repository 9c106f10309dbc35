# A quick compressor for packets, in zlib's format (RFC 1950 and 1951).
#
# zlib's quickest level would take several times as long as the rest of an export. This looks for
# one match at each place, and uses the fixed Huffman codes.

cdef enum:
    WINDOW_BYTES = 1 << 15
    LEAST_MATCH = 4
    LONGEST_MATCH = 258
    HASH_BITS = 13
    END_OF_BLOCK = 256

cdef struct Code:
    uint32_t bits, count

cdef struct BitWriter:
    uint8_t* at
    uint64_t bits, count  # Those that do not fill a byte yet.

cdef Code[END_OF_BLOCK + 1] literal_codes
cdef Code[LONGEST_MATCH + 1] length_codes
cdef Code[WINDOW_BYTES + 1] distance_codes


cdef Code huffman(uint32_t code, uint32_t count, uint32_t extra, uint32_t extra_count) noexcept:
    """A code is sent from its highest bit, and the extra bits after it from their lowest."""
    cdef uint32_t i, bits = 0
    for i in range(count):
        bits = bits << 1 | code >> i & 1
    return Code(bits | extra << count, count + extra_count)


cdef Code symbol_code(uint32_t symbol, uint32_t extra, uint32_t extra_count) noexcept:
    if symbol < 144:
        return huffman(0x30 + symbol, 8, extra, extra_count)
    if symbol < 256:
        return huffman(0x190 + symbol - 144, 9, extra, extra_count)
    if symbol < 280:
        return huffman(symbol - 256, 7, extra, extra_count)
    return huffman(0xC0 + symbol - 280, 8, extra, extra_count)


cdef void make_codes() noexcept:
    cdef int symbol, extra, extra_count, size = 3, distance = 1
    for symbol in range(END_OF_BLOCK + 1):
        literal_codes[symbol] = symbol_code(symbol, 0, 0)
    for symbol in range(28):
        extra_count = max(symbol // 4 - 1, 0)
        for extra in range(1 << extra_count):
            length_codes[size] = symbol_code(257 + symbol, extra, extra_count)
            size += 1
    length_codes[<int>LONGEST_MATCH] = symbol_code(285, 0, 0)
    for symbol in range(30):
        extra_count = max(symbol // 2 - 1, 0)
        for extra in range(1 << extra_count):
            distance_codes[distance] = huffman(symbol, 5, extra, extra_count)
            distance += 1


make_codes()


cdef inline void send(BitWriter* writer, Code code) noexcept nogil:
    writer.bits |= <uint64_t>code.bits << writer.count
    writer.count += code.count
    store_word(writer.at, writer.bits)
    writer.at += writer.count >> 3
    writer.bits >>= writer.count & ~7
    writer.count &= 7


cdef inline size_t in_common(const uint8_t* one, const uint8_t* other, size_t most) noexcept nogil:
    cdef size_t size = 0
    while size + 8 <= most and not memcmp(one + size, other + size, 8):
        size += 8
    while size < most and one[size] == other[size]:
        size += 1
    return size


cdef uint8_t* deflate(const uint8_t* data, size_t size, uint8_t* out) noexcept nogil:
    """One last block. Returns where it ends."""
    cdef BitWriter writer = BitWriter(out, 0b011, 3)
    cdef uint16_t[1 << HASH_BITS] seen  # The low bits of the last place that had each hash.
    cdef uint16_t* last
    cdef uint64_t word
    cdef size_t at = 0, distance, match
    memset(seen, 0, sizeof(seen))
    while at < size:
        match = 0
        if at + 8 <= size:
            memcpy(&word, data + at, 8)
            last = &seen[word * 0x9E3779B97F4B0000ULL >> 64 - HASH_BITS]  # Six bytes of it count.
            distance, last[0] = <uint16_t>(at - last[0]), at
            if 0 < distance <= WINDOW_BYTES:
                match = in_common(
                    data + at, data + at - distance, min(size - at, <size_t>LONGEST_MATCH)
                )
        if match >= LEAST_MATCH:
            send(&writer, length_codes[match])
            send(&writer, distance_codes[distance])
            at += match
        else:
            send(&writer, literal_codes[data[at]])
            at += 1
    send(&writer, literal_codes[<int>END_OF_BLOCK])
    return writer.at + (writer.count > 0)


cdef bytes deflated(bytes data):
    cdef const uint8_t* source = data
    cdef size_t size = len(data)
    cdef Vector out = Vector(NULL, 0, 0)
    cdef uint8_t* at
    try:
        write(&out, b"\x78\x01")
        at = room_for(&out, size + size // 8 + 16)  # No byte takes more than nine bits.
        with nogil:
            at = deflate(source, size, at)
        keep(&out, at)
        return taken(&out) + adler32(data).to_bytes(4, "big")
    finally:
        free(out.data)
