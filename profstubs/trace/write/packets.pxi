# Perfetto's own format: a list of TracePacket messages, as its perfetto_trace.proto has them.
#
# Perfetto sorts packets by time, and keeps the file's order at equal times. Times are absolute, so
# a packet may come long after its time, as the end of a slice and the start of an arrow do.

cdef enum:  # Field numbers, each after the name of its message.
    TRACE_PACKET = 1
    PACKET_CHROME_EVENTS = 5
    PACKET_CLOCK_SNAPSHOT = 6
    PACKET_TIMESTAMP = 8
    PACKET_SEQUENCE_ID = 10
    PACKET_TRACK_EVENT = 11
    PACKET_INTERNED_DATA = 12
    PACKET_SEQUENCE_FLAGS = 13
    PACKET_COMPRESSED_PACKETS = 50
    PACKET_TRACK_DESCRIPTOR = 60
    EVENT_CATEGORY_IIDS = 3
    EVENT_DEBUG_ANNOTATIONS = 4
    EVENT_LEGACY_EVENT = 6
    EVENT_TYPE = 9
    EVENT_NAME_IID = 10
    EVENT_TRACK_UUID = 11
    EVENT_CATEGORIES = 22
    EVENT_NAME = 23
    EVENT_DOUBLE_COUNTER_VALUE = 44
    LEGACY_PHASE = 2
    LEGACY_UNSCOPED_ID = 6
    LEGACY_BIND_TO_ENCLOSING = 12
    ANNOTATION_NAME_IID = 1
    ANNOTATION_BOOL_VALUE = 2
    ANNOTATION_INT_VALUE = 4
    ANNOTATION_DOUBLE_VALUE = 5
    ANNOTATION_STRING_VALUE = 6
    ANNOTATION_NAME = 10
    ANNOTATION_DICT_ENTRIES = 11
    ANNOTATION_STRING_IID = 17
    INTERNED_EVENT_CATEGORIES = 1
    INTERNED_EVENT_NAMES = 2
    INTERNED_ANNOTATION_NAMES = 3
    INTERNED_STRINGS = 29
    STRING_IID = 1
    STRING_STR = 2
    TRACK_UUID = 1
    TRACK_NAME = 2
    TRACK_PROCESS = 3
    TRACK_THREAD = 4
    TRACK_PARENT_UUID = 5
    TRACK_COUNTER = 8
    PROCESS_PID = 1
    PROCESS_NAME = 6
    THREAD_PID = 1
    THREAD_TID = 2
    THREAD_NAME = 5
    SNAPSHOT_CLOCKS = 1
    CLOCK_ID = 1
    CLOCK_TIMESTAMP = 2
    BUNDLE_METADATA = 2
    METADATA_NAME = 1
    METADATA_STRING_VALUE = 2

cdef enum:  # Values of its enums.
    TYPE_SLICE_BEGIN = 1
    TYPE_SLICE_END = 2
    TYPE_INSTANT = 3
    TYPE_COUNTER = 4
    STATE_CLEARED = 1
    NEEDS_STATE = 2
    REALTIME_CLOCK = 1
    BOOTTIME_CLOCK = 6  # The clock of a packet that names none.

MOST_INTERNED = 10_000  # Each takes 1.7 kB of Perfetto's memory.

# A lane's track id is its number plus 1. The ids of other tracks count from these.
cdef uint64_t PROCESS_TRACKS = 1ULL << 32, COUNTER_TRACKS = 1ULL << 33


