# What is kept of a recording between questions: where its slots are, and what lies far apart.

cdef int64_t clamped(time_ns) except? -1:
    return min(max(time_ns, INT64_MIN), INT64_MAX)


@cython.final
cdef class Index:
    def __cinit__(self, segments):
        cdef Source* source
        cdef Py_ssize_t i, page
        self.segments, self.adopted, self.horizon_ns = list(segments), {}, INT64_MIN
        self.retired, self.costs_ns = set(), {}
        self.sources = <Source*>zeroed(len(self.segments), sizeof(Source))
        for i, segment in enumerate(self.segments):
            source, header, stored = &self.sources[i], segment.header, segment.stored
            if stored.memory is not None:
                source.memory = <bytes?>stored.memory
            source.descriptor, source.offset = stored.descriptor, stored.offset
            source.version, source.process = segment.version, segment.process
            source.serial = low_bits(header.serial, 64 - SLOT_BITS)
            source.opened_ns, source.first_id = bounded(header.opened_ns), segment.first_id
            source.records = segment.slots * (2 if source.version == 1 else 1)
            source.first = self.page_count << PAGE_BITS
            # At least one empty record follows, so that looking at the next is always safe.
            self.page_count += (source.records >> PAGE_BITS) + 1
            put(&self.process_of_token, header.token, source.process)
            put(&self.source_of_serial, address_of(source.serial, source.process), i)
        self.pages = <PageFacts*>zeroed(self.page_count, sizeof(PageFacts))
        for i in range(len(self.segments)):
            source = &self.sources[i]
            for page in range((source.records >> PAGE_BITS) + 1):
                self.pages[(source.first >> PAGE_BITS) + page].source = source

    def __dealloc__(self):
        cdef Py_ssize_t page
        for page in range(self.page_count if self.pages != NULL else 0):
            free(self.pages[page].far_details.data)
        free(self.pages)
        free(self.sources)
        free(self.runs.data)
        free(self.gaps.data)
        clear(&self.process_of_token)
        clear(&self.source_of_serial)
        clear(&self.thread_at)
        clear(&self.adopted_ids)

    def place_in_time(self, horizon_ns, gaps):
        """Turn the runs' times into wall time, once the scan is done and `base_ns` is known.

        The gaps are stretches of time that the recording lacks. They are in order and apart.
        """
        cdef Vector found = self.runs
        cdef Timed run
        cdef Py_ssize_t i
        for i, segment in enumerate(self.segments):
            self.sources[i].base_ns = bounded(clamped(segment.base_ns))
            self.sources[i].cut_ns = INT64_MAX if segment.cut_ns is None else segment.cut_ns
        self.runs.size = 0  # The runs are pushed back into the same memory, as a heap.
        for i in range(length(&found, sizeof(Timed))):
            run = top(&self.runs)[i]
            run.time_ns += self.pages[run.order >> PAGE_BITS].source.base_ns
            push(&self.runs, run)
        if horizon_ns is not None:
            self.horizon_ns = bounded(clamped(horizon_ns))
        for gap in gaps:
            for time_ns in gap:
                append_word(&self.gaps, clamped(time_ns))

    @property
    def first_ns(self):
        """The time of the first node, or None."""
        return top(&self.runs).time_ns if self.runs.size else None

    cdef int64_t position_of(self, int process, uint64_t address) except -1:
        """Where the node with that address is, or the STAND_IN that took its place, or 0."""
        cdef int64_t i = get(&self.source_of_serial, address_of(address >> SLOT_BITS, process))
        cdef int64_t place = low_bits(address, SLOT_BITS)
        if i < 0:
            i = get(&self.source_of_serial, process)
            place = address if i >= 0 and self.sources[i].version == 1 else -1
        if i >= 0 and 0 <= place < self.sources[i].records:
            return self.sources[i].first + place
        return self.adopted.get((process, address), 0) if self.adopted else 0

    cdef int add_far_detail(self, int64_t owner, int64_t detail) except -1:
        """Note a detail that lies in another page than its node.

        Every coroutine has one, so it is kept small: as a varint of the step from the one before.
        """
        cdef PageFacts* page = &self.pages[owner >> PAGE_BITS]
        cdef int64_t step = detail - page.last_far_detail
        cdef uint64_t rest = <uint64_t>step << 1 ^ <uint64_t>(step >> 63)
        page.last_far_detail = detail
        while rest >= 0x80:
            extend(&page.far_details, 1)[0] = <char>(rest | 0x80)
            rest >>= 7
        extend(&page.far_details, 1)[0] = <char>rest
        return 0

    cdef int64_t id_of(self, int64_t position) noexcept:
        """A range's public id, or -1 for none."""
        cdef Source* source = self.pages[position >> PAGE_BITS].source
        cdef int64_t adopted = get(&self.adopted_ids, position)
        if adopted >= 0 or not position:
            return adopted
        return source.first_id + (position - source.first >> (source.version == 1))

    cdef int64_t whole_from(self, Node* node) noexcept:
        """When the last gap inside a finished range ends, or its start if there is none."""
        cdef int64_t* gaps = words(&self.gaps)
        cdef int64_t end_ns = node.start_ns + node.duration_ns
        cdef Py_ssize_t low = 0, high = length(&self.gaps, 16), middle
        while low < high:  # Count the gaps that begin before its end.
            middle = (low + high) // 2
            if gaps[2 * middle] < end_ns:
                low = middle + 1
            else:
                high = middle
        if low and gaps[2 * low - 1] > node.start_ns:
            return min(gaps[2 * low - 1], end_ns)
        return end_ns if get(&self.adopted_ids, node.position) >= 0 else node.start_ns


cdef inline int64_t next_far_detail(Vector* encoded, size_t* at, int64_t previous) noexcept:
    cdef uint64_t step = 0, byte = 0x80
    cdef int shift = 0
    while byte & 0x80:
        byte = <uint8_t>encoded.data[at[0]]
        step |= (byte & 0x7F) << shift
        at[0] += 1
        shift += 7
    return previous + <int64_t>(step >> 1 ^ -(step & 1))
