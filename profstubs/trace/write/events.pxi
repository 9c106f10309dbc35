# What Perfetto is shown of a recording: slices, instants, counters and arrows, in any format.

cdef enum:
    CHUNK_BYTES = 1 << 19

REMEMBERED_LANES = 1 << 20  # How many past ranges' lanes are kept, for arrows that start there.


@cython.final
cdef class Events:
    """Iterates over chunks of whole events.

    An arrow needs the lane of its source. If that has been forgotten, or is not yet known, the
    arrow waits for the end, when a second walk places the ranges once more.
    """

    cdef readonly int64_t origin_ns
    cdef readonly int64_t slices, samples, arrows, size  # So far. Instants count as slices.
    cdef Walk walk
    cdef Format format
    cdef Lanes lanes
    cdef object tracks
    cdef Vector notes, linked, waiting
    cdef Pair* remembered
    cdef Map awaited  # Lane + 1, by position.
    cdef int64_t remembered_count, answered
    cdef bint has_walked

    def __cinit__(self, Walk walk not None, Format format not None, tracks):
        self.walk, self.format, self.tracks = walk, format, tracks
        self.origin_ns = top(&walk.index.runs).time_ns if walk.index.runs.size else 0
        self.lanes = Lanes(tracks, walk.reader, format, self.origin_ns)
        self.remembered_count = REMEMBERED_LANES
        self.remembered = <Pair*>zeroed(self.remembered_count, sizeof(Pair))
        walk.restart()

    def __dealloc__(self):
        free(self.notes.data)
        free(self.linked.data)
        free(self.waiting.data)
        free(self.remembered)
        clear(&self.awaited)

    def __iter__(self):
        return self

    def __next__(self):
        cdef Vector* out = &self.format.out
        cdef int step
        cdef Arrow* arrow
        while out.size < CHUNK_BYTES and not self.has_walked:
            step = self.walk.step()
            if step == ARRIVED:
                self.add(self.walk.current)
            elif step == DONE:
                self.has_walked = True
                self.lanes.close_all()
                self.find_awaited()
        while out.size < CHUNK_BYTES and self.answered < length(&self.waiting, sizeof(Arrow)):
            arrow = <Arrow*>self.waiting.data + self.answered
            self.draw(arrow, get(&self.awaited, arrow.source.position) - 1)
            self.answered += 1
        if not out.size:
            raise StopIteration
        self.size += out.size
        return taken(out)

    cdef inline Event begin(
        self, Phase phase, int32_t lane, int32_t name, int32_t category,
        int64_t start_ns, int64_t duration_ns,
    ) except *:
        """Begin an event on a lane that `lanes` has just chosen. The caller must finish it."""
        cdef Event event = Event(
            phase, lane, name, category, start_ns - self.origin_ns, duration_ns, 0
        )
        self.slices += 1
        self.format.begin(&event)
        return event

    cdef int add(self, Visit* visit) except -1:
        cdef Node* node = &visit.node
        cdef int32_t lane = self.lanes.place(self.walk, visit)
        cdef Event event
        if node.kind >= BLOCKED:
            return self.add_wait(node) if is_wait(node.kind) else 0
        if node.kind == RANGE:
            return self.add_range(visit, lane)
        if node.kind == MARK:
            event = self.begin(INSTANT, lane, node.name, node.domain, node.start_ns, 0)
            self.arguments(node)
        elif isfinite(node.value):
            event = Event(INSTANT, lane, node.name, -1, node.start_ns - self.origin_ns, 0, 0)
            self.samples += 1
            return self.format.counter(&event, node.value)
        else:  # A counter track cannot show NaN or an infinity.
            event = self.begin(INSTANT, lane, node.name, -1, node.start_ns, 0)
            spelt = self.walk.reader.intern(str(node.value))
            self.format.name(self.format.word[<int>VALUE_WORD], spelt)
        return self.format.finish(&event)

    cdef int add_range(self, Visit* visit, int32_t lane) except -1:
        cdef Node* node = &visit.node
        cdef Py_ssize_t i
        cdef Event event = self.begin(
            SLICE, lane, node.name, node.domain, node.start_ns, node.duration_ns
        )
        event.position = node.position
        self.format.scope(node)
        self.arguments(node)
        self.format.finish(&event)
        self.remembered[node.position & self.remembered_count - 1] = Pair(node.position, lane + 1)
        # After the slice, because an arrow attaches to the one that is already there at its time.
        if visit.range_above and not self.lanes.is_in_parent:
            self.add_arrow(visit.range_above, node, lane, False)
        if node.has_links:
            self.linked.size = 0
            self.walk.linked_ranges(visit, &self.linked)
            for i in range(length(&self.linked, 8)):
                self.add_arrow(words(&self.linked)[i], node, lane, True)
        return self.add_device_time(visit) if node.device >= 0 else 0

    cdef int add_wait(self, Node* node) except -1:
        cdef int32_t kind = self.format.word[<int>BLOCKED_WORD + (node.kind == QUEUED)]
        cdef int64_t start_ns = max(node.start_ns - waited_ns(node), self.origin_ns)
        cdef int32_t lane = self.lanes.apart(node.thread, kind, start_ns, node.start_ns)
        cdef Event event = self.begin(
            SLICE, lane, node.name, kind, start_ns, node.start_ns - start_ns
        )
        self.arguments(node)
        return self.format.finish(&event)

    cdef int add_device_time(self, Visit* visit) except -1:
        cdef Node* node = &visit.node
        cdef int64_t device_ns = <int64_t>min(node.value * 1000, 2.0**56)
        cdef int64_t end_ns = node.start_ns + device_ns
        cdef int32_t lane = self.lanes.nest(self.walk, visit, node.device, end_ns)
        cdef Event event = self.begin(
            SLICE, lane, node.name, self.format.word[<int>DEVICE_WORD], node.start_ns, device_ns
        )
        return self.format.finish(&event)

    cdef inline int arguments(self, Node* node) except -1:
        if node.info:
            self.format.info(node)
        if node.details:
            self.walk.reader.fields(node.position, &self.notes)
            if self.notes.size:
                self.format.group(self.format.word[<int>FIELDS_WORD], &self.notes)
            self.walk.reader.details(node.position, &self.notes)
            self.detail(ERROR_WORD, ERROR)
            self.detail(LOCATION_WORD, LOCATION)
            self.detail(BUSY_WORD, BUSY)
            self.detail(DEVICE_US_WORD, DEVICE)
        return 0

    cdef inline int detail(self, Word key, int kind) except -1:
        cdef Note* note = first_of(&self.notes, kind)
        if note == NULL:
            return 0
        if kind == LOCATION and note.value_type == TEXT_VALUE:  # There are few, and they recur.
            return self.format.name(self.format.word[<int>key], self.walk.reader.name(note.value))
        return self.format.note(self.format.word[<int>key], note)

    cdef inline ArrowEnd end_at(self, Node* node, int32_t lane) noexcept:
        return ArrowEnd(node.position, node.start_ns - self.origin_ns, lane, node.duration_ns == 0)

    cdef int add_arrow(self, int64_t position, Node* target, int32_t lane, bint is_link) except -1:
        cdef Visit* source = self.walk.visit(position)
        cdef Arrow arrow = Arrow(
            self.end_at(&source.node, -1), self.end_at(target, lane), is_link, False
        )
        cdef Pair* remembered = &self.remembered[position & self.remembered_count - 1]
        if not source.is_selected or source.node.start_ns > target.start_ns:
            return 0
        if source.stage == RUNNING:
            return self.draw(&arrow, self.lanes.placement(source, False).lane)
        if remembered.key == <uint64_t>position:
            return self.draw(&arrow, remembered.value_plus_one - 1)
        arrow.is_late = True
        put(&self.awaited, position, 0)
        return append(&self.waiting, &arrow, sizeof(arrow))

    cdef int find_awaited(self) except -1:
        """Walk again and write nothing, to find the lanes at which the waiting arrows start."""
        cdef Walk walk = self.walk
        cdef int32_t lane
        cdef int step
        if not self.waiting.size:
            return 0
        self.lanes = Lanes(self.tracks, walk.reader, Format(walk.reader), 0)
        walk.restart()
        while step := walk.step():
            if step == ARRIVED:
                lane = self.lanes.place(walk, walk.current)
                if get(&self.awaited, walk.current.node.position) >= 0:
                    put(&self.awaited, walk.current.node.position, lane + 1)
        return 0

    cdef int draw(self, Arrow* arrow, int32_t source_lane) except -1:
        if source_lane >= 0 and (arrow.is_link or source_lane != arrow.target.lane):
            arrow.source.lane = source_lane
            self.format.arrow(arrow, self.arrows)
            self.arrows += 1
        return 0
