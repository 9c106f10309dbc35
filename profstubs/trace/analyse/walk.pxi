# The walk: visiting every node in order of time, with the records of all processes merged.
#
# A range's children therefore arrive in order of start, and their union is a running sum. The walk
# holds a Visit for each running range, and for a few that are past. It reads any other node again
# when that is needed.

cdef enum:
    RECENT_VISITS = 32  # Few enough to stay in the processor's nearest cache.
    # A past node with more details than this is kept once it has been read again.
    MANY_DETAILS = 256
    MOST_TESTS = 63
    MOST_COLLECTORS = 16
    PROGRESS_NODES = 1 << 16


cdef class Collector:
    cdef int collect(self, Walk walk, Visit* visit) except -1:
        """Called for each selected range once it has ended, and for any other selected node."""
        return 0


cdef class Watcher:
    """An observer that is told where the time of every range goes, selected or not."""

    cdef int on_arrival(self, Walk walk, Visit* visit) except -1:
        return 0

    cdef int on_cover(self, Visit* parent, Visit* child, bint is_linked) except -1:
        """Called when a child's time is subtracted from its parent's self time."""
        return 0

    cdef int on_wait(self, Visit* victim, Wait* wait, int64_t ns) except -1:
        return 0

    cdef int on_finish(self, Visit* visit) except -1:
        return 0


