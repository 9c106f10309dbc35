# The one definition of the log format. docs/log-format.md explains it.

from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef enum:
    FORMAT_VERSION = 2
    SLOT_SIZE = 24
    HEADER_SLOTS = 8
    TEXT_BYTES = 16  # In each TEXT or MORE slot.
    SLOT_BITS = 20  # The width of a reference to a slot in the same segment.
    SEGMENT_SLOTS = 1 << 20
    TIME_BITS = 44  # The width of a node's time, which counts from the opening of its segment.
    NUMBER_BITS = 24  # The low bits of a node's number. Its LABEL has the higher ones.
    DURATION_BITS = 32  # The width of a duration that is stored in the RANGE slot itself.
    TRAIT_BITS = 13  # The width of a LABEL's flags.
    COUNT_BITS = 16  # The width of the count in a SKIPPED slot.
    WAIT_BITS = 56  # The width of a wait's duration.
    # The bits above a QUEUED's duration give the share of it for which the submitter was working,
    # from 0 to this.
    ALL_AT_WORK = 255

cdef enum Kind:
    TEXT = 1, MORE, RANGE, SCOPE, MARK, COUNTER, STAND_IN, LABEL, THREAD, PROCESS, INFO
    FIELD, ERROR, BUSY, DEVICE, LINK, LOCATION, END, ORIGIN, BEGAN
    BLOCKED, RESUMED, QUEUED, SKIPPED

cdef enum ValueType:
    NONE_VALUE, BOOL_VALUE, INT_VALUE, FLOAT_VALUE, TEXT_VALUE, BIG_INT_VALUE

cdef enum Part:  # The role of a range that the source `functions` made.
    NO_FUNCTION, CALLED, TASK, SHADOW, YIELDING, CONTEXT_MANAGER
    PARTS

cdef enum SegmentState:
    OPEN, CONTINUED, ENDED, COPIED

cdef enum DropCause:
    AT_MAX_BYTES, AT_DEFAULT_LIMIT, DISK_FULL, NO_DESCRIPTORS, FAULTED, CROWDED, TOO_LARGE, REFUSED
    DROP_CAUSES

cdef struct Slot:
    uint64_t head, a, b

cdef struct SegmentHeader:
    char[8] magic
    uint32_t version, pid
    uint64_t token, recording
    int64_t wall_offset_ns
    uint64_t clock, serial
    uint32_t lane, sequence
    int64_t opened_ns
    uint64_t crc
    # These change while the segment is open. Each carries a checksum: see sealed().
    uint64_t count, state, until, horizon, lost, errno_
    uint64_t[8] dropped

cdef struct ControlWords:
    char[8] magic
    int64_t version, stopped, windows_open, recording, clock
    int64_t deadline_ns, used_bytes, measure_after_ns, errno_
    int64_t[8] dropped


cdef inline str overhead_field():
    return "profstubs_overhead_ns"


cdef inline str apart_key():
    return "apart"


cdef inline str retired_fact():
    return "retired"


cdef inline uint64_t low_bits(uint64_t word, int bits) noexcept nogil:
    return word & ((<uint64_t>1 << bits) - 1)


cdef inline uint64_t fold16(uint64_t word) noexcept nogil:
    word ^= word >> 32
    return (word ^ word >> 16) & 0xFFFF


cdef inline uint64_t sealed(uint64_t value) noexcept nogil:
    cdef uint64_t check = fold16(low_bits(value, 56))
    return value << 8 | (check ^ check >> 8) & 0xFF


cdef inline bint is_sealed(uint64_t word) noexcept nogil:
    return word == sealed(word >> 8)


cdef inline uint64_t sealed_horizon(int64_t after_opening_ns) noexcept nogil:
    return sealed(<uint64_t>(after_opening_ns + (<int64_t>1 << 55)))


cdef inline int64_t horizon_after_opening_ns(uint64_t word) noexcept nogil:
    return <int64_t>(word >> 8) - (<int64_t>1 << 55)


cdef inline uint64_t address_of(uint64_t serial, uint64_t place) noexcept nogil:
    return serial << SLOT_BITS | place


# The fields of any slot.

cdef inline uint64_t kind_in(Slot slot) noexcept nogil:
    return slot.head & 0xFF


