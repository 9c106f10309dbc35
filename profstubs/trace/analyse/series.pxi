# Counters over time: for each counter and process, the samples summed in equal stretches.

@cython.final
cdef class Series(Collector):
    cdef list process_of_thread
    cdef int64_t from_ns, width_ns
    cdef Py_ssize_t stretches, most
    cdef Map numbers  # By title and process. 0 is for one that has found no room.
    cdef Vector samples
    cdef readonly dict lines  # By title, the number of each process's line, or 0.

    def __cinit__(self, titles, list process_of_thread, from_ns, width_ns, stretches, most):
        """A counter has lines for the first `most` processes that sample it."""
        self.process_of_thread, self.lines = process_of_thread, {title: {} for title in titles}
        self.from_ns, self.width_ns, self.stretches, self.most = from_ns, width_ns, stretches, most
        item_at(&self.samples, 0, stretches * sizeof(Samples))

    def __dealloc__(self):
        free(self.samples.data)
        clear(&self.numbers)

    cdef inline Samples* line(self, Py_ssize_t number) noexcept:
        return <Samples*>self.samples.data + number * self.stretches

    cdef int collect(self, Walk walk, Visit* visit) except -1:
        if visit.node.kind != COUNTER:
            return 0
        cdef uint64_t process = self.process_of_thread[visit.node.thread]
        cdef int64_t number = get(&self.numbers, process << 32 | visit.node.title)
        cdef int64_t stretch = (visit.node.start_ns - self.from_ns) // self.width_ns
        if number < 0:
            number = self.add_line(visit.node.title, process)
            put(&self.numbers, process << 32 | visit.node.title, number)
        if 0 <= stretch < self.stretches:
            add_sample(self.line(number) + stretch, visit.node.value)
        return 0

    cdef Py_ssize_t add_line(self, title, process) except -1:
        cdef Py_ssize_t number = 0, size = self.stretches * sizeof(Samples)
        if (lines := self.lines.get(title)) is not None:
            if len(lines) < self.most:
                number = length(&self.samples, size)
                item_at(&self.samples, number, size)
            lines[process] = number
        return number

    def points(self, title, process):
        """For each stretch that has numbers: its place, and their least, mean and most."""
        cdef Samples* line = self.line(self.lines[title][process])
        return [
            (i, line[i].least, line[i].total / line[i].numbers, line[i].most)
            for i in range(self.stretches)
            if line[i].numbers
        ]
