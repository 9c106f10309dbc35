# Names, scopes, debug info and fields as UTF-8, appended to a vector.

cdef enum:
    LONGEST_SCOPE = 1000
    SPELT_BITS = 12

cdef struct Spelt:
    int64_t position
    Vector text

cdef const char* ELLIPSIS = b"\xe2\x80\xa6/"
cdef bytes DIGIT_PAIRS = "".join([f"{i:02}" for i in range(100)]).encode()
cdef const char* digit_pairs = DIGIT_PAIRS


cdef inline int write(Vector* out, const char* text) except -1:
    return append(out, text, strlen(text))


cdef inline int write_bytes(Vector* out, bytes text) except -1:
    return append(out, <char*>text, len(text))


cdef inline int write_integer(Vector* out, int64_t number) except -1:
    cdef char[48] digits
    cdef uint64_t rest = -<uint64_t>number if number < 0 else number
    cdef int first = 24
    while True:
        first -= 2
        memcpy(&digits[first], digit_pairs + 2 * (rest % 100), 2)
        rest //= 100
        if not rest:
            break
    first += digits[first] == c"0"
    if number < 0:
        first -= 1
        digits[first] = c"-"
    memcpy(extend(out, 24), &digits[first], 24)  # A fixed size is copied without a call.
    out.size -= first
    return 0


cdef bytes as_json(value):
    """The same as `dumps`, which takes some microseconds for each call."""
    if type(value) is str:
        return encode_basestring(utf8(value)).encode()
    if type(value) is float and isfinite(<double>value):
        return repr(value).encode()
    if value is None or type(value) is bool:
        return b"null" if value is None else b"true" if value else b"false"
    return dumps(value).encode()


cdef bytes taken(Vector* vector):
    cdef bytes data = vector.data[:vector.size] if vector.size else b""
    vector.size = 0
    return data


@cython.final
cdef class Speller:
    """With `in_json`, names and scopes are escaped to stand inside a JSON string."""

    cdef Reader reader
    cdef bint in_json
    cdef list plain_names, json_names
    cdef Vector notes, climbed, scratch
    cdef Spelt[1 << SPELT_BITS] scopes, infos, texts  # Caches, by position.

    def __cinit__(self, Reader reader not None, bint in_json):
        self.reader, self.in_json, self.plain_names, self.json_names = reader, in_json, [], []

    def __dealloc__(self):
        cdef int i
        for i in range(1 << SPELT_BITS):
            free(self.scopes[i].text.data)
            free(self.infos[i].text.data)
            free(self.texts[i].text.data)
        free(self.notes.data)
        free(self.climbed.data)
        free(self.scratch.data)

    cdef inline bytes spelt(self, int32_t name, bint in_json):
        cdef list known = self.json_names if in_json else self.plain_names
        while len(known) <= name:
            text = self.reader.names[len(known)]
            known.append(as_json(text)[1:-1] if in_json else utf8(text).encode())
        return <bytes>known[name]

    cdef inline int name(self, Vector* out, int32_t name) except -1:
        return write_bytes(out, self.spelt(name, self.in_json))

    cdef int scope(self, Vector* out, Node* node) except -1:
        cdef Spelt* above = &self.scopes[scatter(node.parent, SPELT_BITS)]
        if node.parent:
            if above.position != node.parent:
                self.spell_above(node.parent, above)
            append(out, above.text.data, above.text.size)
        self.name(out, node.name)
        write(out, ".")
        return write_integer(out, node.number)

    cdef int spell_above(self, int64_t first, Spelt* spelt) except -1:
        """The path of a parent with a last slash, without its outer parts if it is long."""
        cdef int64_t position = first, steps = 0, i, step
        cdef Vector* text = &self.scratch
        cdef Spelt* known
        cdef Node node
        self.climbed.size = text.size = 0
        while position:
            known = &self.scopes[scatter(position, SPELT_BITS)]
            if known.position == position:
                append(text, known.text.data, known.text.size)
                break
            if steps > LONGEST_SCOPE:
                write(text, ELLIPSIS)
                break
            self.reader.outline(position, &node)
            if node.kind == RANGE or node.kind == SCOPE:
                append_word(&self.climbed, <int64_t>node.name << 32 | node.number)
                steps += len(<str>self.reader.names[node.name])
            elif node.kind != STAND_IN:
                break
            position, steps = node.parent, steps + 1
        for i in reversed(range(length(&self.climbed, 8))):
            step = words(&self.climbed)[i]
            self.name(text, step >> 32)
            if <uint32_t>step:
                write(text, ".")
                write_integer(text, <uint32_t>step)
            write(text, "/")
        spelt.position, spelt.text.size = 0, 0
        if i := start_of_last_parts(text):
            write(&spelt.text, ELLIPSIS)
        append(&spelt.text, text.data + i, text.size - i)
        spelt.position = first
        return 0

    cdef int value(self, Vector* out, Note* note) except -1:
        cdef Spelt* spelt = &self.texts[scatter(note.value, SPELT_BITS)]
        if note.value_type == INT_VALUE:
            return write_integer(out, note.value)
        if note.value_type != TEXT_VALUE:
            return write_bytes(out, as_json(self.reader.value(note)))
        if spelt.position != note.value or not spelt.text.size:
            spelt.position, spelt.text.size = note.value, 0
            write_bytes(&spelt.text, as_json(self.reader.value(note)))
        return append(out, spelt.text.data, spelt.text.size)

    cdef int members(self, Vector* out, Vector* notes) except -1:
        """The notes as a JSON object."""
        cdef Note* note
        cdef Py_ssize_t i
        write(out, "{")
        for i in range(length(notes, sizeof(Note))):
            note = <Note*>notes.data + i
            write(out, b',"' if i else b'"')
            write_bytes(out, self.spelt(self.reader.name(note.key), True))
            write(out, '":')
            self.value(out, note)
        return write(out, "}")

    cdef int info(self, Vector* out, Node* node) except -1:
        cdef Spelt* spelt = &self.infos[scatter(node.info, SPELT_BITS)]
        if spelt.position != node.info or not spelt.text.size:
            spelt.position, spelt.text.size = 0, 0
            self.reader.debug_info(node.info, &self.notes)
            self.members(&spelt.text, &self.notes)
            spelt.position = node.info
        return append(out, spelt.text.data, spelt.text.size)

    cdef int fields(self, Vector* out, Node* node) except -1:
        self.notes.size = 0
        if node.details:
            self.reader.fields(node.position, &self.notes)
        return self.members(out, &self.notes)


cdef size_t start_of_last_parts(Vector* scope) noexcept:
    """Where the parts begin that fit in the last `LONGEST_SCOPE` characters."""
    cdef size_t at = scope.size if scope.size > LONGEST_SCOPE else 0, characters = 0
    while at and characters < LONGEST_SCOPE:
        at -= 1
        characters += scope.data[at] & 0xC0 != 0x80
    while at and scope.data[at - 1] != c"/":
        at += 1
    return at
