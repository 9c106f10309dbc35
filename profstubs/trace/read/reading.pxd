# What the analysis sees of a recording. docs/reader.md explains it.
#
# The slots of all segments are laid end to end, and a position names one of them. 0 is none.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from profstubs._core.logformat cimport BLOCKED, COUNT_BITS, COUNTER, MARK, RANGE, WAIT_BITS
from profstubs._core.logformat cimport low_bits
from profstubs.trace.read.containers cimport Map, Vector

cdef enum:
    PAGE_BITS = 9
    PAGE_RECORDS = 1 << 9
    # A chain longer than this gets shortcuts, so that following it again and again stays cheap.
    LONG_CHAIN = 32

cdef struct Record:  # A slot of either format. Its kind is 0 if it is damaged.
    uint8_t kind, value_type
    uint8_t is_suspendable
    uint8_t part  # Of a LABEL, whose definition is in `info`, and whose `value_type` says "own".
    uint32_t number  # Of a node; of a LABEL, its high bits; of a TEXT, its length.
    # How far back the slots are that it refers to, or 0.
    uint32_t key  # A TEXT, or a node's LABEL.
    uint32_t parent  # Also a LABEL's domain, the next INFO, and the node of a detail.
    uint32_t info, thread
    int64_t a, b  # A node's time and duration; a note's value and address; or text.

cdef struct Note:
    int64_t key, value  # Texts are positions. A LINK has its INFO as key and its scope as value.
    int32_t following  # In a page's list of the details of one node.
    uint8_t kind, value_type

cdef struct Node:
    int64_t position, parent, info
    int64_t start_ns
    int64_t duration_ns, busy_ns  # -1 if unknown.
    int64_t overhead_ns  # The profiler's part of its self time, without its children's `cost_ns`.
    int32_t cost_ns  # The profiler's time that it adds to its parent's self time.
    double value  # A counter's value, or a range's device time in µs. See also `waited_ns`.
    int32_t name, domain, device  # Places in `Reader.names`. No device is -1.
    int32_t title  # Like `name`, but different for each domain and function with that name.
    int32_t thread
    uint32_t number
    int32_t details
    uint8_t kind  # A STAND_IN passes its children on to its parent. 0 is no node at all.
    uint8_t is_suspendable, has_error, has_links
    uint8_t part, is_retired
    uint8_t is_busy_apart  # Its busy time is not part of any other range's busy time.

cdef struct Label:  # What was found at a position: a LABEL, or a TEXT that is used as a name.
    int64_t position
    int32_t name, domain, thread, text, title, cost_ns
    uint32_t high_number
    uint8_t is_suspendable, part, is_retired

cdef struct Source:  # A segment, or a log of format 1.
    const char* memory  # Its bytes are here, or else in that file.
    int descriptor
    int64_t offset
    int version, process
    uint64_t serial
    int64_t first, records  # Its first position, and how many it has.
    int64_t base_ns  # The wall-clock time that its nodes' times count from.
    int64_t cut_ns  # As `Segment.cut_ns`.
    int64_t opened_ns, first_id

cdef struct Page:
    Source* source
    int64_t number
    Page* younger
    bint has_details
    Vector details
    int32_t[PAGE_RECORDS] first_detail  # Counted from 1.
    Record[PAGE_RECORDS] records

cdef struct PageFacts:
    Source* source
    Vector far_details  # Where the details of its nodes are that lie in other pages.
    int64_t last_far_detail


@cython.final
cdef class Index:
    cdef list segments
    cdef Source* sources
    cdef PageFacts* pages
    cdef Py_ssize_t page_count
    cdef Vector runs, gaps
    cdef Map process_of_token, source_of_serial, thread_at, adopted_ids
    cdef dict adopted
    cdef int64_t horizon_ns
    cdef readonly int64_t ranges, nodes
    cdef readonly bint has_functions, has_waits, has_skips
    cdef readonly set retired
    cdef readonly dict costs_ns

    cdef int64_t position_of(self, int process, uint64_t address) except -1
    cdef int add_far_detail(self, int64_t owner, int64_t detail) except -1
    cdef int64_t id_of(self, int64_t position) noexcept
    cdef int64_t whole_from(self, Node* node) noexcept


@cython.final
cdef class Reader:
    cdef Index index
    cdef readonly list names
    cdef readonly dict origins, domains  # By title. The default domain is left out.
    cdef dict name_numbers, info_shortcuts
    cdef Map settled_parents
    cdef Page** pages
    cdef uint8_t* was_loaded
    cdef Page* oldest
    cdef Page* youngest
    cdef Page* kept
    cdef Py_ssize_t cached, room
    cdef Label* labels
    cdef Vector raw, chain, place_of_key
    cdef Vector domain_of_name  # By name: 1 for the default, -1 for several, or else its place + 1.

    cdef Page* load(self, int64_t number) except NULL
    cdef void begin_pass(self) noexcept
    cdef int gather_details(self, int64_t number) except -1
    cdef Label* load_label(self, int64_t position) except NULL
    cdef int follow(self, Node* node, Record* record) except -1
    cdef int outline(self, int64_t position, Node* node) except -1
    cdef int read(self, int64_t position, Node* node) except -1
    cdef int read_alone(self, int64_t position, Node* node) except -1
    cdef int settle(self, Node* node) except -1
    cdef int describe(self, Label* label, Record* record) except -1
    cdef int32_t title_for(self, Label* label, kind) except -1
    cdef int apply_details(self, Node* node) except -1
    cdef int details(self, int64_t position, Vector* notes) except -1
    cdef int keep_last(self, Vector* notes) except -1
    cdef int fields(self, int64_t position, Vector* notes) except -1
    cdef int debug_info(self, int64_t position, Vector* notes) except -1
    cdef str text(self, int64_t position)
    cdef int32_t name(self, int64_t position) except -1
    cdef int32_t intern(self, str text) except -1
    cdef object value(self, Note* note)
    cdef dict as_dict(self, Vector* notes)


cdef inline Page* page_at(Reader reader, int64_t position) except NULL:
    """It is valid until the reader loads another page."""
    cdef Page* page = reader.pages[position >> PAGE_BITS]
    return page if page != NULL else reader.load(position >> PAGE_BITS)


cdef inline Record* record_at(Reader reader, int64_t position) except NULL:
    return &page_at(reader, position).records[position & PAGE_RECORDS - 1]


cdef inline int64_t back(int64_t position, uint32_t distance) noexcept:
    return position - distance if distance else 0


cdef inline bint is_timed(int kind) noexcept:
    return kind == RANGE or kind == MARK or kind == COUNTER or kind >= BLOCKED


cdef inline uint64_t bits_in(Node* node) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &node.value, 8)
    return bits


cdef inline int64_t waited_ns(Node* wait) noexcept:
    """How long a wait took. Its `start_ns` is the time at which it ended."""
    return low_bits(bits_in(wait), WAIT_BITS)


cdef inline int64_t skipped_count(Node* skipped) noexcept:
    return low_bits(bits_in(skipped), COUNT_BITS)


cdef inline int64_t skipped_ns(Node* skipped) noexcept:
    return bits_in(skipped) >> COUNT_BITS


cdef inline Note* first_of(Vector* notes, int kind) noexcept:
    cdef size_t i
    for i in range(notes.size // sizeof(Note)):
        if (<Note*>notes.data)[i].kind == kind:
            return <Note*>notes.data + i
    return NULL


cdef Note note_in(Record* record, int64_t position) noexcept
