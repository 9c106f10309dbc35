# Placing ranges on tracks so that on each track they nest. Perfetto drops those that do not.
#
# A range goes under its parent if it fits there, or else on its thread, or else on the added lane
# that has been free for longest. At equal times Perfetto would put an unfinished range inside a
# finished one, so those never meet.

cdef struct Placement:
    int64_t position, end_ns
    int64_t free_ns  # From then on, there is room for another child.
    int32_t lane
    int32_t device  # -1 on the host.


cdef inline bint fits_after(int64_t free_ns, Visit* visit, int64_t end_ns) noexcept:
    return visit.node.start_ns >= free_ns + (end_ns == INT64_MAX)


@cython.final
cdef class Lanes:
    """The first lanes are the threads. `tracks` is told of each that is added."""

    cdef object tracks
    cdef list names
    cdef Vector placements  # Two for each seat of the walk: on the host, and on a device.
    cdef Vector thread_free, heaps
    cdef Map heap_numbers
    cdef Vector process_of_thread

    def __cinit__(self, tracks, Reader reader not None):
        self.tracks, self.names = tracks, reader.names
        for thread in tracks.threads:
            append_word(&self.process_of_thread, thread.process)
            append_word(&self.thread_free, INT64_MIN)

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(length(&self.heaps, sizeof(Vector))):
            free((<Vector*>self.heaps.data)[i].data)
        free(self.placements.data)
        free(self.thread_free.data)
        free(self.heaps.data)
        free(self.process_of_thread.data)
        clear(&self.heap_numbers)

    cdef inline Placement* placement(self, Visit* visit, bint on_device) except NULL:
        return <Placement*>item_at(&self.placements, 2 * visit.seat + on_device, sizeof(Placement))

    cdef int32_t place(self, Walk walk, Visit* visit, int32_t device, int64_t end_ns) except -1:
        cdef Node* node = &visit.node
        cdef Visit* parent = find(walk, visit.range_above)
        cdef Placement* above
        cdef int64_t* thread_free = words(&self.thread_free) + node.thread
        cdef int32_t lane = -1
        if parent != NULL and parent.node.thread == node.thread:
            above = self.placement(parent, device >= 0)
            if (
                above.position == parent.node.position and above.device == device
                and parent.stage == RUNNING and end_ns <= above.end_ns
                and fits_after(above.free_ns, visit, end_ns)
                and fits_after(parent.node.start_ns, visit, above.end_ns)
                # A thread's own lane is kept for what really is on its stack.
                and (parent.node.is_suspendable or not node.is_suspendable)
            ):
                lane, above.free_ns = above.lane, end_ns - (end_ns == INT64_MAX)
        if lane < 0 and device < 0 and not node.is_suspendable:
            if fits_after(thread_free[0], visit, end_ns):
                lane, thread_free[0] = node.thread, end_ns - (end_ns == INT64_MAX)
        if lane < 0:
            lane = self.added_lane(visit, device, end_ns)
        self.placement(visit, device >= 0)[0] = Placement(
            node.position, end_ns, node.start_ns, lane, device
        )
        return lane

    cdef int32_t added_lane(self, Visit* visit, int32_t device, int64_t end_ns) except -1:
        cdef int64_t process = words(&self.process_of_thread)[visit.node.thread]
        cdef int64_t number = get(&self.heap_numbers, process << 32 | device + 1), lane
        cdef int64_t free_ns = end_ns - (end_ns == INT64_MAX)
        if number < 0:
            number = self.heap_numbers.size
            put(&self.heap_numbers, process << 32 | device + 1, number)
        cdef Vector* heap = <Vector*>item_at(&self.heaps, number, sizeof(Vector))
        if heap.size and fits_after(top(heap).time_ns, visit, end_ns):
            lane = top(heap).order
            replace_top(heap, Timed(free_ns, lane, 0))
        else:
            title = "async" if device < 0 else self.names[device]
            lane = self.tracks.lane(process, f"{title} {length(heap, sizeof(Timed)) + 1}")
            push(heap, Timed(free_ns, lane, 0))
        return lane