@cython.final
cdef class Walk:
    def __cinit__(self, recording, conditions, by=None, bint with_paths=False):
        self.index, self.progress = recording.index, recording.progress
        self.reader = Reader(self.index)
        self.paths = Paths(self.reader) if with_paths else None
        self.tests = [Test(self.reader, condition.key, condition) for condition in conditions]
        if len(self.tests) >= MOST_TESTS:
            raise TraceError(f"there can be at most {MOST_TESTS - 1} conditions")
        self.nothing.original = Appearance(low_bits(-1, len(self.tests)), 0, -1, 0, 0, 0, -1, -1, 0)
        self.nothing.stage, self.nothing.weight = PAST, Weight(1, 1)
        if by is not None:
            self.tests.append(Test(self.reader, by))
        self.test_count, self.is_grouped = len(self.tests), by is not None
        self.copies_insides = True

    def __dealloc__(self):
        forget_all(self)
        free(self.runs.data)
        free(self.ends.data)
        free(self.seats.data)
        free(self.wanted.data)
        free(self.notes.data)
        free(self.recent.data)
        free(self.running_of_title.data)
        free(self.samples.data)
        free(self.blocks.data)
        free(self.wait_sums.data)
        clear(&self.sample_numbers)

    def run(self, *collectors):
        cdef PyObject* each[MOST_COLLECTORS]
        cdef int i, count = len(collectors)
        if count > MOST_COLLECTORS:
            raise ValueError("too many collectors")
        for i in range(count):
            each[i] = <PyObject*><Collector?>collectors[i]
        if self.index.has_skips and self.paths is not None and not self.is_weighed:
            find_weights(self)
        self.restart()
        while take_step(self, False):
            for i in range(count):
                (<Collector>each[i]).collect(self, self.current)

    def waits(self):
        """After run(): (is a queue, title, sums) for each pool and each blocker of a loop."""
        cdef WaitSum* sums = <WaitSum*>self.wait_sums.data
        cdef Py_ssize_t i, count = length(&self.wait_sums, sizeof(WaitSum))
        return [(i % 2 == 1, i // 2, sums[i]) for i in range(count) if sums[i].count]

    def selects_any(self):
        self.restart()
        while self.step():
            if self.current.node.kind < BLOCKED:
                return True
        return False

    def count(self, int kind):
        cdef int64_t count = 0
        cdef int step
        self.restart()
        while step := self.step():
            count += step == ARRIVED and self.current.node.kind == kind
        return count

    def groups(self):
        """The numbers of the groups that are not empty."""
        cdef Vector seen = Vector(NULL, 0, 0)
        cdef Appearance* appearance
        cdef Py_ssize_t i
        self.restart()
        try:
            while self.step():
                if self.current.node.kind >= BLOCKED:
                    continue
                for i in range(-1, copy_count(self.current)):
                    if not (appearance := appearance_at(self.current, i)).unmet:
                        item_at(&seen, appearance.group, 1)[0] = True
            return [i for i in range(<Py_ssize_t>seen.size) if seen.data[i]]
        finally:
            free(seen.data)

    cdef int restart(self) except -1:
        forget_all(self)
        self.bucket_count = 512
        self.buckets = <Visit**>zeroed(self.bucket_count, sizeof(Visit*))
        append(&self.runs, self.index.runs.data, self.index.runs.size)
        self.now_ns, self.position, self.arrived, self.selected = INT64_MIN, 0, 0, 0
        # The budget of copies, per node. `by` first gets a small one, because it can fall back on
        # not copying the insides of batches.
        self.copies_left = self.index.nodes * (4 if self.is_grouped and self.copies_insides else 64)
        self.copies_left += FREE_COPIES
        self.reader.begin_pass()
        return 0

    cdef int step(self) except -1:
        """Advance until a selected node arrives or a selected range ends. That is then `current`.

        Pointers to visits that are not running are invalid after this call.
        """
        return take_step(self, True)

    cdef Visit* visit(self, int64_t position) except NULL:
        return visit_at(self, position)

    cdef int linked_ranges(self, Visit* visit, Vector* positions) except -1:
        """Append the position of the nearest range of each state that the node links to."""
        cdef Vector notes = Vector(NULL, 0, 0)
        cdef Note* link
        cdef Py_ssize_t i
        try:
            self.reader.details(visit.node.position, &notes)
            for i in range(length(&notes, sizeof(Note))):
                link = <Note*>notes.data + i
                if link.kind == LINK and link.value:
                    if position := usable(self, self.visit(link.value)).range_here:
                        append_word(positions, position)
        finally:
            free(notes.data)
        return 0


cdef inline Appearance* appearance_at(Visit* visit, Py_ssize_t i) noexcept:
    """A node's copy number `i`, or for -1 its original appearance."""
    return &visit.original if i < 0 else copy_at(visit, i)


# Advancing the walk.

cdef inline int take_step(Walk walk, bint stops_at_starts) except -1:
    cdef Visit* visit
    while walk.runs.size or walk.ends.size:
        if walk.ends.size and (
            not walk.runs.size or top(&walk.ends).time_ns <= top(&walk.runs).time_ns
        ):
            walk.current = visit = <Visit*>top(&walk.ends).item
            pop(&walk.ends)
            finish(walk, visit)
            if visit.is_selected:
                return FINISHED
            continue
        if walk.arrived % PROGRESS_NODES == 0:
            walk.progress(walk.arrived, walk.index.nodes)
        walk.arrived += 1
        while length(&walk.recent, 8) - walk.forgotten > RECENT_VISITS:
            forget_oldest(walk)
        walk.now_ns, walk.position = top(&walk.runs).time_ns, top(&walk.runs).order
        walk.current = visit = visit_at(walk, walk.position)
        advance(walk)
        if visit.stage == EARLY:  # Any other stage means that it lies before the horizon.
            arrive(walk, visit)
            if visit.is_selected and (stops_at_starts or visit.node.kind != RANGE):
                return ARRIVED
        elif visit.node.is_retired and walk.paths is not None and not visit.original.unmet:
            note_retired(walk.paths, visit)
    return DONE


cdef int note_retired(Paths paths, Visit* visit) except -1:
    key = visit.original.path, visit.node.title
    paths.retired[key] = paths.retired.get(key, 0) + max(visit.node.duration_ns, 1)
    return 0


cdef inline int advance(Walk walk) except -1:
    """Move the earliest run, a stretch of nodes in order of time, to its next node."""
    cdef Timed run = top(&walk.runs)[0]
    cdef Page* page
    cdef Record* record
    while (position := run.order + 1) < run.item:
        run.order, page = position, page_at(walk.reader, position)
        record = &page.records[position & PAGE_RECORDS - 1]
        if is_timed(record.kind):
            run.time_ns = page.source.base_ns + record.a
            replace_top(&walk.runs, run)
            return 0
    pop(&walk.runs)
    return 0


cdef inline int arrive(Walk walk, Visit* visit) except -1:
    if walk.is_weighing:
        count_for_weights(walk, visit)
    if visit.node.kind != RANGE:
        if visit.node.kind == SKIPPED and not skipped_count(&visit.node):
            visit.is_selected = False
            cover_with_skipped(walk, visit)
        elif is_wait(visit.node.kind):
            take_in_wait(walk, visit)
        return retire(walk, visit)
    visit.stage, visit.ordinal = RUNNING, walk.selected
    walk.selected += visit.is_selected
    if walk.watcher is not None:
        walk.watcher.on_arrival(walk, visit)
    if visit.node.duration_ns >= 0:
        cover_parents(walk, visit)
    return push(&walk.ends, Timed(visit.end_ns, 0, <int64_t>visit))


cdef inline int finish(Walk walk, Visit* visit) except -1:
    if walk.counts_recursion and visit.node.duration_ns >= 0:
        running_like(walk, visit)[0] -= 1
    if walk.watcher is not None:
        walk.watcher.on_finish(visit)
    return retire(walk, visit)


# Making visits, and forgetting them.

cdef inline Visit* visit_at(Walk walk, int64_t position) except NULL:
    cdef Visit* visit = find(walk, position)
    cdef Visit* parent
    if visit == NULL:
        visit = open_visit(walk, position)
        parent = find(walk, visit.node.parent) if visit.node.parent else &walk.nothing
        if parent != NULL and not visit.node.has_links:
            complete(walk, visit, usable(walk, parent))
        else:
            complete_with_all_it_needs(walk, visit)
    return visit


cdef int complete_with_all_it_needs(Walk walk, Visit* visit) except -1:
    """Complete a visit after reading its missing ancestors and links, without recursion.

    `walk.wanted` is a stack of positions to read. A negated position is a visit to complete once
    everything above it on the stack is done. A fixed share of the visits of a long climb is kept
    for good, so all the climbs together take linear time.
    """
    cdef int64_t position, completed = 0
    walk.wanted.size = 0
    want(walk, visit)
    while walk.wanted.size:
        walk.wanted.size -= 8
        position = words(&walk.wanted)[length(&walk.wanted, 8)]
        if position < 0:
            visit, completed = find(walk, -position), completed + 1
            visit.is_kept |= completed % LONG_CHAIN == 0
            complete(walk, visit, parent_at(walk, visit.node.parent))
        elif find(walk, position) == NULL:
            want(walk, open_visit(walk, position))
    return 0


cdef inline void enter(Walk walk, Visit* visit) noexcept:
    cdef Visit** bucket = bucket_of(walk, visit.node.position)
    visit.next_in_bucket, bucket[0] = bucket[0], visit


cdef int add_seat(Walk walk) except -1:
    cdef Py_ssize_t i, seats = length(&walk.seats, 8)
    cdef Visit** larger
    if 4 * seats > walk.bucket_count:  # No visit is spare here, so every seat is in the hash table.
        larger = <Visit**>zeroed(2 * walk.bucket_count, sizeof(Visit*))
        free(walk.buckets)
        walk.buckets, walk.bucket_count = larger, 2 * walk.bucket_count
        for i in range(seats):
            enter(walk, <Visit*>words(&walk.seats)[i])
    append_word(&walk.seats, 0)
    cdef Visit* visit = <Visit*>zeroed(1, sizeof(Visit))
    words(&walk.seats)[seats], visit.seat, walk.spare = <int64_t>visit, seats, visit
    return 0


cdef inline Visit* open_visit(Walk walk, int64_t position) except NULL:
    if walk.spare == NULL:
        add_seat(walk)
    cdef Visit* visit = walk.spare
    walk.reader.read(position, &visit.node)
    walk.spare, visit.stage = visit.next_in_bucket, WANTED
    visit.is_selected = visit.is_kept = visit.was_used = False
    enter(walk, visit)
    return visit


cdef int want(Walk walk, Visit* visit) except -1:
    cdef Note* link
    cdef Py_ssize_t i
    append_word(&walk.wanted, -visit.node.position)
    if visit.node.parent:
        append_word(&walk.wanted, visit.node.parent)
    if visit.node.has_links and walk.test_count:
        walk.reader.details(visit.node.position, &walk.notes)
        for i in range(length(&walk.notes, sizeof(Note))):
            link = <Note*>walk.notes.data + i
            if link.kind == LINK and link.value:
                append_word(&walk.wanted, link.value)
    return 0


cdef inline Visit* usable(Walk walk, Visit* parent) noexcept:
    """The visit, or `walk.nothing` if it cannot be a parent.

    A parent that is still WANTED would close a cycle, which a damaged file can contain.
    """
    cdef int kind = parent.node.kind
    if parent.stage == WANTED:
        parent.is_kept = True  # Keep it, so that the cycle is followed only once.
    elif kind == RANGE or kind == SCOPE or kind == STAND_IN:
        return parent
    return &walk.nothing


cdef inline Visit* parent_at(Walk walk, int64_t position) noexcept:
    cdef Visit* parent = find(walk, position) if position else NULL
    return &walk.nothing if parent == NULL else usable(walk, parent)


cdef inline int complete(Walk walk, Visit* visit, Visit* parent) except -1:
    cdef Node* node = &visit.node
    parent.was_used = parent.stage == PAST
    visit.range_above = parent.range_here
    visit.range_here = node.position if node.kind == RANGE else parent.range_here
    visit.finished_above = parent.finished_here
    visit.finished_here = parent.finished_here
    if node.kind == RANGE and node.duration_ns >= 0:
        visit.finished_here = node.position
    visit.end_ns = node.start_ns + node.duration_ns if node.duration_ns >= 0 else INT64_MAX
    # Where the recording has a gap, lost children may have covered all of that time.
    cdef int64_t whole_from = node.start_ns
    if walk.index.gaps.size and node.duration_ns >= 0:
        whole_from = walk.index.whole_from(node)
    visit.may_lack_children = whole_from > node.start_ns
    visit.children = visit.children_and_batches = Cover(whole_from - node.start_ns, whole_from)
    visit.children_busy_ns, visit.overhead_ns = 0, node.overhead_ns
    visit.has_switching_child = False
    visit.waiting_ns = visit.skipped_ns = visit.uncovered.size = 0
    visit.noted_until_ns, visit.weight = node.start_ns, parent.weight
    place(walk, visit, parent)
    if walk.is_weighed:
        weigh(walk, visit, parent)
    if is_timed(node.kind) and (
        node.position >= walk.position if node.start_ns == walk.now_ns
        else node.start_ns > walk.now_ns
    ):
        visit.stage = EARLY
        return 0
    visit.is_kept |= node.details > MANY_DETAILS
    return retire(walk, visit)


cdef inline int retire(Walk walk, Visit* visit) except -1:
    visit.stage = PAST
    return 0 if visit.is_kept else append_word(&walk.recent, <int64_t>visit)


cdef inline int forget_oldest(Walk walk) except -1:
    cdef Visit* visit = <Visit*>words(&walk.recent)[walk.forgotten]
    cdef Visit** link = bucket_of(walk, visit.node.position)
    if visit.was_used:
        visit.was_used = False
        append_word(&walk.recent, <int64_t>visit)
    else:
        while link[0] != visit:
            link = &link[0].next_in_bucket
        link[0] = visit.next_in_bucket
        visit.next_in_bucket, walk.spare = walk.spare, visit
        visit.copies.size = visit.served.size = 0
    walk.forgotten += 1
    if 2 * walk.forgotten > length(&walk.recent, 8):
        walk.recent.size -= 8 * walk.forgotten
        memcpy(walk.recent.data, words(&walk.recent) + walk.forgotten, walk.recent.size)
        walk.forgotten = 0
    return 0


cdef void forget_all(Walk walk) noexcept:
    cdef Py_ssize_t i
    cdef Visit* visit
    for i in range(length(&walk.seats, 8)):
        if (visit := <Visit*>words(&walk.seats)[i]) != NULL:
            free(visit.copies.data)
            free(visit.served.data)
            free(visit.uncovered.data)
            free(visit)
    free(walk.buckets)
    walk.buckets, walk.spare, walk.forgotten = NULL, NULL, 0
    walk.seats.size = walk.recent.size = walk.runs.size = walk.ends.size = 0
    walk.running_of_title.size = walk.blocks.size = walk.wait_sums.size = 0
