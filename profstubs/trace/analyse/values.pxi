# Finding a node's value for one key, and judging it: does it match, and which group is it?

cdef enum:
    CACHE_BITS = 12

cdef Value NO_VALUE  # All zeros.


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
        self.is_own, self.is_domain = key.is_own, not key.is_own and key.name == "domain"
        self.name = reader.intern(key.name)
        self.of_info = <CachedValue*>zeroed(1 << CACHE_BITS, sizeof(CachedValue))
        self.of_text = <CachedValue*>zeroed(1 << CACHE_BITS, sizeof(CachedValue))
        if condition is not None:
            self.accepts = condition.accepts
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
            result[0] = Value(code, 0, True, any(map(self.accepts, (value, *aliases))))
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
        if note.value_type == INT_VALUE and self.accepts is None:
            value[0] = Value(note.value, self.group_of(note.value, note.value), True, True)
        elif note.value_type == INT_VALUE:
            value[0] = Value(note.value, 0, True, get(&self.integers, note.value) >= 0)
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
        """For a domain or a thread."""
        spellings = (self.reader.names[source],) if self.is_domain else self.key.of(source)
        known.key, known.value = 1, NO_VALUE
        return self.judge(spellings[0], spellings[1:], &known.value) if spellings else 0

    cdef int of_node(self, Node* node, Vector* fields, Value* own, Value* labelled) except -1:
        """`own` is from a field, or else debug info, or else the process. `labelled` is the second.

        A built-in key has the same for both.
        """
        cdef Py_ssize_t i, source = node.domain if self.is_domain else node.thread
        cdef CachedValue* known
        own[0] = labelled[0] = NO_VALUE
        if self.is_own:
            if node.info:
                self.of_debug_info(node.info, labelled)
                own[0] = labelled[0]
            for i in range(length(fields, sizeof(Note))):
                if self.reader.name((<Note*>fields.data)[i].key) == self.name:
                    self.of_note(<Note*>fields.data + i, own)
            if own.is_present:
                return 0
        known = <CachedValue*>item_at(&self.built_in, source, sizeof(CachedValue))
        if not known.key:
            self.of_built_in(source, known)
        own[0] = known.value
        if not self.is_own:
            labelled[0] = known.value
        return 0