@cython.final
cdef class Packets(Format):
    """A name is written once, and then referred to by its place in `Reader.names` plus 1."""

    cdef Vector pids  # Of each lane.
    cdef Vector interned  # For each name, a bit for each field of InternedData that has had it.
    cdef Vector news  # The InternedData for the open packet.
    cdef Vector notes
    cdef Map counters
    cdef Py_ssize_t packet_start, event_start, interned_left

    def __cinit__(self, Reader reader not None):
        self.spell, self.interned_left = Speller(reader, False), MOST_INTERNED
        self.open_packet(STATE_CLEARED)
        self.close_packet()

    def __dealloc__(self):
        free(self.pids.data)
        free(self.interned.data)
        free(self.news.data)
        free(self.notes.data)
        clear(&self.counters)

    def add_facts(self, uint64_t origin_ns, dict facts):
        """Write the wall time of time 0, and put each text in Perfetto's table `metadata`."""
        cdef Vector* out = &self.out
        self.open_packet(0)
        outer = open_field(out, PACKET_CLOCK_SNAPSHOT)
        for clock, time_ns in ((BOOTTIME_CLOCK, 0), (REALTIME_CLOCK, origin_ns)):
            inner = open_field(out, SNAPSHOT_CLOCKS)
            put_number(out, CLOCK_ID, clock)
            put_number(out, CLOCK_TIMESTAMP, time_ns)
            close_field(out, inner)
        close_field(out, outer)
        self.close_packet()
        self.open_packet(0)
        outer = open_field(out, PACKET_CHROME_EVENTS)
        for name, text in facts.items():
            inner = open_field(out, BUNDLE_METADATA)
            put_text(out, METADATA_NAME, name)
            put_text(out, METADATA_STRING_VALUE, text)
            close_field(out, inner)
        close_field(out, outer)
        self.close_packet()

    def add_process(self, uint32_t pid, name):
        track = self.open_track(PROCESS_TRACKS + pid)
        process = open_field(&self.out, TRACK_PROCESS)
        put_number(&self.out, PROCESS_PID, pid)
        put_text(&self.out, PROCESS_NAME, name)
        close_field(&self.out, process)
        self.close_track(track)

    def add_lane(self, uint32_t pid, uint32_t tid, name):
        append_word(&self.pids, pid)
        track = self.open_track(length(&self.pids, 8))
        thread = open_field(&self.out, TRACK_THREAD)
        put_number(&self.out, THREAD_PID, pid)
        put_number(&self.out, THREAD_TID, tid)
        if name is not None:
            put_text(&self.out, THREAD_NAME, name)
        close_field(&self.out, thread)
        self.close_track(track)

    cdef Py_ssize_t open_track(self, uint64_t uuid) except -1:
        self.open_packet(0)
        cdef Py_ssize_t track = open_field(&self.out, PACKET_TRACK_DESCRIPTOR)
        put_number(&self.out, TRACK_UUID, uuid)
        return track

    cdef int close_track(self, Py_ssize_t track) except -1:
        close_field(&self.out, track)
        return self.close_packet()

    cdef inline int open_packet(self, int flags) except -1:
        self.packet_start = open_field(&self.out, TRACE_PACKET)
        put_number(&self.out, PACKET_SEQUENCE_ID, 2)  # Perfetto keeps 1 for itself.
        return put_number(&self.out, PACKET_SEQUENCE_FLAGS, flags) if flags else 0

    cdef inline int close_packet(self) except -1:
        if self.news.size:
            put_bytes(&self.out, PACKET_INTERNED_DATA, taken(&self.news))
        return close_field(&self.out, self.packet_start)

    cdef inline int open_event(self, int flags, int64_t time_ns, uint64_t track) except -1:
        self.open_packet(flags)
        put_number(&self.out, PACKET_TIMESTAMP, time_ns)
        self.event_start = open_field(&self.out, PACKET_TRACK_EVENT)
        return put_number(&self.out, EVENT_TRACK_UUID, track)

    cdef inline int close_event(self) except -1:
        close_field(&self.out, self.event_start)
        return self.close_packet()

    cdef inline int refer(self, int id_field, int text_field, int table, int32_t name) except -1:
        cdef uint32_t* tables = <uint32_t*>item_at(&self.interned, name, 4)
        if not tables[0] >> table & 1:
            if not self.interned_left:
                return put_bytes(&self.out, text_field, self.spell.spelt(name, False))
            tables[0] |= 1U << table
            self.intern(table, name)
        return put_number(&self.out, id_field, name + 1)

    cdef int intern(self, int table, int32_t name) except -1:
        cdef Py_ssize_t entry = open_field(&self.news, table)
        self.interned_left -= 1
        put_number(&self.news, STRING_IID, name + 1)
        put_bytes(&self.news, STRING_STR, self.spell.spelt(name, False))
        return close_field(&self.news, entry)

    cdef inline int title(self, int32_t name, int32_t category) except -1:
        if category >= 0:
            self.refer(EVENT_CATEGORY_IIDS, EVENT_CATEGORIES, INTERNED_EVENT_CATEGORIES, category)
        return self.refer(EVENT_NAME_IID, EVENT_NAME, INTERNED_EVENT_NAMES, name)

    cdef int begin(self, Event* event) except -1:
        cdef int kind = TYPE_SLICE_BEGIN if event.phase == SLICE else TYPE_INSTANT
        self.open_event(NEEDS_STATE, event.time_ns, event.lane + 1)
        put_number(&self.out, EVENT_TYPE, kind)
        return self.title(event.name, event.category)

    cdef inline Py_ssize_t open_key(self, int field, int32_t key) except -1:
        cdef Py_ssize_t annotation = open_field(&self.out, field)
        self.refer(ANNOTATION_NAME_IID, ANNOTATION_NAME, INTERNED_ANNOTATION_NAMES, key)
        return annotation

    cdef int scope(self, Node* node) except -1:
        cdef int32_t key = self.word[<int>SCOPE_WORD]
        cdef Py_ssize_t annotation = self.open_key(EVENT_DEBUG_ANNOTATIONS, key)
        cdef Py_ssize_t text = open_field(&self.out, ANNOTATION_STRING_VALUE)
        self.spell.scope(&self.out, node)
        close_field(&self.out, text)
        return close_field(&self.out, annotation)

    cdef int info(self, Node* node) except -1:
        cdef Spelt* spelt = &self.spell.infos[scatter(node.info, SPELT_BITS)]
        cdef size_t start = self.out.size
        if spelt.position == node.info:
            return append(&self.out, spelt.text.data, spelt.text.size)
        self.reader.debug_info(node.info, &self.notes)
        self.group(self.word[<int>INFO_WORD], &self.notes)
        spelt.position, spelt.text.size = node.info, 0
        return append(&spelt.text, self.out.data + start, self.out.size - start)

    cdef int group(self, int32_t key, Vector* notes) except -1:
        cdef Note* note
        cdef Py_ssize_t i
        if not notes.size:
            return 0
        cdef Py_ssize_t annotation = self.open_key(EVENT_DEBUG_ANNOTATIONS, key)
        for i in range(length(notes, sizeof(Note))):
            note = <Note*>notes.data + i
            self.entry(ANNOTATION_DICT_ENTRIES, self.reader.name(note.key), note)
        return close_field(&self.out, annotation)

    cdef int note(self, int32_t key, Note* note) except -1:
        return self.entry(EVENT_DEBUG_ANNOTATIONS, key, note)

    cdef int entry(self, int field, int32_t key, Note* note) except -1:
        cdef Py_ssize_t annotation = self.open_key(field, key)
        if note.value_type == INT_VALUE:
            put_number(&self.out, ANNOTATION_INT_VALUE, note.value)
        elif type(value := self.reader.value(note)) is bool:
            put_number(&self.out, ANNOTATION_BOOL_VALUE, value)
        elif type(value) is float and isfinite(value):
            put_double(&self.out, ANNOTATION_DOUBLE_VALUE, value)
        else:  # Also None and NaN, which Perfetto would not show, and integers past 64 bits.
            put_text(&self.out, ANNOTATION_STRING_VALUE, str(value))
        return close_field(&self.out, annotation)

    cdef int name(self, int32_t key, int32_t name) except -1:
        cdef Py_ssize_t annotation = self.open_key(EVENT_DEBUG_ANNOTATIONS, key)
        self.refer(ANNOTATION_STRING_IID, ANNOTATION_STRING_VALUE, INTERNED_STRINGS, name)
        return close_field(&self.out, annotation)

    cdef int finish(self, Event* event) except -1:
        cdef ArrowEnd anchor
        self.close_event()
        # An arrow's end attaches to what is open at its time, and an empty slice is open only now.
        # So it gets a start here, which any number of arrows can share.
        if event.duration_ns == 0 and event.position:
            anchor = ArrowEnd(event.position, event.time_ns, event.lane, True)
            self.arrow_end(c"s", &anchor, ARROW_WORD, event.position)
        return 0

    cdef int close(self, int32_t lane, int64_t end_ns) except -1:
        self.open_event(0, end_ns, lane + 1)
        put_number(&self.out, EVENT_TYPE, TYPE_SLICE_END)
        return self.close_event()

    cdef int counter(self, Event* event, double value) except -1:
        cdef uint64_t pid = words(&self.pids)[event.lane]
        cdef int64_t number = get(&self.counters, pid << 32 | event.name)
        if number < 0:
            number = self.counters.size
            put(&self.counters, pid << 32 | event.name, number)
            track = self.open_track(COUNTER_TRACKS + number)
            put_number(&self.out, TRACK_PARENT_UUID, PROCESS_TRACKS + pid)
            put_bytes(&self.out, TRACK_NAME, self.spell.spelt(event.name, False))
            put_bytes(&self.out, TRACK_COUNTER, b"")
            self.close_track(track)
        self.open_event(0, event.time_ns, COUNTER_TRACKS + number)
        put_number(&self.out, EVENT_TYPE, TYPE_COUNTER)
        put_double(&self.out, EVENT_DOUBLE_COUNTER_VALUE, value)
        return self.close_event()

    cdef int arrow(self, Arrow* arrow, int64_t number) except -1:
        """It uses Chrome's flow events. A `flow_id` would have to be known at the source slice."""
        cdef Word name = LINK_WORD if arrow.is_link else PARENT_WORD
        if arrow.is_late and arrow.target.is_empty:
            return 0
        if arrow.source.is_empty:
            return self.arrow_end(c"f", &arrow.target, ARROW_WORD, arrow.source.position)
        self.arrow_end(c"s", &arrow.source, name, number)
        return self.arrow_end(c"f", &arrow.target, name, number)

    cdef int arrow_end(self, char phase, ArrowEnd* end, Word name, uint64_t number) except -1:
        self.open_event(NEEDS_STATE, end.time_ns, end.lane + 1)
        self.title(self.word[<int>name], self.word[<int>FLOW_WORD])
        cdef Py_ssize_t legacy = open_field(&self.out, EVENT_LEGACY_EVENT)
        put_number(&self.out, LEGACY_PHASE, phase)
        put_number(&self.out, LEGACY_UNSCOPED_ID, number)
        if phase == c"f":
            put_number(&self.out, LEGACY_BIND_TO_ENCLOSING, True)
        close_field(&self.out, legacy)
        return self.close_event()


def packed(bytes compressed):
    """One packet that holds others, given in zlib's format."""
    cdef Vector out = Vector(NULL, 0, 0)
    try:
        packet = open_field(&out, TRACE_PACKET)
        put_bytes(&out, PACKET_COMPRESSED_PACKETS, compressed)
        close_field(&out, packet)
        return taken(&out)
    finally:
        free(out.data)
