# Loading a recording reads every slot once, to fill the index and to find any damage.

@cython.final
cdef class Scan:
    """It adds threads and processes' facts to `recording`, and notes damage in segments."""

    cdef Index index
    cdef Reader reader
    cdef object recording
    cdef Vector keys_seen
    cdef Vector orphans  # Details whose node is in a segment that the folder lacks.

    def __cinit__(self, Index index not None, recording):
        self.index, self.reader, self.recording = index, Reader(index), recording

    def __dealloc__(self):
        free(self.keys_seen.data)
        free(self.orphans.data)

    def run(self, progress):
        """Returns the keys of all fields and debug info."""
        cdef Py_ssize_t i
        cdef int64_t position, owner
        for i, segment in enumerate(self.index.segments):
            self.scan(&self.index.sources[i], segment, progress)
        for i in range(length(&self.orphans, 8)):
            position = words(&self.orphans)[i]
            if owner := owner_of(self.index, record_at(self.reader, position), position):
                self.index.add_far_detail(owner, position)
        names = self.reader.names
        return [names[i] for i in range(self.keys_seen.size) if self.keys_seen.data[i]]

    cdef int scan(self, Source* source, segment, progress) except -1:
        cdef int64_t position = source.first + header_records(source), owner
        cdef int64_t stop = source.first + source.records, latest_ns = INT64_MAX, damaged = 0
        cdef int64_t counted = source.first + segment.header.count * (1 + (source.version == 1))
        cdef int64_t key, last_key = 0, other_key = 0, run = -1, nodes = 0, ranges = 0
        cdef bint follows_damage = False
        cdef Record* record
        cdef Reader reader = self.reader
        cdef Index index = self.index
        while position < stop:
            if position & 0xFFFF == 0:
                progress(position, index.page_count << PAGE_BITS)
            record = record_at(reader, position)
            if is_timed(record.kind):
                # A run is a stretch of nodes in order of time. A writer makes one to a segment.
                if record.a < latest_ns:
                    run = add_run(index, record.a, position)
                top(&index.runs)[run].item = position + 1
                if follows_damage:
                    segment.gaps.append((latest_ns if nodes else 0, record.a))
                latest_ns, follows_damage = record.a, False
                nodes, ranges = nodes + 1, ranges + (record.kind == RANGE)
                if record.kind >= BLOCKED:
                    index.has_waits |= is_wait(record.kind)
                    index.has_skips |= record.kind == SKIPPED
            elif record.kind >= INFO and record.kind <= END:
                key = back(position, record.key) if record.kind <= FIELD else last_key
                if record.kind != INFO:
                    owner = owner_of(index, record, position)
                    if not owner:
                        append_word(&self.orphans, position)
                    elif (owner ^ position) >> PAGE_BITS or not record.parent:
                        index.add_far_detail(owner, position)
                if key != last_key and key != other_key:
                    item_at(&self.keys_seen, reader.name(key), 1)[0] = True
                    last_key, other_key = key, last_key
            elif record.kind == THREAD or record.kind == PROCESS:
                self.add_fact(segment, record[0], position)
            elif record.kind == LABEL:
                index.has_functions |= record.part != NO_FUNCTION
            elif record.kind == STAND_IN:
                self.adopt(source, segment, position)
            elif not record.kind and position < counted:
                if source.version != 1 or not position & 1:
                    damaged, follows_damage = damaged + 1, source.version != 1
            position += 1
        index.nodes += nodes
        index.ranges += ranges
        segment.damaged_slots, segment.latest_ns = damaged, latest_ns if nodes else 0
        if follows_damage:
            segment.gaps.append((segment.latest_ns, None))
        return 0

    cdef int add_fact(self, segment, Record record, int64_t position) except -1:
        cdef Note note = note_in(&record, position)
        key, value = self.reader.text(note.key), self.reader.value(&note)
        if record.kind == PROCESS and key == retired_fact():
            self.index.retired.add(value)
        elif record.kind == PROCESS and key.startswith(COST_FACT) and type(value) is int:
            self.index.costs_ns[key.removeprefix(COST_FACT)] = min(max(value, 0), 10**9)
        elif record.kind == PROCESS:
            self.recording.processes[segment.process].facts[key] = value
        else:
            identity = position if segment.version == 1 else record.b
            thread = self.recording.add_thread(segment.process, identity, key, value)
            put(&self.index.thread_at, position, thread)
        return 0

    cdef int adopt(self, Source* source, segment, int64_t position) except -1:
        """The first STAND_IN with a BEGAN takes the place of a range that the folder lacks."""
        cdef Record origin = record_at(self.reader, position - 1)[0]
        cdef Record began = record_at(self.reader, position - 2)[0]
        cdef uint64_t address = origin.b
        if origin.kind != ORIGIN or began.kind != BEGAN:
            return 0
        if get(&self.index.process_of_token, origin.a) != source.process:
            return 0
        if not self.index.position_of(source.process, address):
            self.index.adopted[source.process, address] = position
            first_id = self.recording.first_id(segment.header.token, address >> SLOT_BITS)
            put(&self.index.adopted_ids, position, first_id + low_bits(address, SLOT_BITS))
            add_run(self.index, began_ns(source, &began), position)
            self.index.nodes += 1
            self.index.ranges += 1
        return 0


cdef int64_t add_run(Index index, int64_t time_ns, int64_t position) except -1:
    cdef Timed run = Timed(time_ns, position, position + 1)
    append(&index.runs, &run, sizeof(run))
    return length(&index.runs, sizeof(run)) - 1
