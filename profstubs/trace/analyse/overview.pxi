# What a report says around its table.

cdef struct Samples:
    int64_t count, numbers
    double least, total, most, last

cdef struct Unfinished:
    int64_t start_ns, position, range_above
    int32_t thread


@cython.final
cdef class Overview(Collector):
    cdef list names
    cdef readonly int64_t ranges, skipped, first_ns, last_ns, first_sample_ns, last_sample_ns
    cdef readonly double outermost_ns
    cdef Vector threads_seen, devices_seen, open_ranges, mark_counts, samples

    def __cinit__(self, Walk walk not None):
        self.names, self.first_ns, self.last_ns = walk.reader.names, INT64_MAX, INT64_MIN
        self.first_sample_ns, self.last_sample_ns = INT64_MAX, INT64_MIN

    def __dealloc__(self):
        free(self.threads_seen.data)
        free(self.devices_seen.data)
        free(self.open_ranges.data)
        free(self.mark_counts.data)
        free(self.samples.data)

    cdef int collect(self, Walk walk, Visit* visit) except -1:
        cdef Node* node = &visit.node
        cdef Unfinished unfinished
        cdef Py_ssize_t i
        if node.kind == MARK:
            (<int64_t*>item_at(&self.mark_counts, node.title, 8))[0] += 1
        elif node.kind == COUNTER:
            add_sample(<Samples*>item_at(&self.samples, node.title, sizeof(Samples)), node.value)
            self.first_sample_ns = min(self.first_sample_ns, node.start_ns)
            self.last_sample_ns = max(self.last_sample_ns, node.start_ns)
        elif node.kind == SKIPPED:
            self.skipped += skipped_count(node)
            if is_outermost(&visit.original) and not visit.is_sampled:
                self.outermost_ns += visit.weight.time * skipped_ns(node)
        elif node.kind == RANGE:
            self.ranges += 1
            self.first_ns = min(self.first_ns, node.start_ns)
            self.last_ns = max(self.last_ns, node.start_ns + max(node.duration_ns, 0))
            for i in range(-1, copy_count(visit)):
                if is_outermost(appearance_at(visit, i)):
                    self.outermost_ns += visit.weight.time * max(node.duration_ns, 0)
            item_at(&self.threads_seen, node.thread, 1)[0] = True
            if node.device >= 0:
                item_at(&self.devices_seen, node.device, 1)[0] = True
            if node.duration_ns < 0:
                unfinished = Unfinished(
                    node.start_ns, node.position, visit.range_above, node.thread
                )
                append(&self.open_ranges, &unfinished, sizeof(unfinished))
        return 0

    def threads(self):
        return places_set(&self.threads_seen)

    def devices(self):
        return [self.names[i] for i in places_set(&self.devices_seen)]

    def unfinished(self):
        """The start, the position, the position of the range above, and the thread of each."""
        cdef Unfinished* each = <Unfinished*>self.open_ranges.data
        cdef Py_ssize_t i
        return [
            (each[i].start_ns, each[i].position, each[i].range_above, each[i].thread)
            for i in range(length(&self.open_ranges, sizeof(Unfinished)))
        ]

    def marks(self):
        """The title and count of each."""
        cdef int64_t* counts = words(&self.mark_counts)
        cdef Py_ssize_t i, size = length(&self.mark_counts, 8)
        return [(i, counts[i]) for i in range(size) if counts[i]]

    def counters(self):
        """The title, count, least, mean, most and last of each. NaN counts only if it is all."""
        cdef Samples* each
        cdef Py_ssize_t i
        found = []
        for i in range(length(&self.samples, sizeof(Samples))):
            each = <Samples*>self.samples.data + i
            if each.numbers:
                figures = [each.least, each.total / each.numbers, each.most]
                found.append((i, each.count, *figures, each.last))
            elif each.count:
                found.append((i, each.count, NAN, NAN, NAN, NAN))
        return found


cdef inline void add_sample(Samples* samples, double value) noexcept:
    samples.count += 1
    samples.last = value
    if not isnan(value):
        samples.least = min(samples.least, value) if samples.numbers else value
        samples.most = max(samples.most, value) if samples.numbers else value
        samples.total += value
        samples.numbers += 1


cdef list places_set(Vector* flags):
    cdef size_t i
    return [i for i in range(flags.size) if flags.data[i]]
