# Chrome's trace events in JSON. Times are microseconds: `1234e-3` is exact, and cheap.

@cython.final
cdef class Json(Format):
    """It writes a comma before every event. `Timeline` removes the first."""

    cdef list lanes  # For each lane, its "pid" and "tid" as JSON.
    cdef bint has_arguments

    def __cinit__(self, Reader reader not None):
        self.spell, self.lanes = Speller(reader, True), []

    def add_process(self, pid, name):
        self.name_track("process", f'"pid":{pid}', name)

    def add_lane(self, pid, tid, name):
        track = f'"pid":{pid},"tid":{tid}'
        self.lanes.append(track.encode())
        if name is not None:
            self.name_track("thread", track, name)

    cdef int name_track(self, str what, str track, str name) except -1:
        event = f',\n{{"ph":"M","name":"{what}_name",{track},"args":{dumps({"name": name})}}}'
        return write_bytes(&self.out, event.encode())

    cdef int begin(self, Event* event) except -1:
        if event.phase == INSTANT:
            write(&self.out, ',\n{"ph":"i","s":"t"')
        elif event.duration_ns < 0:
            write(&self.out, ',\n{"ph":"B"')
        else:
            write(&self.out, ',\n{"ph":"X","dur":')
            write_integer(&self.out, event.duration_ns)
            write(&self.out, "e-3")
        return self.head(event.time_ns, event.lane, event.name, event.category)

    cdef inline int head(
        self, int64_t time_ns, int32_t lane, int32_t name, int32_t category
    ) except -1:
        write(&self.out, ',"ts":')
        write_integer(&self.out, time_ns)
        write(&self.out, "e-3,")
        write_bytes(&self.out, <bytes>self.lanes[lane])
        write(&self.out, ',"name":"')
        self.spell.name(&self.out, name)
        if category >= 0:
            write(&self.out, '","cat":"')
            self.spell.name(&self.out, category)
        self.has_arguments = False
        return write(&self.out, '","args":{')

    cdef inline int key(self, int32_t key) except -1:
        if self.has_arguments:
            write(&self.out, ",")
        self.has_arguments = True
        write(&self.out, '"')
        self.spell.name(&self.out, key)
        return write(&self.out, '":')

    cdef int scope(self, Node* node) except -1:
        self.key(self.word[<int>SCOPE_WORD])
        write(&self.out, '"')
        self.spell.scope(&self.out, node)
        return write(&self.out, '"')

    cdef int info(self, Node* node) except -1:
        self.key(self.word[<int>INFO_WORD])
        return self.spell.info(&self.out, node)

    cdef int group(self, int32_t key, Vector* notes) except -1:
        self.key(key)
        return self.spell.members(&self.out, notes)

    cdef int note(self, int32_t key, Note* note) except -1:
        self.key(key)
        return self.spell.value(&self.out, note)

    cdef int name(self, int32_t key, int32_t name) except -1:
        self.key(key)
        write(&self.out, '"')
        self.spell.name(&self.out, name)
        return write(&self.out, '"')

    cdef int finish(self, Event* event) except -1:
        return write(&self.out, "}}")

    cdef int counter(self, Event* event, double value) except -1:
        write(&self.out, ',\n{"ph":"C"')
        self.head(event.time_ns, event.lane, event.name, -1)
        self.key(self.word[<int>VALUE_WORD])
        write_bytes(&self.out, as_json(value))
        return self.finish(event)

    cdef int arrow(self, Arrow* arrow, int64_t number) except -1:
        cdef int32_t name = self.word[<int>(LINK_WORD if arrow.is_link else PARENT_WORD)]
        self.arrow_end(',\n{"ph":"s","id":', &arrow.source, name, number)
        return self.arrow_end(',\n{"ph":"f","bp":"e","id":', &arrow.target, name, number)

    cdef int arrow_end(
        self, const char* phase, ArrowEnd* end, int32_t name, int64_t number
    ) except -1:
        write(&self.out, phase)
        write_integer(&self.out, number)
        self.head(end.time_ns, end.lane, name, self.word[<int>FLOW_WORD])
        return write(&self.out, "}}")
