# Reading any node, note or text by its position, through a cache of pages.

cdef enum:
    # The cache starts small enough for the processor's, and grows when a pass needs a page again.
    FEWEST_PAGES = 16
    MOST_PAGES = 4096
    COSTLY_DETAILS = 8192  # A page stays cached if its list of far details has more bytes.
    LABEL_BITS = 13
    LONGEST_TEXT = 65536  # Bytes. A writer's texts are under half of this, so more is damage.


cdef int add_detail(Page* page, int32_t* last, int owner, Note note) except -1:
    append(&page.details, &note, sizeof(Note))
    cdef int32_t number = length(&page.details, sizeof(Note))
    if page.first_detail[owner]:
        (<Note*>page.details.data)[last[owner] - 1].following = number
    else:
        page.first_detail[owner] = number
    last[owner] = number
    return 0


cdef void free_pages(Page* page) noexcept:
    cdef Page* younger
    while page != NULL:
        younger = page.younger
        free(page.details.data)
        free(page)
        page = younger


@cython.final
cdef class Reader:
    """Holds the caches of one question. Only one thread may use it at a time."""

    def __cinit__(self, Index index not None):
        self.index, self.room = index, FEWEST_PAGES
        self.names, self.name_numbers, self.info_shortcuts = [DAMAGED], {DAMAGED: 0}, {}
        self.origins, self.domains = {}, {}
        self.pages = <Page**>zeroed(index.page_count, sizeof(Page*))
        self.was_loaded = <uint8_t*>zeroed(index.page_count, 1)
        self.labels = <Label*>zeroed(1 << LABEL_BITS, sizeof(Label))
        self.labels[0].thread = -1  # The label of position 0, which has no thread and no texts.

    def __dealloc__(self):
        free_pages(self.oldest)
        free_pages(self.kept)
        free(self.pages)
        free(self.was_loaded)
        free(self.labels)
        free(self.raw.data)
        free(self.chain.data)
        free(self.place_of_key.data)
        free(self.domain_of_name.data)
        clear(&self.settled_parents)

    # Pages.

    cdef void begin_pass(self) noexcept:
        memset(self.was_loaded, 0, self.index.page_count)

    cdef Page* load(self, int64_t number) except NULL:
        cdef Page* page = NULL
        cdef Source* source = self.index.pages[number].source
        PyErr_CheckSignals()
        if self.was_loaded[number] and self.room < MOST_PAGES + len(self.index.segments):
            self.room += 1
        self.was_loaded[number] = True
        while page == NULL and self.cached >= self.room:
            page, self.oldest = self.oldest, self.oldest.younger
            self.cached -= 1
            if page.has_details and self.index.pages[page.number].far_details.size > COSTLY_DETAILS:
                page.younger, self.kept, page = self.kept, page, NULL
            elif self.pages[page.number] == page:
                self.pages[page.number] = NULL
        if page == NULL:
            page = <Page*>zeroed(1, sizeof(Page))
        self.cached += 1
        if self.oldest == NULL:
            self.oldest = page
        else:
            self.youngest.younger = page
        self.youngest, page.younger = page, NULL
        page.source, page.number, page.has_details = source, number, False
        fill(page, self.index.segments[source - self.index.sources].path)
        self.pages[number] = page
        return page

    cdef int gather_details(self, int64_t number) except -1:
        """Give each node of a page the list of its details, wherever they were written."""
        cdef int64_t first = number << PAGE_BITS, position = 0, owner, place
        cdef int32_t[PAGE_RECORDS] last
        cdef Vector* encoded = &self.index.pages[number].far_details
        cdef Vector far = Vector(NULL, 0, 0)
        cdef Map fields = Map(NULL, 0, 0)
        cdef size_t at = 0
        cdef Record* record
        cdef Note note
        cdef Page* page
        try:
            while at < encoded.size:  # These come first, since reading them may drop the page.
                position = next_far_detail(encoded, &at, position)
                record = record_at(self, position)
                owner = owner_of(self.index, record, position)
                if not is_detail(record.kind) or owner >> PAGE_BITS != number:
                    continue
                note = note_in(record, position)
                note.following = owner - first
                if note.kind == FIELD and encoded.size > COSTLY_DETAILS:  # Keep only the last.
                    if (place := get(&fields, note.key << PAGE_BITS | note.following)) >= 0:
                        (<Note*>far.data)[place] = note
                        continue
                    place = length(&far, sizeof(Note))
                    put(&fields, note.key << PAGE_BITS | note.following, place)
                append(&far, &note, sizeof(Note))
            page = page_at(self, first)
            page.details.size = 0
            memset(page.first_detail, 0, sizeof(page.first_detail))
            for place in range(PAGE_RECORDS):
                record = &page.records[place]
                if is_detail(record.kind) and 0 < record.parent <= place:
                    add_detail(page, last, place - record.parent, note_in(record, first + place))
            for place in range(length(&far, sizeof(Note))):
                note = (<Note*>far.data)[place]
                owner, note.following = note.following, 0
                add_detail(page, last, owner, note)
            page.has_details = True
        finally:
            free(far.data)
            clear(&fields)
        return 0

    # Nodes.

    cdef Label* load_label(self, int64_t position) except NULL:
        cdef Record record = record_at(self, position)[0]
        cdef Label label = Label(position, 0, 0, -1, 0, 0, 0, 0, False, NO_FUNCTION, False)
        cdef int32_t domain
        cdef int32_t* known
        if record.kind == LABEL:
            label.name = label.title = self.name(back(position, record.key))
            label.domain = self.name(back(position, record.parent))
            label.thread = get(&self.index.thread_at, back(position, record.thread))
            label.high_number, label.is_suspendable = record.number, record.is_suspendable
            if record.part or self.names[label.domain] in self.index.costs_ns:
                self.describe(&label, &record)
            elif label.domain and self.names[label.domain] not in ("", DEFAULT_DOMAIN):
                label.title = self.title_for(&label, label.domain)
            domain = 1 if label.title == label.name else label.domain + 1
            known = <int32_t*>item_at(&self.domain_of_name, label.name, 4)
            known[0] = domain if known[0] in (0, domain) else -1
        elif record.kind == TEXT:
            label.text = self.intern(self.text(position))
        self.labels[scatter(position, LABEL_BITS)] = label
        return &self.labels[scatter(position, LABEL_BITS)]

    cdef int describe(self, Label* label, Record* record) except -1:
        """Fill in the label of a range that a source has made."""
        name, source = self.names[label.name], self.names[label.domain]
        origin = Origin(source, None, None, False)
        if record.part:
            definition = self.text(back(label.position, record.info))
            module, _, line = definition.rpartition(":")
            origin = Origin(source, module, line, record.value_type != 0)
            label.is_retired = function_key(name, definition) in self.index.retired
        label.part, label.cost_ns = record.part, self.index.costs_ns.get(source, 0)
        label.title = self.title_for(label, origin[:3])
        self.origins.setdefault(label.title, origin)
        return 0

    cdef int32_t title_for(self, Label* label, kind) except -1:
        """Give the name a further place in `names`, for ranges of that domain or function."""
        cdef int32_t title = self.name_numbers.setdefault((label.name, kind), len(self.names))
        if title == len(self.names):
            self.names.append(self.names[label.name])
            self.domains[title] = self.names[label.domain]
        return title

    def label(self, size_t title):
        """A name, with its domain if two domains have that name among the nodes read so far."""
        name = self.names[title]
        is_shared = (<int32_t*>item_at(&self.domain_of_name, self.intern(name), 4))[0] < 0
        return with_domain(name, self.domains.get(title)) if is_shared else name

    cdef int follow(self, Node* node, Record* record) except -1:
        """Resolve a STAND_IN, which repeats an ancestor from another segment or process.

        If the recording has that range, it becomes the node's parent. Otherwise the node takes its
        place: as a range if the scan has adopted it, or else as a scope.
        """
        cdef Record origin = record[0]
        cdef Source* source = self.index.pages[node.position >> PAGE_BITS].source
        cdef int64_t target = 0, process, kind
        if record.kind == STAND_IN:
            origin = record_at(self, node.position - 1)[0]
        if origin.kind == ORIGIN and (process := get(&self.index.process_of_token, origin.a)) >= 0:
            target = self.index.position_of(process, origin.b)
        kind = record_at(self, target).kind
        if record.kind == ORIGIN:
            node.kind, node.parent = STAND_IN, target
        elif target == node.position and get(&self.index.adopted_ids, target) >= 0:
            node.kind = RANGE
            node.start_ns = source.base_ns + began_ns(source, record_at(self, target - 2))
        elif kind == RANGE or get(&self.index.adopted_ids, target) >= 0:
            node.parent = target
        else:
            node.kind = SCOPE
        return 0

    cdef int outline(self, int64_t position, Node* node) except -1:
        """Read a node without its details."""
        cdef Page* page = page_at(self, position)
        cdef Record record = page.records[position & PAGE_RECORDS - 1]
        cdef int process = page.source.process  # Also the number of its unknown thread.
        node.position, node.start_ns = position, page.source.base_ns
        if not (RANGE <= record.kind <= STAND_IN or record.kind >= ORIGIN) or record.kind == BEGAN:
            memset(&record, 0, sizeof(record))
        node.duration_ns = -1
        if record.kind == RANGE and record.a + record.b <= page.source.cut_ns:
            node.duration_ns = record.b
        cdef Label* label = label_at(self, back(position, record.key))
        node.kind, node.name, node.domain = record.kind, label.name, label.domain
        node.parent, node.info = back(position, record.parent), back(position, record.info)
        node.title, node.cost_ns, node.overhead_ns = label.title, label.cost_ns, 0
        node.part, node.is_retired, node.thread = label.part, label.is_retired, label.thread
        if record.thread:
            node.thread = get(&self.index.thread_at, position - record.thread)
        if node.thread < 0:
            node.thread = process
        node.number = record.number | label.high_number
        node.is_suspendable = record.is_suspendable or label.is_suspendable
        memcpy(&node.value, &record.b, 8)
        node.busy_ns = node.device = -1
        node.details = node.has_error = node.has_links = node.is_busy_apart = 0
        if is_timed(record.kind):
            node.start_ns += record.a
        elif record.kind >= STAND_IN:
            self.follow(node, &record)
        return 0

    cdef int read(self, int64_t position, Node* node) except -1:
        self.read_alone(position, node)
        return self.settle(node) if self.index.has_functions else 0

    cdef int settle(self, Node* node) except -1:
        """Give a node the parent that it ran in. A retired function's node becomes a STAND_IN.

        A task outlives the function that has started it, and a block the `__enter__` that has
        opened it, so those pass them on to their own callers.
        """
        cdef Node above
        cdef int64_t end_ns = end_of(node), climbed = 0, position = node.parent, known
        while position and node.kind != STAND_IN and climbed <= self.index.nodes:
            self.read_alone(position, &above)
            if above.kind != STAND_IN and not passes_on(&above, node, end_ns):
                break
            known = get(&self.settled_parents, position)
            position, climbed = above.parent if known < 0 else known, climbed + 1
        if climbed > LONG_CHAIN:  # Callbacks that schedule each other make endless chains.
            put(&self.settled_parents, node.position, position)
        node.parent = position
        if node.is_retired:
            node.kind = STAND_IN
        return 0

    cdef int read_alone(self, int64_t position, Node* node) except -1:
        """Read a node with its details. A range that ended before the horizon becomes a scope."""
        self.outline(position, node)
        node.busy_ns = -1 if node.is_suspendable else INT64_MAX
        if page_with_details(self, position).first_detail[position & PAGE_RECORDS - 1]:
            self.apply_details(node)
        node.busy_ns = min(node.busy_ns, node.duration_ns)
        if node.start_ns < self.index.horizon_ns and is_timed(node.kind):
            if node.kind != RANGE:
                node.kind = 0
            elif 0 <= node.duration_ns <= self.index.horizon_ns - node.start_ns:
                node.kind = SCOPE
        return 0

    cdef int apply_details(self, Node* node) except -1:
        cdef Page* page = page_with_details(self, node.position)
        cdef Note* note = detail_at(page, page.first_detail[node.position & PAGE_RECORDS - 1])
        cdef int64_t device = -1, overhead = 0, overhead_key = 0
        cdef uint32_t seen = 0
        while note != NULL:
            node.details += 1
            if node.kind == RANGE and not seen >> note.kind & 1:  # The first of each kind counts.
                if note.kind == BUSY:
                    node.busy_ns = max(note.value, -1) if note.value_type == INT_VALUE else -1
                    node.is_busy_apart = note.key != 0
                elif note.kind == END and node.duration_ns < 0 and note.value_type == INT_VALUE:
                    node.duration_ns = min(max(note.value, -1), <int64_t>1 << 56)
                elif note.kind == DEVICE and INT_VALUE <= note.value_type <= FLOAT_VALUE:
                    node.value = note.value
                    if note.value_type == FLOAT_VALUE:
                        memcpy(&node.value, &note.value, 8)
                    device = note.key if 0 <= node.value < 2.0**52 else -1
            if note.kind == FIELD and note.value_type == INT_VALUE and self.index.has_functions:
                overhead, overhead_key = note.value, note.key  # It is a range's last field.
            seen |= 1 << note.kind
            note = detail_at(page, note.following)
        node.has_error, node.has_links = seen >> ERROR & 1, seen >> LINK & 1
        if device >= 0:
            node.device = self.name(device)
        if overhead_key and self.names[self.name(overhead_key)] == overhead_field():
            node.overhead_ns = min(max(overhead, 0), max(node.duration_ns, 0))
        return 0

    def scope(self, int64_t position, double longest):
        """A node's numbered path, without its outer parts if it grows past `longest`."""
        cdef Node node
        cdef Py_ssize_t size = 0
        parts, seen = [], set()
        check_position(self, position)
        while position and position not in seen and size <= longest:
            seen.add(position)
            if self.index.has_functions:
                self.read(position, &node)
            else:
                self.outline(position, &node)
            if parts and node.kind != STAND_IN and node.kind != RANGE and node.kind != SCOPE:
                position = 0
                break
            if node.kind != STAND_IN:
                name = self.names[node.name]
                parts.append(f"{name}.{node.number}" if node.number else name)
                size += len(parts[-1])
            position, size = node.parent, size + 1
        return "/".join(reversed([*parts, "…"] if position and size > longest else parts))

    # Notes.

    cdef int details(self, int64_t position, Vector* notes) except -1:
        cdef Page* page = page_with_details(self, position)
        cdef Note* note = detail_at(page, page.first_detail[position & PAGE_RECORDS - 1])
        notes.size = 0
        while note != NULL:
            append(notes, note, sizeof(Note))
            note = detail_at(page, note.following)
        return 0

    cdef int keep_last(self, Vector* notes) except -1:
        """Leave one note for each key: the last, in the place of the first."""
        cdef Note* items = <Note*>notes.data
        cdef int32_t i, kept = 0, name, count = length(notes, sizeof(Note))
        cdef int32_t* place
        if count < 2:
            return 0
        for i in range(count):
            name = items[i].following = self.name(items[i].key)
            place = <int32_t*>item_at(&self.place_of_key, name, 4)
            if place[0] >= kept or items[place[0]].following != name:  # The key is new here.
                place[0] = kept
                kept += 1
            items[place[0]] = items[i]
        notes.size = kept * sizeof(Note)
        return 0

    cdef int fields(self, int64_t position, Vector* notes) except -1:
        cdef Py_ssize_t i, kept = 0
        self.details(position, notes)
        for i in range(length(notes, sizeof(Note))):
            if (<Note*>notes.data)[i].kind == FIELD:
                (<Note*>notes.data)[kept] = (<Note*>notes.data)[i]
                kept += 1
        notes.size = kept * sizeof(Note)
        return self.keep_last(notes)

    cdef int debug_info(self, int64_t position, Vector* notes) except -1:
        """Fill `notes` with the debug info of the INFO at that position and those outside it."""
        cdef Record* record
        cdef Note note
        cdef Py_ssize_t i, known
        notes.size = self.chain.size = 0
        while position and (record := record_at(self, position)).kind == INFO:
            if self.info_shortcuts and position in self.info_shortcuts:
                shortcut = <bytes>self.info_shortcuts[position]
                append(notes, <char*>shortcut, len(shortcut))
                break
            append_word(&self.chain, position)
            position = back(position, record.parent)
        known = length(notes, sizeof(Note))
        for i in reversed(range(length(&self.chain, 8))):
            position = words(&self.chain)[i]
            note = note_in(record_at(self, position), position)
            append(notes, &note, sizeof(Note))
            if length(notes, sizeof(Note)) > 2 * known + LONG_CHAIN:
                self.keep_last(notes)
                self.info_shortcuts[position] = notes.data[:notes.size]
                known = length(notes, sizeof(Note))
        return self.keep_last(notes)

    def info_of(self, int64_t position):
        """The debug info of a node."""
        cdef Node node
        cdef Vector notes = Vector(NULL, 0, 0)
        check_position(self, position)
        try:
            self.outline(position, &node)
            self.debug_info(node.info, &notes)
            return self.as_dict(&notes)
        finally:
            free(notes.data)

    cdef dict as_dict(self, Vector* notes):
        cdef Note* items = <Note*>notes.data
        cdef Py_ssize_t i
        return {
            self.names[self.name(items[i].key)]: self.value(&items[i])
            for i in range(length(notes, sizeof(Note)))
        }

    cdef object value(self, Note* note):
        cdef double real
        if note.value_type == INT_VALUE:
            return note.value
        if note.value_type == FLOAT_VALUE:
            memcpy(&real, &note.value, 8)
            return real
        if note.value_type < INT_VALUE:
            return note.value != 0 if note.value_type == BOOL_VALUE else None
        text = self.text(note.value)
        try:
            return text if note.value_type == TEXT_VALUE else int(text[:2000], 16)
        except ValueError:
            return DAMAGED

    # Text.

    cdef str text(self, int64_t position):
        cdef Record* record = record_at(self, position)
        cdef size_t size = record.number
        if record.kind != TEXT or size > LONGEST_TEXT:
            return DAMAGED
        self.raw.size = 0
        append(&self.raw, &record.a, 8)
        append(&self.raw, &record.b, 8)
        while self.raw.size < size:
            position += 1
            record = record_at(self, position)
            if record.kind != MORE:
                return DAMAGED
            append(&self.raw, &record.a, 8)
            append(&self.raw, &record.b, 8)
        try:
            return self.raw.data[:size].decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            return DAMAGED

    cdef int32_t name(self, int64_t position) except -1:
        """The place in `names` of the text at that position."""
        cdef Label* cached = &self.labels[scatter(position, LABEL_BITS)]
        if cached.position != position:
            if record_at(self, position).kind != TEXT:
                return 0
            cached = self.load_label(position)
        return cached.text

    cdef int32_t intern(self, str text) except -1:
        cdef int32_t number = self.name_numbers.setdefault(text, len(self.names))
        if number == len(self.names):
            self.names.append(text)
        return number


