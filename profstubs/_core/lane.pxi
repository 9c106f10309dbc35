# Appending slots to a lane's open segment. recorder/segments.py manages the files.
#
# A lane is a series of segment files that is written by one thread at a time, and a slot is one
# 24-byte record. docs/log-format.md has the details.
#
# Making room runs Python code, during which another thread or a signal handler may move the lane to
# its next segment. So an address is checked with holds() just before a slot refers to it.

cdef enum:
    FAILED = 1  # The address returned for a write that failed. It is in no segment.
    RESERVE = 32  # Slots kept back for the details of ranges that are open when room runs out.
    MOST_SPARE = 8192
    CHECK_NS = 250_000_000  # How often a lane in use checks for a stop, a deadline or a fault.
    RETRY_NS = 50_000_000
    COPIES = 256

cdef uint64_t NO_SEGMENT = <uint64_t>1 << 63
cdef int64_t LONGEST_SEGMENT_NS = <int64_t>1 << TIME_BITS - 2
cdef int64_t segments_begun = 0


cdef inline size_t lane_in(uint64_t address) noexcept:
    return (address >> SLOT_BITS) % MOST_LANES


cdef struct Copy:  # The open segment has, at `address`, a copy of the slot at `original`.
    uint64_t original, address


@cython.final
cdef class Lane:
    """The writer of one series of segments. It is its own lock, so lanes never contend."""

    cdef readonly uint64_t number, segments, count, capacity
    cdef public uint64_t roll_at  # Once `count` reaches this, the next record starts a new segment.
    cdef readonly int cause  # The DropCause for which it is dropping records, or -1.
    cdef public object files
    cdef public bint carries  # Whether each new segment repeats the open ranges, for `keep_last`.

    cdef Log log
    cdef Mapping memory
    cdef Slot* slots
    cdef SegmentHeader* header
    cdef SegmentHeader no_header
    cdef uint64_t first  # The address of the segment's slot 0.
    cdef int64_t opened_ns, horizon_ns
    cdef int errno_
    cdef uint64_t open_count
    cdef OpenRanges open
    cdef readonly uint64_t not_carried  # Open ranges that there was no room to repeat.

    cdef list retired  # `retired_keys`, of which the first `retired_written` have been written.
    cdef Py_ssize_t retired_written

    # Caches of the texts, labels and copies that the open segment already has.
    cdef dict written
    cdef size_t written_bytes
    cdef uint64_t repeated  # How many ancestors of long chains the segment has repeated.
    cdef list recent
    cdef Copy[COPIES] copies

    def __init__(self, Log log not None, uint64_t number):
        self.log, self.number, self.cause = log, number, -1
        self.let_go(OPEN)
        self.open, self.written = OpenRanges(), {}

    @property
    def serial(self):
        """The serial number of the open segment, or None."""
        return None if self.first == NO_SEGMENT else self.first >> SLOT_BITS

    @property
    def wanted_slots(self):
        """The fewest slots that a new segment needs."""
        return HEADER_SLOTS + 2 * RESERVE + self.spare()

    def new_serial(self):
        """A serial number that neither this process nor any that it was forked from has used."""
        return (shared_add(&segments_begun, 1) + 1) * MOST_LANES + self.number

    def switch(
        self, uint64_t sequence, Mapping memory not None, uint64_t capacity, uint64_t roll_at
    ):
        """Continue in a new segment, and return the number of slots used in the old one.

        Returns None, and changes nothing, if the lane has already moved on or the log is closed.
        """
        cdef SegmentHeader* header = <SegmentHeader*>memory.address
        with cython.critical_section(self):
            written, recent = {}, nothing_recent()
            previous_written, previous_recent = self.written, self.recent
            if sequence != self.segments or not self.log.writable():
                return None
            last_count = self.let_go(CONTINUED)
            self.memory, self.slots, self.header = memory, <Slot*>header, header
            self.first, self.opened_ns = address_of(header.serial, 0), header.opened_ns
            self.segments, self.count, self.capacity = sequence + 1, HEADER_SLOTS, capacity
            self.written, self.written_bytes, self.recent = written, 0, recent
            self.roll_at, self.repeated = roll_at, 0
            self.post_horizon()
            return last_count

    def carry_over(self, uint64_t most_slots):
        with cython.critical_section(self):
            repeat_open_ranges(self, most_slots)
            # The older segment that lists the retired functions will be deleted, so list them
            # again.
            if self.carries and self.retired:
                self.retired_written = max(len(self.retired) - <Py_ssize_t>(self.roll_at // 4), 0)

    def resize(self, uint64_t serial, uint64_t capacity):
        """Set the segment's capacity, to no less than it uses, and return that.

        None if not open.
        """
        with cython.critical_section(self):
            if address_of(serial, 0) != self.first:
                return None
            self.capacity = max(capacity, self.count)
            return self.capacity

    def close(self):
        """End the open segment.

        Returns how many slots it uses, or None if there is none to trim.
        """
        with cython.critical_section(self):
            written, open = {}, OpenRanges()
            previous_written, previous_open = self.written, self.open
            self.check_mapping()
            count = self.let_go(ENDED)
            self.written, self.recent, self.open = written, None, open
            return count or None

    def set_cause(self, int cause, int errno_=0):
        """Start dropping records for that cause. Given -1, start writing again."""
        with cython.critical_section(self):
            self.cause, self.errno_ = cause, errno_
            # The file is damaged or gone, so drops cannot be counted in it.
            if cause == FAULTED or errno_ == ENOENT:
                self.let_go(OPEN)
            if cause >= 0:
                self.check_at(now_ns() + RETRY_NS)

    def raise_horizon(self, int64_t horizon_ns):
        with cython.critical_section(self):
            if not self.horizon_ns or horizon_ns > self.horizon_ns:
                self.horizon_ns = horizon_ns
                self.post_horizon()

    def write_fact(self, str key, value):
        with cython.critical_section(self):
            write_note(self, PROCESS, key, value, 0)

    def write_retired(self):
        with cython.critical_section(self):
            if self.retired is not retired_keys and retired_keys:
                self.retired, self.retired_written = retired_keys, 0
            while self.retired and self.retired_written < len(self.retired):
                key = self.retired[self.retired_written]
                self.retired_written += 1  # Count it first, as making room calls this method again.
                if write_note(self, PROCESS, retired_fact(), key, 0) == FAILED:
                    self.retired_written = max(self.retired_written - 1, 0)
                    break

    cdef void post_horizon(self) noexcept:
        if self.horizon_ns:
            store_release(&self.header.horizon, sealed_horizon(self.horizon_ns - self.opened_ns))

    cdef uint64_t let_go(self, SegmentState state) noexcept:
        cdef uint64_t count = self.count
        if state != OPEN and self.log.forks == forks:
            self.check_at(now_ns())
            store_release(&self.header.state, sealed(state))
        self.first, self.slots, self.header = NO_SEGMENT, NULL, &self.no_header
        self.count = self.capacity = self.roll_at = self.no_header.until = 0
        self.opened_ns, self.memory = now_ns(), None
        return count

    cdef inline void check_at(self, int64_t when_ns) noexcept:
        store_release(&self.header.until, sealed(max(when_ns - self.opened_ns, 0)))

    cdef inline bint is_due(self, int64_t now) noexcept:
        """Whether it is time for check(). A faulted mapping reads as zeros, so is due at once."""
        return now - self.opened_ns >= <int64_t>(self.header.until >> 8)

    cdef inline bint needs_attention(self, int64_t now) noexcept:
        return self.is_due(now) or self.count >= self.roll_at

    cdef int attend(self, int64_t now) except -1:
        """Run check() if it is due, and roll over if the segment is full. Call between records."""
        if self.is_due(now):
            self.check()
        if self.count >= self.roll_at and self.cause < 0 and self.log.writable():
            self.files.roll()
        return 0

    cdef int check(self) except -1:
        cdef int64_t deadline_ns = self.log.shared.words.deadline_ns, now = now_ns()
        if not self.log.writable():
            return 0
        guard_mappings()
        if self.check_mapping():
            self.files.give_up(FAULTED)
        if now - self.opened_ns > LONGEST_SEGMENT_NS:
            self.roll_at = 0
        self.check_at(min(now + CHECK_NS, deadline_ns) if deadline_ns else now + CHECK_NS)
        self.log.keep_up()
        if self.cause >= 0 and self.log.writable():
            self.files.retry()
        return 0

    cdef bint check_mapping(self) noexcept:
        """Whether the mapping has faulted (see mapping.h).

        Records written since count as dropped.
        """
        cdef uint64_t place = self.count
        if self.slots == NULL or self.log.forks != forks or self.header.version:
            return False
        self.cause = FAULTED
        while place > HEADER_SLOTS and self.slots[place - 1].head:
            place -= 1
            if kind_in(self.slots[place]) in (RANGE, MARK, COUNTER):
                shared_add(&self.log.shared.words.dropped[<int>FAULTED], 1)
        self.let_go(OPEN)
        return True

    cdef void count_drop(self) noexcept:
        cdef ControlWords* shared = self.log.shared.words
        cdef int cause = TOO_LARGE if self.cause < 0 else self.cause
        if self.log.writable() and self.slots == NULL:
            shared.errno_ = self.errno_ or shared.errno_
            shared_add(&shared.dropped[cause], 1)
        elif self.log.writable():
            if self.errno_:
                store_release(&self.header.errno_, sealed(self.errno_))
            tally(&self.header.dropped[cause])

    cdef void count_lost_detail(self) noexcept:
        if self.log.writable():
            tally(&self.header.lost)

    cdef inline uint64_t spare(self) noexcept:
        """The slots that the open ranges may need in order to end."""
        return min(2 * self.open_count, min(self.roll_at // 4, <uint64_t>MOST_SPARE))

    cdef inline bint has(self, uint64_t address) noexcept:
        """Whether an address is in the open segment."""
        return address - self.first < SEGMENT_SLOTS

    cdef inline bint holds(self, uint64_t reference) noexcept:
        """Whether a slot of the open segment can refer to this address. 0 means no reference."""
        return reference == 0 or self.has(reference)

    cdef inline bint room(self, uint64_t slots) except -1:
        cdef bint has_room = self.count + slots <= self.capacity and self.log.writable()
        return has_room or self.make_room(slots)

    cdef bint make_room(self, uint64_t slots) except -1:
        while self.log.writable():
            if self.count + slots <= self.capacity:
                return True
            if self.cause >= 0 or self.slots == NULL or self.count + slots > SEGMENT_SLOTS:
                break
            self.files.grow(slots)
        return False

    cdef inline uint64_t put(
        self, uint64_t kind, uint64_t x, uint64_t y, uint64_t a, uint64_t b
    ) noexcept nogil:
        """Append a slot. The caller must have checked for room, and run no Python code since."""
        cdef uint64_t place = self.count
        cdef Slot slot = new_slot(kind, x, y, a, b, place)
        self.slots[place].a, self.slots[place].b = slot.a, slot.b
        store_release(&self.slots[place].head, slot.head)
        self.count = place + 1
        store_release(&self.header.count, sealed(place + 1))
        return self.first + place


cdef inline void tally(uint64_t* count) noexcept nogil:
    store_release(count, sealed((count[0] >> 8) + 1))


@cython.final
cdef class OpenRanges:
    """A set of spans with cheap adds and removals: an array, in which each span knows its index."""

    cdef PyObject** spans
    cdef uint32_t count, capacity

    def __dealloc__(self):
        while self.count:
            self.discard(<Span>self.spans[self.count - 1])
        PyMem_Free(self.spans)

    cdef inline int add(self, Span span) except -1:
        previous = self.make_room() if self.count == self.capacity else None
        Py_INCREF(span)
        self.spans[self.count] = <PyObject*>span
        self.count = span.place_among_open = self.count + 1
        return 0

    cdef inline void discard(self, Span span) noexcept:
        cdef uint32_t place = span.place_among_open
        if place:
            self.count -= 1
            self.spans[place - 1] = self.spans[self.count]
            (<Span>self.spans[self.count]).place_among_open = place
            span.place_among_open = 0
            Py_DECREF(<PyObject*>span)

    cdef list make_room(self):
        """Remove the spans that have ended or that nothing else refers to, and resize the array.

        They are returned so that the caller frees them later, as freeing may run Python code.
        """
        cdef uint32_t place, capacity
        cdef bint paused = pause_collector()
        cdef list abandoned = []
        resume_collector(paused)
        for place in range(self.count, 0, -1):
            if Py_REFCNT(self.spans[place - 1]) == 1 or (<Span>self.spans[place - 1]).ended:
                abandoned.append(<Span>self.spans[place - 1])
                self.discard(<Span>self.spans[place - 1])
        capacity = 2 * self.count + 16
        cdef void* spans = PyMem_Realloc(self.spans, capacity * sizeof(PyObject*))
        if spans == NULL:
            raise MemoryError
        self.spans, self.capacity = <PyObject**>spans, capacity
        return abandoned

    cdef list oldest_first(self):
        cdef uint32_t place = 0
        cdef list spans = []
        self.make_room()
        while place < self.count:
            spans.append(<Span>self.spans[place])
            place += 1
        return sorted(spans, key=start_of)


def start_of(Span span):
    return span.start_ns
