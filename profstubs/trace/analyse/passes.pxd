# The structs and classes of the walk through a recording, which the exports use too.
#
# walk.pxi explains the walk, and selecting.pxi explains tests, appearances and copies. A node's
# "position" is where the reader finds it in the recording.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from profstubs.trace.read.containers cimport Map, Pair, Vector
from profstubs.trace.read.reading cimport Index, Node, Note, Reader

cdef enum Step:
    DONE, ARRIVED, FINISHED

cdef enum Stage:
    WANTED  # Its parent or its links are still being read.
    EARLY  # It has been read, but the walk has not reached its start yet.
    RUNNING
    PAST

# A node in its recorded place, or a copy of it under a request that it served.
cdef struct Appearance:
    uint64_t unmet  # A bit for each test that it fails. With none set, it is selected.
    int64_t root_value  # For a copy: the code of the batch's own value for the linking key.
    int32_t test  # For a copy: the test that made it.
    int32_t group  # Its group under `by`. Group 0 is for nodes with no value.
    int32_t path
    int32_t depth  # How many selected ranges lead down to it, if a test needs that.
    # The group of the nearest range above, and of the nearest including itself. Each is -1 unless
    # that range is selected and finished.
    int32_t group_above, group_here
    int64_t group_until_ns  # When the last of its ancestors in that group ends.

cdef struct Weight:  # How many calls, and how much time, a range that Sample kept stands for.
    double calls, time

cdef struct Cover:  # The union of the intervals of a range's children so far.
    int64_t total_ns, until_ns

cdef struct Visit:  # What the walk knows of a node.
    Node node
    Appearance original
    Vector copies
    Py_ssize_t passed_on  # How many of the copies, from the first, its children inherit.
    Vector served  # For a linked batch, the positions of the ranges whose time it accounts for.
    int64_t end_ns  # INT64_MAX if it is unfinished.
    # The position of the nearest range above it, and of the nearest including itself.
    int64_t range_above, range_here
    int64_t finished_above, finished_here  # The same for the nearest finished range.
    Cover children, children_and_batches
    int64_t waiting_ns, noted_until_ns
    Vector uncovered  # The latest stretches that no child or wait covers, as start and end.
    int64_t skipped_ns  # The time in children that Sample skipped.
    Weight weight
    Cover recursion  # The ranges of the same name that run inside it. The next two are their sums.
    int64_t recursion_busy_ns
    double recursion_device_us
    int64_t children_busy_ns  # Of the children that it ran itself, and not in a task or thread.
    int64_t overhead_ns
    int64_t ordinal  # How many selected ranges arrived before it.
    int32_t seat  # A small number that no other live visit has.
    uint8_t stage, is_selected, may_lack_children, has_switching_child
    # Whether Sample skipped ranges like it, or like one of its ancestors.
    uint8_t is_sampled, is_inside_sample
    # Once it is past: whether to keep it for good, or for one more round of eviction.
    uint8_t is_kept, was_used
    Visit* next_in_bucket

cdef struct Wait:  # One block of an event loop, or one item's time in a queue.
    int64_t from_ns, to_ns, position, parent
    int32_t title, thread
    bint is_queue, is_counted

cdef enum Subject:  # What a test looks at. From OF_DURATION on, it compares a number with bounds.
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
    int32_t name  # Twice its index in `Reader.names`, plus 1 for a linked batch.

cdef struct Entry:
    int64_t position, parent_id, self_ns, waiting_ns
    int64_t links_end  # Where its links end in `Block.links`.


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
    """The visit of a node, or NULL if the walk does not hold it. It holds all running ranges."""
    cdef Visit* visit = bucket_of(walk, position)[0]
    while visit != NULL and visit.node.position != position:
        visit = visit.next_in_bucket
    return visit
