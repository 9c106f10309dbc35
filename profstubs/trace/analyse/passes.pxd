# The walk through a recording, as the exports see it.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from profstubs.trace.read.containers cimport Map, Pair, Vector
from profstubs.trace.read.reading cimport Index, Node, Note, Reader

cdef enum Step:
    DONE, ARRIVED, FINISHED

cdef enum Stage:
    WANTED  # What it depends on is being read.
    EARLY  # It was needed before its turn.
    RUNNING
    PAST

cdef struct Appearance:  # A node where it was recorded, or its copy under a request that it served.
    uint64_t unmet  # A bit for each test that it fails. It is selected if there is none.
    int64_t root_value  # Of a copy: the code of the batch's own value for the key that linked it.
    int32_t test  # Of a copy: the test that made it.
    int32_t group  # 0 is for what has no value.
    int32_t path
    int32_t depth  # How many selected ranges lead down to it, if a test asks.
    # The group of the nearest range, if that is selected and finished, or else -1.
    int32_t group_above, group_here
    int64_t group_until_ns  # When the last of that group's ranges above it ends.

cdef struct Weight:  # For how many calls, and how much time, one that Sample has kept stands.
    double calls, time

cdef struct Cover:  # The union of a range's children, as far as they have arrived.
    int64_t total_ns, until_ns

cdef struct Visit:  # What the walk knows of a node.
    Node node
    Appearance original
    Vector copies
    Py_ssize_t passed_on  # How many of them, from the first, its children get too.
    Vector served  # The positions of the ranges whose time it accounts for as a linked batch.
    int64_t end_ns  # INT64_MAX if it is unfinished.
    int64_t range_above, range_here  # The position of the nearest range; the second may be itself.
    int64_t finished_above, finished_here  # The same for the nearest that is finished.
    Cover children, children_and_batches
    int64_t waiting_ns, noted_until_ns
    Vector uncovered  # The latest stretches that no child or wait covers, as start and end.
    int64_t skipped_ns  # In the children that Sample has left out.
    Weight weight
    Cover recursion  # The ranges of its own name that run inside it, and their other figures.
    int64_t recursion_busy_ns
    double recursion_device_us
    int64_t children_busy_ns  # Of those that it has run itself, not in a task or another thread.
    int64_t overhead_ns
    int64_t ordinal  # How many selected ranges arrived before it.
    int32_t seat  # No two visits have the same at one time, and the numbers stay small.
    uint8_t stage, is_selected, may_lack_children, has_switching_child
    uint8_t is_sampled, is_inside_sample  # Some like it were left out, or some like an ancestor.
    uint8_t is_kept, was_used  # When it is past: for good, and for one more turn.
    Visit* next_in_bucket

cdef struct Wait:  # A block of an event loop, or a stay in a queue.
    int64_t from_ns, to_ns, position, parent
    int32_t title, thread
    bint is_queue, is_counted

cdef enum Subject:  # What a test looks at. From OF_DURATION on, it holds a figure to bounds.
    OF_KEY, OF_THREAD, OF_DOMAIN, OF_NAME, OF_DURATION, OF_START, OF_OVERLAP, OF_SIZE, OF_DEPTH

cdef struct Value:
    int64_t code  # Equal for values that are spelt alike.
    int32_t group
    uint8_t is_present, matches

cdef struct CachedValue:
    int64_t key
    Value value

cdef struct Path:
    int32_t parent, depth
    int32_t name  # Twice its place in `Reader.names`, and 1 more for a linked batch.

cdef struct Entry:
    int64_t position, parent_id, self_ns, waiting_ns
    int64_t links_end  # In the block's `links`.


@cython.final
cdef class Test:
    cdef Reader reader
    cdef object key, accepts
    cdef readonly list values
    cdef readonly bint has_matched
    cdef Subject subject
    cdef bint has_bounds, is_negated
    cdef int64_t least, most
    cdef double least_real, most_real
    cdef int32_t name
    cdef Map integers, groups, shortcuts
    cdef Vector built_in, chain
    cdef CachedValue* of_info
    cdef CachedValue* of_text

    cdef int judge(self, value, tuple aliases, Value* result) except -1
    cdef int32_t group_of(self, int64_t code, value) except -1
    cdef int of_note(self, Note* note, Value* value) except -1
    cdef int of_debug_info(self, int64_t position, Value* value) except -1
    cdef int of_built_in(self, Py_ssize_t source, CachedValue* known) except -1
    cdef void of_figure(self, Node* node, Value* value) noexcept
    cdef int of_node(self, Node* node, Vector* fields, Value* own, Value* labelled) except -1


@cython.final
cdef class Paths:
    cdef list names
    cdef Reader reader
    cdef dict origins, retired
    cdef Vector paths
    cdef Map numbers
    cdef Pair[256] recent

    cdef int32_t child(self, int32_t parent, int32_t name) except -1


cdef class Watcher:
    cdef int on_arrival(self, Walk walk, Visit* visit) except -1
    cdef int on_cover(self, Visit* parent, Visit* child, bint is_linked) except -1
    cdef int on_wait(self, Visit* victim, Wait* wait, int64_t ns) except -1
    cdef int on_finish(self, Visit* visit) except -1


@cython.final
cdef class Walk:
    cdef readonly Reader reader
    cdef readonly Paths paths
    cdef readonly list tests
    cdef public bint copies_insides
    cdef public Watcher watcher
    cdef Index index
    cdef object progress
    cdef Py_ssize_t test_count
    cdef bint is_grouped, counts_recursion, is_weighing, is_weighed
    cdef Vector running_of_title, samples
    cdef Vector blocks, wait_sums
    cdef Map sample_numbers
    cdef Visit* current
    cdef Visit nothing
    cdef Visit** buckets
    cdef Py_ssize_t bucket_count
    cdef Visit* spare
    cdef Vector runs, ends, seats, wanted, notes
    cdef Vector recent  # The visits that are past, from the oldest, of which some are forgotten.
    cdef int64_t forgotten
    cdef int64_t now_ns, position, arrived, selected, copies_left
    cdef Value[64] own
    cdef Value[64] labelled

    cdef int restart(self) except -1
    cdef int step(self) except -1
    cdef Visit* visit(self, int64_t position) except NULL
    cdef int linked_ranges(self, Visit* visit, Vector* positions) except -1


@cython.final
cdef class Block:
    cdef Vector entries, links
    cdef int kind


cdef inline Visit** bucket_of(Walk walk, int64_t position) noexcept:
    return &walk.buckets[position & walk.bucket_count - 1]


cdef inline Visit* find(Walk walk, int64_t position) noexcept:
    """The visit, if the walk has it. It has every range that is running."""
    cdef Visit* visit = bucket_of(walk, position)[0]
    while visit != NULL and visit.node.position != position:
        visit = visit.next_in_bucket
    return visit