cdef inline uint64_t x_in(Slot slot) noexcept nogil:
    return low_bits(slot.head >> 24, SLOT_BITS)


cdef inline uint64_t y_in(Slot slot) noexcept nogil:
    return slot.head >> 44


cdef inline uint64_t check_of(Slot slot, uint64_t place) noexcept nogil:
    """A slot's checksum.

    It leaves out its own bits, and a RANGE's duration, which is added later.
    """
    cdef uint64_t b = low_bits(slot.b, NUMBER_BITS) if kind_in(slot) == RANGE else slot.b
    return fold16(slot.head & ~<uint64_t>0xFFFF00 ^ slot.a ^ b ^ place)


cdef inline Slot new_slot(
    uint64_t kind, uint64_t x, uint64_t y, uint64_t a, uint64_t b, uint64_t place
) noexcept nogil:
    """`x` and `y` may be whole addresses. Only their places within the segment are kept."""
    cdef Slot slot = Slot(kind | low_bits(x, SLOT_BITS) << 24 | y << 44, a, b)
    slot.head |= check_of(slot, place) << 8
    return slot


cdef inline bint is_whole(Slot slot, uint64_t place) noexcept nogil:
    return (
        TEXT <= kind_in(slot) <= SKIPPED
        and slot.head >> 8 & 0xFFFF == check_of(slot, place)
        and (kind_in(slot) != RANGE or is_sealed(slot.b >> NUMBER_BITS))
    )


# The fields of a node: a range, scope, mark, counter sample or wait.

cdef inline uint64_t time_and_info(uint64_t after_opening_ns, uint64_t info) noexcept nogil:
    return after_opening_ns | info << TIME_BITS


cdef inline uint64_t time_in(Slot node) noexcept nogil:
    return low_bits(node.a, TIME_BITS)


cdef inline uint64_t info_in(Slot node) noexcept nogil:
    return node.a >> TIME_BITS


cdef inline bint fits_in_range(uint64_t duration_ns) noexcept nogil:
    return (duration_ns + 1) >> DURATION_BITS == 0


cdef inline uint64_t number_and_duration(uint64_t number, int64_t duration_ns) noexcept nogil:
    """A duration of -1 means that the range has not ended."""
    return low_bits(number, NUMBER_BITS) | sealed(<uint64_t>(duration_ns + 1)) << NUMBER_BITS


cdef inline int64_t duration_in(Slot node) noexcept nogil:
    return <int64_t>(node.b >> NUMBER_BITS + 8) - 1


cdef inline uint32_t number_in(Slot node, Slot label) noexcept nogil:
    return <uint32_t>(low_bits(node.b, NUMBER_BITS) | label.b >> 1 << NUMBER_BITS)


cdef inline bint is_wait(int kind) noexcept nogil:
    return BLOCKED <= kind <= QUEUED


cdef inline bint skips_fit(uint64_t count, uint64_t total_ns) noexcept nogil:
    return not (count >> COUNT_BITS or total_ns >> 64 - COUNT_BITS)


cdef inline uint64_t count_and_total(uint64_t count, uint64_t total_ns) noexcept nogil:
    return count | total_ns << COUNT_BITS


# The fields of a LABEL.

cdef inline uint64_t label_traits(bint suspendable, uint32_t number) noexcept nogil:
    return suspendable | number >> NUMBER_BITS << 1


cdef inline uint64_t function_traits(Part part, bint is_own) noexcept nogil:
    return <uint64_t>part << 9 | is_own << 12


cdef inline uint64_t with_definition(uint64_t traits, uint64_t text) noexcept nogil:
    return low_bits(traits, TRAIT_BITS) | low_bits(text, SLOT_BITS) << TRAIT_BITS


cdef inline bint is_suspendable(Slot label) noexcept nogil:
    return label.b & 1


cdef inline int part_in(Slot label) noexcept nogil:
    return label.b >> 9 & 7


cdef inline bint is_own_code(Slot label) noexcept nogil:
    return label.b >> 12 & 1


cdef inline uint64_t definition_in(Slot label) noexcept nogil:
    return low_bits(label.b >> TRAIT_BITS, SLOT_BITS)
