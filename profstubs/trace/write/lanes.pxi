# Placing ranges on tracks so that on each track they nest. Perfetto drops those that do not.
#
# A range goes under its parent if it fits there, or else on its thread, or else on the added lane
# that has been free for longest. An unfinished range never starts on a lane at the very time
# that another starts or ends there, because Perfetto's JSON would put it inside that one.

cdef enum:
    DEEPEST = 500  # Perfetto misplaces a slice that is inside 512 others, and drops its arguments.

cdef struct Placement:
    int64_t position, end_ns
    int64_t free_ns  # From then on, there is room for another child.
    int32_t lane, depth
    int32_t device  # -1 on the host.

cdef struct Open:  # A slice that the format has not been told to close.
    int64_t position, end_ns

cdef struct ThreadLanes:
    int64_t free_ns  # When the thread's own lane is free again.
    int32_t process
    int32_t latest  # The lane of its latest range.


cdef inline bint fits_after(int64_t free_ns, int64_t start_ns, int64_t end_ns) noexcept:
    return start_ns >= free_ns + (end_ns == INT64_MAX)


cdef void free_vectors(Vector* vectors) noexcept:
    cdef Py_ssize_t i
    for i in range(length(vectors, sizeof(Vector))):
        free((<Vector*>vectors.data)[i].data)
    free(vectors.data)


