# Writing slots into the mapped log. docs/log-format.md defines them; recorder/logfile.py owns
# the file.

cdef enum:
    WORDS = 5
    TEXT_BYTES = 32
    # Slots kept back for the details of ranges that are open when the log fills.
    RESERVE = 32
    # Rough bytes of remembered text, past which it is forgotten and written again as needed.
    CACHE_BYTES = 2_000_000
    RECENT_TEXTS = 1024

cdef enum:  # Slot kinds.
    TEXT = 1, MORE, RANGE, SCOPE, MARK, COUNTER, REMOTE
    LABEL, THREAD, PROCESS, INFO, FIELD, ERROR, BUSY, DEVICE, LINK, LOCATION

cdef enum:  # Value types.
    NONE_VALUE, BOOL_VALUE, INT_VALUE, FLOAT_VALUE, TEXT_VALUE, BIG_INT_VALUE

cdef enum:  # Words of the log's header, and of the control file.
    COUNT = 6, DROPPED, LOST
    STOPPED = 2, WINDOWS_OPEN, UNLOGGED

cdef struct Pair:
    uint64_t key, type, bits


cdef inline uint64_t fold16(uint64_t word) noexcept:
    word ^= word >> 32
    return (word ^ word >> 16) & 0xFFFF


cdef inline uint64_t sealed(uint64_t value) noexcept:
    cdef uint64_t check = fold16(value)
    return value << 8 | (check ^ check >> 8) & 0xFF


cdef inline uint64_t float_bits(double value) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


@cython.final
cdef class Mapping:
    """Part of a file in memory.

    `mmap.mmap` keeps a descriptor and closes that number when it is freed. By then the program
    may have closed it, as a daemon does, and opened a file of its own under the same number.
    """

    cdef char* address
    cdef size_t size

    def __cinit__(self, file, uint64_t offset, size_t size):
        self.address = <char*>map_file(file.fileno(), offset, size)
        self.size = size

    def __dealloc__(self):
        if self.address != NULL:
            unmap_file(self.address, self.size)


cdef class Control:
    """The words that all the processes of a recording share."""

    cdef Mapping memory
    cdef volatile int64_t* words

    def map(self, Mapping memory not None):
        self.memory = memory
        self.words = <int64_t*>memory.address

    def add(self, int word, int64_t amount):
        shared_add(&self.words[word], amount)

    def get(self, int word):
        return self.words[word]


@cython.final
@cython.no_gc
cdef class Written:
    """A text that the log has, or with a domain, a label."""

    cdef str domain, text
    cdef uint32_t slot


cdef inline size_t place_of(str text, str domain) noexcept:
    return ((<size_t><PyObject*>text ^ <size_t><PyObject*>domain) >> 4) % RECENT_TEXTS


