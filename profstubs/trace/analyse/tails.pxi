# The ranges of one name: their durations, and where the time of the slow and the typical ones goes.
#
# A child gets the part of its parent's time that no earlier child covers, and divides it among its
# own children in the same way. So the parts of an instance add up to its duration. A child of a
# kind that mostly outlives its parent is background work, and gets none.

cdef enum Band:
    NO_BAND, TYPICAL, TAIL

cdef enum:
    MOST_READS = 64  # Of the ranges inside one example, for their fields and debug info.
    MOST_VALUES = 8  # Of one key.

cdef struct Share:  # What a running range is to the instance that it lies in.
    double fraction
    Cover children
    int32_t path, example  # The path from the instance down, and the example's number or -1.
    uint8_t band

cdef struct TitleFacts:
    int64_t outliving  # How many more outlive their parents by much than do not.
    bint was_seen, is_accepted


@cython.final
cdef class Instances(Watcher):
    """The durations of the selected ranges whose titles it `accepts`."""

    cdef object accepts
    cdef Durations* durations
    cdef Vector of_title
    cdef readonly int64_t count, unfinished

    def __cinit__(self, accepts):
        self.accepts, self.durations = accepts, <Durations*>zeroed(1, sizeof(Durations))

    def __dealloc__(self):
        free_durations(self.durations)
        free(self.of_title.data)

    cdef inline TitleFacts* facts(self, size_t title) except NULL:
        return <TitleFacts*>item_at(&self.of_title, title, sizeof(TitleFacts))

    cdef int on_arrival(self, Walk walk, Visit* visit) except -1:
        if not visit.is_selected:
            return 0
        cdef TitleFacts* facts = self.facts(visit.node.title)
        if not facts.was_seen:
            facts.was_seen, facts.is_accepted = True, self.accepts(visit.node.title)
        if facts.is_accepted and visit.node.duration_ns < 0:
            self.unfinished += 1
        elif facts.is_accepted:
            self.count += 1
            add_duration(self.durations, visit.node.duration_ns)
        return 0

    cdef int on_cover(self, Visit* parent, Visit* child, bint is_linked) except -1:
        cdef bint outlives = child.end_ns - parent.end_ns > child.node.duration_ns // 4
        self.facts(child.node.title).outliving += 1 if outlives and not is_linked else -1
        return 0

    def titles(self):
        """Those of all the selected ranges."""
        cdef Py_ssize_t i, count = length(&self.of_title, sizeof(TitleFacts))
        return [i for i in range(count) if self.facts(i).was_seen]

    def at_rank(self, int64_t rank):
        """Ranks count from 0."""
        if not 0 <= rank < self.count:
            raise IndexError(rank)
        return duration_at(self.durations, rank)

    def count_from(self, int64_t least_ns):
        cdef Py_ssize_t i, count = 0
        for i in range(max(least_ns, 0), SHORT_NS if self.durations.counts != NULL else 0):
            count += self.durations.counts[i]
        for i in range(length(&self.durations.kept, 8)):
            count += words(&self.durations.kept)[i] >= least_ns
        return count


@cython.final
cdef class Example:
    """One instance that is looked at closely."""

    cdef readonly int64_t position, start_ns, duration_ns
    cdef readonly int32_t thread
    cdef readonly bint is_slow
    cdef readonly bint is_drawn  # By chance. Else it is here only as one of the very slowest.
    cdef readonly dict own  # Its fields and debug info.
    cdef readonly dict values  # Lists by key, with those of what is inside it too.
    cdef readonly set labels  # The keys that are debug info.
    cdef int reads