cdef inline bint passes_on(Node* parent, Node* child, int64_t end_ns) noexcept:
    if not parent.part:
        return False
    # A block that a context manager's generator holds open is around the body of a `with`.
    if parent.part == CONTEXT_MANAGER and child.is_suspendable and not child.part:
        return True
    return parent.is_retired or parent.kind == SCOPE or end_of(parent) < end_ns


cdef inline int64_t end_of(Node* node) noexcept:
    if node.kind != RANGE and is_timed(node.kind):
        return node.start_ns
    return node.start_ns + node.duration_ns if node.duration_ns >= 0 else INT64_MAX


cdef int check_position(Reader reader, int64_t position) except -1:
    if not 0 <= position >> PAGE_BITS < reader.index.page_count:
        raise IndexError(position)
    return 0


cdef inline Label* label_at(Reader reader, int64_t position) except NULL:
    cdef Label* label = &reader.labels[scatter(position, LABEL_BITS)]
    return label if label.position == position else reader.load_label(position)


cdef inline Page* page_with_details(Reader reader, int64_t position) except NULL:
    if not page_at(reader, position).has_details:
        reader.gather_details(position >> PAGE_BITS)
    return page_at(reader, position)


cdef inline Note* detail_at(Page* page, int32_t number) noexcept:
    return <Note*>page.details.data + number - 1 if number else NULL


cdef inline int64_t owner_of(Index index, Record* detail, int64_t position) except -1:
    if detail.parent or not detail.b:
        return back(position, detail.parent)
    return index.position_of(index.pages[position >> PAGE_BITS].source.process, detail.b)


cdef inline int64_t began_ns(Source* source, Record* began) noexcept:
    """Counted from the opening of the segment, like a node's time."""
    return -bounded(source.opened_ns - bounded(began.a))
