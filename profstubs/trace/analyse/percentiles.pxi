# Exact percentiles in bounded memory.
#
# Short durations are counted in a table, and the others are stored. If there are too many to store,
# they are all discarded. Further walks then count the durations into ever narrower bins around each
# wanted rank.

cdef enum:
    SHORT_NS = 4096
    MOST_BINS = 1 << 16

cdef struct Durations:
    Vector kept
    int64_t* counts  # A count for each short duration, once there have been SHORT_NS of them.
    int64_t kept_short

cdef struct Search:  # The search for the duration with that rank among those from `low_ns` up.
    int64_t rank, low_ns, width_ns
    int shift  # A bin is 2**shift wide.
    int64_t* bins


cdef inline Py_ssize_t add_duration(Durations* durations, int64_t duration_ns) except -1:
    """Add a duration, and return how many more bytes are stored."""
    if duration_ns < SHORT_NS:
        if durations.counts != NULL:
            durations.counts[duration_ns] += 1
            return 0
        durations.kept_short += 1
    append_word(&durations.kept, duration_ns)
    if durations.kept_short == SHORT_NS:
        count_short_ones(durations)
    return 8


cdef int count_short_ones(Durations* durations) except -1:
    cdef int64_t* kept = words(&durations.kept)
    cdef Py_ssize_t i, long_ones = 0
    durations.counts = <int64_t*>zeroed(SHORT_NS, 8)
    for i in range(length(&durations.kept, 8)):
        if kept[i] < SHORT_NS:
            durations.counts[kept[i]] += 1
        else:
            kept[long_ones] = kept[i]
            long_ones += 1
    durations.kept.size, durations.kept_short = 8 * long_ones, 0
    return 0


cdef void free_durations(Durations* durations) noexcept:
    if durations != NULL:
        free(durations.kept.data)
        free(durations.counts)
        free(durations)


cdef int64_t duration_at(Durations* durations, int64_t rank) noexcept:
    """The duration with that rank, where 0 is the shortest."""
    cdef int64_t duration_ns
    for duration_ns in range(SHORT_NS if durations.counts != NULL else 0):
        if rank < durations.counts[duration_ns]:
            return duration_ns
        rank -= durations.counts[duration_ns]
    return word_at_rank(words(&durations.kept), length(&durations.kept, 8), rank)


cdef int64_t word_at_rank(int64_t* items, int64_t count, int64_t rank) noexcept:
    """The item with that rank, found by quickselect. This reorders the items."""
    cdef int64_t low = 0, high = count - 1, left, right, pivot
    cdef uint64_t chance = <size_t>items
    while low < high:
        chance = scatter(chance + 1, 64)
        pivot, left, right = items[low + (chance >> 16) % (high - low + 1)], low, high
        while left <= right:
            while items[left] < pivot:
                left += 1
            while items[right] > pivot:
                right -= 1
            if left <= right:
                items[left], items[right] = items[right], items[left]
                left, right = left + 1, right - 1
        if rank <= right:
            high = right
        elif rank >= left:
            low = left
        else:
            break
    return items[rank]


cdef int prepare(Search* search, int64_t bins) except -1:
    search.shift = 0
    while search.width_ns - 1 >> search.shift >= bins:
        search.shift += 1
    search.bins = <int64_t*>zeroed((search.width_ns - 1 >> search.shift) + 1, 8)
    return 0


cdef inline void count_in(Search* search, int64_t duration_ns) noexcept:
    if <uint64_t>(duration_ns - search.low_ns) < <uint64_t>search.width_ns:
        search.bins[duration_ns - search.low_ns >> search.shift] += 1


cdef void narrow(Search* search) noexcept:
    cdef int64_t found = 0
    while found < search.width_ns - 1 >> search.shift and search.rank >= search.bins[found]:
        search.rank -= search.bins[found]
        found += 1
    search.low_ns += found << search.shift
    search.width_ns = <int64_t>1 << search.shift
    free(search.bins)
    search.bins = NULL