@cython.final
cdef class Breakdown(Watcher):
    """Sums the parts of both bands, and keeps examples of each.

    A part is a path of `paths`. Those under `blocked`, `queued` and `skipped` are not ranges.
    """

    cdef Reader reader
    cdef Instances instances
    cdef int64_t typical_from_ns, typical_to_ns, tail_from_ns, listed_from_ns, listed_ties
    cdef double[3] chances
    cdef Vector shares, notes  # A share for each seat of the walk.
    cdef Vector sums  # For each part, a double for each band.
    cdef Map parts_of_examples
    cdef readonly Paths paths
    cdef readonly int32_t blocked, queued, skipped
    cdef readonly list examples
    cdef readonly int64_t[3] counts
    cdef readonly double[3] totals_ns

    def __cinit__(self, Walk walk not None, Instances instances not None, bands):
        self.reader, self.instances = walk.reader, instances
        self.typical_from_ns, self.typical_to_ns = bands.typical_from_ns, bands.typical_to_ns
        self.tail_from_ns = bands.tail_from_ns
        self.listed_from_ns, self.listed_ties = bands.listed_from_ns, bands.listed
        self.chances = [0, bands.typical_chance, bands.tail_chance]
        self.paths, self.examples = Paths(walk.reader), []
        self.blocked, self.queued, self.skipped = [
            self.paths.child(0, 2 * self.reader.intern(f"\0{i}")) for i in range(3)
        ]

    def __dealloc__(self):
        free(self.shares.data)
        free(self.notes.data)
        free(self.sums.data)
        clear(&self.parts_of_examples)

    cdef inline Share* share_of(self, Visit* visit) except NULL:
        return <Share*>item_at(&self.shares, visit.seat, sizeof(Share))

    cdef inline bint is_instance(self, Visit* visit) except -1:
        cdef bint is_finished = visit.is_selected and visit.node.duration_ns >= 0
        return is_finished and self.instances.facts(visit.node.title).is_accepted

    cdef int on_arrival(self, Walk walk, Visit* visit) except -1:
        cdef int64_t ns = visit.node.duration_ns
        cdef Share* share = self.share_of(visit)
        share[0] = Share(1, visit.children, 0, -1, NO_BAND)
        if not self.is_instance(visit):
            return 0
        if ns >= self.tail_from_ns:
            share.band = TAIL
        elif self.typical_from_ns <= ns <= self.typical_to_ns:
            share.band = TYPICAL
        self.counts[share.band] += 1
        self.totals_ns[share.band] += ns
        cdef uint64_t mixed = scatter(self.counts[share.band], 64)
        cdef bint is_drawn = scatter(mixed ^ mixed >> 32, 32) < self.chances[share.band] * 2.0**32
        cdef bint is_tied = ns == self.listed_from_ns and self.listed_ties > 0
        self.listed_ties -= is_tied
        if is_drawn or is_tied or ns > self.listed_from_ns:
            share.example = len(self.examples)
            self.examples.append(new_example(&visit.node, share.band == TAIL, is_drawn))
            self.read_values(self.examples[-1], &visit.node, True)
        return 0

    cdef int on_cover(self, Visit* parent, Visit* child, bint is_linked) except -1:
        if parent.stage != RUNNING or not self.share_of(parent).band:
            return 0
        if self.instances.facts(child.node.title).outliving > 0 and not is_linked:
            return 0
        cdef int64_t ns = add_to(
            &self.share_of(parent).children, child.node.start_ns, min(child.end_ns, parent.end_ns)
        )
        cdef Share share = self.share_of(parent)[0]
        share.path = child_path(self.paths, share.path, 2 * child.node.title + is_linked)
        if share.example >= 0:
            self.read_values(
                self.examples[share.example], &child.node, child.node.info != parent.node.info
            )
        if is_linked or self.is_instance(child):  # Its own share is for other sums.
            return self.add(&share, share.path, ns)
        share.fraction *= <double>ns / max(child.node.duration_ns, 1)
        share.children = child.children
        self.share_of(child)[0] = share
        return 0

    cdef int on_wait(self, Visit* victim, Wait* wait, int64_t ns) except -1:
        cdef int32_t kind = self.queued if wait.is_queue else self.blocked
        if victim.stage == RUNNING and self.share_of(victim).band:
            self.add(self.share_of(victim), self.paths.child(kind, 2 * wait.title), ns)
        return 0

    cdef int on_finish(self, Visit* visit) except -1:
        cdef Share* share = self.share_of(visit)
        cdef int64_t rest_ns = visit.node.duration_ns - share.children.total_ns - visit.waiting_ns
        cdef int64_t skipped_ns = min(visit.skipped_ns, max(rest_ns, 0))
        if share.band:
            self.add(share, share.path, max(rest_ns - skipped_ns, 0))
        return self.add(share, self.skipped, skipped_ns) if share.band and skipped_ns else 0

    cdef inline int add(self, Share* share, int32_t path, int64_t ns) except -1:
        cdef uint64_t key = <uint64_t>share.example << 32 | path
        (<double*>item_at(&self.sums, 3 * path + share.band, 8))[0] += share.fraction * ns
        if share.example >= 0 and share.band == TAIL:
            ns = max(get(&self.parts_of_examples, key), 0) + <int64_t>(share.fraction * ns)
            put(&self.parts_of_examples, key, ns)
        return 0

    cdef int read_values(self, Example example, Node* node, bint with_info) except -1:
        cdef dict found = {}
        if example.reads >= MOST_READS or not (with_info or node.details):
            return 0
        if with_info:
            self.reader.debug_info(node.info, &self.notes)
            found = self.reader.as_dict(&self.notes)
            example.labels.update(found)
        found.update(fields_at(self.reader, node.position, &self.notes))
        if node.has_error:
            found.setdefault("error", error_at(self.reader, node.position, &self.notes)[0])
        if node.position == example.position:
            example.own = found
        example.reads += len(found) > 0
        for key, value in found.items():
            known = example.values.setdefault(key, [])
            if len(known) < MOST_VALUES and value not in known:
                known.append(value)
        return 0

    def parts(self):
        """For each path, its time in all the typical instances, and in all of the tail."""
        cdef Py_ssize_t path, count = length(&self.paths.paths, sizeof(Path))
        item_at(&self.sums, 3 * count, 8)
        cdef double* sums = <double*>self.sums.data
        return [(sums[3 * path + TYPICAL], sums[3 * path + TAIL]) for path in range(count)]

    def slow_parts(self):
        """For the number of each slow example, its time by path."""
        cdef Map* table = &self.parts_of_examples
        cdef size_t i
        cdef dict found = {}
        for i in range(<size_t>1 << table.bits if table.size else 0):
            if table.data[i].value_plus_one:
                times = found.setdefault(table.data[i].key >> 32, {})
                times[<int32_t>table.data[i].key] = table.data[i].value_plus_one - 1
        return found


cdef Example new_example(Node* node, bint is_slow, bint is_drawn):
    cdef Example example = Example.__new__(Example)
    example.position, example.thread = node.position, node.thread
    example.start_ns, example.duration_ns = node.start_ns, node.duration_ns
    example.is_slow, example.is_drawn, example.values, example.labels = is_slow, is_drawn, {}, set()
    return example
