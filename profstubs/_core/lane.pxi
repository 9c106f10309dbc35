# Appending slots to a lane's open segment. recorder/segments.py owns the files.
#
# Whatever makes room runs Python, during which another thread or a signal handler may move the lane
# on to its next segment. So an address is checked with holds() just before a slot refers to it.

cdef enum:
    FAILED = 1  # The address of what could not be written. No segment holds it.
    RESERVE = 32  # Slots kept back for the details of ranges that are open when room runs out.
    MOST_SPARE = 8192
    CHECK_NS = 250_000_000  # A lane in use looks this often at all that can change outside it.
    RETRY_NS = 50_000_000
    COPIES = 256

cdef uint64_t NO_SEGMENT = <uint64_t>1 << 63
cdef int64_t LONGEST_SEGMENT_NS = <int64_t>1 << TIME_BITS - 2
cdef int64_t segments_begun = 0


cdef inline size_t lane_in(uint64_t address) noexcept:
    return (address >> SLOT_BITS) % MOST_LANES


cdef struct Copy:  # Where the open segment repeats what was first written at `original`.
    uint64_t original, address


@cython.final
cdef class Lane:
    """Each call holds the lane's own critical section, so lanes need no lock in common."""

    cdef readonly uint64_t number, segments, count, capacity
    cdef public uint64_t roll_at  # From this count on, the next record goes into a new segment.
    cdef readonly int cause  # Why it drops records, or -1.
    cdef public object files
    cdef public bint carries  # Each segment repeats the open ranges.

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
    cdef readonly uint64_t not_carried  # Open ranges for which the segments have had no room.

    cdef list retired  # The list of the keys of retired functions, of which it has written some.
    cdef Py_ssize_t retired_written

    # What the segment has already.
    cdef dict written
    cdef size_t written_bytes
    cdef uint64_t repeated  # How many ancestors it has from long chains.
    cdef list recent
    cdef Copy[COPIES] copies

    def __init__(self, Log log not None, uint64_t number):
        self.log, self.number, self.cause = log, number, -1
        self.let_go(OPEN)
        self.open, self.written = OpenRanges(), {}

    @property
    def serial(self):
        """That of the open segment, or None."""
        return None if self.first == NO_SEGMENT else self.first >> SLOT_BITS

    @property
    def wanted_slots(self):
        """How many a new segment needs at the least."""
        return HEADER_SLOTS + 2 * RESERVE + self.spare()

    def new_serial(self):
        """No segment of this process, or of one that it was forked from, has had it."""
        return (shared_add(&segments_begun, 1) + 1) * MOST_LANES + self.number

    def switch(
        self, uint64_t sequence, Mapping memory not None, uint64_t capacity, uint64_t roll_at
    ):
        """Go on in that segment, unless it comes too late. Returns the count of the last one."""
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
            if self.carries and self.retired:  # The segment that has them will be deleted.
                self.retired_written = max(len(self.retired) - <Py_ssize_t>(self.roll_at // 4), 0)

    def resize(self, uint64_t serial, uint64_t capacity):
        """Take a new capacity for that segment, but never less than it uses. Returns it."""
        with cython.critical_section(self):
            if address_of(serial, 0) != self.first:
                return None
            self.capacity = max(capacity, self.count)
            return self.capacity

    def close(self):
        """Returns the segment's count, or None if there is none to trim."""
        with cython.critical_section(self):
            written, open = {}, OpenRanges()
            previous_written, previous_open = self.written, self.open
            self.check_mapping()
            count = self.let_go(ENDED)
            self.written, self.recent, self.open = written, None, open
            return count or None

    def set_cause(self, int cause, int errno_=0):
        """Drop records for that cause, or given -1, go on."""
        with cython.critical_section(self):
            self.cause, self.errno_ = cause, errno_
            if cause == FAULTED or errno_ == ENOENT:  # A count in this segment would be lost.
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
                self.retired_written += 1  # First, as making room comes back here.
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
        """A mapping that has faulted holds zeros, and so is due at once."""
        return now - self.opened_ns >= <int64_t>(self.header.until >> 8)

    cdef inline bint needs_attention(self, int64_t now) noexcept:
        return self.is_due(now) or self.count >= self.roll_at

    cdef int attend(self, int64_t now) except -1:
        """Call it between records."""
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
        """Whether it has faulted. What has gone into the zeros since then counts as dropped."""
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
        return address - self.first < SEGMENT_SLOTS

    cdef inline bint holds(self, uint64_t reference) noexcept:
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
        """Append a slot. There must be room, and no Python may have run since that was checked."""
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
    """A set of spans that costs a range next to nothing. Each span knows its place in it."""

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
        """Take out those that can never end. They are returned, as freeing them may run Python."""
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
