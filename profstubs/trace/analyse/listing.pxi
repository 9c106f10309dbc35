# Listing the selected nodes of one kind in order of time, one block of entries at a time.
#
# An entry holds only what needs the walk, such as self time. The rest is read when it is asked for.

BLOCK_ENTRIES = 1 << 16

RANGES, MARKS, COUNTERS = RANGE, MARK, COUNTER


@cython.final
cdef class Block:
    def __dealloc__(self):
        free(self.entries.data)
        free(self.links.data)

    def __len__(self):
        return length(&self.entries, sizeof(Entry))

    def records(self, Reader reader not None, recording, make, Py_ssize_t first, Py_ssize_t stop):
        """Entries `first` to `stop` as objects. records.py defines the arguments of `make`."""
        cdef Vector notes = Vector(NULL, 0, 0)
        cdef Py_ssize_t i
        try:
            return [
                make(*figures_of(reader, recording, self, i, &notes))
                for i in range(max(first, 0), min(stop, len(self)))
            ]
        finally:
            free(notes.data)


cdef tuple figures_of(Reader reader, recording, Block block, Py_ssize_t i, Vector* notes):
    cdef Entry* entry = <Entry*>block.entries.data + i
    cdef Node node
    reader.read(entry.position, &node)
    if node.kind != block.kind:
        raise TraceError("a file of the recording was rewritten after it was loaded")
    _, thread_id, process = recording.threads[node.thread]
    reader.debug_info(node.info, notes)
    common = (
        reader.names[node.name], reader.names[node.domain], known(entry.parent_id),
        recording.processes[process].pid, thread_id, reader.as_dict(notes),
    )
    if node.kind == COUNTER:
        return (*common, node.start_ns, node.value)
    reader.fields(node.position, notes)
    fields = reader.as_dict(notes)
    if node.kind == MARK:
        return (*common, node.start_ns, fields)
    reader.details(node.position, notes)
    return (
        *common, reader.index.id_of(node.position), node.start_ns,
        known(node.duration_ns), known(entry.self_ns), known(entry.waiting_ns),
        known(node.busy_ns),
        None if node.device < 0 else node.value,
        None if node.device < 0 else reader.names[node.device],
        fields,
        [words(&block.links)[i] for i in range(entry[-1].links_end if i else 0, entry.links_end)],
        text_of(reader, first_of(notes, ERROR)), text_of(reader, first_of(notes, LOCATION)),
        node.position,
    )


cdef inline object known(int64_t figure):
    return None if figure < 0 else figure


cdef inline object text_of(Reader reader, Note* note):
    return None if note == NULL else str(reader.value(note))


@cython.final
cdef class Listing:
    """An iterator over blocks of entries.

    A range that is still running when its block is full has no self time yet. So a second walk, the
    scout, goes through the recording once to find those times in advance.
    """

    cdef readonly Walk walk
    cdef Walk scout
    cdef int kind
    cdef int64_t first, size
    # For such ranges: self time + 1 under the key 2 * ordinal, and waiting time + 1 under the next.
    cdef Map outlasting

    def __cinit__(self, recording, conditions, int kind):
        self.walk, self.scout = Walk(recording, conditions), Walk(recording, conditions)
        self.kind, self.size = kind, BLOCK_ENTRIES
        self.walk.restart()

    def __dealloc__(self):
        clear(&self.outlasting)

    def __iter__(self):
        return self

    def __next__(self):
        cdef Block block = Block.__new__(Block)
        cdef Walk walk = self.walk
        cdef Visit* visit
        cdef Entry* entry
        cdef int64_t i, count = 0, running = 0
        cdef int step
        block.kind = self.kind
        while count < self.size and (step := walk.step()):
            visit = walk.current
            if visit.node.kind != self.kind:
                continue
            if step == ARRIVED:
                self.add(block, visit)
                count, running = count + 1, running + (self.kind == RANGE)
            elif visit.ordinal >= self.first:
                entry = <Entry*>block.entries.data + visit.ordinal - self.first
                entry.self_ns, entry.waiting_ns = self_time(visit, False), waiting_time(visit)
                running -= 1
        if not count:
            raise StopIteration
        if running and self.scout is not None:
            self.look_ahead()
        for i in range(count if running else 0):
            entry = <Entry*>block.entries.data + i
            if entry.waiting_ns < 0:
                entry.self_ns = max(get(&self.outlasting, 2 * (self.first + i)), 0) - 1
                entry.waiting_ns = max(get(&self.outlasting, 2 * (self.first + i) + 1), 0) - 1
        self.first += count
        return block

    cdef int add(self, Block block, Visit* visit) except -1:
        cdef Index index = self.walk.index
        cdef Py_ssize_t i, linked = length(&block.links, 8)
        if visit.node.has_links:
            self.walk.linked_ranges(visit, &block.links)
        for i in range(linked, length(&block.links, 8)):
            words(&block.links)[i] = index.id_of(words(&block.links)[i])
        (<Entry*>extend(&block.entries, sizeof(Entry)))[0] = Entry(
            visit.node.position, index.id_of(visit.range_above), -1, -1, length(&block.links, 8)
        )
        return 0

    cdef int look_ahead(self) except -1:
        cdef Walk scout = self.scout
        cdef Visit* visit
        cdef int step
        scout.restart()
        while step := scout.step():
            visit = scout.current
            if step == FINISHED and visit.ordinal // self.size < scout.selected // self.size:
                put(&self.outlasting, 2 * visit.ordinal, self_time(visit, False) + 1)
                put(&self.outlasting, 2 * visit.ordinal + 1, waiting_time(visit) + 1)
        self.scout = None
        return 0