@cython.final
cdef class Lanes:
    """The first lanes are the threads. `tracks` is told of each that is added.

    A slice stays open until its lane is needed for something that is not inside it. So `format`
    hears of ends in the right order, even where several things happen at one time.
    """

    cdef object tracks
    cdef list names
    cdef Format format
    cdef int64_t origin_ns
    cdef Vector placements  # Two for each seat of the walk: on the host, and on a device.
    cdef Vector threads, heaps
    cdef Vector stacks  # What is open on each lane.
    cdef Map heap_numbers
    cdef bint is_in_parent  # Whether the range that was placed last went under its parent.

    def __cinit__(self, tracks, Reader reader not None, Format format not None, int64_t origin_ns):
        cdef ThreadLanes lanes
        self.tracks, self.names, self.format = tracks, reader.names, format
        self.origin_ns = origin_ns
        for lane, thread in enumerate(tracks.threads):
            lanes = ThreadLanes(INT64_MIN, thread.process, lane)
            append(&self.threads, &lanes, sizeof(lanes))

    def __dealloc__(self):
        free_vectors(&self.heaps)
        free_vectors(&self.stacks)
        free(self.placements.data)
        free(self.threads.data)
        clear(&self.heap_numbers)

    cdef inline Placement* placement(self, Visit* visit, bint on_device) except NULL:
        return <Placement*>item_at(&self.placements, 2 * visit.seat + on_device, sizeof(Placement))

    cdef inline Vector* stack(self, int32_t lane) except NULL:
        return <Vector*>item_at(&self.stacks, lane, sizeof(Vector))

    cdef inline int32_t place(self, Walk walk, Visit* visit) except -1:
        """The lane of a range on the host, or of a mark or a counter sample."""
        if visit.node.kind == RANGE:
            return self.nest(walk, visit, -1, visit.end_ns)
        self.close_until(visit.node.thread, visit.node.start_ns, visit.range_above)
        return visit.node.thread

    cdef int32_t nest(self, Walk walk, Visit* visit, int32_t device, int64_t end_ns) except -1:
        cdef Node* node = &visit.node
        cdef Visit* parent = find(walk, visit.range_above)
        cdef Placement* above
        cdef ThreadLanes* thread = <ThreadLanes*>self.threads.data + node.thread
        cdef int64_t start_ns = node.start_ns, free_ns = end_ns - (end_ns == INT64_MAX)
        cdef int32_t lane = -1
        if parent != NULL and parent.node.thread == node.thread:
            above = self.placement(parent, device >= 0)
            if (
                above.position == parent.node.position and above.device == device
                and parent.stage == RUNNING and end_ns <= above.end_ns and above.depth < DEEPEST
                and fits_after(above.free_ns, start_ns, end_ns)
                and fits_after(parent.node.start_ns, start_ns, above.end_ns)
                # A thread's own lane is kept for what really is on its stack.
                and (parent.node.is_suspendable or not node.is_suspendable)
                # At the very end of a device's slice, its lane may already be another's.
                and start_ns < above.end_ns
            ):
                lane, above.free_ns = above.lane, free_ns
        if lane < 0 and device < 0 and start_ns == end_ns:
            if self.has_just_ended(thread.latest, visit.range_above, start_ns):
                lane = thread.latest
        self.is_in_parent = lane >= 0
        if lane < 0 and device < 0 and not node.is_suspendable:
            if fits_after(thread.free_ns, start_ns, end_ns):
                lane, thread.free_ns = node.thread, free_ns
        if lane < 0:
            lane = self.free_lane(node.thread, device, start_ns, end_ns)
        if device < 0:
            thread.latest = lane
        self.close_until(lane, start_ns, visit.range_above if self.is_in_parent else 0)
        self.placement(visit, device >= 0)[0] = Placement(
            node.position, end_ns, start_ns, lane, self.open(lane, node.position, end_ns), device
        )
        return lane

    cdef int32_t apart(
        self, int32_t thread, int32_t title, int64_t start_ns, int64_t end_ns
    ) except -1:
        """The lane of a slice that is inside nothing, and may have begun at any time before now.

        The title is a place in `Reader.names`, and names the lanes of its kind.
        """
        cdef int32_t lane = self.free_lane(thread, title, start_ns, end_ns)
        self.close_until(lane, start_ns, 0)
        self.open(lane, -1, end_ns)
        return lane

    cdef int32_t free_lane(
        self, int32_t thread, int32_t title, int64_t start_ns, int64_t end_ns
    ) except -1:
        cdef int64_t process = (<ThreadLanes*>self.threads.data)[thread].process
        cdef int64_t number = get(&self.heap_numbers, process << 32 | title + 1), lane
        cdef int64_t free_ns = end_ns - (end_ns == INT64_MAX)
        if number < 0:
            number = self.heap_numbers.size
            put(&self.heap_numbers, process << 32 | title + 1, number)
        cdef Vector* heap = <Vector*>item_at(&self.heaps, number, sizeof(Vector))
        if heap.size and fits_after(top(heap).time_ns, start_ns, end_ns):
            lane = top(heap).order
            replace_top(heap, Timed(free_ns, lane, 0))
        else:
            name = "async" if title < 0 else self.names[title]
            lane = self.tracks.lane(process, title, name, length(heap, sizeof(Timed)) + 1)
            push(heap, Timed(free_ns, lane, 0))
        return lane

    cdef bint has_just_ended(self, int32_t lane, int64_t position, int64_t now_ns) except -1:
        """Whether that range ends now and is still open on the lane. The walk has finished it."""
        cdef Open* slices = <Open*>self.stack(lane).data
        cdef Py_ssize_t depth = length(self.stack(lane), sizeof(Open)) - 1
        while depth >= 0 and slices[depth].end_ns <= now_ns:
            if slices[depth].position == position:
                return slices[depth].end_ns == now_ns and depth < DEEPEST
            depth -= 1
        return False

    cdef inline int32_t open(self, int32_t lane, int64_t position, int64_t end_ns) except -1:
        """Open a slice, and return how many others it is inside."""
        cdef Vector* stack = self.stack(lane)
        (<Open*>extend(stack, sizeof(Open)))[0] = Open(position, end_ns)
        return length(stack, sizeof(Open)) - 1

    cdef inline int close_until(self, int32_t lane, int64_t now_ns, int64_t parent) except -1:
        """Close the lane's slices that have ended, except a parent that ends just now."""
        cdef Vector* stack = self.stack(lane)
        cdef Open* last
        while stack.size:
            last = <Open*>(stack.data + stack.size) - 1
            if last.end_ns > now_ns or last.end_ns == now_ns and last.position == parent:
                break
            self.format.close(lane, last.end_ns - self.origin_ns)
            stack.size -= sizeof(Open)
        return 0

    cdef int close_all(self) except -1:
        cdef int32_t lane
        for lane in range(length(&self.stacks, sizeof(Vector))):
            self.close_until(lane, INT64_MAX - 1, 0)
        return 0
