# For many chosen ranges at once: the longest ranges and waits inside each.

cdef enum BarKind:
    RANGE_BAR, LINKED_BAR, BLOCKED_BAR, QUEUED_BAR

cdef struct Bar:
    int64_t position, parent  # A wait's parent is its victim.
    int64_t start_ns, duration_ns  # The second is -1 if it is unfinished.
    int64_t self_ns  # With the time of linked batches. It is -1 while it is unknown.
    int32_t title, thread
    int kind
    bint has_error

cdef struct Waterfall:
    Bar root
    Vector bars, longest  # The second is a heap of places in the first.
    int64_t inside  # How many ranges and waits it has, besides those of the waterfalls in it.
    int64_t last_position
    int32_t outer  # The number of the nearest waterfall that it lies in.


@cython.final
cdef class Waterfalls(Watcher):
    """They are numbered from 1 as they begin. Number 0 stands for none."""

    cdef Reader reader
    cdef Py_ssize_t most
    cdef Map numbers  # By position.
    cdef Vector waterfalls, of_seat, notes

    def __cinit__(self, Walk walk not None, positions, Py_ssize_t most):
        self.reader, self.most = walk.reader, most
        item_at(&self.waterfalls, 0, sizeof(Waterfall))
        for position in positions:
            put(&self.numbers, position, 0)

    def __dealloc__(self):
        for i in range(length(&self.waterfalls, sizeof(Waterfall))):
            free(self.at(i).bars.data)
            free(self.at(i).longest.data)
        free(self.waterfalls.data)
        free(self.of_seat.data)
        free(self.notes.data)
        clear(&self.numbers)

    cdef inline Waterfall* at(self, Py_ssize_t number) noexcept:
        return <Waterfall*>self.waterfalls.data + number

    cdef inline int32_t* around(self, Visit* visit) except NULL:
        """The innermost waterfall that a running range is in, or is the root of."""
        return <int32_t*>item_at(&self.of_seat, visit.seat, 4)

    cdef int on_arrival(self, Walk walk, Visit* visit) except -1:
        cdef Visit* parent = running_at(walk, visit.range_above)
        cdef int32_t number = 0, outer
        cdef Bar bar = bar_of(visit, visit.range_above, RANGE_BAR)
        if parent != NULL and parent.stage == RUNNING:
            number = self.around(parent)[0]
        if visit.is_selected:
            self.offer(number, &bar)
        if get(&self.numbers, bar.position) == 0:
            outer, number = number, length(&self.waterfalls, sizeof(Waterfall))
            put(&self.numbers, bar.position, number)
            item_at(&self.waterfalls, number, sizeof(Waterfall))
            self.at(number).root, self.at(number).outer = bar, outer
        self.around(visit)[0] = number
        return 0

    cdef int on_cover(self, Visit* parent, Visit* child, bint is_linked) except -1:
        cdef Bar bar
        if is_linked and child.is_selected and parent.is_selected and parent.stage == RUNNING:
            bar = bar_of(child, parent.node.position, LINKED_BAR)
            self.offer(self.around(parent)[0], &bar)
        return 0

    cdef int on_wait(self, Visit* victim, Wait* wait, int64_t ns) except -1:
        """The bar is as long as the part that the victim has waited, and ends with the wait."""
        cdef Bar bar = Bar(
            0, victim.node.position, wait.to_ns - ns, ns, -1, wait.title, wait.thread,
            QUEUED_BAR if wait.is_queue else BLOCKED_BAR, False,
        )
        if victim.is_selected and victim.stage == RUNNING:
            self.offer(self.around(victim)[0], &bar)
        return 0

    cdef int on_finish(self, Visit* visit) except -1:
        """Give the range's bars their self time. A generator's pauses would pass for children."""
        if visit.node.part >= YIELDING:
            return 0
        cdef int32_t number = self.around(visit)[0]
        cdef Waterfall* waterfall
        cdef Bar* bars
        cdef Py_ssize_t i, count
        if number and self.at(number).root.position == visit.node.position:
            self.at(number).root.self_ns, number = self_time(visit, False), self.at(number).outer
        while number and visit.node.duration_ns >= 0:
            waterfall = self.at(number)
            if not may_hold(&waterfall.longest, visit.node.duration_ns, self.most):
                break
            bars, count = <Bar*>waterfall.bars.data, length(&waterfall.bars, sizeof(Bar))
            for i in range(count):
                if bars[i].position == visit.node.position and bars[i].kind == RANGE_BAR:
                    bars[i].self_ns = self_time(visit, False)
            number = waterfall.outer
        return 0

    cdef inline int offer(self, int32_t number, Bar* bar) except -1:
        """What is too short for one waterfall is too short for those around it."""
        cdef int64_t ns = INT64_MAX if bar.duration_ns < 0 else bar.duration_ns, place
        cdef Waterfall* waterfall
        self.at(number).inside += bar.kind != LINKED_BAR
        while number and has_place(&(waterfall := self.at(number)).longest, ns, self.most):
            if bar.position and bar.position == waterfall.last_position:
                break  # A batch that serves several ranges in it.
            place = length(&waterfall.longest, sizeof(Timed))
            place = top(&waterfall.longest).item if place == self.most else place
            keep_longest(&waterfall.longest, Timed(ns, -bar.start_ns, place), self.most)
            (<Bar*>item_at(&waterfall.bars, place, sizeof(Bar)))[0] = bar[0]
            waterfall.last_position, number = bar.position, waterfall.outer
        return 0

    def insides(self):
        """By the position of each root, how many ranges and waits lie inside it."""
        cdef Py_ssize_t i, count = length(&self.waterfalls, sizeof(Waterfall))
        sums = [self.at(i).inside for i in range(count)]
        for i in reversed(range(1, count)):
            sums[self.at(i).outer] += sums[i]
        return {self.at(i).root.position: sums[i] for i in range(1, count)}

    def bars(self, int64_t position):
        """Each as a dictionary. The first is the root."""
        cdef Waterfall* waterfall = self.at(max(get(&self.numbers, position), 0))
        cdef Py_ssize_t i, count = length(&waterfall.bars, sizeof(Bar))
        return [waterfall.root, *[(<Bar*>waterfall.bars.data)[i] for i in range(count)]]

    def details(self, int64_t position):
        """The fields of a bar's range, and the type and the message of its error."""
        fields = fields_at(self.reader, position, &self.notes)
        return fields, *error_at(self.reader, position, &self.notes)


cdef inline bint may_hold(Vector* heap, int64_t ns, Py_ssize_t most) noexcept:
    return length(heap, sizeof(Timed)) < most or ns >= top(heap).time_ns


cdef inline Bar bar_of(Visit* visit, int64_t parent, int kind) noexcept:
    cdef Node* node = &visit.node
    return Bar(
        node.position, parent, node.start_ns, node.duration_ns, -1, node.title, node.thread,
        kind, node.has_error,
    )
