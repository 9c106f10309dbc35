# For many paths at once: how their durations are spread, which are the slowest, and their errors.

cdef enum:
    MOST_EDGES = 33
    MOST_MESSAGES = 100_000

cdef struct Spread:
    int64_t[MOST_EDGES] edges, counts  # A bin has the durations from its edge up to the next.
    int bins
    double outermost_ns  # Its part of `Overview.outermost_ns`.
    Vector slowest  # A heap of durations and positions.


cdef inline bint has_place(Vector* heap, int64_t ns, Py_ssize_t most) noexcept:
    """Whether a heap of the `most` longest would take that time. Of equals, the first stay."""
    return length(heap, sizeof(Timed)) < most or ns > top(heap).time_ns


cdef inline int keep_longest(Vector* heap, Timed new, Py_ssize_t most) except -1:
    if length(heap, sizeof(Timed)) < most:
        return push(heap, new)
    replace_top(heap, new)
    return 0


@cython.final
cdef class Spreads(Watcher):
    cdef Reader reader
    cdef Py_ssize_t most
    cdef Vector spreads, number_of_path, notes  # The numbers count from 1.
    cdef readonly dict errors  # By path, how many there are of each type.
    cdef readonly set messages  # The lines of all errors, each cut to `longest_message`.
    cdef Py_ssize_t longest_message

    def __cinit__(self, Walk walk not None, dict edges_of_path, most, longest_message):
        """It keeps the `most` slowest ranges of each path. A path with no edges has no bins."""
        cdef Spread* spread
        self.reader, self.most, self.longest_message = walk.reader, most, longest_message
        self.errors, self.messages = {}, set()
        for number, (path, edges) in enumerate(edges_of_path.items()):
            (<int32_t*>item_at(&self.number_of_path, path, 4))[0] = number + 1
            spread = <Spread*>item_at(&self.spreads, number, sizeof(Spread))
            for i, edge in enumerate(edges[:MOST_EDGES]):
                spread.edges[i], spread.bins = edge, i

    def __dealloc__(self):
        for i in range(length(&self.spreads, sizeof(Spread))):
            free((<Spread*>self.spreads.data)[i].slowest.data)
        free(self.spreads.data)
        free(self.number_of_path.data)
        free(self.notes.data)

    cdef inline Spread* of(self, size_t path) noexcept:
        cdef int32_t* numbers = <int32_t*>self.number_of_path.data
        if 4 * path >= self.number_of_path.size or not numbers[path]:
            return NULL
        return <Spread*>self.spreads.data + numbers[path] - 1

    cdef int on_finish(self, Visit* visit) except -1:
        cdef int64_t ns = visit.node.duration_ns, position = visit.node.position
        cdef Appearance* appearance
        cdef Spread* spread
        cdef Py_ssize_t i
        kind = self.read_error(position) if visit.node.has_error else None
        for i in range(-1, copy_count(visit) if visit.is_selected else -1):
            appearance = appearance_at(visit, i)
            if appearance.unmet or (spread := self.of(appearance.path)) == NULL:
                continue
            if kind is not None:
                kinds = self.errors.setdefault(appearance.path, {})
                kinds[kind] = kinds.get(kind, 0) + 1
            if ns >= 0:
                spread.outermost_ns += visit.weight.time * ns * is_outermost(appearance)
                spread.counts[bin_of(spread, ns)] += 1
                if has_place(&spread.slowest, ns, self.most):
                    keep_longest(&spread.slowest, Timed(ns, -position, position), self.most)
        return 0

    cdef read_error(self, int64_t position):
        kind, message = error_at(self.reader, position, &self.notes)
        if len(self.messages) < MOST_MESSAGES:
            for line in message.splitlines():
                self.messages.add(line.strip()[: self.longest_message])
        return kind

    def outermost_ns(self, size_t path):
        cdef Spread* spread = self.of(path)
        return 0 if spread == NULL else round(spread.outermost_ns)

    def counts(self, size_t path):
        cdef Spread* spread = self.of(path)
        return [spread.counts[i] for i in range(0 if spread == NULL else spread.bins)]

    def slowest(self, size_t path):
        """Their positions, from the slowest on."""
        cdef Spread* spread = self.of(path)
        if spread == NULL:
            return []
        cdef Timed* each = top(&spread.slowest)
        cdef Py_ssize_t i, count = length(&spread.slowest, sizeof(Timed))
        found = sorted([(-each[i].time_ns, each[i].item) for i in range(count)])
        return [position for _, position in found]


cdef inline int bin_of(Spread* spread, int64_t ns) noexcept:
    cdef int low = 0, size = spread.bins
    while size > 1:
        low += size // 2 if spread.edges[low + size // 2] <= ns else 0
        size -= size // 2
    return low
