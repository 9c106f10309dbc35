# Chrome trace events. Times are microseconds: `1234e-3` is exact, and cheaper than a float.

cdef enum:
    CHUNK_BYTES = 1 << 20

REMEMBERED_LANES = 1 << 20  # For the arrows from ranges that are past.

cdef struct Arrow:
    int64_t source, source_ns, target_ns
    int32_t target_lane
    bint is_link


@cython.final
cdef class Events:
    """Iterates over chunks of them, each event after a comma.

    An arrow needs the lane of its source. If that has been forgotten, or is not yet known, the
    arrow waits for the end, when a second walk places the ranges once more.
    """

    cdef readonly int64_t origin_ns
    cdef Walk walk
    cdef Speller spell
    cdef Lanes lanes
    cdef object tracks
    cdef list track_texts
    cdef Vector out, notes, linked, waiting
    cdef Pair* remembered
    cdef Map awaited  # Lane + 1, by position.
    cdef int64_t remembered_count, arrows, answered
    cdef bint has_begun, has_walked

    def __cinit__(self, Walk walk not None, tracks):
        self.walk, self.tracks, self.track_texts = walk, tracks, tracks.texts
        self.spell, self.lanes = Speller(walk.reader, True), Lanes(tracks, walk.reader)
        self.remembered_count = REMEMBERED_LANES
        self.remembered = <Pair*>zeroed(self.remembered_count, sizeof(Pair))
        walk.restart()

    def __dealloc__(self):
        free(self.out.data)
        free(self.notes.data)
        free(self.linked.data)
        free(self.waiting.data)
        free(self.remembered)
        clear(&self.awaited)

    def __iter__(self):
        return self

    def __next__(self):
        cdef int step
        cdef Arrow* arrow
        while self.out.size < CHUNK_BYTES and not self.has_walked:
            step = self.walk.step()
            if step == ARRIVED and self.walk.current.node.kind < BLOCKED:
                self.add(self.walk.current)
            elif step == DONE:
                self.has_walked = True
                self.find_awaited()
        while self.out.size < CHUNK_BYTES and self.answered < length(&self.waiting, sizeof(Arrow)):
            arrow = <Arrow*>self.waiting.data + self.answered
            self.draw(arrow, get(&self.awaited, arrow.source) - 1)
            self.answered += 1
        if not self.out.size:
            raise StopIteration
        return taken(&self.out)

    cdef int add(self, Visit* visit) except -1:
        if not self.has_begun:
            self.has_begun, self.origin_ns = True, visit.node.start_ns
        if visit.node.kind == RANGE:
            return self.add_range(visit)
        if visit.node.kind == MARK:
            write(&self.out, ',\n{"ph":"i","s":"t"')
            self.head(&visit.node, visit.node.thread, True)
            write(&self.out, ',"args":{')
            return self.arguments(&visit.node, False)
        # A counter track cannot show NaN or an infinity, so those become marks.
        write(&self.out, b',\n{"ph":"C"' if isfinite(visit.node.value) else b',\n{"ph":"i","s":"t"')
        self.head(&visit.node, visit.node.thread, False)
        write(&self.out, ',"args":{"value":')
        write_bytes(&self.out, as_json(visit.node.value))
        return write(&self.out, "}}")

    cdef int add_range(self, Visit* visit) except -1:
        cdef Node* node = &visit.node
        cdef Vector* out = &self.out
        cdef int32_t lane = self.lanes.place(self.walk, visit, -1, visit.end_ns)
        cdef int64_t device_ns
        cdef Py_ssize_t i
        self.remembered[node.position & self.remembered_count - 1] = Pair(node.position, lane + 1)
        if node.duration_ns < 0:
            write(out, ',\n{"ph":"B"')
        else:
            self.slice(node.duration_ns)
        self.head(node, lane, True)
        write(out, ',"args":{"scope":"')
        self.spell.scope(out, node)
        write(out, '"')
        self.arguments(node, True)
        if node.device >= 0:
            device_ns = <int64_t>min(node.value * 1000, 2.0**56)
            self.slice(device_ns)
            i = self.lanes.place(self.walk, visit, node.device, node.start_ns + device_ns)
            self.head(node, i, False)
            write(out, ',"cat":"device"}')
        # After the slice, because an arrow attaches to the one that is already there at its time.
        if visit.range_above:
            self.add_arrow(visit.range_above, node, lane, False)
        if node.has_links:
            self.linked.size = 0
            self.walk.linked_ranges(visit, &self.linked)
            for i in range(length(&self.linked, 8)):
                self.add_arrow(words(&self.linked)[i], node, lane, True)
        return 0

    cdef inline int slice(self, int64_t duration_ns) except -1:
        write(&self.out, ',\n{"ph":"X","dur":')
        write_integer(&self.out, duration_ns)
        return write(&self.out, "e-3")

    cdef inline int where(self, int64_t time_ns, int32_t lane) except -1:
        write(&self.out, ',"ts":')
        write_integer(&self.out, time_ns - self.origin_ns)
        write(&self.out, "e-3,")
        return write_bytes(&self.out, <bytes>self.track_texts[lane])

    cdef inline int head(self, Node* node, int32_t lane, bint with_domain) except -1:
        self.where(node.start_ns, lane)
        write(&self.out, ',"name":"')
        self.spell.name(&self.out, node.name)
        if with_domain:
            write(&self.out, '","cat":"')
            self.spell.name(&self.out, node.domain)
        return write(&self.out, '"')

    cdef inline int key(self, const char* name, bint* needs_comma) except -1:
        if needs_comma[0]:
            write(&self.out, ",")
        needs_comma[0] = True
        return write(&self.out, name)

    cdef int arguments(self, Node* node, bint needs_comma) except -1:
        """The rest of the event."""
        if node.info:
            self.key('"info":', &needs_comma)
            self.spell.info(&self.out, node)
        if node.details:
            if self.spell.find_fields(node):
                self.key('"fields":', &needs_comma)
                self.spell.members(&self.out)
            self.walk.reader.details(node.position, &self.notes)
            self.detail('"error":', ERROR, &needs_comma)
            self.detail('"location":', LOCATION, &needs_comma)
            self.detail('"busy_ns":', BUSY, &needs_comma)
            self.detail('"device_us":', DEVICE, &needs_comma)
        return write(&self.out, "}}")

    cdef inline int detail(self, const char* name, int kind, bint* needs_comma) except -1:
        cdef Note* note = first_of(&self.notes, kind)
        if note != NULL:
            self.key(name, needs_comma)
            self.spell.value(&self.out, note)
        return 0

    cdef int add_arrow(self, int64_t position, Node* target, int32_t lane, bint is_link) except -1:
        cdef Visit* source = self.walk.visit(position)
        cdef Arrow arrow = Arrow(position, source.node.start_ns, target.start_ns, lane, is_link)
        cdef Pair* remembered = &self.remembered[position & self.remembered_count - 1]
        if not source.is_selected or arrow.source_ns > arrow.target_ns:
            return 0
        if source.stage == RUNNING:
            return self.draw(&arrow, self.lanes.placement(source, False).lane)
        if remembered.key == <uint64_t>position:
            return self.draw(&arrow, remembered.value_plus_one - 1)
        put(&self.awaited, position, 0)
        return append(&self.waiting, &arrow, sizeof(arrow))

    cdef int find_awaited(self) except -1:
        cdef Walk walk = self.walk
        cdef int32_t lane
        cdef int step
        if not self.waiting.size:
            return 0
        self.lanes = Lanes(self.tracks, walk.reader)
        walk.restart()
        while step := walk.step():
            if step == ARRIVED and walk.current.node.kind == RANGE:
                lane = self.lanes.place(walk, walk.current, -1, walk.current.end_ns)
                if get(&self.awaited, walk.current.node.position) >= 0:
                    put(&self.awaited, walk.current.node.position, lane + 1)
        return 0

    cdef int draw(self, Arrow* arrow, int32_t source_lane) except -1:
        if source_lane >= 0 and (arrow.is_link or source_lane != arrow.target_lane):
            self.end(',\n{"ph":"s"', arrow, arrow.source_ns, source_lane)
            self.end(',\n{"ph":"f","bp":"e"', arrow, arrow.target_ns, arrow.target_lane)
            self.arrows += 1
        return 0

    cdef int end(self, const char* phase, Arrow* arrow, int64_t at_ns, int32_t lane) except -1:
        write(&self.out, phase)
        write(&self.out, b',"name":"link"' if arrow.is_link else b',"name":"parent"')
        write(&self.out, ',"cat":"flow","id":')
        write_integer(&self.out, self.arrows)
        self.where(at_ns, lane)
        return write(&self.out, "}")
