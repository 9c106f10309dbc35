# What `Events` asks of a format for Perfetto. Times are nanoseconds from the recording's start.

cdef enum Phase:
    SLICE, INSTANT

cdef enum Word:  # Our own names, in the order of `WORDS`.
    SCOPE_WORD, INFO_WORD, FIELDS_WORD, ERROR_WORD, LOCATION_WORD, BUSY_WORD, DEVICE_US_WORD
    VALUE_WORD, DEVICE_WORD, FLOW_WORD, PARENT_WORD, LINK_WORD, BLOCKED_WORD, QUEUED_WORD
    ARROW_WORD

WORDS = (
    "scope info fields error location busy_ns device_us "
    "value device flow parent link blocked queued arrow"
)

cdef struct Event:
    Phase phase
    int32_t lane
    int32_t name, category  # Places in `Reader.names`. No category is -1.
    int64_t time_ns
    int64_t duration_ns  # Of a slice. -1 if it is unfinished.
    int64_t position  # Of a slice at which arrows may begin, or else 0.

cdef struct ArrowEnd:
    int64_t position, time_ns
    int32_t lane
    bint is_empty  # Its slice has no length.

cdef struct Arrow:
    ArrowEnd source, target
    bint is_link
    bint is_late  # Other slices have been written since its target was.


cdef class Format:
    """An event is `begin`, then any arguments, then `finish`. All is appended to `out`."""

    cdef Reader reader
    cdef Speller spell
    cdef Vector out
    cdef int32_t[<int>ARROW_WORD + 1] word  # Places in `Reader.names`.

    def __cinit__(self, Reader reader not None):
        self.reader = reader
        for i, word in enumerate(WORDS.split()):
            self.word[i] = reader.intern(word)

    def __dealloc__(self):
        free(self.out.data)

    cdef int begin(self, Event* event) except -1:
        raise NotImplementedError

    cdef int scope(self, Node* node) except -1:
        raise NotImplementedError

    cdef int info(self, Node* node) except -1:
        raise NotImplementedError

    cdef int group(self, int32_t key, Vector* notes) except -1:
        """An argument that holds each of the notes under its own key."""
        raise NotImplementedError

    cdef int note(self, int32_t key, Note* note) except -1:
        raise NotImplementedError

    cdef int name(self, int32_t key, int32_t name) except -1:
        """An argument whose text is one of `Reader.names`."""
        raise NotImplementedError

    cdef int finish(self, Event* event) except -1:
        raise NotImplementedError

    cdef int close(self, int32_t lane, int64_t end_ns) except -1:
        """End the lane's innermost slice. A format that wrote its duration need do nothing."""
        return 0

    cdef int counter(self, Event* event, double value) except -1:
        raise NotImplementedError

    cdef int arrow(self, Arrow* arrow, int64_t number) except -1:
        """Join two slices that have been written already."""
        raise NotImplementedError