cdef class Log:
    cdef readonly uint64_t token, recording, count
    cdef public uint64_t capacity
    cdef public bint closed, full
    cdef public str trigger  # The name of the range whose occurrences open and close the window.
    cdef public int own_window  # 1 or 0 once this process counts occurrences itself, else -1.
    cdef public int64_t deadline_ns  # If not 0, the first record after it stops the recording.
    cdef uint64_t first, forks, cached_bytes
    cdef volatile uint64_t* window  # Slot `first` onwards.
    cdef volatile uint64_t* header
    cdef Mapping window_memory, header_memory
    cdef Control shared
    cdef dict written
    cdef list recent

    def __init__(self, uint64_t recording, uint64_t token, Control control not None):
        self.recording = recording
        self.token = token
        self.shared = control
        self.count = 2
        self.forks = forks
        self.own_window = -1
        self.forget()

    def map_header(self, Mapping memory not None):
        with cython.critical_section(lock):
            if self.header == NULL:
                self.header_memory = memory
                self.header = <uint64_t*>memory.address

    def map_window(self, Mapping memory not None, size_t skip, uint64_t first):
        cdef uint64_t capacity = first + (memory.size - skip) // (WORDS * 8)
        with cython.critical_section(lock):
            previous = self.window_memory
            if capacity > self.capacity:
                self.window_memory = memory
                self.window = <uint64_t*>(memory.address + skip)
                self.first = first
                self.capacity = capacity

    def shrink(self, uint64_t spare):
        with cython.critical_section(lock):
            self.capacity = min(self.capacity, self.count + spare)

    def unmap(self):
        with cython.critical_section(lock):
            self.closed = True
            self.capacity = 0
            self.header = self.window = NULL
            self.window_memory = self.header_memory = self.shared = None
            self.forget()

    def note(self, int kind, str key, value, uint32_t owner):
        with cython.critical_section(lock):
            return self.write_note(kind, key, value, owner)

    def detail(self, int kind, str key, value, uint32_t owner):
        with cython.critical_section(lock):
            self.write_detail(kind, key, value, owner)

    def adopt(self, Span scope):
        with cython.critical_section(lock):
            return self.scope_slot(scope)

    cdef inline bint writable(self) noexcept:
        return not self.closed and self.forks == forks

    cdef inline bint admits(self) except -1:
        if not self.writable():
            return False
        if self.shared.words[STOPPED]:
            self.on_stopped()
            return False
        return self.in_window()

    cdef inline bint in_window(self) noexcept:
        return self.shared.words[WINDOWS_OPEN] > 0 if self.own_window < 0 else self.own_window

    cdef inline bint room(self, uint64_t slots) except -1:
        while self.writable():
            if self.count + slots <= self.capacity:
                return True
            if self.full:
                break
            self.grow(slots)
        return False

    cdef void tally(self, int word) noexcept:
        if not self.writable():
            return
        if self.header != NULL:
            self.header[word] = sealed((self.header[word] >> 8) + 1)
        elif word == DROPPED:
            shared_add(&self.shared.words[UNLOGGED], 1)

    cdef inline uint32_t put(
        self, uint64_t kind, uint64_t flags, uint64_t ref,
        uint64_t a, uint64_t b, uint64_t c, uint64_t d,
    ) noexcept:
        """Append a slot. There must be room, and no Python may have run since that was checked."""
        cdef uint64_t slot = self.count, head = kind | flags << 8 | ref << 32
        cdef volatile uint64_t* words = self.window + (slot - self.first) * WORDS
        words[1] = a
        words[2] = b
        words[3] = c
        words[4] = d
        words[0] = head | fold16(head ^ a ^ b ^ c ^ d ^ slot) << 16
        self.count = slot + 1
        self.header[COUNT] = sealed(slot + 1)
        return <uint32_t>slot

    cdef inline int finish(self, uint64_t slot, uint64_t duration_ns) except -1:
        if not self.writable() or self.shared.words[STOPPED] or not self.in_window():
            return 0
        if slot >= self.first:
            self.window[(slot - self.first) * WORDS + 2] = sealed(duration_ns + 1)
        elif not self.patch((slot * WORDS + 2) * 8, sealed(duration_ns + 1)):
            self.tally(LOST)
        return 0

    # Each method below returns the slot that it wrote or found, or 0 if the log has no room.

    cdef inline int64_t text(self, str text) except -1:
        return self.label(None, text)

    cdef inline int64_t label(self, str domain, str name) except -1:
        """Most texts are constants, which their address finds faster than a dict would."""
        cdef PyObject* recent = PyList_GET_ITEM(self.recent, place_of(name, domain))
        if (<Written>recent).text is name and (<Written>recent).domain is domain:
            return (<Written>recent).slot
        return self.find(domain, name)

    cdef int64_t find(self, str domain, str text) except -1:
        key = text if domain is None else (domain, text)
        cdef Written found = self.written.get(key)
        if found is None:
            found = Written.__new__(Written)
            if domain is None:
                found.slot = self.write_text(text)
            else:
                found.slot = self.write_note(LABEL, text, domain, 0)
            if not found.slot:
                return 0
            if self.cached_bytes > CACHE_BYTES:
                self.forget()
            self.cached_bytes += len(text) + 192
            self.written[key] = found
        found.domain, found.text = domain, text
        self.recent[place_of(text, domain)] = found
        return found.slot

    cdef int64_t write_text(self, str text) except -1:
        cdef bytes data = (clip(text) if len(text) > 256 else text).encode("utf-8", "surrogatepass")
        cdef uint64_t size = len(data), done = 0, slot
        cdef uint64_t[4] piece
        if not self.room(size // TEXT_BYTES + 1):
            return 0
        slot = self.count
        while done < size or self.count == slot:
            piece[0] = piece[1] = piece[2] = piece[3] = 0
            memcpy(piece, <char*>data + <size_t>done, min(size - done, <uint64_t>TEXT_BYTES))
            self.put(MORE if done else TEXT, 0, size, piece[0], piece[1], piece[2], piece[3])
            done += TEXT_BYTES
        return slot

    cdef forget(self):
        self.cached_bytes, self.written = 0, {}
        self.recent = [Written.__new__(Written)] * RECENT_TEXTS

    cdef inline bint encode(self, str key, value, Pair* pair) except -1:
        cdef int overflow = 0
        pair[0] = Pair(0 if key is None else self.text(key), NONE_VALUE, 0)
        if type(value) is int:
            pair.type, pair.bits = INT_VALUE, PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow:
                pair.type, pair.bits = BIG_INT_VALUE, self.text(hex(value))
        elif type(value) is str:
            pair.type, pair.bits = TEXT_VALUE, self.text(value)
        elif type(value) is float:
            pair.type, pair.bits = FLOAT_VALUE, float_bits(value)
        elif value is not None:
            pair.type, pair.bits = BOOL_VALUE, value is True
        return (key is None or pair.key != 0) and (pair.type < TEXT_VALUE or pair.bits != 0)

    cdef int64_t write_note(self, int kind, str key, value, uint32_t owner) except -1:
        cdef Pair pair
        if self.encode(key, value, &pair) and self.room(1):
            return self.put(kind, pair.type, pair.key, pair.bits, 0, owner, 0)
        return 0

    cdef int write_detail(self, int kind, str key, value, uint32_t owner) except -1:
        if not self.write_note(kind, key, value, owner):
            self.tally(LOST)
        return 0

    cdef inline int64_t thread_slot(self, Thread thread) except -1:
        if thread.log_token != self.token:
            if native_thread.log_token != self.token:
                name, native_id = self.identify_thread()
                native_thread.slot = self.write_note(THREAD, name, native_id, 0)
                native_thread.log_token = self.token
            thread.slot, thread.log_token = native_thread.slot, self.token
        return thread.slot

    cdef inline int64_t info_slot(self, DebugInfo info, int disabled) except -1:
        if info is None:
            return 0
        return info.slot if info.log_token == self.token else self.write_info(info, disabled)

    cdef int64_t write_info(self, DebugInfo info, int disabled) except -1:
        cdef list missing = []
        while info is not None and info.log_token != self.token:
            missing.append(info)
            info = info.parent
        cdef int64_t slot = 0 if info is None else info.slot
        for info in reversed(missing):
            slot = self.write_note(INFO, info.kind, described(info.value, disabled), slot)
            info.log_token, info.slot = self.token, slot
        return slot

    cdef inline int64_t scope_slot(self, Span scope) except -1:
        if scope is None:
            return 0
        return scope.slot if scope.slot and scope.route.log is self else self.stand_in(scope)

    cdef int64_t stand_in(self, Span scope) except -1:
        """Give this log a stand-in for a scope that is not one of its ranges."""
        cdef list missing = []
        cdef int64_t slot = 0, label
        cdef Record home
        while scope is not None:
            home = scope.alias
            if scope.slot and home.log_token != self.token:
                if scope.route.log.recording == self.recording:
                    home = Record(self.recording, scope.route.log.token, scope.slot)
            if home.log_token == self.token:
                slot = home.slot
                break
            if home.recording == self.recording:
                if not self.room(1):
                    return 0
                slot = self.put(REMOTE, 0, 0, home.log_token, 0, 0, home.slot << 32)
                scope.alias = Record(self.recording, self.token, slot)
                break
            missing.append(scope)
            scope = scope.parent
        for scope in reversed(missing):
            label = self.label("", scope.block.name)
            if not label or not self.room(1):
                return 0
            slot = self.put(SCOPE, 0, label, 0, 0, slot, <uint64_t>scope.number << 32)
            scope.alias = Record(self.recording, self.token, slot)
        return slot

    cdef inline int write(
        self, int kind, Span span, Thread by, uint64_t value, Extras extras
    ) except -1:
        """Append a range, mark or counter sample with its details, or count it as dropped."""
        if self.full:
            self.tally(DROPPED)
            return 0
        cdef uint64_t label = self.label(span.block.domain.name, span.block.name)
        cdef uint64_t thread = self.thread_slot(by)
        cdef uint64_t parent = self.scope_slot(span.parent)
        cdef uint64_t info = self.info_slot(span.chain, span.disabled)
        if not self.room(RESERVE) or self.full:
            self.tally(DROPPED)
            return 0
        span.start_ns = now_ns()
        if self.deadline_ns and span.start_ns > self.deadline_ns:
            shared_add(&self.shared.words[STOPPED], 1)
            return 0
        span.slot = self.put(
            kind, span.suspendable, label, span.start_ns, value,
            parent | info << 32, thread | <uint64_t>span.number << 32,
        )
        if span.own_fields is not None:
            self.write_fields(as_pairs(span.own_fields), span.slot)
        elif span.block.value is not None:
            self.write_fields(span.block.value, span.slot)
        if span.location is not None:
            self.write_detail(LOCATION, None, span.location, span.slot)
        if extras is not None and extras.links is not None:
            self.write_links(extras.links, span.slot)
        return 0

    cdef int write_fields(self, tuple pairs, uint64_t owner) except -1:
        """Two fields share a slot."""
        cdef Py_ssize_t i
        cdef Pair one, two
        for i in range(0, len(pairs), 4):
            two = Pair(0, 0, 0)
            if (
                self.encode(<str>pairs[i], pairs[i + 1], &one)
                and (i + 2 == len(pairs) or self.encode(<str>pairs[i + 2], pairs[i + 3], &two))
                and self.room(1)
            ):
                self.put(
                    FIELD, one.type | two.type << 4, one.key, one.bits, two.bits, owner, two.key
                )
            else:
                self.tally(LOST)
        return 0

    cdef int write_links(self, tuple links, uint32_t owner) except -1:
        cdef State link
        for link in links:
            if link.scope is not None or link.info is not None:
                scope, info = self.scope_slot(link.scope), self.info_slot(link.info, link.disabled)
                self.write_detail(LINK, None, scope | info << 32, owner)
        return 0
