# The self time of each group at each path, to find where one is much slower than the others.

@cython.final
cdef class SelfTimes(Collector):
    """A table of self times: a line for each given path, and a column for each group.

    NaN means unknown. If no paths are given, there is a line for every path, and a single column
    that sums all the groups that have a value.
    """

    cdef Vector times
    cdef Map line_of_path
    cdef Py_ssize_t columns

    def __cinit__(self, paths=(), Py_ssize_t columns=1):
        self.columns = max(columns, 1)
        for line, path in enumerate(paths):
            put(&self.line_of_path, path, line)
            item_at(&self.times, line, 8 * self.columns)

    def __dealloc__(self):
        free(self.times.data)
        clear(&self.line_of_path)

    cdef int collect(self, Walk walk, Visit* visit) except -1:
        cdef Appearance* appearance
        cdef Py_ssize_t i
        cdef int64_t line, self_ns
        cdef double* time
        for i in range(-1, copy_count(visit) if visit.node.duration_ns >= 0 else -1):
            appearance, self_ns = appearance_at(visit, i), self_time(visit, i < 0)
            self_ns = <int64_t>(self_ns * visit.weight.time) if self_ns > 0 else self_ns
            if appearance.unmet or not appearance.group or not self_ns:
                continue
            if not self.line_of_path.size:
                (<double*>item_at(&self.times, appearance.path, 8))[0] += max(self_ns, 0)
            elif appearance.group < self.columns:
                if (line := get(&self.line_of_path, appearance.path)) >= 0:
                    time = self.line(line) + appearance.group
                    time[0] += self_ns if self_ns > 0 else NAN
        return 0

    cdef inline double* line(self, Py_ssize_t number) noexcept:
        return <double*>self.times.data + number * self.columns

    def slowest(self):
        """For each line, the largest time and the group that has it."""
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
        """The median time of the line's other groups that have any.

        If there is none, the result is 0, or NaN if some time is unknown.
        """
        cdef Py_ssize_t i, count
        cdef Vector peers = Vector(NULL, 0, 0)
        cdef double[2] middle
        cdef int64_t bits
        cdef bint is_unknown = False
        if not (0 <= line < length(&self.times, 8 * self.columns) and 0 <= group < self.columns):
            raise IndexError
        try:
            for i in range(self.columns):
                is_unknown |= isnan(self.line(line)[i])
                if i != group and self.line(line)[i] > 0:
                    append(&peers, self.line(line) + i, 8)
            count = length(&peers, 8)
            if not count:
                return NAN if is_unknown else 0
            for i in range(2):  # Non-negative doubles sort in the same order as their bits.
                bits = word_at_rank(words(&peers), count, (count - i) // 2)
                memcpy(&middle[i], &bits, 8)
            return (middle[0] + middle[1]) / 2
        finally:
            free(peers.data)


@cython.final
cdef class WhileFewGroups(Collector):
    """Stands for another collector until the walk has met more than `most` values of its key."""

    cdef Collector inner
    cdef list values
    cdef Py_ssize_t most

    def __cinit__(self, Walk walk not None, Collector inner not None, Py_ssize_t most):
        self.inner, self.values, self.most = inner, walk.tests[-1].values, most

    cdef int collect(self, Walk walk, Visit* visit) except -1:
        return self.inner.collect(walk, visit) if len(self.values) <= self.most else 0
