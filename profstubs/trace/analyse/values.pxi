# Finding a node's value for one key, and judging it: does it match, and which group is it?

cdef enum:
    CACHE_BITS = 12

cdef Value NO_VALUE  # All zeros.

SUBJECTS = {
    "domain": OF_DOMAIN, "name": OF_NAME, "duration": OF_DURATION, "start": OF_START,
    "overlap": OF_OVERLAP, "size": OF_SIZE, "depth": OF_DEPTH,
}


def whole_number(str text not None):
    """The 64-bit integer that is spelt exactly so, or None."""
    if len(text) <= 20 and text.isascii() and text.removeprefix("-").isdigit():
        number = int(text)
        if str(number) == text and INT64_MIN <= number <= INT64_MAX:
            return number


@cython.final
cdef class Test:
    """One `where` condition, or with none, the key of `by`. `values[n - 1]` is that of group n."""

    def __cinit__(self, Reader reader not None, key, condition=None):
        self.reader, self.key, self.values = reader, key, []
        self.subject = OF_KEY if key.is_own else SUBJECTS.get(key.name, OF_THREAD)
        self.name = reader.intern(key.name)
        self.of_info = <CachedValue*>zeroed(1 << CACHE_BITS, sizeof(CachedValue))
        self.of_text = <CachedValue*>zeroed(1 << CACHE_BITS, sizeof(CachedValue))
        if condition is not None:
            self.accepts, self.is_negated = condition.accepts, condition.is_negated
            if condition.bounds is not None:
                self.has_bounds = True
                self.least, self.most = condition.whole_bounds()
                self.least_real, self.most_real = condition.bounds_in_64_bits()
            for number in condition.integers():
                put(&self.integers, <int64_t>number, 0)

    def __dealloc__(self):
        clear(&self.integers)
        clear(&self.groups)
        clear(&self.shortcuts)
        free(self.built_in.data)
        free(self.chain.data)
        free(self.of_info)
        free(self.of_text)

    cdef int judge(self, value, tuple aliases, Value* result) except -1:
        text = str(value)
        number = whole_number(text)
        cdef int64_t code = hash(text) if number is None else number
        if self.accepts is None:
            result[0] = Value(code, self.group_of(code, value), True, True)
        else:
            accepted = any(map(self.accepts, (value, *aliases)))
            result[0] = Value(code, 0, True, accepted != self.is_negated)
            self.has_matched |= result.matches
        return 0

    cdef int32_t group_of(self, int64_t code, value) except -1:
        cdef int64_t group = get(&self.groups, code)
        if group < 0:
            self.values.append(value)
            group = len(self.values)
            put(&self.groups, code, group)
        return group

    cdef int of_note(self, Note* note, Value* value) except -1:
        cdef CachedValue* cached = &self.of_text[scatter(note.value, CACHE_BITS)]
        cdef bint accepted
        cdef double real
        memcpy(&real, &note.value, 8)
        if note.value_type == INT_VALUE and self.accepts is None:
            value[0] = Value(note.value, self.group_of(note.value, note.value), True, True)
        elif note.value_type == INT_VALUE:
            if self.has_bounds:
                accepted = self.least <= note.value <= self.most
            else:
                accepted = get(&self.integers, note.value) >= 0
            value[0] = Value(note.value, 0, True, accepted != self.is_negated)
            self.has_matched |= value.matches
        elif note.value_type == FLOAT_VALUE and self.has_bounds and -2.0**53 < real < 2.0**53:
            accepted = self.least_real <= real <= self.most_real  # A larger bound may be rounded.
            value[0] = Value(note.value, 0, True, accepted != self.is_negated)
            self.has_matched |= value.matches
        elif note.value_type != TEXT_VALUE or not note.value:
            self.judge(self.reader.value(note), (), value)
        else:
            if cached.key != note.value:
                self.judge(self.reader.value(note), (), &cached.value)
                cached.key = note.value
            value[0] = cached.value
        return 0

    cdef int of_debug_info(self, int64_t first, Value* value) except -1:
        cdef CachedValue* cached = &self.of_info[scatter(first, CACHE_BITS)]
        cdef int64_t position = first, found = 0, i
        cdef Record record
        cdef Note note
        if cached.key == first:
            value[0] = cached.value
            return 0
        self.chain.size = 0
        while position and (found := get(&self.shortcuts, position)) < 0:
            record, found = record_at(self.reader, position)[0], 0
            if record.kind != INFO:
                break
            if self.reader.name(back(position, record.key)) == self.name:
                found = position
                break
            append_word(&self.chain, position)
            position = back(position, record.parent)
        for i in range(length(&self.chain, 8) - LONG_CHAIN, -1, -LONG_CHAIN):
            put(&self.shortcuts, words(&self.chain)[i], found)
        value[0] = NO_VALUE
        if found:
            note = note_in(record_at(self.reader, found), found)
            self.of_note(&note, value)
        cached.key, cached.value = first, value[0]
        return 0

    cdef int of_built_in(self, Py_ssize_t source, CachedValue* known) except -1:
        """For a thread, or for a place in `Reader.names`."""
        if self.subject >= OF_DOMAIN:
            name = self.reader.names[source]
            spellings = name, with_domain(name, self.reader.domains.get(source))
        else:
            spellings = self.key.of(source)
        known.key, known.value = 1, NO_VALUE
        return self.judge(spellings[0], spellings[1:], &known.value) if spellings else 0

    cdef void of_figure(self, Node* node, Value* value) noexcept:
        """An unfinished range counts as endless. OF_SIZE and OF_DEPTH thin an export."""
        cdef bint is_range = node.kind == RANGE
        cdef int64_t length_ns = node.duration_ns if is_range else 0, start_ns = node.start_ns
        cdef bint matches = True
        if is_wait(node.kind):
            length_ns = waited_ns(node)
            start_ns -= length_ns
        if not is_timed(node.kind):
            return
        if self.subject == OF_DURATION and node.kind not in (RANGE, SKIPPED):
            return
        if self.subject == OF_START:
            matches = self.least <= start_ns <= self.most
        elif self.subject == OF_OVERLAP:
            matches = start_ns <= self.most
            matches &= length_ns < 0 or start_ns + length_ns >= self.least
        elif node.kind == SKIPPED:
            matches = False
        elif self.subject != OF_DEPTH and (is_range or is_wait(node.kind)):
            matches = self.least <= (INT64_MAX if length_ns < 0 else length_ns) <= self.most
        value[0] = Value(0, 0, True, matches != self.is_negated)

    cdef int of_node(self, Node* node, Vector* fields, Value* own, Value* labelled) except -1:
        """`own` is from a field, or else debug info, or else the process. `labelled` is the second.

        A built-in key has the same for both. But a name, like a field, selects what is inside.
        """
        cdef Py_ssize_t i, source = node.thread
        cdef CachedValue* known
        own[0] = labelled[0] = NO_VALUE
        if self.subject >= OF_DURATION:
            self.of_figure(node, labelled)
            return 0
        if self.subject == OF_KEY:
            if node.info:
                self.of_debug_info(node.info, labelled)
                own[0] = labelled[0]
            for i in range(length(fields, sizeof(Note))):
                if self.reader.name((<Note*>fields.data)[i].key) == self.name:
                    self.of_note(<Note*>fields.data + i, own)
            if own.is_present:
                return 0
        elif self.subject != OF_THREAD:
            if is_wait(node.kind):  # It goes with its parent.
                return 0
            source = node.title if self.subject == OF_NAME else node.domain
        known = <CachedValue*>item_at(&self.built_in, source, sizeof(CachedValue))
        if not known.key:
            self.of_built_in(source, known)
        own[0] = known.value
        if self.subject != OF_KEY and (self.subject != OF_NAME or self.is_negated):
            labelled[0] = known.value
        return 0


cdef dict fields_at(Reader reader, int64_t position, Vector* notes):
    """Those that the program has given a node."""
    reader.fields(position, notes)
    cdef dict fields = reader.as_dict(notes)
    fields.pop(overhead_field(), None)
    return fields


cdef tuple error_at(Reader reader, int64_t position, Vector* notes):
    """The type and the message of a range's error. The type is None if it has none."""
    reader.details(position, notes)
    cdef Note* error = first_of(notes, ERROR)
    if error == NULL:
        return None, ""
    kind, _, message = str(reader.value(error)).partition(":")
    return kind, message.strip()
