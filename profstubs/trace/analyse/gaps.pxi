# The self time of each group at each path, to find where one is much slower than the others.

@cython.final
cdef class SelfTimes(Collector):
    """A line for each of the given paths, with a column for each group. NaN is not known.

    With no paths, a line for every path, with one column for all the groups that have a value.
    """

    cdef Vector times
    cdef Map line_of_path
    cdef Py_ssize_t columns
    cdef Vector having  # For each line, how many groups have any time in it.

    def __cinit__(self, paths=(), Py_ssize_t columns=1):
        self.columns = max(columns, 1)
        for line, path in enumerate(paths):
            put(&self.line_of_path, path, line)
            item_at(&self.times, line, 8 * self.columns)
            item_at(&self.having, line, 8)

    def __dealloc__(self):
        free(self.times.data)
        free(self.having.data)
        clear(&self.line_of_path)

    cdef int collect(self, Walk walk, Visit* visit) except -1:
        cdef Appearance* appearance
        cdef Py_ssize_t i
        cdef int64_t line, self_ns
        cdef double* time
        for i in range(-1, copy_count(visit) if visit.node.duration_ns >= 0 else -1):
            appearance, self_ns = appearance_at(visit, i), self_time(visit, i < 0)
            if appearance.unmet or not appearance.group or not self_ns:
                continue
            if not self.line_of_path.size:
                (<double*>item_at(&self.times, appearance.path, 8))[0] += max(self_ns, 0)
            elif appearance.group < self.columns:
                if (line := get(&self.line_of_path, appearance.path)) >= 0:
                    time = self.line(line) + appearance.group
                    words(&self.having)[line] += time[0] == 0
                    time[0] += self_ns if self_ns > 0 else NAN
        return 0

    cdef inline double* line(self, Py_ssize_t number) noexcept:
        return <double*>self.times.data + number * self.columns

    def slowest(self):
        """For each line, its largest time and that one's group."""
        cdef Py_ssize_t line, group, found
        cdef double* times
        result = []
        for line in range(length(&self.times, 8 * self.columns)):
            times, found = self.line(line), 0
            for group in range(self.columns):
                if times[group] > times[found]:
                    found = group
            result.append((times[found], found))
        return result

    def usual(self, Py_ssize_t line, Py_ssize_t group):
        """The median of the other groups in that line, or None if there is none to compare."""
        cdef Py_ssize_t i, commonest = line, count
        cdef Vector peers = Vector(NULL, 0, 0)
        cdef int64_t* having = words(&self.having)
        cdef double[2] middle
        cdef int64_t bits
        if not (0 <= line < length(&self.having, 8) and 0 <= group < self.columns):
            raise IndexError
        # A group that lacks the path counts as 0, if it does the same kind of work otherwise.
        for i in reversed(range(length(&self.having, 8))):
            if having[i] >= having[commonest] and self.line(i)[group] != 0:
                commonest = i
        try:
            for i in range(self.columns):
                if i != group and not isnan(self.line(line)[i]):
                    if self.line(line)[i] != 0 or self.line(commonest)[i] != 0:
                        append(&peers, self.line(line) + i, 8)
            count = length(&peers, 8)
            if not count:
                return None
            for i in range(2):  # Doubles that are not negative are in the order of their bits.
                bits = word_at_rank(words(&peers), count, (count - i) // 2)
                memcpy(&middle[i], &bits, 8)
            return (middle[0] + middle[1]) / 2
        finally:
            free(peers.data)
